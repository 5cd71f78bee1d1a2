"""Numbers as people write them: either decimal mark, thousands marks, and words for a gap."""

from collections import Counter

import polars as pl

MARKS = (".", ",")
GAPS = ("", "NA")
_NUMERIC_GAPS = (
    *("n/a", "na", "#n/a", "nan", "null", "none", ".", "?", "-", "\u2013", "\u2014"),
    *("#div/0!", "#value!", "#num!", "#null!"),
)
_SPACES = " \u00a0\u202f\u2009'\u2019"


def _pattern(mark: str) -> str:
    other = "," if mark == "." else r"\."
    groups = rf"[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:{other}[0-9]{{2}})+{other}[0-9]{{3}}" if mark == "." else groups
    digits = rf"(?:[0-9]+|{groups}|{lakhs})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    owed = rf"(?:[0-9]+|{groups})[{mark}][0-9]+-"  # accountants write (5.00) or 5.00- for -5
    signed = rf"[+\-\u2212]?(?:(?:{digits})(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
    return rf"^(?:{signed}|\((?:{digits})\)|{owed})$"


PATTERNS = {mark: _pattern(mark) for mark in MARKS}


def stripped(cells: pl.Expr) -> pl.Expr:
    """Without surrounding spaces, and null where empty or NA."""
    cells = cells.str.strip_chars()
    return pl.when(cells.is_in(GAPS).not_()).then(cells)


def is_gap(cells: pl.Expr) -> pl.Expr:
    """Whether a stripped cell is missing, should its column not be text."""
    return cells.str.to_lowercase().is_in(_NUMERIC_GAPS).fill_null(True)


def is_number(cells: pl.Expr) -> pl.Expr:
    """Whether a stripped cell is a number under either mark."""
    return cells.str.contains("|".join(PATTERNS.values()))


def plainly(cells: pl.Expr, mark: str) -> pl.Expr:
    """Stripped cells with their numbers rewritten as a program would write them; others null."""
    other = "," if mark == "." else "."
    changes = {other: "", mark: ".", "\u2212": "-", **dict.fromkeys(_SPACES, "")}
    signed = cells.str.replace(r"^\(?(.*)[)-]$", "-${1}")
    return pl.when(cells.str.contains(PATTERNS[mark])).then(signed.str.replace_many(changes))


def proofs(table: pl.DataFrame) -> tuple[Counter[str], dict[str, str]]:
    """How many cells only each mark fits; and for each character, a cell that both readings fit."""
    if not table.width:
        return Counter(), {}
    cells = pl.concat(table.get_columns()).str.strip_chars()
    cells = cells.filter(cells.str.contains("[.,]"))
    point, comma = (cells.str.contains(PATTERNS[mark]) for mark in MARKS)
    doubtful = cells.filter(point & comma)
    examples = {m: doubtful.filter(doubtful.str.contains(m, literal=True)) for m in MARKS}
    counts = Counter({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})
    return +counts, {mark: found[0] for mark, found in examples.items() if len(found)}


def usual_mark(separator: str, doubtful: dict[str, str]) -> str | None:
    """The mark that goes with a separator when no cell proves one; None if either is as likely."""
    if separator == ";":
        return None if "." in doubtful else ","
    return None if "," in doubtful and separator != "," else "."
