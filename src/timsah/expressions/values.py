"""What an R expression can evaluate to, and how functions take their arguments."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import shorten
from timsah.sources.columns import Column, Labels, Numbers, as_labels, strings


class BadArgumentError(Exception):
    """What is wrong in a call. The evaluator adds which call it was."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Several columns from one variable, such as `poly(x, 3)`."""

    columns: list[Floats]
    suffixes: tuple[str, ...]

    @classmethod
    def numbered(cls, columns: list[Floats]) -> "Basis":
        """With the suffixes 1, 2, 3 and so on."""
        return cls(columns, tuple(str(k + 1) for k in range(len(columns))))


@dataclass(frozen=True)
class Constants:
    """A short vector that is not a column, such as `c(1, 2)`."""

    items: tuple[float | str, ...]


# A single number or string is a column of no dimensions, which NumPy broadcasts.
Value: TypeAlias = Numbers | Labels | Basis | Constants


def number(value: float) -> Numbers:
    """One number or logical."""
    return Numbers(np.array(value, np.float64), "logical" if isinstance(value, bool) else "number")


def string(value: str) -> Labels:
    """One string."""
    return Labels(np.array(0, np.int32), strings([value]))


def column(value: Value | None) -> Column:
    """An argument that has one value per row."""
    if isinstance(value, Numbers | Labels):
        return value
    raise BadArgumentError("it needs one value per row")


def floats(value: Value | None) -> Floats:
    """An argument that has one number per row."""
    found = column(value)
    if isinstance(found, Labels):
        example = f" such as {shorten(found.levels[0])!r}" if len(found.levels) else ""
        raise BadArgumentError(
            f"it needs numbers, but was given text or a factor{example}. "
            "Use a numeric column, or as.numeric()"
        )
    return found.values


def items(value: Value | None, what: str) -> tuple[float | str, ...]:
    """An argument that is written in the formula, not read from a column."""
    if isinstance(value, Constants):
        return value.items
    if isinstance(value, Numbers) and not value.values.ndim:
        return (bool(value.values) if value.kind == "logical" else float(value.values),)
    if isinstance(value, Labels) and not value.codes.ndim and value.codes >= 0:
        return (value.levels[int(value.codes)],)
    raise BadArgumentError(f'{what} must be written out, as in 2, "a" or c(1, 2)')


def numbers(value: Value | None, what: str) -> Floats:
    """A constant argument of numbers."""
    found = items(value, what)
    if any(isinstance(item, str) or math.isnan(item) for item in found):
        raise BadArgumentError(f"{what} must be numbers")
    return np.array(found, np.float64)


def words(value: Value | None, what: str) -> list[str]:
    """A constant argument, spelt as levels are."""
    return [
        item if isinstance(item, str) else as_labels(number(item)).levels[0]
        for item in items(value, what)
        if item == item
    ]


def word(value: Value | None, what: str) -> str:
    """A constant argument of one string."""
    if len(found := words(value, what)) != 1:
        raise BadArgumentError(f"{what} must be one value")
    return found[0]


def scalar(value: Value | None, what: str) -> float:
    """A constant argument of one number."""
    if len(found := numbers(value, what)) != 1:
        raise BadArgumentError(f"{what} must be one number")
    return float(found[0])


def whole(value: Value | None, what: str, least: int, most: int) -> int:
    """A constant argument of one whole number within limits."""
    found = scalar(value, what)
    if not least <= found <= most or not found.is_integer():
        raise BadArgumentError(f"{what} must be a whole number from {least} to {most:,}")
    return int(found)


def flag(value: Value | None, what: str, default: bool = False) -> bool:
    """A constant argument that is TRUE or FALSE."""
    return default if value is None else bool(scalar(value, what))
