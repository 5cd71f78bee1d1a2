"""CSV and its relatives, plain or gzipped, in any encoding."""

import contextlib
import copy
import csv
import functools
import io
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from timsah import limits
from timsah.errors import TimsahError, shorten
from timsah.sources.files.fields import all_have, line_fields
from timsah.sources.files.file import File
from timsah.sources.files.shape import HEAD_LINES, Record, Shape, find_shape, header_line, records
from timsah.sources.files.text import Block, TextFile, block_sizes

HEAD_BYTES = 1 << 16
TITLE_LINES = 30
COMMON_GAPS = ["NA", "N/A", "#N/A", "NULL", "?", "-"]
ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "cp1254",
    "cp1251",
    "cp1253",
    "cp932",
    "gb18030",
    "cp949",
]


def _open_quote(data: bytes) -> bool:
    return b'"' in data and bool(np.count_nonzero(np.frombuffer(data, np.uint8) == ord('"')) % 2)


class Delimited(TextFile):
    """Polars splits the blocks that are regular, and the `csv` module those that are not."""

    span: tuple[int, int] | None = None  # the bytes in which this piece's lines start

    def opened(self) -> contextlib.AbstractContextManager[tuple[Any, Any]]:
        """The content, and the file whose position shows progress."""
        return self.stored.opened()

    @functools.cached_property
    def _head(self) -> bytes:
        with self.opened() as (content, _):
            return bytes(content.read(HEAD_BYTES))

    @functools.cached_property
    def encoding(self) -> str:
        """Given, or told from the first 64 KB."""
        import chardet

        if self.options.encoding:
            return self.options.encoding
        found = chardet.detect(self._head, include_encodings=ENCODINGS, no_match_encoding="utf-8")
        name = (found["encoding"] or "utf-8").lower()
        return "utf-8-sig" if name in ("ascii", "utf-8") else name

    def _undecodable(self, line: int | None = None) -> TimsahError:
        return self.stored.problem(
            f"some bytes are not {self.encoding.removesuffix('-sig').upper()} text. Name the "
            "encoding, as in encoding='cp1252' (on the command line, --encoding).",
            line,
        )

    def _first_lines(self) -> list[str]:
        lines: list[str] = []
        room, most = limits.LINE_BYTES, HEAD_LINES + (self.options.skip or 0)
        with self.opened() as (content, _), contextlib.suppress(UnicodeError):
            text = io.TextIOWrapper(content, self.encoding, errors="replace")
            while len(lines) < most and room > 0 and (line := text.readline(room)):
                lines.append(line.lstrip("\ufeff"))
                room -= len(line)
        if any("\0" in line for line in lines):
            raise self.stored.problem("it is not in a format that can be read. Save it as CSV.")
        if room <= 0 and len(lines) < 3:
            raise self.too_long()
        return lines[:-1] if room <= 0 else lines

    def headed_by(self, wanted: Collection[str]) -> File:
        """A title can look like a header, and a header like a comment. The names settle it."""
        if self.options.skip is not None or self.options.names is not None:
            return self
        line = header_line(self._first_lines(), wanted, self.shape.skipped + TITLE_LINES)
        return self if line is None else type(self)(self.stored, replace(self.options, skip=line))

    @functools.cached_property
    def shape(self) -> Shape:
        """The separator and the header."""
        lines, options = self._first_lines(), self.options
        try:
            shape = find_shape(lines, options.separator, options.names, options.skip)
        except (TimsahError, csv.Error) as error:
            raise self.stored.problem(str(error)) from None
        if "\ufffd" in "".join(shape.names):
            raise self._undecodable(shape.skipped)
        return shape

    @property
    def separator(self) -> str:
        """Between the fields."""
        return self.shape.separator

    @functools.cached_property
    def names(self) -> Sequence[str]:
        """The named columns."""
        return [name for name in self.shape.names if name]

    @functools.cached_property
    def _as_it_stands(self) -> bool:
        """Whether Polars can take the bytes, with no change of encoding or of line ends."""
        bare_return = b"\r" in self._head[:-1].replace(b"\r\n", b"")
        return self.encoding.lower().replace("-", "").startswith("utf8") and not bare_return

    def blocks(self, first: int, later: int = 0, *, whole: bool = False) -> Iterator[Block]:
        """A block that ends inside quotes runs on until they close."""
        begin, last = (0, None) if whole or self.span is None else self.span
        with self.opened() as (content, raw):
            stream = content if self._as_it_stands else io.TextIOWrapper(content, self.encoding)
            try:
                above = [stream.readline() for _ in range(self.shape.skipped)]
                if not above and self._as_it_stands and self._head.startswith(b"\xef\xbb\xbf"):
                    above = [stream.read(3)]
                start = sum(len(s.encode() if isinstance(s, str) else s) for s in above)
                if begin > start:
                    stream.seek(begin - 1)
                    start = begin - 1 + len(stream.readline())
                for count, most in enumerate(block_sizes(first, later)):
                    room = most if last is None else min(most, last - 1 - start)
                    data = self._closed(self.cut(stream, room), stream) if room >= 0 else b""
                    if count and not data:
                        return
                    if len(self.shape.names) == 1 and raw.tell() >= self.stored.size:
                        data = self._closed(self._without_last_blanks(data, stream), stream)
                    yield Block(data, start, raw.tell() / max(1, self.stored.size))
                    start += len(data)
            except UnicodeError:
                raise self._undecodable() from None

    def _without_last_blanks(self, data: bytes, stream: Any) -> bytes:
        rest = self.cut(stream, HEAD_BYTES)
        return data + rest if rest.strip() else data.rstrip()

    def _closed(self, data: bytes, stream: Any) -> bytes:
        more, is_open, room = [data], _open_quote(data), limits.LINE_BYTES // 16
        while is_open and room > 0 and (line := self.cut(stream, 0)):
            more.append(line)
            is_open, room = is_open ^ bool(line.count(b'"') % 2), room - len(line)
        return b"".join(more)

    def _lines_before(self, block: Block) -> int:
        count = self.shape.skipped
        for earlier in self.blocks(1 << 23, whole=True):
            if earlier.start >= block.start:
                break
            count += earlier.data.count(b"\n", 0, block.start - earlier.start)
        return count

    def _records(self, block: Block) -> Iterator[Record]:
        """The rows of a block that are not empty, each with one cell for every field."""
        try:
            lines = io.StringIO(block.data.decode().rstrip("\x1a"), newline=None)
        except UnicodeDecodeError as error:
            line = self._lines_before(block) + block.data.count(b"\n", 0, error.start) + 1
            raise self._undecodable(line) from None
        width = len(self.shape.names)
        needed = max(k for k, name in enumerate(self.shape.names) if name) + 1
        for record in records(lines, self.separator):
            cells = record.cells
            if not any(cells) and width == 1:  # in one column, that is how a missing value looks
                cells[:] = [""]
            elif not any(cells) or (cells[0].startswith("#") and len(cells) != width):
                continue
            if len(cells) < needed or any(cells[width:]):
                raise self.stored.problem(
                    f"this line has {len(cells)} fields, where the header has {width}: "
                    f"{shorten(self.separator.join(cells), 60)!r}. The file is ragged or cut "
                    "short. Correct or remove the line, or name the separator with sep=.",
                    self._lines_before(block) + record.first + 1,
                )
            if record.end > record.first + 1 and _open_quote(block.data) and not lines.read(1):
                raise self.stored.problem(
                    "a quote opens here and never closes. Close or remove it.",
                    self._lines_before(block) + record.first + 1,
                )
            cells += [""] * (width - len(cells))
            yield record

    def line_of(self, block: Block, row: int) -> int:
        """The line on which a row of a block stands."""
        record = next(itertools.islice(self._records(block), row, None), None)
        return self._lines_before(block) + (record.first if record else row) + 1

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        unique = set(self.unique_names)
        return {name: k for k, name in enumerate(self.shape.names) if name in unique}

    def _fields(self, names: Collection[str]) -> dict[str, int]:
        if repeated := [name for name in names if name not in self._positions]:
            raise self.stored.problem(
                f"more than one column is named {repeated[0]!r}. Rename all but one."
            )
        return {name: self._positions[name] for name in names}

    def _regular(
        self, data: bytes, fields: dict[str, int], plain: Collection[str]
    ) -> pl.DataFrame | None:
        """The table, if every line is empty or has the header's number of fields."""
        width, numeric = len(self.shape.names), {fields[name] for name in plain}
        table = pl.read_csv(
            data,
            has_header=False,
            separator=self.separator,
            schema={str(k): pl.Float64 if k in numeric else pl.String for k in range(width)},
            columns=sorted(fields.values()),
            # Among text, only NA is a gap.
            null_values=(COMMON_GAPS if len(plain) == len(fields) else "NA")
            if self.troubles
            else None,
            # Polars would take a point for a decimal mark too, but this block has none.
            decimal_comma=bool(plain) and self._mark == "," and self.separator != ",",
        )
        empty = np.zeros(0, int)
        in_doubt = len(fields) < width or table.to_series(width - 1).has_nulls()
        if (
            in_doubt
            and width > 1
            and (
                table.to_series().has_nulls()
                or not all_have(data, self.separator, width, table.height)
            )
        ):
            ends, counts = line_fields(data, self.separator)
            if len(ends) != table.height:
                return None
            starts, filler = np.append(0, ends[:-1] + 1), b' \t\r"' + self.separator.encode()
            suspect = counts != width
            if table.to_series().has_nulls():
                suspect |= table.to_series().is_null().to_numpy() & (ends - starts <= 4 * width)
            rows = np.flatnonzero(suspect)
            empty = rows[
                np.array([not data[starts[k] : ends[k]].strip(filler) for k in rows], bool)
            ]
            if np.count_nonzero(counts != width) > np.count_nonzero(counts[empty] != width):
                return None
        if len(empty):
            table = table.filter(pl.repeat(True, table.height, eager=True).scatter(empty, False))
        table.columns = sorted(fields, key=fields.__getitem__)
        return table

    def table(
        self, block: Block, text: Collection[str], plain: Collection[str] = ()
    ) -> pl.DataFrame:
        """Some columns as text, and others as Float64 where the block is regular."""
        fields, data = self._fields([*text, *plain]), block.data
        data = data.lstrip(b"\r\n") if len(self.shape.names) > 1 else data
        quoted = b'"' in data
        if (
            self.separator == " "
            and not quoted
            and (b"  " in data or b"\t" in data or b" \n" in data or b"\n " in data)
        ):
            data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        loose = quoted and (_open_quote(data) or (self.separator + ' "').encode() in data)
        if data and fields and not loose:
            try:
                if (table := self._regular(data, fields, plain)) is not None:
                    return table
            except pl.exceptions.PolarsError:
                if plain:
                    raise
        try:
            rows = [record.cells for record in self._records(block)]
        except csv.Error as error:
            raise self.stored.problem(f"{error}. Check its quotes.") from None
        return pl.DataFrame(
            [pl.Series(n, [row[k] or None for row in rows], pl.String) for n, k in fields.items()]
        )

    def pieces(self, size: int) -> Sequence[File]:
        """A plain file divides at line ends, unless its cells hold line ends too."""
        with self.opened() as (content, raw):
            divisible = content is raw and self._as_it_stands
        if not divisible or any(line.count(b'"') % 2 for line in self._head.split(b"\n")[:-1]):
            return [self]
        found = []
        for start in range(0, self.stored.size, size):
            found.append(piece := copy.copy(self))
            piece.span = start, start + size
        return found
