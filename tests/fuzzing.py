"""Feeds the parsers mutated input: python tests/fuzzing.py SECONDS [PARSER ...]

The only outcomes allowed are a result and a TimsahError. test_fuzzing.py makes a quick seeded run.
"""

import contextlib
import functools
import itertools
import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from support import FARM, REFERENCE, R

import timsah as tm
from timsah.expressions.vocabulary import FUNCTIONS
from timsah.storage import document as storage

DATA = FARM.head(40)
VALUES = [*DATA.columns, *"0 1 2 3 -1 0.5 1e308 1e-320 NA Inf TRUE NULL . pi 'clay' '' 1:3".split()]
VALUES += ["c()", "c(1, 2)", "c('a', 1)", "contr.sum", "as.Date('2024-01-31')", "poly(rain, 2)"]
OPERATORS = '+ - * / ^ : %in% %% %/% == < >= & | != ~ = , ( ) ` " !'.split()
KEYWORDS = "degree df knots levels labels breaks base ref raw sep probs Boundary.knots".split()
CELLS = [
    *'1 2,5 3.5 1.000 NA - a x y "a" "b,c" " # sep=; true 1e999 31.01.2024 1/2/24 5kg é'.split()
]
CELLS += ["", " ", "\t", ";", ",", "|", "\n", "\r", "\r\n", "\0", "\ufeff", "{", '{"x": 1}', "(1)"]


def expression(rng, depth=0):
    if depth > 2 or rng.random() < 0.35:
        return rng.choice(VALUES)
    if rng.random() < 0.35:
        return f"({rng.choice(OPERATORS[:14]).join(expression(rng, depth + 1) for _ in 'ab')})"
    arguments = [expression(rng, depth + 1) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
    arguments += [f"{rng.choice(KEYWORDS)} = {rng.choice(VALUES)}"] * (rng.random() < 0.2)
    return f"{rng.choice(list(FUNCTIONS)[4:])}({', '.join(arguments)})"


def mutated(rng, text, pieces):
    tokens = re.findall(r"[\w.]+|.", text, re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens) + 1)
        tokens[at : at + rng.randint(0, 1)] = rng.choices(pieces, k=rng.randint(0, 2))
    return "".join(tokens)


def formulas(rng, _):
    text = f"crop ~ {expression(rng)}"
    if rng.random() < 0.4:
        text = mutated(rng, rng.choice(R["models"])["formula"], VALUES + OPERATORS)
    option = (
        {rng.choice(["weights", "subset", "cluster"]): expression(rng)}
        if rng.random() < 0.2
        else {}
    )
    return (text, option), lambda: use(tm.lm(text, DATA, **option))


def panels(rng, _):
    """Absorbed factors, instruments, lags and kinds of errors, in any mixture."""
    pieces = [*VALUES, *OPERATORS, "[", "]", "lag(rain, 1:2)", "i(year, ref = 2022)"]
    columns = ["plot", "year", "soil", "soil^seed", "soil + year", "rain", "noise"]
    text = "crop ~ " + rng.choice(["rain", "1", "0 + seed", "lag(sun)", "diff(sun, 2)", "i(soil)"])
    text += f" + {rng.choice(['lag', 'lead', 'i'])}({expression(rng, 2)})" * (rng.random() < 0.3)
    text += f" + poly(rain, {rng.randint(1, 8)})" * (rng.random() < 0.4)
    text += rng.choice(["", " | plot", " | soil + year", " | soil[sun] + seed", " | soil^year"])
    text += rng.choice(["", "", " | pests ~ noise", " | pests + area ~ noise + region"])
    text = mutated(rng, text, pieces) if rng.random() < 0.5 else text
    choices = {
        "time": ["noise"] * 6 + columns,
        "unit": columns,
        "cluster": columns,
        "vcov": ["NW", "DK", "HC1", "HC3"],
        "lags": [0, 2, -1, 1.5, 10**9],
        "weights": ["area", "pests", "noise"],
    }
    options = {name: rng.choice(among) for name, among in choices.items() if rng.random() < 0.2}
    data = DATA.with_row_index("step").head(rng.choice([40] * 5 + [0, 1, 4]))
    options = {"time": "step"} | options if rng.random() < 0.7 else options
    if rng.random() < 0.8:
        return (text, options, len(data)), lambda: use(tm.lm(text, data, **options), data)
    options = {name: options[name] for name in ("time", "weights") if name in options}
    options |= {"window": rng.choice([0, 1, 8, 8, 8, 10**9, None, "3d"])}
    options |= {"by": rng.choice(columns)} if rng.random() < 0.3 else {}
    return (text, options, len(data)), lambda: tm.rolling(text, data, **options).tidy()


def estimators(rng, _):
    text = f"crop ~ {expression(rng, 1)} + {rng.choice(['rain', 'soil', 'rain * seed', '.'])}"
    odd = [0, 0.3, 0.5, 1, 2, -1, 1e300, float("nan"), "min", "huber", "soil", [0.2, 0.7], []]
    fit, names = rng.choice(
        [(tm.rlm, ["psi", "k"]), (tm.rq, ["tau", "se"]), (tm.lasso, ["penalty", "mix", "folds"])]
    )
    options = {name: rng.choice(odd) for name in names if rng.random() < 0.15}
    return (fit.__name__, text, options), lambda: use(fit(text, DATA, **options))


def use(fit, data=DATA):
    str(fit.summary()), fit.tidy(), fit.glance()
    for name, arguments in (("predict", [data]), ("interval", [data]), ("anova", [])):
        with contextlib.suppress(tm.TimsahError):
            str(getattr(fit, name, lambda *_: None)(*arguments))


@functools.cache
def fitted():
    return tm.lm("crop ~ rain * soil + factor(dose) + I(2 * rain)", FARM)


def hypotheses(rng, _):
    pieces = [*fitted().coef, *VALUES, *OPERATORS, "`#1`", "`#99999`", " "]
    texts = [
        mutated(rng, "rain + 2 * factor(dose)10 = 1", pieces) for _ in range(rng.randint(1, 2))
    ]
    return texts, lambda: str(rng.choice([fitted().test, fitted().estimate])(*texts))


def files(rng, folder):
    sep = rng.choice(",;\t |")
    rows = [
        ["x", "y", "g"],
        *([str(k), f"{k * k}.5", "ab"[k % 2]] for k in range(rng.randint(0, 7))),
    ]
    text = "".join(sep.join(row[: rng.choice([3] * 20 + [2])]) + "\n" for row in rows)
    if rng.random() < 0.15:
        text = "".join(json.dumps({"x": k, "y": k * k, "g": "a"}) + "\n" for k in range(4))
    content = mutated(rng, text, CELLS).encode(
        rng.choice(["utf-8"] * 4 + ["utf-16", "cp1254"]), "ignore"
    )
    (path := folder / "data.csv").write_bytes(content)
    table = tm.read(
        path, **rng.choice([{}] * 5 + [{"names": ["x", "y"]}, {"sep": ";"}, {"decimal": ","}])
    )
    return content, lambda: tm.lm(rng.choice(["y ~ .", "y ~ factor(x)"]), table).augment()


@functools.cache
def saved():
    """The text of a model of each kind, in every format version."""
    data = FARM.with_row_index("step")
    fits = [
        tm.lm("crop ~ rain | soil[sun] + seed | pests ~ noise", data, cluster="plot + year"),
        tm.lm("crop ~ lag(rain, 0:1) + i(soil)", data, time="step", vcov="NW"),
        tm.rlm("crop ~ poly(rain, 2) + soil", data),
        tm.rq("crop ~ rain + soil", data, [0.3, 0.6]),
        tm.lasso("crop ~ rain + soil + sun", data, grid=[2, 1, 0.1], folds=3),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for k, fit in enumerate(fits):
            fit.save(Path(folder) / f"{k}.json")
        paths = sorted(Path(folder).iterdir()) + sorted((REFERENCE / "version-1").iterdir())
        return [path.read_text("utf-8") for path in paths]


def models(rng, folder):
    """The checksum is made right, so that the damage reaches the loader's own checks."""
    document = json.loads(rng.choice(saved()))
    parent, trail = document, ["model"]
    while isinstance(child := parent[trail[-1]], dict | list) and child and rng.random() < 0.9:
        parent = child
        trail.append(
            rng.choice(list(child)) if isinstance(child, dict) else rng.randrange(len(child))
        )
    others = [None, True, -1, 0, 1, 7, 10**30, 1e308, "", "x", [], {}, [[]], [0, 0]]
    parent[trail[-1]] = (
        mutated(rng, child, VALUES) if isinstance(child, str) else rng.choice(others)
    )
    document["sha256"] = storage._checksum(document["model"])
    (path := folder / "model.json").write_text(json.dumps(document))
    return (trail, str(parent[trail[-1]])[:200]), lambda: use(tm.load(path))


PARSERS = {
    parser.__name__: parser for parser in (formulas, panels, estimators, hypotheses, files, models)
}


def failures(parser, seeds):
    """For each place that raised something else, one input that made it do so."""
    found = {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for seed in seeds:
            given, attempt = PARSERS[parser](random.Random(seed), Path(folder))
            try:
                attempt()
            except tm.TimsahError:
                pass
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                place = [
                    f for f in traceback.extract_tb(error.__traceback__) if "timsah" in f.filename
                ][-1]
                found.setdefault(
                    f"{Path(place.filename).name}:{place.lineno}", (seed, given, repr(error)[:150])
                )
    return found


if __name__ == "__main__":
    for name in sys.argv[2:] or PARSERS:
        end, counter = (
            time.monotonic() + float(sys.argv[1]),
            itertools.count(random.randrange(10**9)),
        )
        first = next(counter)
        found = failures(
            name, itertools.takewhile(lambda _, end=end: time.monotonic() < end, counter)
        )
        print(
            f"{name}: {next(counter) - first:,} inputs, {len(found)} faults",
            *found.items(),
            sep="\n",
        )
