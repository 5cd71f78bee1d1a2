"""R's `as.numeric`: text that spells amounts gives the numbers, and words give their positions."""

import functools
from typing import Any

import numpy as np
import polars as pl

from timsah.base.errors import shorten
from timsah.base.folds import Fold
from timsah.expressions.learners import MOST_LEVELS, Learn, Learner, both_listed, listed
from timsah.expressions.ordering import in_order, shown
from timsah.expressions.values import BadArgumentError, Value
from timsah.sources.columns import Labels, Numbers, Style, positions, strings
from timsah.sources.text import numbers, parsing
from timsah.sources.text.evidence import evidence_of
from timsah.sources.text.notation import Notation

STATISTIC = "as.numeric"
CODES, AMOUNTS = "codes", "amounts"  # what is learnt starts with one of these
# A cell that is some quantity, whether or not it can be read: 64 kg, 1-5, <10, MXN 12, Jan-21.
_QUANTITY = (
    r"^[^\pL]*[0-9]|^[A-Z]{3}(?: [0-9]|[0-9]+[.,][0-9])"
    r"|(?i:\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]+[0-9])"
)


def _are_quantities(levels: pl.Series) -> pl.Series:
    return levels.str.contains(_QUANTITY) | numbers.is_number(levels)


def _meaning(confirmed: bool) -> Learner:
    levels: pl.Series
    levels, style = yield Fold(listed, both_listed)
    names, levels = levels, levels.str.strip_chars()
    if style == Style() and not confirmed and _are_quantities(levels).any():
        seen = evidence_of(levels)
        if seen.share("number") < 0.5:
            odd = levels.filter(~numbers.is_number(levels))
            raise _unreadable(odd.filter(_are_quantities(odd)).append(odd)[0])
        mark = seen.proved(numbers.MARKS)
        return AMOUNTS, mark or "", seen.sign
    if len(levels) > MOST_LEVELS:
        raise BadArgumentError(f"it has more than {MOST_LEVELS:,} levels. Convert it in the table")
    return CODES, *in_order(names.to_list(), style)


def _unreadable(cell: str) -> BadArgumentError:
    return BadArgumentError(
        f"{shorten(cell)!r} cannot be read as one number. Convert the column in the table. If it "
        "holds labels, as.numeric(factor(...)) gives their positions in dictionary order"
    )


def _amounts(x: Labels, mark: str, sign: str) -> Numbers:
    """As in R, a word among them is missing."""
    values = parsing.leniently(x.levels, "number", Notation(mark or ".", bool(mark), sign)).values
    if len(unread := np.intersect1d(np.flatnonzero(np.isnan(values)), x.codes)):
        cells = x.levels.gather(unread).str.strip_chars()
        if len(quantities := cells.filter(_are_quantities(cells))):
            raise _unreadable(quantities[0])
    return Numbers(x.lookup(values, np.nan))


def as_numeric(x: Value, *, learn: Learn) -> Value:
    """Numbers stay as they are. Only words, or a declared factor, give R's codes."""
    if not isinstance(x, Labels):
        return Numbers(x.values) if isinstance(x, Numbers) else x
    learnt: tuple[Any, ...] = learn(STATISTIC, x, functools.partial(_meaning, x.confirmed))
    if learnt[0] == AMOUNTS:
        return _amounts(x, *learnt[1:])
    places = positions(x.levels, strings(learnt[1:]))
    if len(unseen := np.intersect1d(np.flatnonzero(places < 0), x.codes)):
        level = shown(x.levels[int(unseen[0])], x.style)
        raise BadArgumentError(f"the fit never saw the level {level!r}, so it has no number")
    return Numbers(x.lookup(places + 1.0, np.nan))
