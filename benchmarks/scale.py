"""A billion rows, a cluster, and the first compilation: python benchmarks/scale.py"""

import os
import subprocess
import sys
import time

import numpy as np
import polars as pl
from harness import FOLDER, table

import timsah as tm

ROWS = 5_000_000
TIMED = """
import sys, time, timsah as tm
start = time.perf_counter()
fit = getattr(tm, sys.argv[3])("y ~ .", [sys.argv[1]] * int(sys.argv[2]))
fit.tidy()
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
seconds = time.perf_counter() - start
print(f"{fit.glance()['nobs'][0]:,} rows: {seconds:.1f} s, peak {int(peak) * 1.024e-3:.0f} MB")
"""


def in_a_new_process(path, copies, function="lm", **environment):
    subprocess.run(
        [sys.executable, "-c", TIMED, path, str(copies), function],
        env=os.environ | environment,
        check=True,
    )


def pin_to(core):
    """Otherwise a lone worker would borrow the second core."""
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def on_workers(path, count):
    from distributed import Client, LocalCluster

    options = {
        "threads_per_worker": 1,
        "dashboard_address": None,
        "env": {"POLARS_MAX_THREADS": "1"},
    }
    with (
        LocalCluster(n_workers=count, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        for core, worker in enumerate(client.scheduler_info()["workers"]):
            client.run(pin_to, sorted(os.sched_getaffinity(0))[core], workers=[worker])
        tm.lm("y ~ .", [path] * 2, client=client)
        start = time.perf_counter()
        tm.lm("y ~ .", [path] * 12, client=client).tidy()
        print(
            f"{12 * ROWS:,} rows on {count} one-core workers: {time.perf_counter() - start:.1f} s"
        )


if __name__ == "__main__":
    table(ROWS, 10).write_parquet(path := FOLDER / "tall.parquet")
    for cache in ("empty", "filled"):
        print(f"With the cache {cache}, ", end="", flush=True)
        in_a_new_process(path, 1, NUMBA_CACHE_DIR=str(FOLDER / "cache"))
    for copies in (20, 200):
        in_a_new_process(path, copies)
    # Copies would be ties, so these get rows of their own.
    (folder := FOLDER / "heavy").mkdir()
    for seed in range(20):
        noise = np.random.default_rng(seed).standard_t(3, ROWS)
        data = table(ROWS, 10, seed).with_columns(y=pl.col("x0") - pl.col("x1") + noise)
        data.cast(pl.Float32).write_parquet(folder / f"{seed}.parquet")
    for function in ("rlm", "rq"):
        print(f"{function}, ", end="", flush=True)
        in_a_new_process(folder, 1, function)
    for count in (1, 2):
        on_workers(path, count)
