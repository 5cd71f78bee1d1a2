"""Times every public call at three sizes, in milliseconds: python benchmarks/sweep.py [ROWS ...]"""

import sys
import warnings

import numpy as np
import polars as pl
from harness import FOLDER, best_time, table

import timsah as tm


def calls(rows):
    rng = np.random.default_rng(3)
    plain = table(rows, 6)
    labels = pl.Series(["north", "south", "east"]).gather(np.arange(rows) % 3)
    data = plain.with_columns(
        g=labels, firm=rng.integers(0, rows // 500 + 3, rows), w=rng.uniform(1, 2, rows)
    )
    holes = plain.with_columns(
        c.set(pl.Series(rng.random(rows) < 0.07), None) for c in plain[:, :3]
    )
    inputs = {
        "Polars": plain,
        "pandas": plain.to_pandas(),
        "Arrow": plain.to_arrow(),
        "LazyFrame": plain.lazy(),
        "float32": plain.cast(pl.Float32),
        "integers": (plain * 1000).cast(pl.Int32),
        "missing values": holes,
        "CSV": FOLDER / "plain.csv",
        "messy CSV": FOLDER / "messy.csv",
    }
    plain.write_csv(inputs["CSV"], float_precision=4)
    holes.write_csv(
        inputs["messy CSV"], separator=";", decimal_comma=True, float_precision=4, null_value="#N/A"
    )
    for name, each in inputs.items():
        yield f"lm, {name}", lambda each=each: tm.lm("y ~ .", each).tidy()
    for right in (
        "log(w) + sqrt(w)",
        "poly(x0, 3)",
        "ns(x0, 4)",
        "bs(x0, 6)",
        "g * x0 * x1",
        "cut(x0, 4)",
        "x0 + I(x0 + x1/1e9)",
        "x0 | firm",
    ):
        yield (
            f"lm, {right.replace('|', 'absorbing')}",
            lambda r=right: tm.lm(f"y ~ {r}", data).tidy(),
        )
    formula = "y ~ x0 + x1 + x2 + x3 + g"
    for option in ({"weights": "w"}, {"vcov": "HC3"}, {"cluster": "firm"}):
        yield f"lm, {next(iter(option))}", lambda o=option: tm.lm(formula, data, **o).tidy()
    fit = tm.lm(formula, data)
    for name in ("summary", "residuals", "augment", "anova", "drop1", "vif", "diagnose"):
        yield name, getattr(fit, name)
    for name in ("predict", "interval", "evaluate", "extend"):
        yield name, lambda name=name: getattr(fit, name)(data)
    yield "step", lambda: tm.step(fit)
    yield "lm_by", lambda: tm.lm_by("y ~ x0 + x1", data, "firm").tidy()
    yield "save and load", lambda: (fit.save(FOLDER / "fit.json"), tm.load(FOLDER / "fit.json"))
    yield "descend", lambda: tm.descend(formula, data)
    yield "descend, sgd", lambda: tm.descend(formula, data, method="sgd")
    yield "plot", lambda: fit.plot()._repr_png_()
    yield "plot_diagnostics", lambda: fit.plot_diagnostics()._repr_png_()
    yield "report", lambda: fit.report(FOLDER / "fit.html")
    yield "descent report", lambda: tm.descend("y ~ x0", data).report(FOLDER / "descent.html")


warnings.simplefilter("ignore", tm.TimsahWarning)
sizes, times = [int(size) for size in sys.argv[1:]] or [5_000_000, 10_000, 15], {}
for size in sizes:
    for name, call in calls(size):
        times.setdefault(name, []).append(f"{best_time(call, 2)[0] * 1e3:,.1f}")
    print(f"The report on {size:,} rows has {(FOLDER / 'fit.html').stat().st_size:,} bytes.")
print("| Call |", " | ".join(f"{size:,} rows" for size in sizes), "|")
print("| --- |" + " ---: |" * len(sizes))
for name, row in times.items():
    print(f"| {name} | {' | '.join(row)} |")
