"""Files whose cells are text. They are read in blocks of whole lines, which threads parse."""

import functools
import io
import itertools
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from timsah import limits
from timsah.errors import TimsahError, shorten
from timsah.formula.syntax import quote
from timsah.sources.columns import SECONDS_PER_DAY, Column, Kind, Labels, Numbers, Style, encode
from timsah.sources.convert import NOUNS, canonical_numbers, convert
from timsah.sources.files import dates, judging, numbers
from timsah.sources.files.file import File, Options, Stored
from timsah.sources.source import Batch, Part, Request

BLOCK_BYTES = 1 << 24
SURVEY_BYTES = 1 << 17
_CELL = pl.col("cell")
_PLAIN_INTEGER = "^(?:0|-?[1-9][0-9]{0,17})$"


@dataclass(frozen=True, eq=False)
class Block:
    """Whole records, in UTF-8."""

    data: bytes
    start: int  # how many bytes of UTF-8 come before it
    share: float


def _apply(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    return cells.to_frame("cell").select(expression).to_series()


class TextFile(File):
    """Judges and converts the cells. A subclass says how a block splits into them."""

    def __init__(self, stored: Stored, options: Options) -> None:
        super().__init__(stored, options)
        self._mark = options.decimal
        self._unmarked: set[frozenset[str]] = set()
        self._orders: dict[str, str] = {}
        # After a failure to parse plain numbers gaps and commas are allowed; after two, any text.
        self.troubles = 0

    @property
    def separator(self) -> str:
        """Between the fields."""
        return ","

    @abstractmethod
    def blocks(self, first: int, later: int = 0, *, whole: bool = False) -> Iterator[Block]:
        """The records of this piece, or of the `whole` file, in blocks of the sizes given."""

    @abstractmethod
    def table(
        self, block: Block, text: Collection[str], plain: Collection[str] = ()
    ) -> pl.DataFrame:
        """Some columns as text, and others as Float64; a PolarsError if those are not plain."""

    @abstractmethod
    def line_of(self, block: Block, row: int) -> int:
        """The line on which a row of a block stands."""

    @functools.cached_property
    def unique_names(self) -> list[str]:
        """The columns that no other shares a name with."""
        return [name for name, count in Counter(self.names).items() if count == 1]

    def too_long(self) -> TimsahError:
        """The error for a line past the limit."""
        megabytes = limits.LINE_BYTES >> 20
        return self.stored.problem(f"a line is longer than {megabytes} MB. Save a row to a line.")

    def _siblings_cells(self, names: Collection[str]) -> Iterator[pl.DataFrame]:
        """The first rows of the files read with this one, which share its habits."""
        for other in self.siblings:
            if not isinstance(other, TextFile) or other.separator != self.separator:
                continue
            if shared := set(names) & set(other.unique_names):
                yield next(other.survey(shared))

    def cut(self, stream: Any, size: int) -> bytes:
        """About this much of a stream, up to the end of a line."""
        if isinstance(stream, io.BufferedReader) and size:
            # Finding the line's end first spares copying the block to join the two.
            start = stream.tell()
            stream.seek(start + size)
            rest = stream.readline(limits.LINE_BYTES)
            stream.seek(start)
            data = stream.read(size + len(rest))
        else:
            data = stream.read(size) + (rest := stream.readline(limits.LINE_BYTES))
        if len(rest) == limits.LINE_BYTES:
            raise self.too_long()
        return data.encode() if isinstance(data, str) else bytes(data)

    def survey(self, names: Collection[str]) -> Iterator[pl.DataFrame]:
        """The whole file's cells as text: a little at first, since that is usually enough."""
        for block in self.blocks(SURVEY_BYTES, whole=True):
            yield self.table(block, names)

    def evidence(self, names: Collection[str]) -> dict[str, Counter[str]]:
        """From the first block, and from more of them while a column is in doubt."""
        found: dict[str, Counter[str]] = {name: Counter() for name in names}
        doubtful = list(names)
        for table in self.survey(doubtful):
            for name in doubtful:
                found[name] += judging.evidence(table[name])
            doubtful[:] = [name for name in doubtful if judging.in_doubt(found[name])]
            if not doubtful:
                break
        return found

    def _proved_mark(
        self, table: pl.DataFrame, used: Collection[str]
    ) -> tuple[str | None, dict[str, str]]:
        counts, doubtful = numbers.proofs(table[[name for name in table.columns if name in used]])
        if not counts:
            others = (column for column in table if column.name not in used)
            numeric = [c for c in others if judging.kind_from(judging.evidence(c)) == "number"]
            counts, _ = numbers.proofs(pl.DataFrame(numeric))
        return max(counts, key=counts.__getitem__, default=None), doubtful

    def decimal_mark(self, used: Collection[str]) -> str:
        """The file's one mark: proved by a cell, or else the one that goes with its separator."""
        if self._mark is None and frozenset(used) in self._unmarked:
            return "."
        if self._mark is None:
            doubtful: dict[str, str] = {}
            for table in self.survey(self.unique_names):
                mark, more = self._proved_mark(table, used)
                doubtful = more | doubtful
                # Between commas, only a quoted cell can hold one, and that would come to light.
                if mark or (self.separator == "," and not doubtful.get(",")):
                    break
            if mark is None and doubtful:
                each = (self._proved_mark(table, used)[0] for table in self._siblings_cells(used))
                mark = next(filter(None, each), None)
            if mark is None and not doubtful:  # no verdict on the file: other columns may need one
                self._unmarked.add(frozenset(used))
                return "."
            if (mark := mark or numbers.usual_mark(self.separator, doubtful)) is None:
                cell = doubtful["." if self.separator == ";" else ","]
                raise self.stored.problem(
                    f"the mark in {cell!r} could be a decimal mark or a thousands mark, and no "
                    "cell tells which. Give the decimal mark: decimal=',' or decimal='.' "
                    "(on the command line, --decimal)."
                )
            self._mark = mark
        return self._mark

    def _order(self, name: str) -> str:
        """Whether a column's dates put the day or the month first."""
        if self.options.dates is None and name not in self._orders:
            doubtful, proved = None, set[str]()
            for table in itertools.chain(self.survey([name]), self._siblings_cells([name])):
                proved, example = dates.order_proofs(table[name].str.strip_chars())
                doubtful = doubtful or example
                if proved:
                    break
            if len(proved) > 1 or (doubtful and not proved):
                cause = "mixes the two orders" if proved else f"has {doubtful!r}, and no cell tells"
                raise self.stored.problem(
                    f"is the day or the month first? Column {shorten(name)!r} {cause}. "
                    "Say which with dates='dmy' or dates='mdy' (on the command line, --dates)."
                )
            self._orders[name] = min(proved, default="dmy")
        return self.options.dates or self._orders[name]

    def _numbers(self, cells: pl.Series, used: Collection[str]) -> np.ndarray:
        mark = self.decimal_mark(used) if cells.str.contains("[.,]").any() else "."
        simple = cells if mark == "." else cells.str.replace_many({",": ".", ".": "?"})
        values = simple.cast(pl.Float64, strict=False)
        if len(odd := (values.is_null() & cells.is_not_null()).arg_true()):
            rest = _apply(cells.gather(odd), numbers.plainly(numbers.stripped(_CELL), mark))
            values = values.scatter(odd, rest.cast(pl.Float64, strict=False))
        return values.fill_null(np.nan).to_numpy()

    def _labels(self, cells: pl.Series, kind: Kind, used: Collection[str]) -> Labels:
        labels = encode(cells)
        names = _apply(labels.levels, numbers.stripped(_CELL).str.normalize("NFC"))
        if kind == "code":
            marked = names.filter(names.str.contains("[.,]"))
            needs_mark = _apply(marked, numbers.is_number(_CELL)).any()
            mark = self.decimal_mark([*used, cells.name]) if needs_mark else "."
            spelt = pl.coalesce(numbers.plainly(_CELL, mark), _CELL)
            names = _apply(names, pl.when(~numbers.is_gap(_CELL) | (_CELL == "None")).then(spelt))
        if not names.equals(labels.levels):
            labels = labels.renamed(names, Style())
        return canonical_numbers(labels) if kind == "code" else labels

    def _column(self, block: Block, cells: pl.Series, kind: Kind, used: Collection[str]) -> Column:
        if cells.dtype != pl.String:
            return convert(cells.name, cells, kind)
        if kind in ("text", "code"):
            return self._labels(cells, kind, used)
        if kind == "number":
            values = self._numbers(cells, used)
        elif kind == "logical":
            truths = judging.TRUTHS | {"1": 1.0, "0": 0.0}
            words = cells.str.strip_chars().str.to_lowercase()
            values = words.replace_strict(
                truths, default=np.nan, return_dtype=pl.Float64
            ).to_numpy()
        else:
            clean = cells.str.strip_chars()
            order = (
                self._order(cells.name)
                if clean.str.contains("^[0-9]{1,2}[-/.][0-9]").any()
                else None
            )
            values = dates.seconds(clean, order) / (SECONDS_PER_DAY if kind == "date" else 1)
        gaps = np.flatnonzero(np.isnan(values))
        strays = (
            gaps[~_apply(cells.gather(gaps), numbers.is_gap(numbers.stripped(_CELL))).to_numpy()]
            if len(gaps)
            else gaps
        )
        if len(strays):
            raise self._stray(block, cells, int(strays[0]), kind)
        return Numbers(values, kind)

    def _stray(self, block: Block, cells: pl.Series, row: int, kind: Kind) -> TimsahError:
        return self.stored.problem(
            f"column {shorten(cells.name)!r} holds {NOUNS[kind]}, but this cell is "
            f"{shorten(cells[row].strip())!r}. Correct or empty the cell, or write "
            f"factor({shorten(quote(cells.name))}) if the values are labels.",
            self.line_of(block, row),
        )

    def _cells(self, block: Block, names: Sequence[str], numeric: Sequence[str]) -> pl.DataFrame:
        """Plain numbers are parsed as they are read, which is three times as fast."""
        if numeric and (b"." not in block.data or self.decimal_mark(numeric) == "."):
            for troubles in range(self.troubles, 2):
                if troubles and self.separator != "," and b"," in block.data:
                    self.decimal_mark(numeric)
                try:
                    return self.table(block, [n for n in names if n not in numeric], numeric)
                except pl.exceptions.PolarsError:
                    self.troubles = troubles + 1
        return self.table(block, names)

    def _typed(self, block: Block, cells: pl.Series, dtype: pl.DataType) -> pl.Series:
        if dtype == pl.String or dtype.is_integer():
            return _apply(cells, numbers.stripped(_CELL)).cast(dtype, strict=False)
        kinds: dict[object, Kind] = {
            pl.Boolean: "logical",
            pl.Date: "date",
            pl.Datetime: "datetime",
        }
        kind = kinds.get(dtype.base_type(), "number")
        column = self._column(block, cells, kind, [cells.name])
        assert isinstance(column, Numbers)
        values = pl.Series(column.values * (1e6 if kind == "datetime" else 1), nan_to_null=True)
        return (values if kind == "number" else values.round().cast(pl.Int64)).cast(dtype)

    def types(self) -> pl.Schema:
        """A column keeps its text unless every cell converts. Ids such as 007 keep it too."""
        names = self.unique_names
        by_kind = {
            "number": pl.Int64(),
            "logical": pl.Boolean(),
            "date": pl.Date(),
            "datetime": pl.Datetime("us"),
        }
        found: dict[str, pl.DataType] = {
            name: by_kind.get(judging.kind_from(counts) or "number", pl.String())
            for name, counts in self.evidence(names).items()
        }
        for block in self.blocks(BLOCK_BYTES, whole=True):
            for cells in self.table(block, [name for name in names if found[name] != pl.String]):
                clean, name = _apply(cells, numbers.stripped(_CELL)), cells.name
                if (
                    found[name].is_numeric()
                    and clean.str.contains("^(?:0[0-9]+|[0-9]{19,})$").any()
                ):
                    found[name] = pl.String()
                elif found[name] == pl.Int64 and not clean.str.contains(_PLAIN_INTEGER).all():
                    found[name] = pl.Float64()
                try:
                    self._typed(block, cells, found[name])
                except TimsahError:
                    found[name] = pl.String()
        return pl.Schema(found)

    def _batch(self, block: Block, request: Request) -> Batch:
        kinds, carried = request.kinds, request.carried
        numeric = [name for name, kind in kinds.items() if kind == "number"]
        names = list(dict.fromkeys([*kinds, *carried])) or list(self.names[:1])
        table = self._cells(block, names, [name for name in numeric if name not in carried])
        columns = {
            name: self._column(block, table[name], kind, numeric) for name, kind in kinds.items()
        }
        types: Mapping[str, pl.DataType] = request.types or {}
        kept = [
            (self._typed(block, table[n], types[n]) if types else table[n]).alias(n)
            for n in carried
        ]
        return Batch(table.height, columns, tuple(kept))

    def parts(self, request: Request) -> Iterator[tuple[Part, float]]:
        """Blocks are smaller where each row will be made into many columns."""
        size = max(min(SURVEY_BYTES, BLOCK_BYTES), BLOCK_BYTES // (1 + request.derived // 8))
        for block in self.blocks(size, size):
            yield functools.partial(self._batch, block, request), block.share


def block_sizes(first: int, later: int) -> Iterator[int]:
    """The first size, and then the later one, or full blocks if that is 0."""
    return itertools.chain([first], itertools.repeat(later or BLOCK_BYTES))
