"""A Polars table that prints whole names, where Polars' own settings would cut them short."""

from typing import Any

import polars as pl

from timsah.formula.numerals import spell
from timsah.present.text.markup import Tabular
from timsah.present.text.printout import left, notebook_html, printable, right, width

MOST_ROWS, _DIGITS = 60, 5


def _cell(value: Any) -> str:
    return spell(value, _DIGITS) if isinstance(value, float) else printable(str(value))


class Readable(pl.DataFrame):
    """In every other way it is a `DataFrame`."""

    def _cells(self) -> list[list[str]]:
        half = MOST_ROWS // 2
        rows = (
            self.rows()
            if len(self) <= MOST_ROWS
            else [*self.head(half).rows(), ["…"] * self.width, *self.tail(half).rows()]
        )
        return [list(map(_cell, row)) for row in (self.columns, *rows)]

    def __str__(self) -> str:
        columns = []
        for cells, dtype in zip(zip(*self._cells(), strict=True), self.dtypes, strict=True):
            room = max(map(width, cells))
            columns.append([(right if dtype.is_numeric() else left)(cell, room) for cell in cells])
        lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        return "\n".join([f"shape: {self.shape}", *lines])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self, **_: Any) -> str:
        head, *rows = self._cells()
        return notebook_html([f"shape: {self.shape}", *[Tabular([[head], rows])] * bool(head)])


def readable(table: pl.DataFrame) -> pl.DataFrame:
    """The same table, uncopied."""
    return Readable(table)
