"""Whole processes, as scripts and the command line run. Kernels have been compiled once before."""

import compileall
import subprocess
import sys
from pathlib import Path

import polars_ds
from harness import FOLDER, Contest, SelfTimed, contest, table

import timsah as tm

REPORT = 'polars_ds.lin_reg_report(*data.columns[:-1], target="y", add_bias=True)'
SCRIPT = f"""
import sys, polars as pl, polars_ds
data = pl.read_csv(sys.argv[1])
print(data.select({REPORT}).to_series().struct.field("beta")[0])
"""
# The table is in memory, and Polars and NumPy are imported, before the clock starts.
IN_MEMORY = """
import sys, time, numpy, polars as pl
data = pl.read_parquet(sys.argv[1]).rechunk()
start = time.perf_counter()
{}
print(time.perf_counter() - start, slope)
"""
OURS = 'import timsah as tm; slope = tm.lm("y ~ .", data).tidy()["estimate"][1]'
THEIRS = f'import polars_ds; slope = data.select({REPORT}).to_series().struct.field("beta")[0]'


def output(*command):
    return subprocess.check_output(command, text=True)


def compile_bytecode():
    for package in (tm, polars_ds):
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)


def from_csv(rows):
    compile_bytecode()
    table(rows, 10).write_csv(path := FOLDER / "fresh.csv")

    def ours():
        text = output(Path(sys.executable).with_name("timsah"), "fit", "y ~ .", path)
        return float(text.partition("\nx0")[2].split()[0])

    peer = {"polars-ds": lambda: float(output(sys.executable, "-c", SCRIPT, path))}
    return Contest(ours, peer, 9, lambda a, b: abs(a - b) < 1e-3)


def in_memory(rows):
    compile_bytecode()
    table(rows, 10).write_parquet(path := FOLDER / "fresh.parquet")

    def timed(code):
        runs = (output(sys.executable, "-c", IN_MEMORY.format(code), path) for _ in range(7))
        return SelfTimed(*min(tuple(map(float, run.split())) for run in runs))

    return Contest(lambda: timed(OURS), {"polars-ds": lambda: timed(THEIRS)})


for name, count in {"20": 20, "100k": 100_000, "1M": 1_000_000, "5M": 5_000_000}.items():
    contest(f"fresh-csv-{name}", count)(from_csv)
    contest(f"fresh-api-{name}", count)(in_memory)
