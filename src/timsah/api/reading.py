"""`read`, and the `Table` that it gives."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from timsah.api.calls import public
from timsah.base.errors import TimsahError
from timsah.base.writing import PathLike
from timsah.sources.files.options import Options
from timsah.sources.opening import Files, as_paths
from timsah.sources.reading import Reading
from timsah.sources.source import Request


@public
@dataclass(frozen=True)
class Table(Files):
    """Files, and how to read them. `read` makes one, and nothing is read until it is used."""

    @property
    def paths(self) -> list[Path]:
        """The files, with folders and patterns spelt out."""
        from timsah.sources.files.formats import paths_of

        return [path for given in self._given for path in paths_of(given)]

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return list(self._open(lazy=True).names)

    def collect(self) -> pl.DataFrame:
        """All the rows, as the reader understands them."""
        source = self._open(lazy=False)
        request = source.carrying(Request(Reading({})))
        return pl.concat(source.map(lambda batch: pl.DataFrame(batch.carried), request))


def hold_more_text() -> None:
    """For a process that makes one fit and ends, and so has no other use for its memory."""
    from timsah.sources.files import recent

    recent.MEMORY_BYTES = 1 << 29


def _texts(values: Any) -> tuple[str, ...] | None:
    return None if values is None else tuple(map(str, values))


@public
def read(
    path: PathLike | Sequence[PathLike],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    names: Sequence[str] | None = None,
    dates: str | None = None,
    skip: int | None = None,
    rows: int | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    quote: str | None = None,
    first_year: int | None = None,
) -> Table:
    """A lazy table to pass as `data`, for files that need telling. Options left out are found.

    `sheet` is a name, or a position from 1. `names` gives or replaces the header. `dates` is "dmy",
    "mdy" or "ymd", for dates such as 01/02/2024, and `first_year` is the earliest that two digits
    mean. `skip` is the number of lines above the table, and `rows` the number of rows in it.
    `missing` lists the marks for a gap, in place of NA. `quote="none"` takes quotes as plain text.
    """
    if (paths := as_paths(path)) is None:
        raise TimsahError("read takes a path, a glob, a folder, or a list of them.")
    marks = _texts([missing] if isinstance(missing, str | numbers.Number | float) else missing)
    layout = sep, decimal, encoding, sheet, _texts(names), dates, skip, rows
    return Table(paths, Options(*layout, marks, quote, first_year))
