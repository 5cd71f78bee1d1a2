"""R's operators, on columns. NA is NaN, and spreads as it does in R."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.errors import shorten
from timsah.expressions import values
from timsah.expressions.ordering import sort_key
from timsah.expressions.values import BadArgumentError, Basis, Constants, Value
from timsah.sources.columns import (
    SECONDS_PER_DAY,
    Column,
    Labels,
    Numbers,
    as_labels,
    is_missing,
    positions,
    strings,
    united,
)
from timsah.sources.text import parsing

_TIMES = ("date", "datetime")


def elementwise(function: Callable[..., Any], *arguments: Value) -> Value:
    """Apply a NumPy function to columns, to each column of a basis, or to constants."""
    if any(isinstance(argument, Constants) for argument in arguments):
        operands = [values.numbers(a, "what is combined with c()") for a in arguments]
        if len({len(operand) for operand in operands} - {1}) > 1:
            raise BadArgumentError("its vectors differ in length")
        return Constants(tuple(function(*operands).tolist()))
    for k, basis in enumerate(arguments):
        if isinstance(basis, Basis):
            others = [values.floats(a) for a in (*arguments[:k], *arguments[k + 1 :])]
            columns = [function(*others[:k], column, *others[k:]) for column in basis.columns]
            return Basis(columns, basis.suffixes)
    return Numbers(np.asarray(function(*map(values.floats, arguments)), np.float64))


def power(base: Floats, exponent: Floats | float) -> Floats:
    """Correctly rounded but for rare ties. `np.power` is not, on processors with AVX-512."""
    if np.ndim(exponent) == 0 and exponent == 2:
        return base * base
    return np.asarray(np.float_power(base, exponent))


def _shift(function: Callable[..., Any], left: Value, right: Value) -> Value:
    """A date plus or minus a number is a date."""
    result = elementwise(function, left, right)
    times = [v for v in (left, right) if isinstance(v, Numbers) and v.kind in _TIMES]
    if len({time.kind for time in times}) > 1:
        raise BadArgumentError("it mixes dates with times. Wrap the time in as.Date()")
    if len(times) == 1 and isinstance(result, Numbers):
        return Numbers(result.values, times[0].kind, times[0].utc_offset)
    return result


def logical(truth: Any, unknown: Any = False) -> Numbers:
    """A logical column, NA where `unknown`."""
    if np.any(unknown):
        return Numbers(np.where(unknown, np.nan, truth), "logical")
    return Numbers(np.asarray(truth, np.float64), "logical")


def as_times(column: Column) -> Numbers:
    """Seconds since 1970, from dates, times or their text."""
    if isinstance(column, Numbers):
        days = column.kind == "date"
        return Numbers(column.values * SECONDS_PER_DAY, "datetime") if days else column
    parsed = parsing.leniently(column.levels, "datetime")
    if len(bad := np.intersect1d(np.flatnonzero(np.isnan(parsed.values)), column.codes)):
        level = shorten(column.levels[int(bad[0])])
        raise BadArgumentError(f'{level!r} is not a date. Write dates as "2024-01-31"')
    offset = None if parsed.utc_offset is None else column.lookup(parsed.utc_offset, np.nan)
    return Numbers(column.lookup(parsed.values, np.nan), "datetime", offset)


def _on_one_clock(left: Column, right: Column) -> tuple[Floats, Floats]:
    """A date, or a time written with no zone, is meant in the zone of what it is compared with."""
    a, b = as_times(left), as_times(right)
    for given, times in ((left, a), (right, b)):
        kind = given.kind if isinstance(given, Numbers) else "datetime"
        if kind == "date" or (
            kind == "datetime" and times.utc_offset is None and not times.values.ndim
        ):
            return a.clock, b.clock
    return a.values, b.values


def _refuse_codes(labels: Labels, number: str) -> None:
    """`sex == 1` would be false in every row of a column that holds only words."""
    if len(labels.levels) and not labels.levels.cast(float, strict=False).count():
        raise BadArgumentError(
            f"it compares labels such as {shorten(labels.levels[0])!r} with the number {number}. "
            "Compare with a label in quotes, or for amounts use as.numeric()"
        )


def _comparable(left: Column, right: Column, ranked: bool) -> tuple[Any, Any]:
    times = [side.kind for side in (left, right) if isinstance(side, Numbers)]
    if "date" in times or "datetime" in times:
        return _on_one_clock(left, right)
    if isinstance(left, Numbers) and isinstance(right, Numbers):
        return left.values, right.values
    if ranked and times:
        raise BadArgumentError("it ranks text against a number. Use as.numeric() on the text")
    a, b = as_labels(left), as_labels(right)
    for own, other, spelt in ((left, right, b), (right, left, a)):
        if (
            isinstance(own, Labels)
            and isinstance(other, Numbers)
            and other.kind == "number"
            and len(spelt.levels)
        ):
            _refuse_codes(own, spelt.levels[0])
    if b.style.declared and not a.style.declared:
        return _comparable(b, a, ranked)[::-1]
    levels, places = united(a.levels, b.levels)
    ranks = np.arange(len(levels))
    if ranked:
        names = levels.to_list()
        key = sort_key(a.style, names)
        ranks = np.argsort(sorted(range(len(names)), key=lambda k: key(names[k])))
    return a.lookup(ranks[: len(a.levels)], -1), b.lookup(ranks[places], -1)


def _compare(relation: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
    if isinstance(left, Constants) or isinstance(right, Constants):
        raise BadArgumentError("it compares a column with several values. Use %in%")
    a, b = values.column(left), values.column(right)
    ranked = relation not in (operator.eq, operator.ne)
    return logical(relation(*_comparable(a, b, ranked)), is_missing(a) | is_missing(b))


def _both(left: Value, right: Value) -> Value:
    a, b = values.floats(left), values.floats(right)
    possible = (a != 0) & (b != 0)
    return logical(possible, possible & (np.isnan(a) | np.isnan(b)))


def negate(operand: Value) -> Value:
    """R's `!`."""
    truth = values.floats(operand)
    return logical(truth == 0, np.isnan(truth))


def _member(left: Value, right: Value) -> Value:
    column = values.column(left)
    if isinstance(column, Labels):
        choices = strings(list(dict.fromkeys(values.words(right, "the right of %in%"))))
        if len(choices) and not any(isinstance(item, str) for item in values.items(right, "")):
            _refuse_codes(column, choices[0])
        return logical(column.lookup(positions(column.levels, choices), -1) >= 0)
    found = values.items(right, "the right of %in%")
    texts = strings([item for item in found if isinstance(item, str)])
    parsed = parsing.leniently(texts, column.kind)
    known = [*parsed.values, *(item for item in found if not isinstance(item, str))]
    own = column.clock if len(texts) and parsed.utc_offset is None else column.values
    wants_missing = any(item != item for item in found)
    return logical(np.isin(own, known) | (np.isnan(column.values) & wants_missing))


def sequence(start: float, stop: float, step: float) -> Constants:
    """From start to stop, both included."""
    count = (stop - start) / step if step else -1
    if not 0 <= count < 100 * limits.COLUMNS:
        raise BadArgumentError("its steps never end, or are too many")
    return Constants(tuple((start + step * np.arange(int(count + 1e-10) + 1)).tolist()))


def _range(left: Value, right: Value) -> Value:
    start, stop = (values.scalar(end, "each end of ':'") for end in (left, right))
    return sequence(start, stop, 1 if stop >= start else -1)


def _either(left: Value, right: Value) -> Value:
    return negate(_both(negate(left), negate(right)))


OPERATORS: dict[str, Callable[[Value, Value], Value]] = {
    "+": functools.partial(_shift, np.add),
    "-": functools.partial(_shift, np.subtract),
    "*": functools.partial(elementwise, np.multiply),
    "/": functools.partial(elementwise, np.divide),
    "^": functools.partial(elementwise, power),
    "%%": functools.partial(elementwise, np.mod),
    "%/%": functools.partial(elementwise, np.floor_divide),
    "==": functools.partial(_compare, operator.eq),
    "!=": functools.partial(_compare, operator.ne),
    "<": functools.partial(_compare, operator.lt),
    "<=": functools.partial(_compare, operator.le),
    ">": functools.partial(_compare, operator.gt),
    ">=": functools.partial(_compare, operator.ge),
    "&": _both,
    "&&": _both,
    "|": _either,
    "||": _either,
    "%in%": _member,
    ":": _range,
}
