"""Finds the separator and the header in the first lines of a delimited file."""

import itertools
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from timsah.base.errors import TimsahError
from timsah.sources.files import quoting
from timsah.sources.files.options import Options
from timsah.sources.text import numbers

HEAD_LINES = 200
SEPARATORS = ("\t", ";", "|", ",", " ")
NO_SEPARATOR = "\x1f"
_COMMENT = r'"?#(?![,;\t|"])'
# Looser than the conversion itself, and quick on a single cell.
_SIGN = rf"(?:[A-Z]{{0,3}}[$£¥¢\u20a0-\u20c0]|%|{numbers.CURRENCY_NAMES})"
_NUMBER = re.compile(
    rf"[(+\-\u2212]?(?:{_SIGN} *)?(?:[0-9][0-9.,\s']*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)? *{_SIGN}?\)?"
)
_FIGURE_CELL = re.compile(r"(?:^|[,;|\t])\s*[-0-9.]+\s*[,;|\t\n]|^\s*[-0-9.]+ ")
_YEARS = range(1800, 2200)


@dataclass(frozen=True)
class Shape:
    """How a file's lines divide into columns."""

    separator: str
    names: tuple[str, ...]  # one per field; empty for row names and unnamed columns
    skipped: int  # lines above the data
    numeric: tuple[int, ...] = ()  # the fields that hold numbers in the first rows
    has_comments: bool = True  # false where rows themselves begin with #


@dataclass(frozen=True)
class Record:
    """One row of cells, and the lines that it spans, counted from 0."""

    cells: list[str]
    first: int
    end: int

    @property
    def filled(self) -> int:
        """How many cells are not empty."""
        return sum(map(bool, self.cells))


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Split lines leniently. A space as the separator means any run of spaces or tabs."""
    text = "".join(line if line.endswith("\n") else line + "\n" for line in lines)
    data, first = quoting.regular(text.encode(errors="replace"), separator), 0
    data = quoting.single_spaced(data) if separator == " " else data
    for cells, count in quoting.split(data, separator):
        yield Record(cells, first, first := first + count)


def is_number_or_gap(cell: str) -> bool:
    """Whether a cell could stand in a column of numbers."""
    return is_figure(cell) or cell.lower() in numbers.GAPS or cell == "None"


def is_figure(cell: str) -> bool:
    """Whether a cell is a number."""
    return bool(_NUMBER.fullmatch(cell))


def _usual_width(rows: Sequence[Record]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the later rows."""
    counts = Counter(len(row.cells) for row in reversed(rows) if row.filled)
    return counts.most_common(1)[0] if counts else (1, 0)


def _all_numbers(row: Record) -> bool:
    return all(map(is_number_or_gap, row.cells))


@dataclass(frozen=True)
class _Fit:
    """How well a separator divides some lines."""

    lines: int
    width: int
    first: str


def _separator(lines: Sequence[str]) -> str | None:
    """The one that gives most lines the same width above 1, and of equals the first."""
    fitting = {}
    for separator in SEPARATORS:
        if any(separator in line for line in lines):
            rows = list(records(lines, separator))
            width, count = _usual_width(rows)
            if width > 1 and 2 * count >= sum(len(row.cells) > 1 for row in rows):
                first = next(row for row in rows if len(row.cells) == width and row.filled)
                fitting[separator] = _Fit(count, width, lines[first.first])
    marks = [separator for separator in fitting if separator != " "]
    best = max(marks, key=lambda separator: fitting[separator].lines, default=None)
    if best is None or " " not in fitting:
        return best or (" " if fitting else None)
    # Spaces occur inside cells too. They beat only commas that could all be decimal marks, and
    # tabs that stand among lined-up numbers.
    rival, spaces = fitting[best], fitting[" "]
    if best == "," and not re.search(r"\D,|,\D", rival.first):
        return " " if spaces.lines > rival.lines else best
    lined_up = best == "\t" and re.match(r"\s*[-0-9.]+ +[-0-9.]+\s", rival.first)
    return " " if lined_up and spaces.lines >= rival.lines and spaces.width > rival.width else best


def _has_row_names(header: Record, rows: Sequence[Record], lines: Sequence[str], sep: str) -> bool:
    """R's `write.table` leaves the header one short. So would a stray decimal comma."""
    firsts = [row.cells[0] for row in rows]
    if not rows or len(set(firsts)) < len(firsts) or not any(row.cells[-1] for row in rows):
        return False
    if lines[rows[0].first].lstrip().startswith('"'):
        return True
    if sum(len(name.split()) for name in header.cells) == len(header.cells) + 1 and sep == "\t":
        return False  # a space was typed for a tab
    if all(first.isdecimal() for first in firsts):
        counted = list(map(int, firsts))
        if sep == ",":
            return len(header.cells) > 1 and counted == list(range(1, len(rows) + 1))
        # After a subset, R's row numbers have gaps. Years do not begin so low.
        return counted == sorted(counted) and counted[0] < 100
    return len(header.cells) > 1 and not any(map(is_figure, firsts))


def _is_one_column(rows: Sequence[Record], lines: Sequence[str], sep: str) -> bool:
    """One name, straight above cells that hold a decimal comma or a space."""
    if len(rows) < 2 or len(rows[0].cells) > 1 or rows[0].end < rows[1].first:
        return False
    if _has_row_names(rows[0], rows[1:], lines, sep):
        return False
    if sep == ",":
        return all(re.fullmatch(r"[+-]?[0-9.]+(,[0-9]+)?\s*", lines[row.first]) for row in rows[1:])
    return sep == " " and not any(map(is_figure, rows[-1].cells[:1]))


def _first_row(rows: Sequence[Record], width: int) -> int:
    """The header: the first row about as full as those below it. Or else the first row of data."""
    typical = statistics.median_high(row.filled for row in rows if len(row.cells) == width)

    def is_full(row: Record) -> bool:
        filled = row.filled + (len(row.cells) > 1 and not row.cells[0] and all(row.cells[1:]))
        return filled >= max(0.7 * typical, min(2, width - 1 + (typical > 1)))

    position = next((k for k, row in enumerate(rows) if is_full(row)), 0)
    while position and _is_data(rows[position]):  # so the rows above were too sparse to count
        above = rows[position - 1]
        heads = above.filled >= max(width - 1, 1) and above.end == rows[position].first
        if not heads and not (len(above.cells) == width and _is_data(above)):
            break
        position -= 1
    return position


def _heads_an_index(first: Record, below: Sequence[Record]) -> bool:
    """pandas leaves the corner above its index empty, even when the other names are numbers."""
    index = {row.cells[0] for row in below} - {""}
    counts = [row.cells[0] for row in below] == list(map(str, range(len(below))))
    labelled = counts or not any(map(is_figure, index))
    return not first.cells[0] and all(first.cells[1:]) and len(index) == len(below) > 0 and labelled


def _numeric_fields(rows: Sequence[Record]) -> tuple[int, ...]:
    columns = zip(*(row.cells for row in rows[:20]), strict=False)
    return tuple(
        k
        for k, cells in enumerate(columns)
        if any(map(is_figure, cells)) and all(map(is_number_or_gap, cells))
    )


def _are_years(first: Record, below: Sequence[Record]) -> bool:
    """Whether years stand above every column of numbers, and are its names."""

    def is_year(cell: str) -> bool:
        return cell.isdecimal() and int(cell[:5]) in _YEARS

    fields = _numeric_fields(below)
    return bool(fields) and all(
        is_year(first.cells[k]) and not all(is_year(row.cells[k]) for row in below) for k in fields
    )


def _is_like(first: Record, below: Sequence[Record]) -> bool:
    """Whether a row has numbers wherever those below do."""
    if not below or len(first.cells) != len(below[0].cells):
        return False
    cells = [first.cells[k] for k in _numeric_fields(below)]
    numeric = any(map(is_figure, cells)) and all(map(is_number_or_gap, cells))
    return numeric and not _are_years(first, below)


def _table_lines(lines: list[str], rows: int) -> list[str]:
    """Without what follows the table, which may be longer than it."""
    filled = [k for k, line in enumerate(lines) if line.strip()]
    first = next((n for n, k in enumerate(filled) if n and _FIGURE_CELL.search(lines[k])), 1)
    return lines[: filled[first + rows]] if first + rows < len(filled) else lines


def header_line(lines: Sequence[str], wanted: Collection[str], among: Iterable[int]) -> int | None:
    """The first of some lines that holds all the wanted names."""
    names = {name.casefold() for name in wanted}
    for k, separator in itertools.product(among, SEPARATORS):
        for record in records(lines[k : k + 1], separator):
            if names <= {cell.casefold() for cell in record.cells}:
                return k
    return None


def _clean(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.splitlines()).strip("\ufeff\u200b"))


def _named(given: Sequence[str], first: Record, below: Sequence[Record], sep: str) -> Shape:
    """With the user's names. The first row is a header if it has words where numbers follow."""
    width = len(first.cells)
    if (
        not max(k + 1 for row in (first, *below) for k, cell in enumerate(row.cells) if cell)
        <= len(given)
        <= width
    ):
        raise TimsahError(f"names has {len(given)} names, but the rows have {width} cells.")
    cells = [first.cells[k] for k in _numeric_fields(below)]
    worded = not any(map(is_figure, cells)) and not all(map(is_number_or_gap, cells))
    header = first.cells == list(given) or worded or _are_years(first, below)
    names = (*map(str, given), *[""] * (width - len(given)))
    return Shape(sep, names, first.end if header else first.first)


def _unnamed(first: Record, below: Sequence[Record], sep: str) -> Shape:
    """V1, V2 and so on, for the columns that are not empty."""
    fields = range(len(first.cells))
    used = [any(row.cells[k] for row in (first, *below) if k < len(row.cells)) for k in fields]
    numbers = zip(itertools.accumulate(map(int, used)), used, strict=True)
    return Shape(sep, tuple(f"V{number}" * is_used for number, is_used in numbers), first.first)


def find_shape(lines: Sequence[str], options: Options) -> Shape:
    """With `skip`, the table starts on that line. An error does not name the file."""
    lines, separator, names, skip = list(lines), options.separator, options.names, options.skip
    for k, line in enumerate(lines):
        if hint := re.match(r'"?sep=(.)', line):
            separator = separator or hint[1]
        elif k >= skip if skip is not None else line.strip() and not re.match(_COMMENT, line):
            break
        lines[k] = "\n"
    lines = _table_lines(lines, options.rows) if options.rows else lines
    sep = separator or _separator(lines) or NO_SEPARATOR
    rows = [row for row in records(lines, sep) if row.filled]
    if not rows:
        raise TimsahError("the file is empty. Check that it is the one you meant.")
    width, _ = _usual_width(rows)
    if len(rows) <= 3:  # too few for a majority, so a ragged row must not set the width
        width = next((len(r.cells) for r in rows if r.filled > 1 and len(r.cells) > width), width)
    if not separator and _is_one_column(rows, lines, sep):
        return find_shape(lines, replace(options, sep=NO_SEPARATOR))
    position = 0 if skip is not None else _first_row(rows, width)
    first = rows[position]
    below = [row for row in rows[position + 1 :] if len(row.cells) == width]
    if names is not None:
        shape = _named(names, first, [r for r in below if len(r.cells) == len(first.cells)], sep)
    elif (_all_numbers(first) or _is_like(first, below)) and not (
        options.headed or _heads_an_index(first, below)
    ):
        shape = _unnamed(first, below, sep)
    else:
        found = tuple(map(_clean, first.cells))
        if skip is not None and sep == " " and found[0] == "#":  # as NumPy writes it
            found = found[1:]
        if len(found) == width - 1 and _has_row_names(first, below, lines, sep):
            found = ("", *found)
        elif len(found) < width and not any(any(row.cells[len(found) :]) for row in below):
            found += ("",) * (width - len(found))
        shape = Shape(sep, found, first.end)
    marked = any(c.startswith("#") and not is_number_or_gap(c) for c in (r.cells[0] for r in below))
    numeric = _numeric_fields(below) if len(shape.names) == width else ()
    return replace(shape, numeric=numeric, has_comments=not marked)


def _is_data(row: Record) -> bool:
    return any(map(is_figure, row.cells))
