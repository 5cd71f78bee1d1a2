"""The same passes on Dask. Workers read their own parts, and results merge as a tree."""

import contextlib
import copy
import functools
import itertools
import operator
import uuid
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import polars as pl

from timsah.base.errors import TimsahError
from timsah.sources.convert import Cells, kind_of
from timsah.sources.files.file_set import FileSet
from timsah.sources.keeping import covers
from timsah.sources.memory import slices_of
from timsah.sources.reading import Reading
from timsah.sources.source import (
    Batch,
    Part,
    Request,
    Result,
    Source,
    numbered,
    typed_reading,
    with_types,
)
from timsah.sources.tables import pandas_source

SHARD_BYTES = 1 << 27
FAN_IN = 4


class _Sealed:
    """Keeps Dask from looking inside a task's argument."""

    def __init__(self, content: Any) -> None:
        self.content, self.token = content, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token


Step = Callable[[Any, _Sealed], _Sealed]


def _each_batch(task: _Sealed, shard: Any) -> Iterator[Any]:
    """On one thread: Dask decides how many run."""
    function, _, request = task.content
    source = shard.content if isinstance(shard, _Sealed) else pandas_source(shard)
    parts: Iterator[Part]
    if isinstance(source, list):  # of the batches that this worker kept
        parts = (part for batch in source for part in slices_of(batch, request))
    else:
        parts = source.parts(request)
    return (function(part()) for part in numbered(parts, request.first_row))


def _unread(shard: Any, _: _Sealed) -> _Sealed:
    return shard if isinstance(shard, _Sealed) else _Sealed(pandas_source(shard))


def _listed(shard: Any, task: _Sealed) -> _Sealed:
    return _Sealed(list(_each_batch(task, shard)))


def _reduced(shard: Any, task: _Sealed) -> _Sealed:
    return _Sealed(functools.reduce(task.content[1], _each_batch(task, shard)))


def _merged(task: _Sealed, *results: _Sealed) -> _Sealed:
    return _Sealed(functools.reduce(task.content[1], (result.content for result in results)))


class _OnDask(Source):
    """Subclasses say what the shards are."""

    lazy = True
    client: Any = None
    _kept: list[tuple[Request, list[Any]]] | None = None  # while `keeping`; at most one

    @abstractmethod
    def _tasks(self, step: Step, task: _Sealed, request: Request) -> list[Any]:
        """A delayed step for each shard."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"client": None}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def _running(self) -> Any:
        """The client, unless it has been closed."""
        return self.client if self.client is not None and self.client.status == "running" else None

    @property
    def _cluster(self) -> Any:
        """The client that Dask would use, if it would use one."""
        from dask.base import get_scheduler

        client = getattr(get_scheduler(scheduler=self._running), "__self__", None)
        return client if hasattr(client, "scheduler_info") else None

    def _computed(self, tasks: list[Any]) -> Iterator[Any]:
        """One graph. A cluster holds each result until its turn comes, and then lets it go."""
        import dask

        if (client := self._cluster) is None:
            yield from (result.content for result in dask.compute(*tasks))
            return
        futures = client.compute(tasks)[::-1]
        while futures:
            yield futures.pop().result().content

    @property
    def lasting(self) -> Source:
        """The same source, keeping nothing."""
        twin = copy.copy(self)
        twin._kept = None
        return twin

    def _steps(self, step: Step, task: _Sealed, request: Request) -> list[Any]:
        """A step for each shard, on the batches that its worker keeps if it keeps any."""
        from dask import delayed

        if request.first_row is not None:
            return self._numbered_steps(step, task, request)
        if self._kept is None or request.carried:
            return self._tasks(step, task, request)
        if not self._kept or not covers(self._kept[0][0], request):
            reading = self._tasks(_listed, _Sealed((Batch.itself, None, request)), request)
            self._kept[:] = [(request, self._cluster.persist(reading))]
        return [delayed(step)(shard, task) for shard in self._kept[0][1]]

    def _numbered_steps(self, step: Step, task: _Sealed, request: Request) -> list[Any]:
        """A shard cannot know where its rows start, so a pass over one column counts them first."""
        from dask import delayed

        plain = replace(request, first_row=None)
        narrow = replace(plain, reading=plain.reading.only(list(plain.kinds)[:1]))
        counted = plain if self._kept is not None else narrow
        counting = _Sealed((operator.attrgetter("size"), operator.add, counted))
        sizes = self._computed(self._steps(_reduced, counting, counted))
        starts = itertools.accumulate(sizes, initial=request.first_row)
        return [
            delayed(step)(shard, _Sealed((*task.content[:2], replace(request, first_row=start))))
            for shard, start in zip(self._steps(_unread, task, plain), starts, strict=False)
        ]

    @contextlib.contextmanager
    def keeping(self) -> Iterator[Source]:
        """A cluster's workers keep the batches, and spill them as Dask sees fit."""
        keeper, kept = copy.copy(self), list[tuple[Request, list[Any]]]()
        keeper._kept = kept if self._cluster else None
        try:
            yield keeper
        finally:
            kept.clear()

    def parts(self, request: Request) -> Iterator[Part]:
        """The batches, brought here."""
        return (batch.itself for batch in self.map(Batch.itself, request))

    def map(self, function: Callable[[Batch], Result], request: Request) -> Iterator[Result]:
        """Every worker takes part."""
        tasks = self._steps(_listed, _Sealed((function, None, request)), request)
        for results in self._computed(tasks):
            yield from results

    def reduce(
        self,
        function: Callable[[Batch], Result],
        merge: Callable[[Result, Result], Result],
        request: Request,
    ) -> Result:
        """Neighbours merge, so the order of the rows is kept."""
        from dask import delayed

        task = _Sealed((function, merge, request))
        level = self._steps(_reduced, task, request)
        while len(level) > 1:
            level = [
                delayed(_merged)(task, *level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)
            ]
        result: Result = next(self._computed(level))
        return result


def _undeclared(part: Any, labels: list[Any]) -> Any:
    """Categories that a partition found for itself are sorted, and declare no order."""
    found = [label for label in labels if part[label].cat.categories.is_monotonic_increasing]
    return part.astype(dict.fromkeys(found, object))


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
        loose = [c for c in labels if frame[c].dtype == "category" and not frame[c].cat.known]
        meta = frame._meta.astype(dict.fromkeys(loose, object))
        options = {"meta": meta, "enforce_metadata": False}
        return frame.map_partitions(_undeclared, loose, **options) if loose else frame

    def _tasks(self, step: Step, task: _Sealed, request: Request) -> list[Any]:
        frame = self._projected(set(request.names))
        steps = frame.map_partitions(step, task, meta=(None, object), enforce_metadata=False)
        return list(steps.to_delayed())

    def _examples(self, names: Collection[str]) -> dict[str, Cells]:
        """Cells of each column's type. Those of objects come from their first values."""
        frame = self._projected(names)
        empty = pandas_source(frame._meta)
        found = {name: empty.cells(name) for name in names}
        if unknown := [c for c in frame.columns if str(c) in found and frame[c].dtype == object]:

            def first_values(part: Any) -> Any:
                return part.bfill().head(1)

            heads = frame[unknown].map_partitions(first_values, meta=frame._meta[unknown])
            table = pandas_source(heads.compute(scheduler=self._running))
            found |= {name: table.cells(name) for name in table.names}
        return found

    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """From the types. Numbers that are categories are labels."""
        kinds = {name: kind_of(name, cells) for name, cells in self._examples(names).items()}
        categories = [str(c) for c, dtype in self.frame.dtypes.items() if dtype == "category"]
        return typed_reading(kinds, {*labels, *categories}, pandas_source(self.frame._meta).zone)

    def carrying(self, request: Request) -> Request:
        """As they stand."""
        examples = self._examples(self.names).items()
        return with_types(request, {name: pl.Series(cells).dtype for name, cells in examples})


class DaskFiles(_OnDask):
    """Files that this process and every worker can read. Once the client closes, this one does."""

    steady = True

    def __init__(self, files: FileSet, client: Any) -> None:
        if any(file.stored.keeper for file in files.files):
            raise TimsahError(
                "Workers cannot read standard input or a pipe. Save it to a file first."
            )
        self.files, self.client = files, client
        self.label, self.title, self.paths = files.label, files.title, files.paths
        self.arguments = files.arguments

    def _of(self, files: FileSet) -> Source:
        changed = copy.copy(self)
        changed.files = files
        return self if files is self.files else changed

    @property
    def names(self) -> tuple[str, ...]:
        """The columns."""
        return self.files.names

    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """Settled here, once for all the workers."""
        return self.files.survey(names, labels)

    def survey_like(self, fitted: Reading) -> Reading:
        """Settled here, once for all the workers."""
        return self.files.survey_like(fitted)

    def carrying(self, request: Request) -> Request:
        """Settled here, once for all the workers."""
        return self.files.carrying(request)

    def row_names(self, rows: Sequence[int]) -> list[str] | None:
        """None, since finding them would read every file here."""
        return None

    def spelling(self, wanted: Collection[str]) -> Source:
        """As the files allow."""
        return self._of(self.files.spelling(wanted))

    def recalling(self, fitted: Reading) -> Source:
        """As the files allow."""
        return self._of(self.files.recalling(fitted))

    def thorough(self) -> Source:
        """As the files allow."""
        return self._of(self.files.thorough())

    def map(self, function: Callable[[Batch], Result], request: Request) -> Iterator[Result]:
        """On the cluster, while there is one."""
        return (super().map if self._running else self.files.map)(function, request)

    def reduce(
        self,
        function: Callable[[Batch], Result],
        merge: Callable[[Result, Result], Result],
        request: Request,
    ) -> Result:
        """On the cluster, while there is one."""
        return (super().reduce if self._running else self.files.reduce)(function, merge, request)

    def _tasks(self, step: Step, task: _Sealed, request: Request) -> list[Any]:
        from dask import delayed

        return [delayed(step)(_Sealed(shard), task) for shard in self.files.shards(SHARD_BYTES)]
