"""Looks at some files until it can settle the one reading of the columns that are used.

A column's decimal mark is the first of these that there is: the one told; one that its own cells
prove; one that the other used columns prove, in this file and then in the others of its dialect;
the one that an earlier fit had; the one that goes with the separator.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import polars as pl

from timsah.base.errors import TimsahError, shorten
from timsah.sources.columns import Kind
from timsah.sources.files import json_records, workbook
from timsah.sources.files.file import File
from timsah.sources.files.shape import NO_SEPARATOR
from timsah.sources.reading import Reading
from timsah.sources.source import settled
from timsah.sources.text import dates, numbers
from timsah.sources.text.evidence import MOST, ORDER, Evidence
from timsah.sources.text.notation import Notation

JUDGED_FILES = 8  # more are looked at only for what these leave open
JUDGED_ENTRIES = 100_000  # enough to tell numbers with stray words from words with stray numbers
_UNQUOTED_COMMAS_SEPARATE = (",", workbook.DIALECT)

Seen: TypeAlias = Mapping[str, Evidence]  # by column


def _agreed(each: Iterable[Evidence], choices: tuple[str, ...]) -> str | None:
    """The choice that the evidence proves, unless some of it proves the other."""
    proved = {choice for seen in each for choice in choices if seen.counts[choice]}
    return proved.pop() if len(proved) == 1 else None


def _may_start_with_years(seen: Evidence) -> bool:
    """In 24-01-01 to 24-01-28 the last number varies as days do, and the first as years do."""
    could_be_days = seen.short_years and max(seen.short_years) <= 31
    return bool(could_be_days and 0 < 2 * len(seen.short_starts) < len(seen.short_years))


def _doubt(seen: Evidence, notation: Notation) -> str | None:
    """What a notation leaves unsettled in these cells, and what the user can do."""
    cell = None if notation.grouped else seen.doubtful.get(numbers.other(notation.decimal))
    if seen.kind == "number" and cell:
        return (
            f"the mark in {cell!r} could be a decimal mark or a thousands mark, and no cell "
            "tells which. Give the decimal mark: decimal=',' or decimal='.' "
            "(on the command line, --decimal)."
        )
    if seen.kind in ("date", "datetime") and notation.order is None:
        if _may_start_with_years(seen):
            return (
                "is the year first or last? Say which with dates='ymd', 'dmy' or 'mdy' "
                "(on the command line, --dates)."
            )
        mixed = all(seen.counts[order] for order in dates.ORDERS)
        if mixed or ORDER in seen.doubtful:
            cause = (
                "the two orders are mixed" if mixed else f"{seen.doubtful[ORDER]!r} could be either"
            )
            return (
                f"is the day or the month first? Here {cause}. "
                "Say which with dates='dmy' or dates='mdy' (on the command line, --dates)."
            )
    if seen.kind in ("date", "datetime") and seen.short_years and notation.first_year is None:
        return (
            "its years have two digits, and no gap among them shows where the century begins. "
            "Give the earliest year, as in first_year=1925 (on the command line, --first-year)."
        )
    return None


@dataclass(eq=False)
class Survey:
    """`spelling` gives a file's own names for some columns. `fitted` is a fit's reading."""

    files: Sequence[File]
    spelling: Callable[[File, Collection[str]], dict[str, str]]
    names: Collection[str]
    labels: Collection[str] = ()
    fitted: Reading | None = None
    thorough: bool = False
    seen: dict[File, dict[str, Evidence]] = field(default_factory=dict)
    totals: dict[str, Evidence] = field(default_factory=dict)  # over all the files
    by_dialect: dict[str | None, dict[str, Evidence]] = field(default_factory=dict)

    def _common_mark(self, seen: Seen) -> str | None:
        amounts = (e for n, e in seen.items() if n not in self.labels and e.share("number") == 1)
        return _agreed(amounts, numbers.MARKS)

    def _mark(self, file: File, name: str, common: Sequence[str | None]) -> tuple[str, bool]:
        """The decimal mark, and whether it is sure enough to read the other as thousands."""
        if file.dialect in (None, json_records.DIALECT):
            return ".", False
        own, shared = self.seen[file].get(name, Evidence()), self.by_dialect[file.dialect]
        column = _agreed([shared.get(name, own)], numbers.MARKS)
        fitted = None
        alike = self.fitted and file.dialect in (self.fitted.separator, NO_SEPARATOR)
        if self.fitted and alike and file.dialect != workbook.DIALECT:
            earlier = self.fitted.notation(name)
            fitted = earlier.decimal if earlier.grouped else None
        by_commas = file.dialect in _UNQUOTED_COMMAS_SEPARATE
        if by_commas and "." in own.doubtful:  # whoever writes 4.870 there means 4.87
            common = None, None
        proofs = file.options.decimal, own.proved(numbers.MARKS), common[0], column, common[1]
        if mark := next(filter(None, [*proofs, fitted]), None):
            return mark, True
        return ("," if file.dialect == ";" else "."), by_commas

    def _kind(self, name: str) -> Kind:
        if self.fitted is not None:
            return self.fitted.kinds[name]
        total = self.totals[name]
        kind, key = total.kind, "logical" if total.kind == "logical" else "date"
        if name in self.labels and kind in ("logical", "date", "datetime") and total.share(key) < 1:
            return "text"
        return settled(kind, name in self.labels)

    def notations(self, file: File, names: Collection[str]) -> dict[str, Notation]:
        """How a file writes these columns, by what has been seen so far."""
        options, found = file.options, {}
        common = [self._common_mark(s) for s in (self.seen[file], self.by_dialect[file.dialect])]
        for name in names:
            own, total = self.seen[file].get(name, Evidence()), self.totals[name]
            earlier = self.fitted.notation(name) if self.fitted else Notation()
            orders = (_agreed([seen], dates.ORDERS) for seen in (own, total))
            proved = any(total.counts[order] for order in dates.ORDERS)
            century = dates.century_of(total.short_years) if total.short_years else None
            odd = own.counts["plain"] < own.counts["filled"] or own.share("padded") > MOST
            sign = earlier.sign if self.fitted else total.sign
            order = next(filter(None, orders), None if proved else earlier.order)
            if _may_start_with_years(total):
                order = earlier.order
            found[name] = Notation(
                *self._mark(file, name, common),
                sign=sign,
                order=options.dates or order,
                first_year=options.first_year or earlier.first_year or century,
                zone=earlier.zone or total.zone,
                daily=self.fitted is None and total.kind == "date" and file.dialect is not None,
                missing=options.missing,
                plain="no" if odd or sign else "but for gaps" if own.counts["gap"] else "yes",
            )
        return found

    def _open_columns(self, file: File, names: Collection[str]) -> list[str]:
        """Those about which later cells could still change the reading."""
        found = []
        for name, notation in self.notations(file, names).items():
            total, own, kind = self.totals[name], self.seen[file][name], self._kind(name)
            mixed = 1 - MOST < total.share("number") < 1 and total.counts["filled"] < JUDGED_ENTRIES
            unknown = self.fitted is None and (mixed or not total.counts["filled"])
            if kind == "text":
                is_open = self.thorough and bool(total.sign)
            elif self.thorough:
                is_open = not own.proved(numbers.MARKS)
            else:  # any later year may show that the century begins elsewhere
                told = file.options.first_year or self.fitted
                is_open = bool(_doubt(total, notation) or (total.short_years and not told))
            if unknown or is_open:
                found.append(name)
        return found

    def _look_at(
        self, file: File, names: Collection[str], narrow: Callable[..., list[str]]
    ) -> None:
        own, seen = self.spelling(file, names), self.seen.setdefault(file, {})
        shared, wanted = self.by_dialect.setdefault(file.dialect, {}), list(own)
        for glimpse in file.glimpses() if wanted else ():
            found = glimpse([own[name] for name in wanted])
            for name in wanted:
                for record in (seen, shared, self.totals):
                    record[name] = record.get(name, Evidence()) + found[own[name]]
            if not (wanted := narrow(file, wanted)):
                break

    def _proved_by_unused_columns(self, file: File) -> str | None:
        """Their word counts only where it bears out the separator's custom."""
        used = set(self.spelling(file, self.names).values())
        others = [n for n in file.names if n not in used and file.names.count(n) == 1]
        try:
            return self._common_mark(next(file.glimpses())(others)) if others else None
        except TimsahError:
            return None

    def _settled(self, file: File) -> dict[str, Notation]:
        found = self.notations(file, self.names)
        for name, seen in self.seen[file].items():
            if self._kind(name) != "text" and (doubt := _doubt(seen, found[name])):
                if (
                    seen.kind == "number"
                    and self._proved_by_unused_columns(file) == found[name].decimal
                ):
                    found = {n: replace(w, grouped=True) for n, w in found.items()}
                else:
                    raise file.stored.problem(f"Column {shorten(name)!r}: {doubt}")
        return found

    def _reading(
        self, kinds: Mapping[str, Kind], each: Mapping[File, dict[str, Notation]]
    ) -> Reading:
        first = next((file for file in each if file.dialect), self.files[0])
        usual, legacy = each[first], next(filter(None, (f.assumed_encoding for f in each)), None)
        told = first.options.told | ({"legacy": legacy} if legacy else {})
        exceptions = {
            file.stored.path: notations
            for file, notations in each.items()
            if file.dialect != first.dialect or notations != usual
        }
        labelled = self.fitted.labelled if self.fitted else frozenset()
        return Reading(kinds, usual, labelled, first.dialect, told, exceptions)

    def _are_at_odds(self) -> bool:
        """Whether files prove different things, so that none can speak for those not looked at."""
        return any(
            all(seen.counts[choice] for choice in choices)
            for columns in self.by_dialect.values()
            for seen in columns.values()
            for choices in (numbers.MARKS, dates.ORDERS)
            if seen.kind != "text"
        )

    def reading(self) -> Reading:
        """The reading of the used columns, or an error where they are ambiguous."""
        suffixes: set[tuple[str, ...]] = set()
        wanted = list(self.names)
        for count, file in enumerate(self.files):
            suffix = tuple(file.stored.path.suffixes[-1:])
            judged = count < JUDGED_FILES or self.thorough or suffix not in suffixes
            if judged or wanted or self._are_at_odds():
                self._look_at(file, self.names, self._open_columns)
                wanted = self._open_columns(file, self.names) if len(self.files) > 1 else []
            suffixes.add(suffix)
        kinds = {name: self._kind(name) for name in self.names}
        return self._reading(kinds, {file: self._settled(file) for file in self.seen})

    def _type(self, seen: Evidence, notation: Notation) -> pl.DataType:
        """A column keeps its text unless every cell converts. Ids such as 007 keep it too."""
        kind, counts = seen.kind, seen.counts
        key = "date" if kind == "datetime" else str(kind)
        if kind is None:
            return pl.Null()
        if kind == "text" or seen.share(key) < 1 or _doubt(seen, notation):
            return pl.String()
        if kind == "number":
            signed = seen.signs[notation.sign]
            one_sign = signed == seen.signs.total() and (
                notation.sign != "%" or signed + counts["zero"] == counts[key]
            )
            if counts["identifier"] or counts[numbers.other(notation.decimal)] or not one_sign:
                return pl.String()
            return pl.Int64() if seen.share("whole") == 1 else pl.Float64()
        if notation.order != "ymd" and any(
            counts[order] and order != notation.order for order in dates.ORDERS
        ):
            return pl.String()
        zone = dates.polars_zone(notation.zone)
        return {"logical": pl.Boolean(), "date": pl.Date()}.get(kind, pl.Datetime("us", zone))

    def carried(self, used: Reading) -> tuple[Reading, pl.Schema]:
        """A reading of every column, beside that of the used ones, and types that hold them all."""

        def not_text(file: File, names: Collection[str]) -> list[str]:
            return [n for n in names if (s := self.seen[file][n]).kind != "text" or s.sign]

        stored = {file: file.types() for file in self.files}
        for file in self.files:
            self._look_at(file, self.names if stored[file] is None else (), not_text)
        self.totals = {name: self.totals.get(name, Evidence()) for name in self.names}
        each = {file: self.notations(file, self.names) for file in self.files}
        reading, schemas = used.widened(self._reading({}, each)), []
        for file, types in stored.items():
            written = reading.exceptions.get(file.stored.path, reading.notations)
            schema = {
                name: types[own] if types else self._type(self.seen[file][name], written[name])
                for name, own in self.spelling(file, self.names).items()
            }
            schemas.append(pl.DataFrame(schema=schema))
        whole = pl.concat(schemas, how="diagonal_relaxed").schema
        return reading, pl.Schema({n: pl.Int64 if t == pl.Null else t for n, t in whole.items()})
