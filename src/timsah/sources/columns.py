"""The two forms that a column takes: float64 numbers, or codes for labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, TypeVar, cast, overload

import numpy as np
import polars as pl

from timsah.base.arrays import Floats, Integers
from timsah.base.cells import squeeze
from timsah.formula.numerals import spell

# A "code" column holds numbers that the model uses only as labels, so they are never rounded.
Kind: TypeAlias = Literal["number", "logical", "date", "datetime", "text", "code"]

SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Numbers:
    """Numbers, logicals as 0 and 1, or days or seconds since 1970. NaN is missing."""

    values: Floats
    kind: Kind = "number"
    utc_offset: Floats | None = None  # of times that have a zone, in seconds
    exact: "Labels | None" = None  # of whole numbers too long for float64, where they are also ids

    @property
    def clock(self) -> Floats:
        """Times as the clocks of their own zone show them."""
        return self.values if self.utc_offset is None else self.values + self.utc_offset


@dataclass(frozen=True)
class Style:
    """How a factor's levels are ordered and contrasted, whichever of them turn up."""

    declared: bool = False  # the levels are listed in their order
    numeric: bool = False  # levels that are numbers sort by value
    first: tuple[str, ...] = ()
    baseline: str | None = None  # a level named by relevel, which must exist
    parts: tuple["Style", ...] = ()  # of an interaction
    separator: str = "."
    contrast: str = "treatment"
    base: int = 1
    numbered: bool = False  # columns are named by position, not by level
    columns: int | None = None  # how many contrasts to keep
    # In place of contrasts: the levels that get no indicator, and the only ones that do.
    references: tuple[str, ...] | None = None
    kept: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Labels:
    """Positions in `levels`, a series of distinct strings. -1 is missing."""

    codes: Integers
    levels: pl.Series
    style: Style = field(default_factory=Style)
    confirmed: bool = False  # the formula says that this text is a factor

    def lookup(self, table: np.ndarray, missing: float) -> np.ndarray:
        """For each row, its level's entry in the table."""
        return np.asarray(np.append(table, np.array(missing, table.dtype)).take(self.codes))

    def renamed(self, names: pl.Series, style: Style) -> "Labels":
        """With a new name for each level. Equal names merge, and null makes a level missing."""
        merged = encode(names)
        return Labels(self.lookup(merged.codes, -1), merged.levels, style)


Column: TypeAlias = Numbers | Labels
AnyColumn = TypeVar("AnyColumn", bound=Column)


def strings(values: list[str] | tuple[str, ...] | list[str | None]) -> pl.Series:
    """A series of strings, even when there are none."""
    return pl.Series(values, dtype=pl.String)


def physical_codes(series: pl.Series) -> Integers:
    """The codes of a categorical series, with -1 for null."""
    codes = series.to_physical()
    if codes.has_nulls():
        return codes.cast(pl.Int32).fill_null(-1).to_numpy()
    array = codes.to_numpy()
    return array.view(np.int32) if array.itemsize == 4 else array.astype(np.int32)


def _codes_by_hash(text: pl.Series) -> Integers | None:
    """Several times quicker than Polars' categories for many levels. None if two hashes collide."""
    hashes, rows = text.hash().to_numpy(), np.arange(len(text), dtype=np.int32)
    chosen = rows.copy()  # for each row, one row that stands for all those like it
    while len(rows):
        bits = len(rows).bit_length() + 1
        slots, table = (
            (hashes >> np.uint64(64 - bits)).view(np.int64),
            np.empty(1 << bits, np.int32),
        )
        table[slots] = np.arange(len(rows), dtype=np.int32)
        winners = table.take(slots)
        chosen[rows] = rows.take(winners)
        lost = np.flatnonzero(hashes.take(winners) != hashes)
        rows, hashes = rows.take(lost), hashes.take(lost) * np.uint64(0x9E3779B97F4A7C15)
    if not text.gather(chosen).equals(text):
        return None
    known = text.is_not_null().to_numpy()
    standing = (chosen == np.arange(len(text), dtype=np.int32)) & known
    return np.where(known, (np.cumsum(standing, dtype=np.int32) - 1).take(chosen), -1)


def encode(text: pl.Series) -> Labels:
    """Number the distinct strings of a series."""
    varied = len(text) > 8192 and text.gather_every(len(text) // 2048).n_unique() > 1500
    codes = _codes_by_hash(text) if varied else None
    if codes is None:
        codes = physical_codes(text.cast(pl.Categorical(pl.Categories.random())))
    examples = np.full(codes.max(initial=-1) + 2, -1, np.int32)
    examples[codes] = np.arange(len(codes), dtype=np.int32)
    if (examples[:-1] < 0).any():  # Polars does not promise codes without gaps
        codes = np.append(np.cumsum(examples[:-1] >= 0, dtype=np.int32) - 1, -1).take(codes)
    return Labels(codes, text.gather(examples[:-1][examples[:-1] >= 0]))


def positions(labels: pl.Series, levels: pl.Series) -> Integers:
    """Where each label stands among the distinct levels; -1 if nowhere."""
    if labels is levels:
        return np.arange(len(levels), dtype=np.int32)
    codes = encode(pl.concat([levels, labels])).codes
    place = np.full(len(codes) + 1, -1, np.int32)
    place[codes[: len(levels)]] = np.arange(len(levels))
    return place[codes[len(levels) :]]


def united(left: pl.Series, right: pl.Series) -> tuple[pl.Series, Integers]:
    """The left levels followed by the new ones on the right, and where each right one stands."""
    places = positions(right, left)
    new = np.flatnonzero(places < 0)
    places[new] = len(left) + np.arange(len(new))
    return pl.concat([left, right.gather(new)], rechunk=True) if len(new) else left, places


def _spell_all(values: Floats, kind: Kind) -> pl.Series:
    if kind == "logical":
        return strings(["TRUE" if value else "FALSE" for value in values])
    if kind in ("date", "datetime") and (np.abs(values) < 1e11).all():
        micros = values * (1e6 * SECONDS_PER_DAY if kind == "date" else 1e6)
        moments = pl.Series(micros).cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
        return moments.dt.to_string("%F" if kind == "date" else "%F %T%.f")
    whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    names = pl.Series(np.where(whole, values, 0).astype(np.int64)).cast(pl.String)
    others = np.flatnonzero(~whole)
    # In this range R's spelling is printf's, which is far quicker to find.
    spelt = [f"{v:.15g}" if 1e-3 <= abs(v) < 1e5 else spell(v) for v in values[others].tolist()]
    return names.scatter(others, spelt) if spelt else names


def label_integers(values: Integers) -> Labels:
    """Whole numbers as labels, exactly."""
    least, most = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if most - least < 1 << 31:
        wide = values if values.dtype.itemsize == 8 else values.astype(np.int64)
        codes, present = squeeze((wide - least).astype(np.int32), most - least + 1)
        distinct = present.astype(wide.dtype) + least
    else:
        distinct, codes = np.unique(values, return_inverse=True)
    return Labels(codes, pl.Series(distinct).cast(pl.String), Style(numeric=True))


def as_labels(column: Column) -> Labels:
    """What R's `factor` makes of a column."""
    if isinstance(column, Labels):
        return column
    if column.exact is not None:
        return column.exact
    values = np.atleast_1d(column.values)
    known = ~np.isnan(values)
    filled = values if known.all() else values[known]
    with np.errstate(invalid="ignore"):
        whole = filled.astype(np.int64)
    if column.kind == "number" and (whole == filled).all():
        found = label_integers(whole)
    else:
        distinct, which = np.unique(filled, return_inverse=True)
        names = _spell_all(distinct, column.kind)
        found = Labels(which, names).renamed(names, Style(numeric=column.kind == "number"))
    codes = found.codes
    if filled is not values:
        codes = np.full(len(values), -1, np.int32)
        codes[known] = found.codes
    return Labels(codes.reshape(np.shape(column.values)), found.levels, found.style)


@overload
def rows_of(column: Numbers, rows: Integers) -> Numbers: ...
@overload
def rows_of(column: Labels, rows: Integers) -> Labels: ...
def rows_of(column: Column, rows: Integers) -> Column:
    """Some rows of a column, copied."""
    if isinstance(column, Numbers):
        offset = None if column.utc_offset is None else column.utc_offset[rows]
        exact = column.exact and as_labels(rows_of(column.exact, rows))
        return Numbers(column.values[rows], column.kind, offset, exact)
    codes, present = squeeze(column.codes[rows] + 1, len(column.levels) + 1)
    if column.style.declared or not len(rows):
        return Labels(column.codes[rows], column.levels, column.style)
    has_gap = int(present[0] == 0)
    return Labels(codes - has_gap, column.levels.gather(present[has_gap:] - 1), column.style)


def size_of(column: Column) -> int:
    """The number of rows."""
    return len(column.values if isinstance(column, Numbers) else column.codes)


def repeated(column: Column, size: int) -> Column:
    """A column's first value in every row, uncopied."""
    first = run_of(column, 0, 1)
    if isinstance(first, Labels):
        return replace(first, codes=np.broadcast_to(first.codes, size))
    offset = None if first.utc_offset is None else np.broadcast_to(first.utc_offset, size)
    return Numbers(np.broadcast_to(first.values, size), first.kind, offset)


def run_of(column: Column, start: int, stop: int) -> Column:
    """Consecutive rows of a column, uncopied."""
    if isinstance(column, Labels):
        return replace(column, codes=column.codes[start:stop])
    offset = None if column.utc_offset is None else column.utc_offset[start:stop]
    exact = column.exact and as_labels(run_of(column.exact, start, stop))
    return Numbers(column.values[start:stop], column.kind, offset, exact)


def joined(first: Column, second: Column) -> Column:
    """One column followed by another of its kind."""
    if isinstance(first, Numbers):
        assert isinstance(second, Numbers)
        values, offset, exact = np.concatenate([first.values, second.values]), None, None
        if first.utc_offset is not None or second.utc_offset is not None:
            offset = np.concatenate([first.clock, second.clock]) - values
        if first.exact or second.exact:
            exact = as_labels(joined(as_labels(first), as_labels(second)))
        return Numbers(values, first.kind, offset, exact)
    assert isinstance(second, Labels)
    levels, places = united(first.levels, second.levels)
    return Labels(np.concatenate([first.codes, second.lookup(places, -1)]), levels, first.style)


def concatenated(parts: Sequence[AnyColumn]) -> AnyColumn:
    """Many columns of one kind. Joining them by halves copies each row only a few times."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return cast(AnyColumn, joined(concatenated(parts[:half]), concatenated(parts[half:])))


def is_missing(column: Column) -> np.ndarray:
    """Which rows have no value."""
    return np.isnan(column.values) if isinstance(column, Numbers) else column.codes < 0
