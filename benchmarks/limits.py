"""Time and added memory at the usual size and at ten times it: python benchmarks/limits.py"""

import subprocess
import sys
import time

import numpy as np
import polars as pl
from harness import peak_megabytes, table
from panels import PANEL, workers

import timsah as tm

IN_TIME = {"time": "year", "unit": "worker"}


def panel(rows):
    return workers(count=rows // 10, firms=rows // 100)


def groups(rows):
    return table(rows, 1).with_columns(g=pl.Series(np.arange(rows) // 20))


def series(rows):
    return table(rows, 10)


# The table, its usual rows, and the work.
WORK = {
    "Three absorbed factors": (panel, 2_000_000, lambda d: tm.lm(PANEL, d)),
    "The same, clustered in two ways": (
        panel,
        2_000_000,
        lambda d: tm.lm(PANEL, d, cluster="worker + firm"),
    ),
    "Three lags in a shuffled panel": (
        panel,
        1_000_000,
        lambda d: tm.lm("y ~ lag(x0, 1:3)", d, **IN_TIME),
    ),
    "Newey-West in a shuffled panel": (
        panel,
        1_000_000,
        lambda d: tm.lm("y ~ x0 + x1", d, vcov="NW", **IN_TIME),
    ),
    "Newey-West on a series": (series, 1_000_000, lambda d: tm.lm("y ~ .", d, vcov="NW")),
    "Instruments, HC1": (
        series,
        1_000_000,
        lambda d: tm.lm("y ~ x0 | x1 ~ I(x1 + x2)", d, vcov="HC1"),
    ),
    "Rolling, 4 coefficients": (
        series,
        1_000_000,
        lambda d: tm.rolling("y ~ x0 + x1 + x2", d, 250),
    ),
    "Lasso, 100 columns": (lambda rows: table(rows, 100), 200_000, lambda d: tm.lasso("y ~ .", d)),
    "rlm": (series, 1_000_000, lambda d: tm.rlm("y ~ .", d)),
    "rq": (series, 1_000_000, lambda d: tm.rq("y ~ .", d)),
    "Tukey's pairs, a level for each 20 rows": (
        groups,
        800,
        lambda d: tm.lm("y ~ x0 + factor(g)", d).pairs("g"),
    ),
}


def measure(name, times):
    make, rows, work = WORK[name]
    work(make(min(rows, 200_000)))  # so that loading the kernels does not count
    data, start = make(rows * times), time.perf_counter()
    megabytes = peak_megabytes(lambda: work(data))
    print(f"{time.perf_counter() - start:.2f} s, {megabytes:,.0f} MB")


if sys.argv[1:]:
    measure(sys.argv[1], int(sys.argv[2]))
else:
    print("| Work | Rows | At that size | At ten times it |\n| --- | ---: | ---: | ---: |")
    for work, (_, usual, _) in WORK.items():
        runs = (
            subprocess.check_output([sys.executable, __file__, work, k], text=True)
            for k in ("1", "10")
        )
        print(f"| {work} | {usual:,} |", " | ".join(run.strip() for run in runs), "|", flush=True)
