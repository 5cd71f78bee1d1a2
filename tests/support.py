"""What several test files share."""

import contextlib
import json
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from timsah.sources import memory

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
R = json.loads((REFERENCE / "answers.json").read_text(encoding="utf-8"))
FARM = pl.read_csv(REFERENCE / "farm.csv", null_values="NA")


def options(case):
    return {key: case[key] for key in ("weights", "subset") if key in case}


def formula_of(case):
    return case["formula"]


def close(actual, expected, rtol=1e-9, atol=0.0):
    actual, expected = np.array(actual, float), np.array(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=True)


def values(fit):
    return list(fit.coef.values())


def same_fit(actual, expected, rtol=1e-11):
    assert list(actual.coef) == list(expected.coef)
    close(actual.tidy()[:, 1:3], expected.tidy()[:, 1:3], rtol)
    close(actual.glance(), expected.glance(), max(rtol, 1e-9))


@contextlib.contextmanager
def batches_of(rows):
    with mock.patch.object(memory, "MOST_ROWS", rows):
        yield


class Counted(memory.MemorySource):
    """A table that counts the passes made over it."""

    passes = 0

    def parts(self, request):
        self.passes += 1
        return super().parts(request)


def exact_fit(columns, y, weights=None):
    """Coefficients and residual sum of squares, in rational arithmetic."""
    rows = [[Fraction(v) for v in row] for row in zip(*columns, y, strict=True)]
    weights = [1] * len(y) if weights is None else [Fraction(w) for w in weights]
    size = len(columns) + 1
    gram = [
        [sum(w * r[i] * r[j] for w, r in zip(weights, rows, strict=True)) for j in range(size)]
        for i in range(size)
    ]
    for k in range(size - 1):
        gram[k] = [v / gram[k][k] for v in gram[k]]
        for i in set(range(size)) - {k}:
            gram[i] = [a - gram[i][k] * b for a, b in zip(gram[i], gram[k], strict=True)]
    return [float(row[-1]) for row in gram[:-1]], float(gram[-1][-1])


def timsah(*arguments, stdin=None, **environment):
    command = [sys.executable, "-m", "timsah", *map(str, arguments)]
    return subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONIOENCODING": "utf-8"} | environment,
    )


ROBUST = json.loads((REFERENCE / "robust.json").read_text(encoding="utf-8"))
MISTYPED = FARM.with_columns(
    crop=pl.when(pl.int_range(pl.len()) % 17 == 2).then(pl.col("crop") * 3).otherwise("crop")
)


def after(marker, printout):
    return str(printout).partition(marker)[2].strip("\n")
