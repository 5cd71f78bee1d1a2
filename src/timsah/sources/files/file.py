"""What every file format offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Self, TypeAlias

import polars as pl

from timsah.sources.files.options import Options
from timsah.sources.files.stored import Stored
from timsah.sources.source import Part, Request
from timsah.sources.text.evidence import Evidence

# Some rows, which give their evidence about whichever columns are still in doubt.
Glimpse: TypeAlias = Callable[[Collection[str]], dict[str, Evidence]]


class File(ABC):
    """One file. A new format is one subclass, and one entry in `formats.py`."""

    def __init__(self, stored: Stored, options: Options) -> None:
        self.stored, self.options = stored, options

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """The columns."""

    @property
    def dialect(self) -> str | None:
        """Files of one dialect share a decimal mark. None where the cells are not text."""
        return None

    @property
    def assumed_encoding(self) -> str | None:
        """The legacy encoding that was guessed, if one was."""
        return None

    @abstractmethod
    def glimpses(self) -> Iterator[Glimpse]:
        """The whole file, a little at first, since that is usually enough."""

    def types(self) -> dict[str, pl.DataType] | None:
        """The columns' own types, if they have any."""
        return None

    @abstractmethod
    def parts(self, request: Request) -> Iterator[tuple[Part, float]]:
        """The rows, each part with the share of the file that has been read."""

    def with_options(self, options: Options) -> Self:
        """The same file, read in another way."""
        return self if options == self.options else type(self)(self.stored, options)

    def headed_by(self, wanted: Collection[str]) -> "File":
        """The table whose header has these names, if it starts on another line than was thought."""
        return self

    def with_row_names(self) -> "File":
        """The file, with a first column that has no header listed under an empty name."""
        return self

    def alternatives(self) -> dict[str, "File"]:
        """The other tables in the same file, by name."""
        return {}

    def pieces(self, size: int) -> Sequence["File"]:
        """The file as runs of about this many bytes that can be read apart, if it allows that."""
        return [self]
