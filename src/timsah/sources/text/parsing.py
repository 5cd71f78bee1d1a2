"""Text cells -> numbers, logicals, dates or labels. Files, tables and formulas all come here."""

from dataclasses import replace

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, shorten
from timsah.formula.syntax import quote
from timsah.sources.columns import SECONDS_PER_DAY, Kind, Labels, Numbers, Style, as_labels
from timsah.sources.text import dates, numbers
from timsah.sources.text.notation import PLAIN, Notation

NOUNS = {"number": "numbers", "logical": "TRUE or FALSE", "date": "dates", "datetime": "times"}
_TRUTHS = {"true": 1.0, "false": 0.0, "t": 1.0, "f": 0.0, "1": 1.0, "0": 0.0}


class StrayCellError(TimsahError):
    """A cell that is not of its column's kind. A file adds the line of its `row`."""

    row = 0
    another_notation_fits = False


def _times(cells: pl.Series, kind: Kind, notation: Notation) -> Numbers:
    cells = cells.str.strip_chars()
    found = dates.read(cells, notation.order or "dmy", notation.first_year)
    clock = found.clock
    if notation.order is None and cells.str.contains(dates.NEEDS_ORDER).any():
        clock[clock != dates.read(cells, "mdy", notation.first_year).clock] = np.nan
    if notation.first_year is None:
        clock[np.isfinite(found.short_year)] = np.nan
    if kind == "date":
        if notation.daily:
            clock[clock % SECONDS_PER_DAY > 0] = np.nan
        return Numbers(clock / SECONDS_PER_DAY, kind)
    unstated = np.isnan(found.offset)
    if notation.zone is None and unstated.all():
        return Numbers(clock, kind)
    zone = notation.zone or "UTC"
    offset = np.where(unstated, dates.offsets_in(zone, clock, on_the_wall=True), found.offset)
    moments = clock - offset
    named = dates.fixed_offset(zone) is None
    return Numbers(moments, kind, dates.offsets_in(zone, moments) if named else offset)


def leniently(cells: pl.Series, kind: Kind, notation: Notation = PLAIN) -> Numbers:
    """The values, with NaN for any cell that is not of this kind in this notation."""
    if kind in ("date", "datetime"):
        return _times(cells, kind, notation)
    if kind == "number":
        values = numbers.values(cells, notation)
    else:
        words = cells.str.strip_chars().str.to_lowercase()
        values = words.replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)
    return Numbers(values.fill_null(np.nan).to_numpy(), kind)


def _stray(name: str, cells: pl.Series, row: int, kind: Kind, notation: Notation) -> StrayCellError:
    cell = cells[row : row + 1].str.strip_chars()
    remedy = "Correct or empty the cell, name it in missing=, or write "
    remedy += f"factor({shorten(quote(name))}) if the values are labels."
    if rewritten := kind == "number" and bool(numbers.is_number(cell)[0]):
        remedy = "It has another decimal mark. Correct it, or give the mark with decimal=."
        if (sign := numbers.apart_from_signs(cell)[1][0] or "") != notation.sign and (
            sign or notation.sign == "%"
        ):
            usual = repr(notation.sign) if notation.sign else "no sign"
            remedy = f"The others, or the fit's, have {usual}. Write them all in the same unit."
    elif kind != "number" and any(np.isfinite(dates.read(cell, o).clock[0]) for o in dates.ORDERS):
        remedy = 'Write it as in "2024-01-31", or say how it is written with dates= or first_year=.'
    cause = f"column {shorten(name)!r} holds {NOUNS[kind]}, but this cell is {shorten(cell[0])!r}."
    error = StrayCellError(f"{cause} {remedy}")
    error.row, error.another_notation_fits = row, rewritten or kind != "number"
    return error


def strictly(name: str, cells: pl.Series, kind: Kind, notation: Notation) -> Numbers:
    """The values. Each cell must be of this kind, or a mark for a gap."""
    if notation.missing:
        cells = numbers.blanked(cells.clone(), cells.str.strip_chars().is_in(notation.missing))
    column = leniently(cells, kind, notation)
    if len(unread := np.flatnonzero(np.isnan(column.values))) > cells.null_count():
        rest = cells.gather(unread).str.strip_chars()
        if len(strays := unread[~numbers.is_gap(rest).to_numpy()]):
            raise _stray(name, cells, int(strays[0]), kind, notation)
    return Numbers(without_marked(column.values, notation)) if kind == "number" else column


def without_marked(values: Floats, notation: Notation) -> Floats:
    """With NaN for the numbers, such as -999, that the user named as marks for a gap."""
    if not notation.missing:
        return values
    given = pl.Series(notation.missing, dtype=pl.String)
    marks = numbers.values(given, PLAIN).append(numbers.values(given, notation)).drop_nulls()
    return np.where(np.isin(values, marks.to_numpy()), np.nan, values)


def unmarked(cells: pl.Series, notation: Notation) -> pl.Series:
    """A typed column, with null for the user's marks for a gap."""
    if not notation.missing or cells.dtype.is_nested():
        return cells
    if cells.dtype.is_numeric():
        marked = pl.Series(np.isnan(without_marked(cells.cast(float).to_numpy(), notation)))
    else:
        marked = cells.cast(pl.String, strict=False).is_in(notation.missing).fill_null(False)
    return cells.zip_with(~marked, cells.clear(1))


def canonical_numbers(labels: Labels) -> Labels:
    """Spell the levels that are numbers as R does, so that "1.0" and "1" are one level."""
    levels = labels.levels
    names = levels.cast(pl.Int128, strict=False).cast(pl.String)
    if names.has_nulls():
        parsed = as_labels(Numbers(levels.cast(pl.Float64, strict=False).to_numpy()))
        spelt = parsed.levels.extend_constant(None, 1).gather(parsed.codes)
        names = names.zip_with(names.is_not_null(), spelt.zip_with(spelt.is_not_null(), levels))
    return labels.renamed(names, Style(numeric=True))


def as_typed(name: str, labels: Labels, kind: Kind, notation: Notation) -> Labels:
    """Labels from a file of text, which has no null of its own, and in which spaces are noise."""
    names = labels.levels.str.strip_chars().str.normalize("NFC")
    gaps = names.is_in(notation.label_gaps)
    if kind == "code" and names.cast(pl.Int128, strict=False).has_nulls():
        if notation.missing is None:
            gaps |= numbers.is_gap(names) & (names != "None")
        plain = numbers.plainly(names, replace(notation, sign=""))
        unread = plain.is_null() & names.str.contains("|".join(numbers.DOUBTFUL.values()))
        if unread.any():
            row = int(np.isin(labels.codes, unread.arg_true()).argmax())
            raise _stray(
                name, labels.levels.gather(labels.codes[: row + 1]), row, "number", notation
            )
        names = plain.zip_with(plain.is_not_null(), names)
    names = numbers.blanked(names, gaps)
    return labels if names.equals(labels.levels) else labels.renamed(names, Style())
