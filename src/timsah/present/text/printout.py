"""A printout: lines and grids that show as R's text, or as Markdown, LaTeX or HTML."""

import html
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from timsah.base.arrays import Floats
from timsah.base.writing import PathLike, format_of, replacing
from timsah.present.text import numbers
from timsah.present.text.markup import Tabular, latex, markdown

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

    def tabular(self) -> Tabular:
        """For the other formats."""
        rows = [""] if self.rows is None else list(map(printable, self.rows))
        body = [[row, *(cells[k] for _, cells in self.columns)] for k, row in enumerate(rows)]
        return Tabular([[["", *(name for name, _ in self.columns)]], body])


def with_stars(grid: Grid, p_values: Floats) -> list[str | Grid]:
    """The grid, with a column of stars and their legend if any p-value earns one."""
    if not (p_values < 0.1).any():
        return [grid]
    marks = [numbers.stars(p) for p in p_values]
    room = max(map(len, marks))
    starred = Grid(grid.rows, [*grid.columns, ("", [left(mark, room) for mark in marks])])
    return [starred, "---", numbers.LEGEND]


def _parts(blocks: Sequence[str | Grid | Tabular]) -> Iterator[str | Tabular]:
    """Tables, and lines without the wrapping that a terminal needed."""
    for block in blocks:
        if isinstance(block, Grid):
            yield block.tabular()
        elif isinstance(block, Tabular):
            yield block
        elif block != "---":
            yield re.sub(r"\n *", " ", block)


def notebook_html(blocks: Sequence[str | Grid | Tabular]) -> str:
    """Lines and grids for a notebook, whose classes stop it from reading `$` as mathematics."""
    parts = [
        f"<div>{html.escape(part) or '&nbsp;'}</div>" if isinstance(part, str) else part.html()
        for part in _parts(blocks)
    ]
    style = "white-space:pre-wrap;font-variant-numeric:tabular-nums"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


@dataclass(frozen=True, eq=False, repr=False)
class Printout:
    """A result whose `str()` is R's text, and whose `table` holds the numbers."""

    table: pl.DataFrame
    _blocks: Sequence[str | Grid]
    _tabular: Tabular | None = None  # that stands for all the blocks, in the other formats

    def _text(self) -> str:
        lines = (b.lines() if isinstance(b, Grid) else [b] for b in self._blocks)
        return "\n".join(line for block in lines for line in block)

    def __str__(self) -> str:
        unicode = (getattr(sys.stdout, "encoding", None) or "utf").lower().startswith("utf")
        return self._text() if unicode else self._text().translate(_PLAIN_SIGNS)

    def __repr__(self) -> str:
        return str(self)

    @property
    def _content(self) -> Sequence[str | Grid | Tabular]:
        return [self._tabular] if self._tabular else self._blocks

    def to_markdown(self) -> str:
        """As Markdown."""
        parts = (part for part in _parts(self._content) if part)
        return (
            "\n\n".join(markdown(p.strip()) if isinstance(p, str) else p.markdown() for p in parts)
            + "\n"
        )

    def to_latex(self) -> str:
        """As LaTeX that needs no package. Other scripts and rare signs need LuaLaTeX."""
        parts = [latex(p) if isinstance(p, str) else p.latex() for p in _parts(self._content) if p]
        return (
            "\n\n".join(f"\\noindent {part}" for part in parts) + "\n"
            if parts[1:]
            else parts[0] + "\n"
        )

    def to_html(self) -> str:
        """As HTML."""
        return notebook_html(self._content) + "\n"

    def _repr_html_(self) -> str:
        return self.to_html()

    def save(self, path: PathLike) -> None:
        """Write it as the name's ending asks: .txt, .md, .tex or .html."""
        formats: dict[str, Callable[[], str]] = {
            "txt": lambda: self._text() + "\n",
            "md": self.to_markdown,
            "tex": self.to_latex,
            "html": lambda: f'<!doctype html><meta charset="utf-8">\n{self.to_html()}',
        }
        text = formats[format_of(path, formats)]()
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))
