"""A source that keeps its parsed columns, so that an iteration does not parse a file each time.

Batches stay in memory up to a budget, and after that go to a temporary file with no name.
"""

import contextlib
import pickle
import tempfile
from collections.abc import Collection, Iterator, Sequence
from typing import IO

import numpy as np

from timsah.sources.columns import Labels
from timsah.sources.memory import slices_of
from timsah.sources.reading import Reading
from timsah.sources.source import Batch, Part, Request, Source

MEMORY_BYTES = 1 << 28


def size_in_bytes(batch: Batch) -> int:
    """Of its columns."""
    arrays = (c.codes if isinstance(c, Labels) else c.values for c in batch.columns.values())
    levels = (c.levels for c in batch.columns.values() if isinstance(c, Labels))
    return sum(np.asarray(a).nbytes for a in arrays) + int(sum(s.estimated_size() for s in levels))


class _Shelf:
    """The batches of one pass, in order."""

    def __init__(self, request: Request, may_spill: bool) -> None:
        self.request, self.may_spill = request, may_spill
        self.held: list[Batch] = []
        self.room, self.spilt = MEMORY_BYTES, 0
        self.file: IO[bytes] | None = None

    def add(self, batch: Batch) -> bool:
        """False if there is nowhere to put it."""
        self.room -= size_in_bytes(batch)
        if self.room >= 0:
            self.held.append(batch)
            return True
        with contextlib.suppress(OSError):  # a full disk costs time, not the fit
            if self.may_spill:
                self.file = self.file or tempfile.TemporaryFile(prefix="timsah-")  # noqa: SIM115
                pickle.dump(batch, self.file, pickle.HIGHEST_PROTOCOL)
                self.file.flush()
                self.spilt += 1
                return True
        return False

    def __iter__(self) -> Iterator[Batch]:
        yield from self.held
        position = 0
        for _ in range(self.spilt):
            assert self.file is not None
            self.file.seek(position)
            batch, position = pickle.load(self.file), self.file.tell()
            yield batch

    def close(self) -> None:
        self.held = []
        with contextlib.suppress(OSError):
            if self.file is not None:
                self.file.close()


def covers(kept: Request, wanted: Request) -> bool:
    """Whether the batches of one request serve another."""
    a, b = kept.reading, wanted.reading
    same = (
        a.kinds.get(n) == kind and a.notation(n) == b.notation(n) for n, kind in b.kinds.items()
    )
    return not wanted.carried and a.labelled >= b.labelled and all(same)


class Keeping(Source):
    """Stands for a source while some work reads it many times.

    Unless it `may_spill`, a source that outgrows the budget is simply read again.
    """

    def __init__(self, source: Source, may_spill: bool) -> None:
        self.source, self.may_spill, self.steady = source, may_spill, source.steady
        self.label, self.title, self.paths = source.label, source.title, source.paths
        self._shelf: _Shelf | None = None
        self._is_too_large = False
        self._derived: list[Keeping] = []

    @property
    def names(self) -> tuple[str, ...]:
        """The source's."""
        return self.source.names

    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """The source's."""
        return self.source.survey(names, labels)

    def carrying(self, request: Request) -> Request:
        """The source's."""
        return self.source.carrying(request)

    def row_names(self, rows: Sequence[int]) -> list[str] | None:
        """The source's."""
        return self.source.row_names(rows)

    @property
    def lasting(self) -> Source:
        """The source itself."""
        return self.source

    def _instead(self, source: Source) -> Source:
        if source is not self.source:
            self._derived.append(Keeping(source, self.may_spill))
        return self if source is self.source else self._derived[-1]

    def spelling(self, wanted: Collection[str]) -> Source:
        """As the source allows."""
        return self._instead(self.source.spelling(wanted))

    def thorough(self) -> Source:
        """As the source allows."""
        return self._instead(self.source.thorough())

    def _filling(self, request: Request) -> Iterator[Part]:
        self.close()
        shelf = _Shelf(request, self.may_spill)
        try:
            for batch in self.source.map(Batch.itself, request):
                if not self._is_too_large and not shelf.add(batch):
                    self._is_too_large = True
                    shelf.close()
                yield batch.itself
            self._shelf = None if self._is_too_large else shelf
        finally:
            if self._shelf is None:
                shelf.close()

    def parts(self, request: Request) -> Iterator[Part]:
        """From what is kept, if that has the columns."""
        if self._shelf is not None and covers(self._shelf.request, request):
            return (part for batch in self._shelf for part in slices_of(batch, request))
        uncached = request.carried or self._is_too_large
        return self.source.parts(request) if uncached else self._filling(request)

    def close(self) -> None:
        """Let go of what is kept."""
        if self._shelf is not None:
            self._shelf.close()
        self._shelf = None
        for other in self._derived:
            other.close()
