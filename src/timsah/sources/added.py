"""A source with further columns that are not in its table, such as weights given as an array."""

import contextlib
import copy
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from timsah.base.errors import TimsahError
from timsah.sources.columns import Column, run_of, size_of
from timsah.sources.convert import Cells, convert, kind_of
from timsah.sources.reading import Reading
from timsah.sources.source import Batch, Part, Request, Result, Source, data_changed, typed_reading

# Named as R's model frame names them. `.` in a formula leaves them out.
ADDED_COLUMNS = {option: f"({option})" for option in ("weights", "subset", "cluster", "folds")}
TRAINING = "(training)"


def _wrong_length(name: str, count: int, rows: str) -> TimsahError:
    return TimsahError(
        f"{name.strip('()')} has {count:,} values, but the data has {rows} rows. Give one for "
        "each row, or name a column."
    )


def _sliced(name: str, cells: Cells, reading: Reading, batch: Batch) -> Column:
    if (stop := batch.first_row + batch.size) > len(cells):
        raise _wrong_length(name, len(cells), f"at least {stop:,}")
    return convert(name, cells[batch.first_row : stop], reading)


def _with_columns(
    makers: Mapping[str, Callable[[Batch], Column]],
    function: Callable[[Batch], Result],
    batch: Batch,
) -> tuple[Result, int]:
    more = {name: make(batch) for name, make in makers.items()}
    return function(replace(batch, columns={**batch.columns, **more})), batch.size


def _computed(
    makers: Mapping[str, Callable[[Batch], Column]],
    function: Callable[[Batch], Result],
    batch: Batch,
) -> Result:
    return _with_columns(makers, function, batch)[0]


def _with_given(
    given: Mapping[str, Column], function: Callable[[Batch], Result], batch: Batch
) -> Result:
    start, stop = batch.first_row, batch.first_row + batch.size
    if any(size_of(column) < stop for column in given.values()):
        raise data_changed()
    return function(replace(batch, given={k: run_of(c, start, stop) for k, c in given.items()}))


def _merged(merge: Callable[[Any, Any], Any], a: tuple[Any, int], b: tuple[Any, int]) -> Any:
    return merge(a[0], b[0]), a[1] + b[1]


class Added(Source):
    """Each further column has a value for every row in order, or is computed from a batch."""

    source: Source
    cells: Mapping[str, Cells]
    given: Mapping[str, Column]  # values of whole expressions, by their text

    def __init__(self, source: Source, cells: Mapping[str, Cells]) -> None:
        self.given = source.given if isinstance(source, Added) else {}
        if isinstance(source, Added):
            cells, source = {**source.cells, **cells}, source.source
        self.source, self.cells = source, cells
        self.computed: Mapping[str, Callable[[Batch], Column]] = {}
        self.needed: Request | None = None  # by those that are computed
        self.label, self.title, self.paths = source.label, source.title, source.paths
        self.lazy, self.steady = source.lazy, source.steady

    @classmethod
    def computing(
        cls, source: Source, computed: Mapping[str, Callable[[Batch], Column]], needed: Request
    ) -> "Added":
        """With numeric columns made from those that a request reads."""
        found = cls(source, {})
        found.computed, found.needed = computed, needed
        return found

    @classmethod
    def giving(cls, source: Source, given: Mapping[str, Column]) -> "Added":
        """With the values of some expressions."""
        found = copy.copy(source) if isinstance(source, Added) else cls(source, {})
        found.given, found.arguments = {**found.given, **given}, source.arguments
        return found

    def _on(self, source: Source) -> "Added":
        twin = copy.copy(self)
        twin.source = source
        return self if source is self.source else twin

    @property
    def _own(self) -> list[str]:
        return [*self.cells, *self.computed]

    @property
    def names(self) -> tuple[str, ...]:
        """The table's, and then these."""
        return tuple(dict.fromkeys([*self.source.names, *self._own]))

    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """These columns go by their types."""
        own = {
            n: kind_of(n, self.cells[n]) if n in self.cells else None
            for n in names
            if n in self._own
        }
        reading = self.source.survey([name for name in names if name not in own], labels)
        return replace(
            reading, kinds={**reading.kinds, **typed_reading(own, labels, lambda _: None).kinds}
        )

    def survey_like(self, fitted: Reading) -> Reading:
        """The source's."""
        reading = self.source.survey_like(
            fitted.only([n for n in fitted.kinds if n not in self._own])
        )
        return replace(reading, kinds=fitted.kinds)

    def _inner(self, request: Request) -> Request:
        reading = request.reading
        if self.needed is not None:
            reading = reading.widened(self.needed.reading)
        return replace(
            request,
            reading=reading.only([n for n in reading.kinds if n not in self._own]),
            first_row=0,
        )

    def carrying(self, request: Request) -> Request:
        """Only the table's own columns are carried."""
        found = self.source.carrying(self._inner(request))
        return replace(found, reading=replace(found.reading, kinds=request.kinds))

    def _adding(
        self, function: Callable[[Batch], Result], request: Request
    ) -> Callable[[Batch], tuple[Result, int]]:
        reading = request.reading.widened(self.needed.reading) if self.needed else request.reading
        makers: dict[str, Callable[[Batch], Column]] = {
            name: functools.partial(_sliced, name, cells, reading)
            for name, cells in self.cells.items()
            if name in reading.kinds
        }
        if self.computed:  # they may need the others
            function = functools.partial(_computed, self.computed, function)
        if self.given:
            function = functools.partial(_with_given, self.given, function)
        return functools.partial(_with_columns, makers, function)

    def _require_length(self, rows: int) -> None:
        for name, cells in self.cells.items():
            if len(cells) != rows:
                raise _wrong_length(name, len(cells), f"{rows:,}")

    def map(self, function: Callable[[Batch], Result], request: Request) -> Iterator[Result]:
        """Wherever the source works."""
        rows = 0
        for result, size in self.source.map(self._adding(function, request), self._inner(request)):
            rows += size
            yield result
        self._require_length(rows)

    def reduce(
        self,
        function: Callable[[Batch], Result],
        merge: Callable[[Result, Result], Result],
        request: Request,
    ) -> Result:
        """Wherever the source works."""
        both = functools.partial(_merged, merge)
        result: Result
        result, rows = self.source.reduce(
            self._adding(function, request), both, self._inner(request)
        )
        self._require_length(rows)
        return result

    def parts(self, request: Request) -> Iterator[Part]:
        """The batches, brought here."""
        return (batch.itself for batch in self.map(Batch.itself, request))

    def spelling(self, wanted: Collection[str]) -> Source:
        """As the source allows."""
        return self._on(self.source.spelling([name for name in wanted if name not in self._own]))

    def recalling(self, fitted: Reading) -> Source:
        """As the source allows."""
        return self._on(
            self.source.recalling(fitted.only([n for n in fitted.kinds if n not in self._own]))
        )

    def thorough(self) -> Source:
        """As the source allows."""
        return self._on(self.source.thorough())

    def row_names(self, rows: Sequence[int]) -> list[str] | None:
        """The source's."""
        return self.source.row_names(rows)

    def lined_up(self, name: str, values: Any) -> Any:
        """As the source would."""
        return self.source.lined_up(name, values)

    @contextlib.contextmanager
    def keeping(self) -> Iterator[Source]:
        """The source keeps what it would."""
        with self.source.keeping() as source:
            yield self._on(source)

    @property
    def lasting(self) -> Source:
        """On the source's."""
        return self._on(self.source.lasting)
