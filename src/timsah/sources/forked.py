"""Reading in a forked process.

Polars' scans wait for ever in a fork of a process that has already scanned, since their threads
are gone. There, a fresh Python process does the reading and passes the batches back.
"""

import contextlib
import functools
import inspect
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from timsah.errors import TimsahError
from timsah.sources.columns import Kind
from timsah.sources.source import Part, Request, Source
from timsah.version import FIRST_PROCESS

_PATIENCE = 2.0  # seconds, for a scan of one cell


@functools.cache
def _scans_hang(process: int) -> bool:
    if process == FIRST_PROCESS and multiprocessing.parent_process() is None:
        return False
    probe = threading.Thread(target=pl.read_csv, args=(b"a\n1\n",), daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return probe.is_alive()


def readable_here(source: Source) -> Source:
    """The source, or a stand-in for it if this process cannot scan."""
    return _Relayed(source) if _scans_hang(os.getpid()) else source


def serve() -> None:
    """In the fresh process: answer one question about a source."""
    source, name, arguments = pickle.load(sys.stdin.buffer)
    try:
        answer = getattr(source, name)
        answer = answer(*arguments) if inspect.ismethod(answer) else answer
        for item in (part() for part in answer) if name == "parts" else [answer]:
            pickle.dump(item, sys.stdout.buffer)
    except TimsahError as error:
        pickle.dump(error, sys.stdout.buffer)


class _Relayed(Source):
    def __init__(self, source: Source) -> None:
        self.source, self.lazy, self.paths = source, source.lazy, source.paths
        self.label, self.title, self.arguments = source.label, source.title, source.arguments

    def _ask(self, name: str, *arguments: Any) -> Iterator[Any]:
        script = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; serve()"
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", script], **pipes) as reader:
            assert reader.stdin is not None
            assert reader.stdout is not None
            with reader.stdin:
                pickle.dump((self.source, name, arguments), reader.stdin)
            with contextlib.suppress(EOFError):
                while not isinstance(item := pickle.load(reader.stdout), TimsahError):
                    yield item
                raise item
        if reader.returncode:
            raise TimsahError("The process that read the data failed. Use 'spawn', not 'fork'.")

    def _answer(self, name: str, *arguments: Any) -> Any:
        [answer] = self._ask(name, *arguments)
        return answer

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self._answer("names"))

    def kinds(self, names: Collection[str], labels: Collection[str]) -> dict[str, Kind]:
        return dict(self._answer("kinds", list(names), labels))

    def carried_types(self) -> pl.Schema:
        return pl.Schema(self._answer("carried_types"))

    def spelling(self, wanted: Collection[str]) -> Source:
        return _Relayed(self._answer("spelling", list(wanted)))

    def parts(self, request: Request) -> Iterator[Part]:
        return (batch.itself for batch in self._ask("parts", request))
