"""What every source of rows offers: typed batches, and a map-reduce over them."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias, TypeVar

import polars as pl

from timsah.base.errors import TimsahError
from timsah.sources.columns import Column, Kind, run_of
from timsah.sources.convert import Cells, convert
from timsah.sources.reading import LateEvidenceError, Reading
from timsah.sources.text.notation import Notation
from timsah.sources.text.parsing import unmarked
from timsah.sources.threads import in_order

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Request:
    """What a pass reads."""

    reading: Reading
    derived: int = 0  # about how many more columns the pass makes of each batch
    # Columns to be written out again, each as a type, or as it stands if that is None.
    carried: Mapping[str, pl.DataType | None] = field(default_factory=dict)

    @property
    def kinds(self) -> Mapping[str, Kind]:
        """The columns that the model takes."""
        return self.reading.kinds

    @property
    def names(self) -> list[str]:
        """Every column that is wanted."""
        return list({**self.kinds, **self.carried})

    def deriving(self, count: int) -> "Request":
        """For a pass that makes this many further columns."""
        return replace(self, derived=self.derived + count)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows."""

    size: int
    columns: Mapping[str, Column]
    carried: tuple[pl.Series, ...] = ()

    @classmethod
    def of(cls, size: int, cells: Callable[[str], Cells], request: Request) -> "Batch":
        """Convert the columns that a pass asks for."""
        columns = {name: convert(name, cells(name), request.reading) for name in request.kinds}
        carried = []
        for name, dtype in request.carried.items():
            series = unmarked(pl.Series(name, cells(name)), request.reading.notation(name))
            carried.append(series if dtype is None else series.cast(dtype))
        return cls(size, columns, tuple(carried))

    def part(self, start: int, stop: int) -> "Batch":
        """Some of its rows, uncopied."""
        if stop - start == self.size:
            return self
        return Batch(stop - start, {n: run_of(c, start, stop) for n, c in self.columns.items()})

    def itself(self) -> "Batch":
        """A batch that is already read, as a part."""
        return self

    @classmethod
    def empty(cls, kinds: Mapping[str, Kind]) -> "Batch":
        """No rows, in columns of these kinds."""
        numbers, text = pl.Series(dtype=pl.Null), pl.Series(dtype=pl.String)
        return cls.of(0, lambda n: text if kinds[n] == "text" else numbers, Request(Reading(kinds)))


# Calling a part does the work of reading it, so that threads share that work.
Part: TypeAlias = Callable[[], Batch]


class Source(ABC):
    """Rows that can be read any number of times."""

    label = "data"  # what the printed call shows
    arguments: tuple[str, ...] = ()  # that name it on the command line, if any can
    title = "The data"  # what messages call it
    paths: tuple[Path, ...] = ()  # the files behind it, which no output may replace
    lazy = False  # whether results with a row per input row stay lazy
    steady = False  # whether its rows are sure to come in the same order each time

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The columns."""

    @abstractmethod
    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """How to read these columns. Those in `labels` will be used only as labels."""

    @abstractmethod
    def parts(self, request: Request) -> Iterator[Part]:
        """The rows in order, in at least one part."""

    @abstractmethod
    def carrying(self, request: Request) -> Request:
        """The request, with every column carried in a type that holds all its values."""

    def survey_like(self, fitted: Reading) -> Reading:
        """How to read new rows as a fit's kinds. The fit's reading settles what they leave open."""
        notations = {name: replace(each, daily=False) for name, each in fitted.notations.items()}
        return Reading(fitted.kinds, notations, fitted.labelled)

    def spelling(self, wanted: Collection[str]) -> "Source":
        """The source with these names for its columns, where it can tell which they mean."""
        return self

    def recalling(self, fitted: Reading) -> "Source":
        """The source, with the options that a fit's own was read with, where it needs them."""
        return self

    def thorough(self) -> "Source":
        """The source, but surveyed to its end and not only at its start."""
        return self

    def keeping(self) -> contextlib.AbstractContextManager["Source"]:
        """The source, for work of many passes. What is costly to read is read only once."""
        return contextlib.nullcontext(self)

    @property
    def lasting(self) -> "Source":
        """What a result should hold, once the work that `keeping` served is over."""
        return self

    def attempt(self, work: Callable[["Source"], Result]) -> Result:
        """Do some work, and start it again should a late cell overturn the first survey."""
        try:
            return work(self)
        except LateEvidenceError:
            if (again := self.thorough()) is self:
                raise
        return work(again)

    def map(self, function: Callable[[Batch], Result], request: Request) -> Iterator[Result]:
        """One pass: the function's result for each batch, in order."""
        return in_order(lambda part: function(part()), self.parts(request))

    def reduce(
        self,
        function: Callable[[Batch], Result],
        merge: Callable[[Result, Result], Result],
        request: Request,
    ) -> Result:
        """One pass: the function's results, merged in order."""
        return functools.reduce(merge, self.map(function, request))


def data_changed() -> TimsahError:
    """The error for a later pass that does not see the rows that the first one saw."""
    return TimsahError(
        "The data has changed since the model was fitted, or its rows come in another order, and "
        "this needs the same rows again. Fit the model again, on a copy or a collected table."
    )


def settled(kind: Kind | None, as_label: bool) -> Kind:
    """The kind to read a column as, given what it holds and how it is used."""
    return "code" if as_label and kind in ("number", None) else kind or "number"


def typed_reading(
    kinds: Mapping[str, Kind | None], labels: Collection[str], zone_of: Callable[[str], str | None]
) -> Reading:
    """The reading of columns that have types of their own."""
    zones = {name: zone_of(name) for name, kind in kinds.items() if kind == "datetime"}
    return Reading(
        {name: settled(kind, name in labels) for name, kind in kinds.items()},
        {name: Notation(zone=zone) for name, zone in zones.items() if zone},
    )


def with_types(request: Request, types: Mapping[str, pl.DataType]) -> Request:
    """The request, carrying columns of these types."""
    return replace(request, carried=dict(types))
