"""Finds the separator and the header in the first lines of a delimited file."""

import csv
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from timsah import limits
from timsah.errors import TimsahError

HEAD_LINES = 200
SEPARATORS = ("\t", ";", "|", ",", " ")
_NO_SEPARATOR = "\x1f"
_COMMENT = r'"?#(?![,;\t|"])'
_NUMBER = re.compile(
    r"[+\-\u2212]?(?:[0-9][0-9.,\s']*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?|NA|NaN|nan|#?N/A|n/a|[?.-]|"
)

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


@dataclass(frozen=True)
class Shape:
    """How a file's lines divide into columns."""

    separator: str
    names: tuple[str, ...]  # one per field; empty for row names and unnamed columns
    skipped: int  # lines above the data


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
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first = 0
    for cells in reader:
        yield Record([cell.strip() for cell in cells], first, reader.line_num)
        first = reader.line_num


def _usual_width(rows: Sequence[Record]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. A tie goes to the later rows."""
    counts = Counter(len(row.cells) for row in reversed(rows) if row.filled)
    return counts.most_common(1)[0] if counts else (1, 0)


def _all_numbers(row: Record) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in row.cells)


def _separator(lines: Sequence[str]) -> str | None:
    """The one that gives most lines the same width above 1, and of equals the first."""
    fitting = {}
    for separator in SEPARATORS:
        if any(separator in line for line in lines):
            rows = list(records(lines, separator))
            width, count = _usual_width(rows)
            if width > 1 and 2 * count >= sum(len(row.cells) > 1 for row in rows):
                first = next(row for row in rows if len(row.cells) == width and row.filled)
                fitting[separator] = count, lines[first.first]
    marks = [separator for separator in fitting if separator != " "]
    best = max(marks, key=lambda separator: fitting[separator][0], default=None)
    # Spaces occur inside cells too, so they beat only commas that could all be decimal marks.
    if " " in fitting and best == "," and not re.search(r"\D,|,\D", fitting[best][1]):
        return " " if fitting[" "][0] > fitting[best][0] else best
    return best or (" " if " " in fitting else None)


def _has_row_names(header: Record, rows: Sequence[Record], lines: Sequence[str], sep: str) -> bool:
    """R's `write.table` leaves the header one short. So would a stray decimal comma."""
    firsts = [row.cells[0] for row in rows]
    if not rows or len(set(firsts)) < len(firsts) or not any(row.cells[-1] for row in rows):
        return False
    if lines[rows[0].first].lstrip().startswith('"'):
        return True
    if firsts == [str(k + 1) for k in range(len(rows))]:
        return sep != "," or len(header.cells) > 1
    return len(header.cells) > 1 and not (sep == "," and firsts[0].isdigit())


def _is_one_column(rows: Sequence[Record], lines: Sequence[str], sep: str) -> bool:
    """One name, straight above cells that hold a decimal comma or a space."""
    if len(rows) < 2 or len(rows[0].cells) > 1 or rows[0].end < rows[1].first:
        return False
    if _has_row_names(rows[0], rows[1:], lines, sep):
        return False
    if sep == ",":
        return all(re.fullmatch(r"[+-]?[0-9.]+(,[0-9]+)?\s*", lines[row.first]) for row in rows[1:])
    return sep == " " and not any(map(_is_figure, rows[-1].cells[:1]))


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


def _is_figure(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and bool(_NUMBER.fullmatch(cell))


def _heads_an_index(first: Record, below: Sequence[Record]) -> bool:
    """pandas leaves the corner above its index empty, even when the other names are numbers."""
    index = {row.cells[0] for row in below} - {""}
    counts = [row.cells[0] for row in below] == list(map(str, range(len(below))))
    labelled = counts or not any(map(_is_figure, index))
    return not first.cells[0] and all(first.cells[1:]) and len(index) == len(below) > 0 and labelled


def header_line(lines: Sequence[str], wanted: Collection[str], last: int) -> int | None:
    """The first line, up to `last`, that holds all the wanted names."""
    for k, line in enumerate(lines[: last + 1]):
        each = (next(records([line], sep)).cells for sep in SEPARATORS)
        if any(
            {name.casefold() for name in wanted} <= {c.casefold() for c in cells} for cells in each
        ):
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
    numeric = [
        k for k in range(width) if below and all(_NUMBER.fullmatch(r.cells[k]) for r in below[:5])
    ]
    header = first.cells == list(given) or not all(
        _NUMBER.fullmatch(first.cells[k]) for k in numeric
    )
    names = (*map(str, given), *[""] * (width - len(given)))
    return Shape(sep, names, first.end if header else first.first)


def find_shape(
    lines: Sequence[str], separator: str | None, names: Sequence[str] | None, skip: int | None
) -> Shape:
    """With `skip`, the table starts on that line. An error does not name the file."""
    lines = list(lines)
    for k, line in enumerate(lines):
        if hint := re.match(r'"?sep=(.)', line):
            separator = separator or hint[1]
        elif k >= skip if skip is not None else line.strip() and not re.match(_COMMENT, line):
            break
        lines[k] = "\n"
    sep = separator or _separator(lines) or _NO_SEPARATOR
    rows = [row for row in records(lines, sep) if row.filled]
    if not rows:
        raise TimsahError("the file is empty. Check that it is the one you meant.")
    width, _ = _usual_width(rows)
    if len(rows) <= 3:  # too few for a majority, so a ragged row must not set the width
        width = next((len(r.cells) for r in rows if r.filled > 1 and len(r.cells) > width), width)
    if not separator and _is_one_column(rows, lines, sep):
        return find_shape(lines, _NO_SEPARATOR, names, skip)
    position = 0 if skip is not None else _first_row(rows, width)
    first = rows[position]
    below = [row for row in rows[position + 1 :] if len(row.cells) == width]
    if names is not None:
        return _named(
            names, first, [row for row in below if len(row.cells) == len(first.cells)], sep
        )
    if _all_numbers(first) and not _heads_an_index(first, below):
        used = [
            any(row.cells[k] for row in (first, *below) if k < len(row.cells))
            for k in range(len(first.cells))
        ]
        return Shape(
            sep, tuple(f"V{sum(used[: k + 1])}" * u for k, u in enumerate(used)), first.first
        )
    found = tuple(map(_clean, first.cells))
    if skip is not None and sep == " " and found[0] == "#":  # as NumPy writes it
        found = found[1:]
    if len(found) == width - 1 and _has_row_names(first, below, lines, sep):
        found = ("", *found)
    elif len(found) < width and not any(any(row.cells[len(found) :]) for row in below):
        found += ("",) * (width - len(found))
    return Shape(sep, found, first.end)


def _is_data(row: Record) -> bool:
    return any(map(_is_figure, row.cells))
