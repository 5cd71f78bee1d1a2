"""The same passes on Dask. Workers read their own parts, and results merge as a tree."""

import contextlib
import functools
import time
import uuid
from abc import abstractmethod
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
RELEASE_SECONDS = 5
GATHERED_AT_ONCE = 8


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
    return (function(part()) for part in source.parts(request))


def _listed(shard: Any, task: _Sealed) -> _Sealed:
    return _Sealed(list(_each_batch(task, shard)))


def _reduced(shard: Any, task: _Sealed) -> _Sealed:
    return _Sealed(functools.reduce(task.content[1], _each_batch(task, shard)))


def _merged(task: _Sealed, *results: _Sealed) -> _Sealed:
    return _Sealed(functools.reduce(task.content[1], (result.content for result in results)))


def _await_release(client: Any, keys: list[Any]) -> None:
    """The next pass needs the same partitions, and can stall if Dask is still releasing them."""
    from distributed import default_client

    with contextlib.suppress(ValueError):  # there is no cluster
        client, deadline = client or default_client(), time.monotonic() + RELEASE_SECONDS
        while time.monotonic() < deadline and client.run_on_scheduler(
            lambda dask_scheduler: any(key in dask_scheduler.tasks for key in keys)
        ):
            time.sleep(0.005)


class _OnDask(Source):
    """Subclasses say what the shards are."""

    lazy = True
    client: Any = None

    @abstractmethod
    def _tasks(self, step: Step, task: _Sealed, request: Request) -> list[Any]:
        """A delayed step for each shard."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"client": None}

    def _computed(self, tasks: list[Any]) -> list[Any]:
        import dask

        results = dask.compute(*tasks, scheduler=self.client)
        _await_release(self.client, [task.key for task in tasks])
        return [result.content for result in results]

    def parts(self, request: Request) -> Iterator[Part]:
        """The batches, brought here."""
        return (batch.itself for batch in self.map(Batch.itself, request))

    def map(self, function: Callable[[Batch], Result], request: Request) -> Iterator[Result]:
        """A few shards at a time, so that their results need not all fit in memory."""
        tasks = self._tasks(_listed, _Sealed((function, None, request)), request)
        for start in range(0, len(tasks), GATHERED_AT_ONCE):
            for results in self._computed(tasks[start : start + GATHERED_AT_ONCE]):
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
        level = self._tasks(_reduced, task, request)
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

    def _tasks(self, step: Step, task: _Sealed, request: Request) -> list[Any]:
        frame = self._projected({*request.kinds, *request.carried})
        steps = frame.map_partitions(step, task, meta=(None, object), enforce_metadata=False)
        return list(steps.to_delayed())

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

    def _tasks(self, step: Step, task: _Sealed, request: Request) -> list[Any]:
        from dask import delayed

        return [delayed(step)(_Sealed(shard), task) for shard in self.files.shards(SHARD_BYTES)]
