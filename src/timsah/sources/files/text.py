"""Files whose cells are text. They are read in blocks of whole lines, which threads parse."""

import functools
import io
import itertools
import math
import os
from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from timsah.base import limits
from timsah.base.errors import TimsahError
from timsah.sources.columns import Kind
from timsah.sources.convert import convert
from timsah.sources.files.file import File, Glimpse
from timsah.sources.reading import LateEvidenceError, Reading
from timsah.sources.source import Batch, Part, Request
from timsah.sources.text import numbers, parsing
from timsah.sources.text.evidence import Evidence, evidence_in
from timsah.sources.text.notation import Notation

BLOCK_BYTES = 1 << 24
SURVEY_BYTES = 1 << 17
_KINDS: dict[object, Kind] = {pl.Boolean: "logical", pl.Date: "date", pl.Datetime: "datetime"}


@dataclass(frozen=True, eq=False)
class Block:
    """Whole records, in UTF-8."""

    data: bytes
    start: int  # how many bytes of UTF-8 come before it
    share: float


def block_sizes(first: int, later: int) -> Iterator[int]:
    """The first size, and then the later one, or full blocks if that is 0."""
    return itertools.chain([first], itertools.repeat(later or BLOCK_BYTES))


def _read_into(buffer: io.BytesIO, stream: io.BufferedReader, size: int) -> bytes:
    """The stream's next bytes, in the buffer's memory, since fresh memory costs more than reading.

    BytesIO copies on write, so bytes that are still in use are never overwritten.
    """
    left = os.fstat(stream.fileno()).st_size - stream.tell()
    buffer.seek(max(min(size, left), 1) - 1)
    buffer.write(b" ")
    buffer.truncate()
    with buffer.getbuffer() as view:
        count = stream.readinto(view)
    buffer.truncate(count)
    return buffer.getvalue()


class TextFile(File):
    """Hands its cells to the one conversion. A subclass says how a block splits into them."""

    has_nulls = False  # whether the format has a null of its own, so that "NA" is a word

    @abstractmethod
    def blocks(self, first: int, later: int = 0) -> Iterator[Block]:
        """The records, in blocks of the sizes given."""

    @abstractmethod
    def table(
        self, block: Block, names: Collection[str], plain: Collection[str], reading: Reading
    ) -> pl.DataFrame:
        """Some columns as text. Those in `plain` may come as Float64, if they are only numbers."""

    @abstractmethod
    def line_of(self, block: Block, row: int) -> int:
        """The line on which a row of a block stands."""

    def about_notes(self, block: Block, row: int) -> str:
        """A sentence to end an error with, if this row may begin the notes under the table."""
        return ""

    def refuse_totals(self, last: Block) -> None:
        """Refuse a table that ends in a row of totals, in a format where people write those."""

    def too_long(self) -> TimsahError:
        """The error for a line past the limit."""
        megabytes = limits.LINE_BYTES >> 20
        return self.stored.problem(f"a line is longer than {megabytes} MB. Save a row to a line.")

    def cut(self, stream: Any, size: int, buffer: io.BytesIO | None = None) -> bytes:
        """About this much of a stream, up to the end of a line."""
        if isinstance(stream, io.BufferedReader) and size:
            # Finding the line's end first spares copying the block to join the two.
            start = stream.tell()
            stream.seek(start + size)
            rest = stream.readline(limits.LINE_BYTES)
            stream.seek(start)
            data = _read_into(buffer or io.BytesIO(), stream, size + len(rest))
        else:
            data = stream.read(size) + (rest := stream.readline(limits.LINE_BYTES))
        if len(rest) == limits.LINE_BYTES:
            raise self.too_long()
        return data.encode(errors="surrogateescape") if isinstance(data, str) else bytes(data)

    def evidence(self, block: Block, names: Collection[str]) -> dict[str, Evidence]:
        """What a block shows about some columns."""
        return evidence_in(self.table(block, names, (), Reading({})), self.options.notation)

    def glimpses(self) -> Iterator[Glimpse]:
        """A block at a time."""
        return (functools.partial(self.evidence, block) for block in self.blocks(SURVEY_BYTES))

    def _typed(self, cells: pl.Series, dtype: pl.DataType | None, notation: Notation) -> pl.Series:
        """A column to be written out again."""
        if dtype is None or (dtype == pl.String and self.has_nulls):
            return cells
        if dtype.is_numeric() and notation.decimal == "." and not notation.missing:
            plain = cells.cast(dtype, strict=False)
            if plain.null_count() == cells.null_count() and not math.isnan(plain.sum()):
                return plain
        if dtype == pl.String or (dtype.is_integer() and not notation.missing):
            cells = cells.str.strip_chars()
            gaps = cells.is_in(notation.label_gaps)
            return numbers.blanked(cells, gaps).cast(dtype, strict=False)
        kind = _KINDS.get(dtype.base_type(), "number")
        values = parsing.strictly(cells.name, cells, kind, notation).values
        found = pl.Series(cells.name, values * (1e6 if kind == "datetime" else 1), nan_to_null=True)
        if dtype.is_integer():  # from the text, since a long one is not exact as a float
            return (
                cells.str.strip_chars()
                .cast(dtype, strict=False)
                .zip_with(found.is_not_null(), found.cast(dtype, strict=False))
            )
        return (found if kind == "number" else found.round().cast(pl.Int64)).cast(dtype)

    def _batch(self, block: Block, request: Request) -> Batch:
        reading, carried = request.reading, request.carried
        plain = [
            name
            for name, kind in reading.kinds.items()
            if kind == "number" and name not in carried and name not in reading.labelled
        ]
        table = self.table(block, request.names or self.names[:1], plain, reading)
        cells = {column.name: column for column in table}
        try:
            columns = {n: convert(n, cells[n], reading, self.has_nulls) for n in reading.kinds}
            kept = [self._typed(cells[n], t, reading.notation(n)) for n, t in carried.items()]
        except parsing.StrayCellError as stray:
            kind = LateEvidenceError if stray.another_notation_fits else TimsahError
            cause = f"{stray}{self.about_notes(block, stray.row)}"
            raise self.stored.problem(cause, self.line_of(block, stray.row), kind) from None
        line_of = functools.partial(self._place, block) if request.locates else None
        return Batch(table.height, columns, tuple(kept), line_of=line_of)

    def _place(self, block: Block, row: int) -> str:
        return f"{self.stored.label}, line {self.line_of(block, row):,}"

    def parts(self, request: Request) -> Iterator[tuple[Part, float]]:
        """Blocks are smaller where each row will be made into many columns."""
        size = max(min(SURVEY_BYTES, BLOCK_BYTES), BLOCK_BYTES // (1 + request.derived // 8))
        for block in self.blocks(size, size):
            yield functools.partial(self._batch, block, request), block.share
        if request.kinds:
            self.refuse_totals(block)
