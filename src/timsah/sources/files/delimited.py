"""CSV and its relatives, plain or compressed, in any encoding."""

import contextlib
import copy
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from timsah.base import limits
from timsah.base.errors import TimsahError, shorten
from timsah.sources.files import quoting
from timsah.sources.files.encoding import UTF8, encoding_of, is_unicode
from timsah.sources.files.file import File
from timsah.sources.files.rows import BadLineError, Rows
from timsah.sources.files.shape import HEAD_LINES, Shape, find_shape, header_line
from timsah.sources.files.text import Block, TextFile, block_sizes
from timsah.sources.reading import Reading
from timsah.sources.text.evidence import Evidence
from timsah.sources.threads import thread_count

HEAD_BYTES = 1 << 16
TITLE_LINES = 30
NOTE_LINES = 50  # a bad line this near the end may be a note
COMMON_GAPS = ("NA", "N/A", "#N/A", "NULL", "?", "-", "..")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_TOTAL = re.compile(rb'(?i)(?:grand |genel )?(?:totals?|toplam|gesamt|summe):?"? *')
_UNDECODED = "\ufffd"


class Delimited(TextFile):
    """Finds the table in a file, cuts it into blocks, and says on which line a fault lies."""

    span: tuple[int, int] | None = None  # the bytes near which this piece starts and ends

    def opened(self) -> contextlib.AbstractContextManager[tuple[Any, Any]]:
        """The content, and the file whose position shows progress."""
        return self.stored.opened()

    @functools.cached_property
    def head(self) -> bytes:
        """Its first bytes, with no character cut in two."""
        with self.opened() as (content, _):
            data = bytes(content.read(HEAD_BYTES))
        return data if len(data) < HEAD_BYTES else data.rstrip(bytes(range(128, 256)))

    @functools.cached_property
    def encoding(self) -> str:
        """Given, or told from the first 64 KB, or that of the files read with it."""
        if self.options.encoding:
            return self.options.encoding
        own = encoding_of(self.head)
        undecided = not is_unicode(own) or (own == UTF8 and self.head.isascii())
        return self.options.legacy if undecided and self.options.legacy else own

    @property
    def assumed_encoding(self) -> str | None:
        """The legacy encoding that was guessed, if one was."""
        return None if self.options.encoding or is_unicode(self.encoding) else self.encoding

    def _undecodable(self, line: int | None = None) -> TimsahError:
        return self.stored.problem(
            f"some bytes are not {self.encoding.upper()} text. Name the "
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
        if any("\0" in line for line in lines[:2]):
            raise self.stored.problem("it is not in a format that can be read. Save it as CSV.")
        if room <= 0 and len(lines) < 3:
            raise self.too_long()
        if self.options.quote == "none":
            lines = [line.replace('"', quoting.LITERAL) for line in lines]
        return lines[:-1] if room <= 0 else lines

    def headed_by(self, wanted: Collection[str]) -> File:
        """A title can look like a header, and a header like a comment. The names settle it."""
        options = self.options
        if options.names is not None:
            return self
        last = self.shape.skipped + TITLE_LINES
        among = range(last + 1) if options.skip is None else [options.skip]
        line = header_line(self._first_lines(), wanted, among)
        return self if line is None else self.with_options(replace(options, skip=line, headed=True))

    @functools.cached_property
    def shape(self) -> Shape:
        """The separator and the header."""
        lines = self._first_lines()
        try:
            return find_shape(lines, self.options)
        except TimsahError as error:
            raise self.stored.problem(str(error)) from None

    @property
    def dialect(self) -> str:
        """The separator."""
        return self.shape.separator

    @functools.cached_property
    def names(self) -> Sequence[str]:
        """The named columns."""
        return [name for name in self.shape.names if name]

    def with_row_names(self) -> File:
        """As R's write.csv and pandas' to_csv leave them."""
        if self.shape.names[0]:
            return self
        twin = copy.copy(self)
        twin.names, twin._positions = ["", *self.names], {"": 0}
        return twin

    @functools.cached_property
    def _as_it_stands(self) -> bool:
        """Whether Polars can take the bytes, with no change of encoding or of line ends."""
        bare_return = b"\r" in self.head[:-1].replace(b"\r\n", b"")
        return self.encoding.lower().replace("-", "").startswith("utf8") and not bare_return

    def _boundary(self, stream: Any, offset: int) -> int:
        """The first line's start from here on that cannot lie inside a quoted cell."""
        stream.seek(max(0, offset - limits.CELL_BYTES))
        before = stream.read(min(offset, limits.CELL_BYTES) - 1) + self.cut(stream, 0)
        opens, since = quoting.last_quote_opens(before, self.shape.separator), stream.tell()
        while opens and stream.tell() < since + limits.CELL_BYTES and (line := self.cut(stream, 0)):
            if (verdict := quoting.last_quote_opens(line, self.shape.separator)) is not None:
                opens, since = verdict, stream.tell()
        return int(stream.tell())

    def _closed(self, data: bytes, stream: Any) -> bytes:
        """A block that may end inside quotes runs on until they close."""
        separator = self.shape.separator
        start = None if self.options.quote == "none" else quoting.open_cell(data, separator)
        done: list[bytes] = []
        while start is not None:
            done, cell, room = [*done, data[:start]], [data[start:]], limits.CELL_BYTES
            while room > 0 and (line := self.cut(stream, 0)):
                cell.append(line)
                room -= len(line)
                if quoting.last_quote_opens(line, separator) is not None:
                    break
            data = b"".join(cell)
            start = quoting.open_cell(data, separator) if room > 0 and line else None
        return b"".join([*done, data])

    def _without_last_blanks(self, data: bytes, stream: Any) -> bytes:
        rest = self.cut(stream, HEAD_BYTES)
        return data + rest if rest.strip() else data.rstrip()

    def _all_blocks(self, first: int, later: int, span: tuple[int, int] | None) -> Iterator[Block]:
        with self.opened() as (content, raw):
            stream = content
            if not self._as_it_stands:
                stream = io.TextIOWrapper(content, self.encoding, "surrogateescape")
            try:
                start = sum(len(self.cut(stream, 0)) for _ in range(self.shape.skipped))
                end = None
                if span is not None:
                    end = self._boundary(stream, max(span[1], start + 1))
                    start = self._boundary(stream, max(span[0], start + 1)) if span[0] else start
                    stream.seek(start)
                buffers = itertools.cycle([io.BytesIO() for _ in range(thread_count() + 3)])
                for count, most in enumerate(block_sizes(first, later)):
                    room = most if end is None else min(most, end - 1 - start)
                    data = self.cut(stream, room, next(buffers)) if room >= 0 else b""
                    if count and not data:
                        return
                    if len(self.shape.names) == 1 and raw.tell() >= self.stored.size:
                        data = self._without_last_blanks(data, stream)
                    bare = data if start else data.removeprefix(_BYTE_ORDER_MARK)
                    whole = bare if room < most else self._closed(bare, stream)
                    yield Block(whole, start, raw.tell() / max(1, self.stored.size))
                    start += len(whole) + len(data) - len(bare)
            except UnicodeError:
                raise self._undecodable() from None

    def blocks(self, first: int, later: int = 0) -> Iterator[Block]:
        """The records of this piece, as far as `rows` allows."""
        left = self.options.rows
        for block in self._all_blocks(first, later, self.span):
            if left is not None:
                rows = self._rows(block)
                if len(rows.spans[0]) > left:
                    lines = block.data.split(b"\n")[: rows.line_of(left)]
                    yield replace(block, data=b"\n".join([*lines, b""]))
                    return
                left -= len(rows.spans[0])
            yield block
            if left == 0:
                return

    def _rows(self, block: Block) -> Rows:
        return Rows(block.data, self.shape, self.options.quote)

    def _before(self, block: Block) -> Iterator[Block]:
        for earlier in self._all_blocks(1 << 23, 0, None):
            if earlier.start >= block.start:
                return
            yield replace(earlier, data=earlier.data[: block.start - earlier.start])

    def _line(self, block: Block, line: int) -> int:
        above = sum(earlier.data.count(b"\n") for earlier in self._before(block))
        return self.shape.skipped + above + line + 1

    def _rows_before(self, block: Block) -> int:
        return sum(len(self._rows(earlier).spans[0]) for earlier in self._before(block))

    def refuse_totals(self, last: Block) -> None:
        """A last row that alone begins with Total would pass for an observation."""
        at_end = self.span is None or self.span[1] >= self.stored.size
        filler = b' \t\r\n"' + self.shape.separator.encode()
        line = last.data[-HEAD_BYTES:].rstrip(filler).rpartition(b"\n")[2]
        label, _, rest = line.lstrip(filler).partition(self.shape.separator.encode())
        if not at_end or self.options.rows or not _TOTAL.fullmatch(label) or not rest:
            return
        if last.data.count(label) == 1:
            row = len(self._rows(last).spans[0]) - 1
            count = row + self._rows_before(last)
            raise self.stored.problem(
                f"the last row looks like a row of totals. Leave it out with rows={count}, or "
                f"keep it with rows={count + 1}.",
                self.line_of(last, row),
            )

    def line_of(self, block: Block, row: int) -> int:
        """The line on which a row of a block stands."""
        return self._line(block, self._rows(block).line_of(row))

    def evidence(self, block: Block, names: Collection[str]) -> dict[str, Evidence]:
        """Notes that fill only the first cell of the last lines must not make a column text."""
        found, first = super().evidence(block, names), self.shape.names[0]
        if first in found and 0 < found[first].share("number") < 1 < len(self.shape.names):
            empty_rest = self.shape.separator.encode() * (len(self.shape.names) - 1)
            lines = reversed(block.data[-HEAD_BYTES:].rstrip(b"\r\n").splitlines())
            notes = list(itertools.takewhile(lambda line: line.endswith(empty_rest), lines))
            found[first] += Evidence(Counter(note=sum(line != empty_rest for line in notes)))
        return found

    def about_notes(self, block: Block, row: int) -> str:
        """Offers `rows`, for a line near the end."""
        end = block.start + len(block.data) + NOTE_LINES * 200
        later = (b for b in self._all_blocks(1 << 23, 0, None) if b.start + len(b.data) > end)
        rows = self._rows(block)
        is_late = row >= 0 and len(rows.spans[0]) - row <= NOTE_LINES
        if not (is_late and rows.end_in_notes(row)) or next(later, None):
            return ""
        count = row + self._rows_before(block)
        return f" If the notes under the table begin here, give rows={count}." if count else ""

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        counts = Counter(self.names)
        return {name: k for k, name in enumerate(self.shape.names) if counts[name] == 1}

    def _fields(self, names: Collection[str]) -> dict[str, int]:
        for name in names:
            if name not in self._positions:
                raise self.stored.problem(
                    f"more than one column is named {shorten(name)!r}. Rename all but one, or "
                    "give every column's name with names=."
                )
            if _UNDECODED in name:
                raise self._undecodable(self.shape.skipped)
        return {name: self._positions[name] for name in names}

    def _as_written(self, block: Block, rows: Rows, cells: pl.Series) -> pl.Series:
        """Text with its quotes put back. Only here do bad bytes and unclosed quotes count."""
        if cells.dtype != pl.String:
            return cells
        undecoded = cells.str.contains(_UNDECODED, literal=True)
        if undecoded.any() and _UNDECODED.encode() not in block.data:
            raise self._undecodable(self.line_of(block, int(undecoded.arg_true()[0])))
        if not rows.is_marked:
            return cells
        if (unclosed := cells.str.contains(quoting.UNCLOSED, literal=True)).any():
            raise self.stored.problem(
                "a quote opens here and never closes. Close or remove it, or give quote='none'.",
                self.line_of(block, int(unclosed.arg_true()[0])),
            )
        return cells.str.replace_all(quoting.LITERAL, '"', literal=True)

    def table(
        self, block: Block, names: Collection[str], plain: Collection[str], reading: Reading
    ) -> pl.DataFrame:
        """Plain numbers are parsed as they are read, which is three times as fast."""
        fields, rows = self._fields(names), self._rows(block)
        written = {name: reading.notation(name) for name in plain}
        # Told of decimal commas, Polars still takes a point for one, and does so in every column.
        marks = {notation.decimal for notation in written.values()}
        comma = marks == {","} and self.shape.separator != "," and b"." not in block.data
        mark = "," if comma else "."
        quick = {n: w for n, w in written.items() if w.plain != "no" and w.decimal == mark}
        gaps = (
            COMMON_GAPS if len(quick) == len(fields) else ("NA",) * (self.options.missing is None)
        )
        gapless = all(notation.plain == "yes" for notation in quick.values())
        try:
            table = rows.table(
                [k for name, k in fields.items() if name not in quick],
                [fields[name] for name in quick],
                [(), gaps] if gapless else [gaps],
                comma,
            )
        except BadLineError as bad:
            cause = bad.cause + self.about_notes(block, bad.row)
            raise self.stored.problem(cause, self._line(block, bad.line)) from None
        table.columns = sorted(fields, key=fields.__getitem__)
        if len(quick) == len(fields) or (not rows.is_marked and block.data.isascii()):
            return table
        return pl.DataFrame([self._as_written(block, rows, cells) for cells in table])

    def pieces(self, size: int) -> Sequence[File]:
        """A plain file divides between its records."""
        with self.opened() as (content, raw):
            if content is not raw or not self._as_it_stands or self.options.rows:
                return [self]
        found = []
        for start in range(0, self.stored.size, size):
            found.append(piece := copy.copy(self))
            piece.span = start, min(start + size, self.stored.size)
        return found
