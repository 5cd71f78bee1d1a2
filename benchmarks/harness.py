"""Times timsah beside its peers, and checks that they give the same answer."""

import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
import psutil

CONTESTS = {}
_FOLDER = tempfile.TemporaryDirectory(prefix="timsah-benchmark-")
FOLDER = Path(_FOLDER.name)


@dataclass
class Contest:
    """Each contestant returns numbers to compare."""

    ours: Callable
    peers: dict[str, Callable]
    repeats: int = 5
    agree: Callable = field(default=lambda a, b: np.allclose(a, b, rtol=1e-6, atol=1e-9))


@dataclass
class SelfTimed:
    """The result of a peer that runs in another process and keeps its own time."""

    seconds: float
    answer: np.ndarray


def contest(name, *arguments, **named):
    def register(make):
        CONTESTS[name] = lambda: make(*arguments, **named)
        return make

    return register


def table(rows, width, seed=0):
    """Normal columns x0, x1, ... with means away from zero, and a response y."""
    rng = np.random.default_rng(seed)
    columns = {f"x{j}": rng.normal(1 + j % 5, 1, rows) for j in range(width)}
    y = rng.normal(3, 1, rows)
    for column in columns.values():
        y += rng.uniform(-1, 1) * column
    return pl.DataFrame({**columns, "y": y})


def peak_megabytes(function):
    """How far one call lifts this process's resident memory."""
    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            seen.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        function()
    finally:
        done.set()
        watcher.join()
    return (max(seen) - seen[0]) / 1e6


def best_time(function, repeats):
    times = []
    while len(times) < repeats and (len(times) < 2 or sum(times) < 8):
        start = time.perf_counter()
        answer = function()
        times.append(time.perf_counter() - start)
        if isinstance(answer, SelfTimed):
            return answer.seconds, answer.answer
    return min(times), answer


def load_kernels():
    """LLVM's own memory is the same for any input, so it is loaded before measuring."""
    import timsah as tm

    tm.lm("y ~ .", table(300_000, 5)).tidy()


def run(name):
    """Print a line for each peer. True if all the answers agree."""
    load_kernels()
    match = CONTESTS[name]()
    memory = peak_megabytes(match.ours)
    ours, answer = best_time(match.ours, match.repeats)
    all_agree = True
    if not match.peers:
        print(f"| {name} | {ours * 1e3:,.2f} | {memory:,.0f} | not installed | | | |")
    for peer, function in match.peers.items():
        theirs, expected = best_time(function, match.repeats)
        agrees = expected is None or match.agree(answer, expected)
        print(
            f"| {name} | {ours * 1e3:,.2f} | {memory:,.0f} | {peer} | {theirs * 1e3:,.2f} "
            f"| {theirs / ours:.2f}x | {'yes' if agrees else 'NO'} |",
            flush=True,
        )
        all_agree = all_agree and agrees
    return all_agree
