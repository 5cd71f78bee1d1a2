"""What every source of rows offers: typed batches, and a map-reduce over them."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

import polars as pl

from timsah.errors import TimsahError
from timsah.sources.columns import Column, Kind
from timsah.sources.convert import Cells, convert
from timsah.sources.threads import in_order

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Request:
    """What a pass reads."""

    kinds: Mapping[str, Kind]
    carried: tuple[str, ...] = ()  # columns wanted as they stand, to be written out again
    derived: int = 0  # about how many more columns the pass makes of each batch
    types: Mapping[str, pl.DataType] | None = (
        None  # of the carried columns; text files need telling
    )


@dataclass(frozen=True, eq=False)
class Batch:
    """Some consecutive rows."""

    size: int
    columns: Mapping[str, Column]
    carried: tuple[pl.Series, ...] = ()

    @classmethod
    def of(cls, size: int, cells: Callable[[str], Cells], request: Request) -> "Batch":
        """Convert the columns that a pass asks for."""
        columns = {name: convert(name, cells(name), kind) for name, kind in request.kinds.items()}
        return cls(size, columns, tuple(pl.Series(name, cells(name)) for name in request.carried))

    def itself(self) -> "Batch":
        """A batch that is already read, as a part."""
        return self

    @classmethod
    def empty(cls, kinds: Mapping[str, Kind]) -> "Batch":
        """No rows, in columns of these kinds."""
        nothing = pl.Series(dtype=pl.Null)
        return cls.of(0, lambda _: nothing, Request(kinds))


# Calling a part does the work of reading it, so that threads share that work.
Part: TypeAlias = Callable[[], Batch]


class Source(ABC):
    """Rows that can be read any number of times, in the same order."""

    label = "data"  # what the printed call shows
    arguments: tuple[str, ...] = ()  # that name it on the command line, if any can
    title = "The data"  # what messages call it
    paths: tuple[Path, ...] = ()  # the files behind it, which no output may replace
    lazy = False  # whether results with a row per input row stay lazy

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The columns."""

    @abstractmethod
    def kinds(self, names: Collection[str], labels: Collection[str]) -> dict[str, Kind]:
        """What these columns hold. Those in `labels` will be used only as labels."""

    @abstractmethod
    def parts(self, request: Request) -> Iterator[Part]:
        """The rows in order, in at least one part."""

    def carried_types(self) -> pl.Schema:
        """The types of the columns as they stand."""
        batch = next(self.parts(Request({}, self.names)))()
        return pl.Schema({series.name: series.dtype for series in batch.carried})

    def spelling(self, wanted: Collection[str]) -> "Source":
        """The source with these names for its columns, where it can tell which they mean."""
        return self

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
        "The data has changed since the model was fitted, and this needs the same rows again. "
        "Fit the model again, or fit it on a copy of the data."
    )


def settled(kind: Kind | None, as_label: bool) -> Kind:
    """The kind to read a column as, given what it holds and how it is used."""
    return "code" if as_label and kind in ("number", None) else kind or "number"
