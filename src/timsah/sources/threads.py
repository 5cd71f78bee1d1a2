"""How many threads to use, and an ordered map over them that holds only a few items at once."""

import collections
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

SETTINGS = ("TIMSAH_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS")
_limiting = threading.Lock()


def thread_count() -> int:
    """The first thread setting that is set, or else the processors that this process may use."""
    for setting in SETTINGS:
        value = os.environ.get(setting, "").split(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            return int(value)
    # Polars knows of container quotas, but looks only once.
    count = pl.thread_pool_size()
    return min(count, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else count


def in_order(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, on threads when there are several items."""
    with contextlib.closing(item for item in items) as rest:
        yield from _in_order(function, rest)


def _in_order(function: Callable[[Item], Result], rest: Iterator[Item]) -> Iterator[Result]:
    head = list(itertools.islice(rest, 2))
    threads = thread_count() if len(head) > 1 else 1
    queue = itertools.chain((head.pop(0) for _ in range(len(head))), rest)
    if threads == 1:
        yield from map(function, queue)
        return
    # A pool of its own for each pass: one that outlived a fork would have no threads.
    pool = ThreadPoolExecutor(threads, thread_name_prefix="timsah")
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for item in queue:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def without_blas_threads() -> Iterator[None]:
    """For narrow matrices, where BLAS's threads only spin and take the processors from ours."""
    if not _limiting.acquire(blocking=False):  # another fit will restore the setting
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _limiting.release()
