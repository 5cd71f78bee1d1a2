"""Times every public call and command, in milliseconds: python benchmarks/sweep.py [NAME ...]

Calls are timed warm at three sizes, and then as a fresh process's first use of timsah.
"""

import functools
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from harness import FOLDER, best_time, table

SIZES, FRESH_SIZE, COMMAND_SIZES = (
    (2_000_000, 10_000, 30),
    100_000,
    (5_000_000, 1_000_000, 100_000, 20),
)
FORMULA = "y ~ x0 + x1 + x2 + x3 + g"


class Tables:
    """Inputs of one size. `fit` is made when it is first wanted."""

    def __init__(self, rows):
        rng, row = np.random.default_rng(3), np.arange(rows)
        self.plain = table(rows, 6)
        self.data = self.plain.with_columns(
            g=pl.Series(["north", "south", "east"]).gather(row % 3),
            firm=rng.integers(0, rows // 500 + 3, rows),
            worker=row // 10,
            year=row % 10,
            w=rng.uniform(1, 2, rows),
        ).with_columns(name=pl.format("person {}", "worker"))
        gaps = (c.set(pl.Series(rng.random(rows) < 0.07), None) for c in self.plain[:, :3])
        self.holes = self.plain.with_columns(gaps)

    @functools.cached_property
    def fit(self):
        return timsah().lm(FORMULA, self.data)


def timsah():
    import timsah

    warnings.simplefilter("ignore", timsah.TimsahWarning)
    return timsah


def written(frame, name, **options):
    frame.write_csv(path := FOLDER / name, float_precision=4, **options)
    return path


INPUTS = {
    "Polars": lambda t: t.plain,
    "pandas": lambda t: t.plain.to_pandas(),
    "Arrow": lambda t: t.plain.to_arrow(),
    "LazyFrame": lambda t: t.plain.lazy(),
    "float32": lambda t: t.plain.cast(pl.Float32),
    "missing values": lambda t: t.holes,
    "CSV": lambda t: written(t.plain, "plain.csv"),
    "messy CSV": lambda t: written(
        t.holes, "messy.csv", separator=";", decimal_comma=True, null_value="#N/A"
    ),
}
TERMS = (
    "log(w) + sqrt(w)",
    "poly(x0, 3)",
    "ns(x0, 4)",
    "g * x0 * x1",
    "cut(x0, 4)",
    "x0 + I(x0 + x1/1e9)",
    "x0 | firm",
    "x0 | name",
    "x0 | worker + firm + year",
    "x0 | worker[year]",
    "x0 | x1 ~ I(x1 + x2) + x3",
    "i(year, x0, ref = 1) | firm",
)
PANEL = {"time": "year", "unit": "worker"}
OPTIONS = {
    "weights": {"weights": "w"},
    "HC3": {"vcov": "HC3"},
    "cluster": {"cluster": "firm"},
    "two-way cluster": {"cluster": "firm + year"},
    "NW": {"vcov": "NW"},
    "NW in a panel": {"vcov": "NW", **PANEL},
    "DK": {"vcov": "DK", **PANEL},
}
# Each takes the library and the tables.
CALLS = {
    "lm, lags in a panel": lambda tm, t: tm.lm("diff(y) ~ lag(x0)", t.data, **PANEL).tidy(),
    **{
        name: lambda tm, t, name=name: getattr(t.fit, name)()
        for name in "glance summary residuals augment anova drop1 vif diagnose model_matrix".split()
    },
    **{
        name: lambda tm, t, name=name: getattr(t.fit, name)(t.data)
        for name in "predict interval evaluate extend".split()
    },
    **{
        name: lambda tm, t, name=name: getattr(t.fit, name)("g")
        for name in ("means", "pairs", "test")
    },
    "slopes": lambda tm, t: t.fit.slopes("x0"),
    "boxcox": lambda tm, t: tm.lm("w ~ x0 + g", t.data).boxcox(),
    "effects": lambda tm, t: tm.lm("y ~ x0 | name + year", t.data).effects(),
    **{
        name: lambda tm, t, name=name: getattr(tm, name)(t.fit)
        for name in ("step", "compare", "cross_validate")
    },
    "save and load": lambda tm, t: (t.fit.save(FOLDER / "fit.json"), tm.load(FOLDER / "fit.json")),
    "lm_by": lambda tm, t: tm.lm_by("y ~ x0 + x1", t.data, "firm").tidy(),
    "rolling": lambda tm, t: tm.rolling("y ~ x0 + x1", t.data, 20).glance(),
    **{
        name: lambda tm, t, name=name: getattr(tm, name)(FORMULA, t.data)
        for name in "rlm rq lasso ridge descend".split()
    },
    "descend, sgd": lambda tm, t: tm.descend(FORMULA, t.data, method="sgd"),
    **{
        name: lambda tm, t, name=name: getattr(t.fit, name)()._repr_png_()
        for name in "plot plot_coef plot_added plot_cost plot_diagnostics".split()
    },
    "report": lambda tm, t: t.fit.report(FOLDER / "fit.html"),
    "descent report": lambda tm, t: tm.descend("y ~ x0", t.data).report(FOLDER / "descent.html"),
}


def fitting(formula, data, options, tm, _):
    return tm.lm(formula, data, **options).tidy()


# Each prepares a call on some tables.
EVERY = {
    **{
        f"lm, {n}": lambda t, f=f: functools.partial(fitting, "y ~ .", f(t), {})
        for n, f in INPUTS.items()
    },
    **{
        f"lm, {r}": lambda t, r=r: functools.partial(fitting, f"y ~ {r}", t.data, {}) for r in TERMS
    },
    **{
        f"lm, {n}": lambda t, o=o: functools.partial(fitting, FORMULA, t.data, o)
        for n, o in OPTIONS.items()
    },
    **{name: lambda t, call=call: call for name, call in CALLS.items()},
}
MODEL, DATA = FOLDER / "model.json", FOLDER / "command.csv"
COMMANDS = {
    "fit": ("fit", "y ~ .", DATA, "--save", MODEL),
    "fit --report": ("fit", "y ~ .", DATA, "--report", FOLDER / "page.html"),
    **{name: (name, "y ~ .", DATA) for name in ("rlm", "rq", "lasso", "ridge", "descend")},
    "rolling": ("rolling", "y ~ .", DATA, "--window", "15"),
    "show": ("show", MODEL),
    "predict": ("predict", MODEL, DATA),
    "evaluate": ("evaluate", MODEL, DATA),
    "extend": ("extend", MODEL, DATA),
}


def warm(names, rows):
    tables, tm = Tables(rows), timsah()
    return [best_time(functools.partial(EVERY[n](tables), tm, tables), 3)[0] for n in names]


def first_use(name):
    call = EVERY[name](tables := Tables(FRESH_SIZE))
    start = time.perf_counter()
    call(timsah(), tables)
    print(time.perf_counter() - start)


def fresh(name):
    command = sys.executable, __file__, "--first", name
    return min(float(subprocess.check_output(command)) for _ in range(2))


def whole_processes(names, rows):
    written(table(rows, 6), DATA.name)
    timsah().lm("y ~ .", DATA).save(MODEL)
    run = functools.partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
    program = Path(sys.executable).with_name("timsah")
    return [best_time(functools.partial(run, [program, *COMMANDS[n]]), 2)[0] for n in names]


def show(title, heads, names, columns):
    print(f"| {title} |", " | ".join(heads), "|\n| --- |" + " ---: |" * len(heads))
    for name, *times in zip(names, *columns, strict=True):
        print("|", name.replace("|", "\\|"), "|", " | ".join(f"{t * 1e3:,.1f}" for t in times), "|")
    print(flush=True)


def main(wanted):
    if names := [name for name in EVERY if name in wanted or not wanted]:
        heads = [*(f"{rows:,} rows" for rows in SIZES), f"Fresh, {FRESH_SIZE:,}"]
        show(
            "Call", heads, names, [*(warm(names, rows) for rows in SIZES), list(map(fresh, names))]
        )
    if names := [name for name in COMMANDS if f"timsah {name}" in wanted or not wanted]:
        heads = [f"{rows:,} rows" for rows in COMMAND_SIZES]
        show("Command", heads, names, [whole_processes(names, rows) for rows in COMMAND_SIZES])


if __name__ == "__main__":
    first_use(sys.argv[2]) if sys.argv[1:2] == ["--first"] else main(sys.argv[1:])
