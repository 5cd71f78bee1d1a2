"""What one step of time is: 1 year, 3 months, 7 days, 1 weekday, 900 seconds, or some number."""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.sources.columns import SECONDS_PER_DAY, Numbers

UNITS = ("number", "second", "day", "weekday", "month")  # a saved model has the position
_LEAST_WEEKENDS = 3  # with none of their days, to take a series as one of working days
_ROUNDING = 1e-2  # of a step, as in the months 2001.083 and 2001.167


def _days(times: Numbers) -> Floats:
    return times.values if times.kind == "date" else times.clock / SECONDS_PER_DAY


def _months(days: Floats) -> Integers:
    return np.floor(days).astype("M8[D]").astype("M8[M]").astype(np.int64)


def _are_monthly(days: Floats) -> bool:
    """Whether no month has two of these days, and they lie at about the same place in it."""
    months = _months(distinct := np.unique(days))
    places = np.floor(distinct) - months.astype("M8[M]").astype("M8[D]").astype(np.int64)
    return bool((np.diff(months) > 0).all() and np.ptp(places) <= 6)


def _unit_of(times: Numbers) -> str:
    if times.kind not in ("date", "datetime"):
        return "number"
    days = _days(times)
    if np.ptp(np.round(days % 1 * SECONDS_PER_DAY, 3)) > 0:
        return "second"
    weekdays = (np.floor(days) + 3) % 7  # from Monday
    if _are_monthly(days) and (np.ptp(weekdays) > 0 or np.ptp(days) % 28):
        return "month"
    works = weekdays.max() == 4 and weekdays.min() == 0 and np.ptp(days) > 7 * _LEAST_WEEKENDS
    return "weekday" if works else "day"


@dataclass(frozen=True)
class Spacing:
    """A step of `size` units."""

    unit: str
    size: float

    @classmethod
    def of(cls, times: Numbers, follows: Mask) -> "Spacing":
        """From times in order, given which of them follow another of their own unit."""
        spacing = cls(_unit_of(times), 1.0)
        gaps = np.diff(spacing._counts(times))[follows[1:]]
        if spacing.unit == "weekday" and 2 * np.count_nonzero(gaps == 1) < len(gaps):
            gaps = np.diff((spacing := cls("day", 1.0))._counts(times))[follows[1:]]
        if not len(gaps := gaps[gaps > 0]):
            return spacing
        if (gaps == np.rint(gaps)).all() and gaps.max() < 2**53:
            return cls(spacing.unit, float(np.gcd.reduce(gaps.astype(np.int64))))
        return cls(spacing.unit, float(gaps[gaps < 1.5 * gaps.min()].mean()))

    def _counts(self, times: Numbers) -> Floats:
        if self.unit in ("number", "second"):
            return times.values
        days = np.floor(_days(times))
        if self.unit == "weekday":
            weeks, rest = np.divmod(days + 3, 7)
            return np.asarray(np.where(rest < 5, 5 * weeks + rest, np.nan))
        return _months(days).astype(np.float64) if self.unit == "month" else days

    def steps(self, times: Numbers) -> tuple[Floats, Mask]:
        """How many steps each time lies after the one before it, and where that is not whole."""
        steps = np.diff(self._counts(times), prepend=np.nan) / self.size
        whole = np.rint(steps)
        return whole, ~(np.abs(steps - whole) <= _ROUNDING * np.sqrt(np.abs(whole))) | (whole < 1)

    @property
    def in_largest_unit(self) -> tuple[float, str]:
        """Such as 1 and "week" for 7 days."""
        size, unit = self.size, self.unit
        for small, count, large in (
            ("second", 60, "minute"),
            ("minute", 60, "hour"),
            ("day", 7, "week"),
            ("month", 12, "year"),
        ):
            if unit == small and size % count == 0:
                size, unit = size / count, large
        return size, unit

    @property
    def text(self) -> str:
        """As in "3 months"."""
        size, unit = self.in_largest_unit
        return f"{size:.6g}" + ("" if unit == "number" else f" {unit}{'s' * (size != 1)}")
