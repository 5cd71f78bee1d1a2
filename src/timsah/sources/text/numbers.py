"""Numbers as people write them: decimal and thousands marks, signs, and words for a gap."""

import polars as pl

from timsah.sources.text.notation import Notation

MARKS = (".", ",")
GAPS = (
    *("", "n/a", "na", "#n/a", "nan", "null", ".", "..", ":", "?", "-", "\u2013", "\u2014"),
    *("#div/0!", "#value!", "#num!", "#null!"),
)
_SPACES = " \u00a0\u202f\u2009'\u2019"
CURRENCY_NAMES = r"TL|zł|Kč|kr\.?|Rs\.?|AUD|BRL|CAD|CHF|CNY|DKK|EUR|GBP|INR|JPY|NOK|PLN|SEK|TRY|USD"
_SIGN = rf"(?:[A-Z]{{0,3}}\p{{Sc}}|%|{CURRENCY_NAMES})"
WITH_UNIT = rf"^[+-]?{_SIGN}?\s*[+-]?[0-9][0-9., ]*(?:[^0-9\s:./_-][^0-9]{{0,11}}[23]?)?$"  # 64 kg
# A cell such as 4,870 is a number under either mark, and a different one.
DOUBTFUL = {mark: rf"^[(+\-\u2212]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}[)-]?$" for mark in MARKS}


def other(mark: str) -> str:
    """The mark for thousands that goes with a decimal mark."""
    return "," if mark == "." else "."


def _pattern(mark: str) -> str:
    groups = rf"[1-9][0-9]{{0,2}}(?:[{other(mark)}{_SPACES}][0-9]{{3}})+"
    lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else groups
    digits = rf"(?:[0-9]+|{groups}|{lakhs})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    owed = rf"(?:[0-9]+|{groups})[{mark}][0-9]+-"  # accountants write (5.00) or 5.00- for -5
    signed = rf"[+\-\u2212]?(?:(?:{digits})(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
    return rf"^(?:{signed}|\((?:{digits})\)|{owed})$"


PATTERNS = {mark: _pattern(mark) for mark in MARKS}


def blanked(cells: pl.Series, chosen: pl.Series) -> pl.Series:
    """With null in the chosen cells."""
    return cells.scatter(where, None) if len(where := chosen.arg_true()) else cells


def is_gap(cells: pl.Series, missing: tuple[str, ...] | None = None) -> pl.Series:
    """Whether a stripped cell is missing, should its column not be text.

    `None` is Python's word for a gap, but `none` is a person's for 0.
    """
    named = cells.is_in(["None", *(missing or ())])
    return (named | cells.str.to_lowercase().is_in(GAPS)).fill_null(True)


def apart_from_signs(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each stripped cell without its currency sign or %, and that sign or null."""
    signs = cells.str.extract(f"({_SIGN})")
    if signs.null_count() == len(signs):
        return cells, signs
    before = cells.str.replace(rf"^([(+\-\u2212]?){_SIGN}\s*", "${1}")
    after = cells.str.replace(rf"\s*{_SIGN}(\)?)$", "${1}")
    bare = before.zip_with((before != cells).fill_null(True), after)
    # Accountants write $ - for 0.
    return bare.replace("-", "0").zip_with(signs.is_not_null(), bare), signs


def plainly(cells: pl.Series, notation: Notation) -> pl.Series:
    """Stripped cells rewritten as a program would write their numbers; null for any other."""
    mark = notation.decimal
    cells, signs = apart_from_signs(cells)
    # 0.5 among percentages could be a half or a two-hundredth.
    fitting = signs.eq_missing("%") | (cells == "0") if notation.sign == "%" else signs.is_null()
    fitting = (fitting | signs.eq_missing(notation.sign)) & cells.str.contains(PATTERNS[mark])
    if not notation.grouped:
        fitting &= ~cells.str.contains(DOUBTFUL[other(mark)])
    changes = {other(mark): "", mark: ".", "\u2212": "-", **dict.fromkeys(_SPACES, "")}
    rewritten = cells.str.replace(r"^\(?(.*)[)-]$", "-${1}").str.replace_many(changes)
    return blanked(rewritten, ~fitting)


def values(cells: pl.Series, notation: Notation) -> pl.Series:
    """The numbers; null for a cell that is not one in this notation."""
    if notation.sign:
        return plainly(cells.str.strip_chars(), notation).cast(pl.Float64, strict=False)
    simple = cells if notation.decimal == "." else cells.str.replace_many({",": ".", ".": "?"})
    found = simple.cast(pl.Float64, strict=False)
    if len(odd := (found.is_null() & cells.is_not_null()).arg_true()):
        rest = plainly(cells.gather(odd).str.strip_chars(), notation)
        found = found.scatter(odd, rest.cast(pl.Float64, strict=False))
    return found


def is_number(cells: pl.Series) -> pl.Series:
    """Whether a stripped cell is a number in some notation."""
    return apart_from_signs(cells)[0].str.contains("|".join(PATTERNS.values()))
