"""Fits that start from files, and the command line as a whole process."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
from harness import FOLDER, Contest, contest, table
from in_memory import ours, with_polars_ds

ALLIGATORS = Path(__file__).parents[1] / "examples" / "timsah.csv"


def tall_file(suffix):
    data, path = table(5_000_000, 10), FOLDER / f"tall.{suffix}"
    data.write_csv(path, float_precision=7) if suffix == "csv" else data.write_parquet(path)
    return path, data.schema


@contest("csv-3-columns", ["x0", "x5", "y"])
@contest("csv", [*(f"x{j}" for j in range(10)), "y"])
def from_csv(columns):
    path, schema = tall_file("csv")
    scan = pl.scan_csv(path, schema=schema).select(columns)

    def bare_scan():
        scan.sum().collect(engine="streaming")

    peers = {"Polars' bare scan": bare_scan, "polars-ds": lambda: with_polars_ds(scan)}
    return Contest(lambda: ours(path, "y ~ " + " + ".join(columns[:-1])), peers)


@contest("parquet")
def from_parquet():
    path, _ = tall_file("parquet")

    def bare_scan():
        pl.scan_parquet(path).sum().collect(engine="streaming")

    peers = {
        "polars-ds": lambda: with_polars_ds(pl.scan_parquet(path)),
        "Polars' bare scan": bare_scan,
    }
    return Contest(lambda: ours(path), peers)


@contest("command-line")
def whole_process():
    """Each run gets an empty Numba cache, as the first run after installing has."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(FOLDER)}
    script = f"""
import pandas as pd, statsmodels.formula.api as smf
fit = smf.ols("agirlik ~ uzunluk", pd.read_csv({str(ALLIGATORS)!r})).fit()
print(fit.summary())
"""

    def output(*command):
        return subprocess.run(command, env=environment, check=True, capture_output=True).stdout

    def slope(text):
        rows = (line.split() for line in text.splitlines())
        return next(float(row[1]) for row in rows if row[:1] == [b"uzunluk"])

    command = Path(sys.executable).with_name("timsah"), "fit", "agirlik ~ uzunluk", ALLIGATORS
    peer = {"statsmodels": lambda: slope(output(sys.executable, "-c", script))}
    return Contest(lambda: slope(output(*command)), peer)
