"""The same passes on Dask. Workers read their own parts, and results merge as a tree."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import polars as pl

from timsah.errors import TimsahError
from timsah.sources.columns import Kind
from timsah.sources.convert import kind_of
from timsah.sources.files.file_set import FileSet
from timsah.sources.source import Batch, Part, Request, Result, Source, settled
from timsah.sources.tables import pandas_source

SHARD_BYTES = 1 << 27
FAN_IN = 4
GATHERED_AT_ONCE = 8


class _Sealed:
    """Keeps Dask from looking inside a task's argument."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _each_batch(task: _Sealed, shard: Any) -> Iterator[Any]:
    """On one thread: Dask decides how many run."""
    function, _, request = task.content
    source = shard.content if isinstance(shard, _Sealed) else pandas_source(shard)
    return (function(part()) for part in source.parts(request))


def _listed(task: _Sealed, shard: Any) -> _Sealed:
    return _Sealed(list(_each_batch(task, shard)))


def _reduced(task: _Sealed, shard: Any) -> _Sealed:
    return _Sealed(functools.reduce(task.content[1], _each_batch(task, shard)))


def _merged(task: _Sealed, *results: _Sealed) -> _Sealed:
    return _Sealed(functools.reduce(task.content[1], (result.content for result in results)))


class _OnDask(Source):
    """Subclasses say what the shards are."""

    lazy = True
    client: Any = None

    def _shards(self, request: Request) -> list[Any]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"client": None}

    def _computed(self, tasks: list[Any]) -> list[Any]:
        import dask

        return [result.content for result in dask.compute(*tasks, scheduler=self.client)]

    def parts(self, request: Request) -> Iterator[Part]:
        """The batches, brought here."""
        return (batch.itself for batch in self.map(Batch.itself, request))

    def map(self, function: Callable[[Batch], Result], request: Request) -> Iterator[Result]:
        """A few shards at a time, so that their results need not all fit in memory."""
        from dask import delayed

        shards = self._shards(request)
        for start in range(0, len(shards), GATHERED_AT_ONCE):
            # A new key each time: one asked for while Dask is releasing it can stall for ever.
            task = delayed(_Sealed((function, None, request)))
            some = [
                delayed(_listed)(task, shard) for shard in shards[start : start + GATHERED_AT_ONCE]
            ]
            yield from itertools.chain.from_iterable(self._computed(some))

    def reduce(
        self,
        function: Callable[[Batch], Result],
        merge: Callable[[Result, Result], Result],
        request: Request,
    ) -> Result:
        """Neighbours merge, so the order of the rows is kept."""
        from dask import delayed

        task = delayed(_Sealed((function, merge, request)))
        level = [delayed(_reduced)(task, shard) for shard in self._shards(request)]
        while len(level) > 1:
            level = [
                delayed(_merged)(task, *level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)
            ]
        result: Result = self._computed(level)[0]
        return result


class DaskTable(_OnDask):
    """A Dask DataFrame, each of whose partitions is a pandas table."""

    def __init__(self, frame: Any, client: Any) -> None:
        self.frame, self.client = frame, client

    @property
    def names(self) -> tuple[str, ...]:
        """The columns."""
        return tuple(map(str, self.frame.columns))

    def _projected(self, names: Collection[str]) -> Any:
        labels = [label for label in self.frame.columns if str(label) in names]
        frame = self.frame[labels or list(self.frame.columns[:1])]
        # Categories that each partition found for itself declare no order.
        loose = [c for c in labels if frame[c].dtype == "category" and not frame[c].cat.known]
        return frame.astype(dict.fromkeys(loose, object)) if loose else frame

    def _shards(self, request: Request) -> list[Any]:
        return list(self._projected({*request.kinds, *request.carried}).to_delayed())

    def kinds(self, names: Collection[str], labels: Collection[str]) -> dict[str, Kind]:
        """From the types, or for a column of objects from its first value."""
        frame = self._projected(names)
        empty, found = pandas_source(frame._meta), {}
        for label in frame.columns:
            kind = kind_of(name := str(label), empty.cells(name))
            if kind is None:
                heads = frame[[label]].dropna().map_partitions(lambda part: part.head(1))
                kind = kind_of(
                    name, pandas_source(heads.compute(scheduler=self.client)).cells(name)
                )
            found[name] = settled(kind, name in labels)
        return {name: found[name] for name in names}


class DaskFiles(_OnDask):
    """Files that this process and every worker can read under the same paths."""

    def __init__(self, files: FileSet, client: Any) -> None:
        if any(file.stored.keeper for file in files.files):
            raise TimsahError(
                "Workers cannot read standard input or a pipe. Save it to a file first."
            )
        self.files, self.client = files, client
        self.label, self.title, self.paths = files.label, files.title, files.paths
        self.arguments = files.arguments

    @property
    def names(self) -> tuple[str, ...]:
        """The columns."""
        return self.files.names

    def kinds(self, names: Collection[str], labels: Collection[str]) -> dict[str, Kind]:
        """Judged here, from the files' first rows."""
        return self.files.kinds(names, labels)

    def carried_types(self) -> pl.Schema:
        """The types of the columns as they stand."""
        return self.files.carried_types()

    def spelling(self, wanted: Collection[str]) -> Source:
        """As the files allow."""
        return DaskFiles(self.files.spelling(wanted), self.client)

    def _shards(self, request: Request) -> list[Any]:
        return [_Sealed(shard) for shard in self.files.shards(SHARD_BYTES)]
