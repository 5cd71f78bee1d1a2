"""The parts of a date, as lubridate gives them; and what `lag`, `lead` and `diff` ask for."""

import calendar
from collections.abc import Callable

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, shorten
from timsah.expressions import operators, values
from timsah.expressions.values import BadArgumentError, Value
from timsah.formula.syntax import Call, Name, Node, label
from timsah.sources.columns import SECONDS_PER_DAY, Labels, Numbers, Style, strings

LAGS = ("lag", "lead", "diff")
_MOST_STEPS = 1_000_000
_LAST_SECOND = 1e15  # beyond which NumPy's calendar would wrap round
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_WEEKDAYS = "Mon Tue Wed Thu Fri Sat Sun".split()


def _part(x: Value, read: Callable[[np.ndarray], np.ndarray]) -> Floats:
    """On the clocks of the column's own zone."""
    column = values.column(x)
    if isinstance(column, Numbers) and column.kind not in ("date", "datetime"):
        raise BadArgumentError("it needs dates, but was given numbers. Use the column as it is")
    seconds = operators.as_times(column).clock
    known = np.abs(seconds) < _LAST_SECOND
    days = np.floor(np.where(known, seconds, 0.0) / SECONDS_PER_DAY).astype(np.int64)
    first, last = days.min(initial=0), days.max(initial=0)
    if last - first < days.size:  # the calendar is slow, so each day is looked up once
        return np.where(
            known, read(np.arange(first, last + 1).astype("M8[D]"))[days - first], np.nan
        )
    return np.where(known, read(days.astype("M8[D]")), np.nan)


def _since(days: np.ndarray, start: str) -> np.ndarray:
    return np.asarray((days - days.astype(f"M8[{start}]")).astype(np.int64) + 1)


def _months(days: np.ndarray) -> np.ndarray:
    return days.astype("M8[M]").astype(np.int64) % 12


def _labelled(numbers: Floats, names: list[str], label: Value | None) -> Value:
    if not values.flag(label, "label"):
        return Numbers(numbers)
    codes = np.nan_to_num(numbers).astype(np.int32) - 1
    return Labels(codes, strings(names), Style(declared=True, contrast="poly"))


def _month(x: Value, label: Value | None = None) -> Value:
    return _labelled(_part(x, _months) + 1, _MONTHS, label)


def _wday(x: Value, label: Value | None = None, week_start: Value | None = None) -> Value:
    first = (7 if week_start is None else values.whole(week_start, "week_start", 1, 7)) - 1
    numbers = _part(x, lambda days: (days.astype(np.int64) + calendar.THURSDAY - first) % 7 + 1)
    return _labelled(numbers, _WEEKDAYS[first:] + _WEEKDAYS[:first], label)


def _hour(x: Value) -> Value:
    known = _part(x, np.isnat)
    return Numbers(known + operators.as_times(values.column(x)).clock % SECONDS_PER_DAY // 3600)


DATE_PARTS: dict[str, Callable[..., Value]] = {
    "year": lambda x: Numbers(_part(x, lambda days: days.astype("M8[Y]").astype(np.int64) + 1970)),
    "quarter": lambda x: Numbers(_part(x, _months) // 3 + 1),
    "month": _month,
    "day": lambda x: Numbers(_part(x, lambda days: _since(days, "M"))),
    "wday": _wday,
    "yday": lambda x: Numbers(_part(x, lambda days: _since(days, "Y"))),
    "hour": _hour,
}


def is_lag(node: Node) -> bool:
    """Whether its value comes from other rows."""
    return isinstance(node, Call) and node.function in LAGS


def inputs_in(*nodes: Node) -> dict[str, Node]:
    """The columns that expressions mention, by name. A lag counts as a column of its own."""
    found: dict[str, Node] = {}
    for node in nodes:
        is_whole = isinstance(node, Name) or is_lag(node)
        found |= {label(node): node} if is_whole else inputs_in(*node.children)
    return found


def lag_parts(call: Call) -> tuple[Node, int]:
    """What is lagged, and by how many steps; a lead has fewer than 0."""
    names = call.keywords
    if (
        not 0 < len(names) <= 2
        or names[0] not in (None, "x")
        or {*names[1:]} - {None, "k", "n", "lag"}
    ):
        raise TimsahError(f"{shorten(call.text)} cannot be computed. Write {call.function}(x, k).")
    steps = getattr(call.children[1], "value", None) if names[1:] else 1.0
    if not (isinstance(steps, float) and steps.is_integer() and 0 <= steps <= _MOST_STEPS):
        raise TimsahError(
            f"In {shorten(call.text)}, the steps must be one whole number from 0 to "
            f"{_MOST_STEPS:,}. As a term, lag(x, 1:3) gives several; lead() looks ahead."
        )
    return call.children[0], int(steps) * (-1 if call.function == "lead" else 1)


def lagged(
    is_difference: bool,
    x: Value,
    k: Value | None = None,
    *,
    n: Value | None = None,
    lag: Value | None = None,
) -> Value:
    """Only tells the kind of the result, on no rows. `design.lags` gives the values."""
    column = values.column(x)
    if (column.values if isinstance(column, Numbers) else column.codes).size:
        raise BadArgumentError("it needs a column, in the formula, the weights or the subset")
    return Numbers(values.floats(x)) if is_difference else column
