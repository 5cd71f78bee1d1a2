"""A printout: lines and grids that show as R's text, or as HTML in a notebook."""

import html
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from timsah.base.arrays import Floats
from timsah.present.text import numbers

LINE_WIDTH = 80
# As R does, use plain signs where the terminal may have no others.
_PLAIN_SIGNS = str.maketrans("\u2018\u2019²", "''2")


def width(text: str) -> int:
    """The columns that text takes on a terminal."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in visible)


def printable(text: str) -> str:
    """With control characters spelt out, so that users' text cannot move a terminal's cursor."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def right(text: str, room: int) -> str:
    """Padded on the left."""
    return " " * (room - width(text)) + text


def left(text: str, room: int) -> str:
    """Padded on the right."""
    return text + " " * (room - width(text))


@dataclass(frozen=True)
class Grid:
    """Named columns of finished cells. With no row names, it is one of R's named vectors."""

    rows: Sequence[str] | None
    columns: Sequence[tuple[str, Sequence[str]]]

    def lines(self) -> Iterator[str]:
        """As R prints it, wrapping the columns that do not fit."""
        rooms = [max(map(width, [name, *cells])) for name, cells in self.columns]
        if self.rows is None:
            room = max(rooms)
            count = max(1, LINE_WIDTH // (room + 1))
            for start in range(0, len(rooms), count):
                part = self.columns[start : start + count]
                yield "".join(right(name, room) + " " for name, _ in part)
                yield "".join(right(cells[0], room) + " " for _, cells in part)
            return
        names = ["", *map(printable, self.rows)]
        margin = max(map(width, names))
        lines: list[str] = []
        for (name, cells), room in zip(self.columns, rooms, strict=True):
            if not lines or width(lines[0]) + 1 + room >= LINE_WIDTH:
                yield from lines
                lines = [left(row, margin) for row in names]
            lines = [f"{a} {right(b, room)}" for a, b in zip(lines, [name, *cells], strict=True)]
        yield from lines

    def html(self) -> str:
        """As an HTML table."""
        head = "".join(f"<th>{html.escape(name)}</th>" for name, _ in self.columns)
        body = ""
        for k, row in enumerate(self.rows if self.rows is not None else [""]):
            cells = "".join(
                f"<td>{html.escape(cells[k].strip())}</td>" for _, cells in self.columns
            )
            body += (
                f'<tr><th scope="row" style="text-align:left">{html.escape(row)}</th>{cells}</tr>'
            )
        return f"<table><thead><tr><td></td>{head}</tr></thead><tbody>{body}</tbody></table>"


def with_stars(grid: Grid, p_values: Floats) -> list[str | Grid]:
    """The grid, with a column of stars and their legend if any p-value earns one."""
    if not (p_values < 0.1).any():
        return [grid]
    marks = [numbers.stars(p) for p in p_values]
    room = max(map(len, marks))
    starred = Grid(grid.rows, [*grid.columns, ("", [left(mark, room) for mark in marks])])
    return [starred, "---", numbers.LEGEND]


def notebook_html(blocks: Sequence[str | Grid]) -> str:
    """Lines and grids for a notebook, whose classes stop it from reading `$` as mathematics."""
    parts = [
        block.html() if isinstance(block, Grid) else f"<div>{html.escape(block) or '&nbsp;'}</div>"
        for block in blocks
        if block != "---"
    ]
    style = "white-space:pre-wrap;font-variant-numeric:tabular-nums"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


@dataclass(frozen=True, eq=False, repr=False)
class Printout:
    """A result whose `str()` is R's text, and whose `table` holds the numbers."""

    table: pl.DataFrame
    _blocks: Sequence[str | Grid]

    def __str__(self) -> str:
        lines = (b.lines() if isinstance(b, Grid) else [b] for b in self._blocks)
        text = "\n".join(line for block in lines for line in block)
        unicode = (getattr(sys.stdout, "encoding", None) or "utf").lower().startswith("utf")
        return text if unicode else text.translate(_PLAIN_SIGNS)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return notebook_html(self._blocks)
