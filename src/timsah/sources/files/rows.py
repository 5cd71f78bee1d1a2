"""Accounts for every line of a block of delimited text: as a row, a gap, a comment or an error."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from timsah.base.arrays import Integers
from timsah.base.errors import shorten
from timsah.sources.files import quoting
from timsah.sources.files.fields import Fields
from timsah.sources.files.shape import Shape, is_figure

_COMPRESSED = b"x(\x1f"  # Polars would try to unpack data that begins with one of these


@dataclass
class BadLineError(Exception):
    """A line that cannot be accounted for."""

    cause: str
    line: int  # in its block, from 0
    row: int  # how many of the block's rows come before it


class Rows:
    """The records of a block. `quote` is the user's word on quotes, if any."""

    def __init__(self, data: bytes, shape: Shape, quote: str | None) -> None:
        self.shape, self.width, self.trusts_quotes = shape, len(shape.names), quote is not None
        data = data if data.endswith(b"\n") or not data else data.rstrip(b"\x1a") + b"\n"
        self.data = data.replace(b'"', quoting.LITERAL.encode()) if quote == "none" else data
        self.is_marked = quote == "none"  # whether quotes may have been replaced by markers
        self.is_quoted = b'"' in self.data
        if self.is_quoted and not self.fields.is_regular:
            self._become(quoting.regular(self.data, shape.separator))
            self.is_marked = True
        if shape.separator == " ":
            self._become(quoting.single_spaced(self.data))

    def _become(self, data: bytes) -> None:
        self.data = data
        vars(self).pop("fields", None)

    @functools.cached_property
    def fields(self) -> Fields:
        """Where its cells lie."""
        return Fields(self.data, self.shape.separator, self.is_quoted)

    @functools.cached_property
    def spans(self) -> tuple[Integers, Integers, Integers]:
        """Each row's start, end and number of fields. Empty lines and comments are not rows."""
        starts, ends, counts = self.fields.records()
        filler = b' \t\r\x1a"' + self.shape.separator.encode()
        firsts = np.frombuffer(self.data, np.uint8)[starts]
        # In a file of one column, an empty line is how a missing value looks.
        is_row = np.ones(len(starts), bool)
        short = np.isin(firsts, list(filler + b"\n")) & (ends - starts <= 4 * counts + 80)
        for k in np.flatnonzero(short) if self.width > 1 else ():
            is_row[k] = bool(self.data[starts[k] : ends[k]].strip(filler))
        if self.shape.has_comments:
            is_row &= (firsts != ord("#")) | (counts == self.width)
        return starts[is_row], ends[is_row], counts[is_row]

    def line_of(self, row: int) -> int:
        """The line of the block on which a row starts, from 0."""
        return self.data.count(b"\n", 0, self.spans[0][row])

    def _fitted(self, row: int) -> bytes:
        """A row that lacks only unnamed cells, or has only empty ones too many, made regular."""
        start, end, count = (int(each[row]) for each in self.spans)
        record, separator = self.data[start:end].rstrip(b"\r"), self.shape.separator
        [(cells, _)] = quoting.split(record + b"\n", separator)
        needed = max(k for k, name in enumerate(self.shape.names) if name) + 1
        if count < needed or any(cells[self.width :]):
            raise BadLineError(
                f"this line has {count} field{'s' * (count != 1)}, where the header has "
                f"{self.width}: "
                f"{shorten(separator.join(cells), 60)!r}. The file is ragged or cut short. "
                "Correct or remove the line, or name the separator with sep=.",
                self.line_of(row),
                row,
            )
        if count < self.width:
            return record + separator.encode() * (self.width - count) + b"\n"
        return record.rsplit(separator.encode(), count - self.width)[0] + b"\n"

    def only_rows(self) -> bytes:
        """The data without the other lines, and with the header's number of fields in each row."""
        starts, ends, counts = self.spans
        odd = counts != self.width
        # Runs of regular rows are copied whole.
        firsts = np.flatnonzero(
            np.append(True, starts[1:] != ends[:-1] + 1) | odd | np.roll(odd, 1)
        )
        lasts = np.append(firsts[1:], len(starts)) - 1
        return b"".join(
            self._fitted(first) if odd[first] else self.data[starts[first] : ends[last] + 1]
            for first, last in zip(firsts[: len(starts)].tolist(), lasts.tolist(), strict=False)
        )

    def _is_whole_row(self, line: bytes) -> bool:
        separator = self.shape.separator
        cells = line.decode(errors="replace").split(None if separator == " " else separator)
        numbered = any(is_figure(cells[k].strip()) for k in self.shape.numeric if k < len(cells))
        return numbered and len(cells) >= self.width

    def _refuse_swallowed_rows(self) -> None:
        """Two ditto marks, or a quote and a later inch mark, look like a cell of many lines."""
        if not len(breaks := self.fields.breaks_in_cells()):
            return
        starts, ends, _ = self.fields.records()
        for k in np.unique(np.searchsorted(ends, breaks)).tolist():
            lines = filter(bytes.strip, self.data[starts[k] : ends[k]].split(b"\n"))
            if all(map(self._is_whole_row, lines)):
                raise BadLineError(
                    "a quote opens here and closes on a later line, but each of those lines looks "
                    "like a whole row. Give quote='none' if quotes are only text in this file, or "
                    "quote='\"' if the cell does span lines.",
                    self.data.count(b"\n", 0, starts[k]),
                    -1,
                )

    def end_in_notes(self, row: int) -> bool:
        """Whether no row from this one on has more than half of its cells."""
        start, separator = self.spans[0][row], self.shape.separator
        return all(
            len(cells) != self.width or 2 * sum(map(bool, cells)) <= self.width
            for cells, _ in quoting.split(self.data[start:], separator)
        )

    def _parsed(
        self, data: bytes, wanted: Mapping[int, pl.DataType], gaps: Sequence[str], comma: bool
    ) -> pl.DataFrame:
        schema = {str(k): wanted.get(k, pl.String()) for k in range(self.width)}
        if not data:
            return pl.DataFrame(schema={str(k): wanted[k] for k in sorted(wanted)})
        shielded = data[0] in _COMPRESSED
        return pl.read_csv(
            b"\n" + data if shielded else data,
            skip_lines=int(shielded),
            has_header=False,
            separator=self.shape.separator,
            schema=schema,
            columns=sorted(wanted),
            null_values=list(gaps) or None,
            decimal_comma=comma,
            encoding="utf8-lossy",  # bad bytes count only in a column that is used
        )

    def table(
        self, text: Collection[int], plain: Collection[int], gaps: list[Sequence[str]], comma: bool
    ) -> pl.DataFrame:
        """Some fields as text, and others as Float64 if they are numbers or one list of `gaps`."""
        if self.is_quoted and not self.trusts_quotes:
            self._refuse_swallowed_rows()
        as_text: dict[int, pl.DataType] = dict.fromkeys([*text, *plain], pl.String())
        as_numbers = as_text | dict.fromkeys(plain, pl.Float64())
        attempts = [(as_numbers, marks) for marks in gaps if plain] + [(as_text, ())]
        # Where Polars reads every field, a long line stops it and a short one ends in a null.
        unchecked = len(as_text) == self.width
        data = self.data if unchecked or self.fields.all_have(self.width) else self.only_rows()
        while True:
            try:
                table = self._parsed(data, *attempts[0], comma)
            except pl.exceptions.PolarsError:
                table = None
            if unchecked and (table is None or table[:, -1].has_nulls()):
                unchecked = False
                if not self.fields.all_have(self.width):
                    data = self.only_rows()
                    continue
            if table is None and len(attempts) == 1:
                raise BadLineError("it cannot be split into cells. Save it again as CSV.", 0, -1)
            if table is None:
                del attempts[0]
            elif _may_hold_empty_lines(table) and len(self.spans[0]) < len(table):
                data = self.only_rows()
            else:
                return table


def _is_empty(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.is_null()
    return (cells.str.strip_chars() == "").fill_null(True)


def _may_hold_empty_lines(table: pl.DataFrame) -> bool:
    """Whether some row has nothing in any cell. Numbers come first, since they are quick to ask."""
    empty = None
    for cells in sorted(table, key=lambda column: column.dtype == pl.String):
        empty = _is_empty(cells) if empty is None else empty & _is_empty(cells)
        if not empty.any():
            return False
    return True
