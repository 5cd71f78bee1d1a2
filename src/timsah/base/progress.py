"""A progress bar that appears only on a terminal, and only once the work has proved long."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

QUIET_SECONDS = 1.0
_on_screen = threading.Lock()


def is_watched() -> bool:
    """Whether messages go to a terminal."""
    return sys.stderr is not None and sys.stderr.isatty()


def _ignore(_: float | None) -> None:
    pass


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float | None], None]]:
    """Gives a function to call with the share that is done, or None where that is unknown."""
    if not is_watched() or not _on_screen.acquire(blocking=False):
        yield _ignore
        return
    start = time.monotonic()
    bars: list[tuple[Any, Any]] = []

    def report(share: float | None) -> None:
        if not bars and time.monotonic() - start > QUIET_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bars.append((stack.enter_context(bar), bar.add_task(description, total=None)))
        for bar, task in bars:
            bar.update(task, total=None if share is None else 1, completed=share or 0)

    with contextlib.ExitStack() as stack:
        stack.callback(_on_screen.release)
        yield report
