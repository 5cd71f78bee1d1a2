"""The columns of the text files that were parsed last, so that `summary()` need not do it again.

The process holds one set at most, and only for as long as its source lives.
"""

import functools
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field

from timsah.sources.keeping import covers, size_in_bytes
from timsah.sources.source import Batch, Part, Request, Source

MEMORY_BYTES = 1 << 27


@dataclass(eq=False)
class _Held:
    request: Request
    room: int
    batches: dict[int, Batch] = field(default_factory=dict)
    count: int | None = None  # of the parts, once they are all handed out

    def read(self, place: int, part: Part) -> Batch:
        batch = part()
        self.room -= size_in_bytes(batch)
        if self.room >= 0:
            self.batches[place] = batch
        else:
            self.batches.clear()
        return batch


_held = weakref.WeakKeyDictionary[Source, _Held]()


def recalled(source: Source, request: Request) -> list[Batch] | None:
    """A whole pass's batches, if they are held and serve this request."""
    held = _held.get(source)
    if held is None or held.count != len(held.batches) or not covers(held.request, request):
        return None
    return [held.batches[place] for place in range(held.count)]


def remembering(source: Source, request: Request, parts: Iterator[Part]) -> Iterator[Part]:
    """The same parts, whose batches take the place of those held before."""
    _held.clear()
    _held[source] = held = _Held(request, MEMORY_BYTES)
    count = 0
    for count, part in enumerate(parts, 1):
        yield functools.partial(held.read, count - 1, part)
    held.count = count
