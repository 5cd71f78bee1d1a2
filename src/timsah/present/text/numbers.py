"""How R prints the columns of a statistical table."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from timsah.base.arrays import Floats
from timsah.expressions.vocabulary import round_to
from timsah.formula.numerals import format_together, spell

LEGEND = "Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_EPSILON = sys.float_info.epsilon


def stars(p_value: float) -> str:
    """R's mark for a p-value."""
    return next((mark for limit, mark in _STARS if p_value <= limit), "")


def zapped(values: Floats, digits: int) -> Floats:
    """Rounded so that what is tiny beside the largest value becomes 0."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return np.asarray(round_to(values, max(0, digits - math.log10(largest)) if largest else digits))


def p_values(values: Sequence[float] | Floats, digits: int, missing: str = "NA") -> list[str]:
    """Large and small p-values each share a format, and tiny ones are only bounded."""
    p = np.array(values, float)
    shown = np.full(len(p), missing, object)
    for chosen in (p >= (1e-4 if digits > 1 else 1e-3), (p >= _EPSILON) & (p < 1e-4)):
        shown[chosen] = format_together(p[chosen], digits)
    digits, widest = max(1, digits - 2), max(map(len, shown[p >= _EPSILON]), default=None)
    if widest is not None and digits > 1 and digits + 6 > widest:
        digits = max(1, widest - 7)
    gap = "" if digits == 1 and (widest or 0) <= 6 else " "
    shown[p < _EPSILON] = f"<{gap}{spell(_EPSILON, digits)}"
    return list(shown)


def estimates_and_errors(estimate: Floats, error: Floats, digits: int) -> list[list[str]]:
    """Two columns with the same decimals, enough for the smallest entry."""
    both = np.concatenate([estimate, error])
    sizes = np.abs(both[np.isfinite(both) & (both != 0)])
    places = max(1, digits - 1 - math.floor(math.log10(sizes.min() if len(sizes) else 1)))
    shown = format_together(round_to(both, places), digits)
    room = max(map(len, shown))
    shown = [text.rjust(room) for text in shown]
    return [shown[: len(estimate)], shown[len(estimate) :]]


def rounded_alike(columns: Sequence[Floats], digits: int) -> list[list[str]]:
    """Estimates, errors and bounds, with the decimals that give the errors these digits."""
    known = (column[np.isfinite(column) & (column != 0)] for column in (columns[1], columns[0]))
    size = next((np.abs(values).min() for values in known if len(values)), 1.0)
    places, every = max(0, digits - 1 - math.floor(math.log10(size))), np.concatenate(columns)
    if places > 8 or np.abs(every[np.isfinite(every)]).max(initial=0) >= 1e15:
        return [format_together(column, digits + 2) for column in columns]
    return [
        [f"{round(v, places) + 0.0:.{places}f}" if math.isfinite(v) else spell(v) for v in c]
        for c in columns
    ]


def statistics(values: Floats, digits: int) -> list[str]:
    """A column of t or F values."""
    return format_together(round_to(values, min(5, digits - 1)), digits)


def sums_of_squares(values: Floats, digits: int) -> list[str]:
    """A column in which rounding noise shows as 0."""
    return format_together(zapped(values, digits), digits)
