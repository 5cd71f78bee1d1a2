"""Rows put in order by their time, within their unit."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from timsah.base.arrays import Floats, Integers, Mask
from timsah.base.errors import TimsahError, shorten
from timsah.design.levels import Levels, united_levels
from timsah.design.spacing import Spacing
from timsah.expressions.evaluate import Scope
from timsah.expressions.operators import as_times
from timsah.expressions.ordering import shown
from timsah.expressions.values import BadArgumentError
from timsah.formula.syntax import Node, label
from timsah.sources.columns import Labels, Numbers, as_labels, concatenated, rows_of

if TYPE_CHECKING:
    from timsah.design.frame import ModelFrame
    from timsah.design.spec import ParsedSpec

_SPARSE = 0.9  # of the gaps between numbers; if more skip a step, the step means nothing
_YEARS = 1000, 3000  # between which 201907 is taken for a month and not a count


def _require(scope: Scope, lacking: Mask, role: str, node: Node) -> None:
    if lacking.any():
        name = shorten(label(node.children[0] if role == "unit" else node))
        raise scope.batch.problem(
            int(lacking.argmax()),
            f"The {role} {name!r} is missing, so the row has no place in the order. Fill it in, or "
            "remove the row.",
        )


def _first_days(texts: pl.Series) -> pl.Series:
    """Months and quarters as pandas, Stata and statistical offices write them: 1969-01, 1959Q1."""
    days = texts.str.replace(r"^(\d{4}) ?[-/mM](\d\d?)$", "${1}-${2}-01")
    for quarter in range(4):
        days = days.str.replace(
            rf"^(\d{{4}})[- ]?[qQ]{quarter + 1}$", f"${{1}}-{3 * quarter + 1:02}-01"
        )
    return days.str.replace(r"^(\d{4})-(\d)-01$", "${1}-0${2}-01")


def _as_time(scope: Scope, node: Node) -> Numbers:
    if isinstance(found := scope.column(node), Numbers):
        return found
    try:
        return as_times(replace(found, levels=_first_days(found.levels)))
    except BadArgumentError:
        raise TimsahError(
            f"The time {shorten(label(node))!r} holds text, such as {shorten(found.levels[0])!r}, "
            "which does not say how far apart the rows are. Give 2024-01-31, 2024-01 or 2024Q1, or "
            "count the periods, as in time='year * 4 + quarter'."
        ) from None


@dataclass(frozen=True, eq=False)
class Stamps:
    """The times and units of some of a batch's rows."""

    rows: Integers  # in the whole table, where the batch is numbered
    time: Numbers | None
    unit: Labels | None

    @classmethod
    def read(cls, parsed: "ParsedSpec", scope: Scope, chosen: Mask | None = None) -> "Stamps":
        """Refuses a row that lacks either."""
        is_whole = chosen is None or chosen.all()
        rows = np.arange(scope.batch.size) if chosen is None else np.flatnonzero(chosen)
        wanted, time, unit = True if chosen is None else chosen, None, None
        if parsed.time is not None:
            found = _as_time(scope, parsed.time)
            _require(scope, ~np.isfinite(found.values) & wanted, "time", parsed.time)
            time = found if is_whole else rows_of(found, rows)
        if parsed.unit is not None:
            labels = as_labels(scope.column(parsed.unit))
            _require(scope, (labels.codes < 0) & wanted, "unit", parsed.unit)
            unit = labels if is_whole else Labels(labels.codes[rows], labels.levels, labels.style)
        return cls(rows + (scope.batch.start or 0), time, unit)

    @classmethod
    def of(cls, frame: "ModelFrame", chosen: Mask) -> "Stamps":
        """By a model's own options."""
        return cls.read(frame.layout.schema.parsed, frame.scope, chosen)

    @property
    def times(self) -> Floats | None:
        """As plain numbers."""
        return self.time.values if self.time else None


def _sorted(units: Integers | None, times: Floats | None, count: int) -> Integers | None:
    keys = [key for key in (times, units) if key is not None]
    rises = np.ones(max(count - 1, 0), bool)
    for key in keys:
        rises = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & rises)
    if rises.all():
        return None
    if units is None or times is None:
        return np.argsort(keys[0], kind="stable" if times is None else "quicksort")
    order = np.arange(count) if (times[1:] >= times[:-1]).all() else np.argsort(times)
    # With its position in its low bits, a plain sort is stable.
    ranked = np.sort(np.left_shift(units.take(order), 32, dtype=np.int64) | np.arange(count))
    return order.take(ranked & 0xFFFFFFFF)


@dataclass(frozen=True, eq=False)
class Timeline:
    """`order` sorts the rows that were stamped, and the rest is in that order."""

    parsed: "ParsedSpec"
    order: Integers
    is_in_order: bool
    rows: Integers
    time: Numbers | None
    units: Integers
    levels: Levels | None

    @classmethod
    def of(cls, parts: Sequence[Stamps], parsed: "ParsedSpec", option: str = "unit") -> "Timeline":
        """Refuses a time that a unit has twice. `option` is what names the units."""
        rows, levels, units = np.concatenate([part.rows for part in parts]), None, None
        time = concatenated([p.time for p in parts if p.time]) if parsed.time else None
        if labels := [part.unit for part in parts if part.unit]:
            levels, codes = united_levels([Levels(each.levels, each.style) for each in labels])
            units = np.concatenate([c.take(u.codes) for c, u in zip(codes, labels, strict=True)])
            if option == "by":  # groups are listed in their own order
                ranked = levels.order(np.arange(len(levels)))
                levels, units = levels.only(ranked), np.argsort(ranked).take(units)
        order = _sorted(units, time.values if time else None, len(rows))
        units = np.zeros(len(rows), np.int32) if units is None else units
        if order is None:
            found = cls(parsed, np.arange(len(rows)), True, rows, time, units, levels)
        else:
            time = time and rows_of(time, order)
            found = cls(parsed, order, False, rows.take(order), time, units.take(order), levels)
        found._refuse_repeats(option)
        return found

    @functools.cached_property
    def follows(self) -> Mask:
        """Which rows come after another of their unit."""
        return np.asarray(np.diff(self.units, prepend=-1) == 0)

    def _pair(self, place: int) -> tuple[str, list[str]]:
        """The rows at a place and before it, and their times."""
        assert self.time is not None
        pair = as_labels(rows_of(self.time, np.array([place - 1, place])))
        rows = "Rows {:,} and {:,}".format(*np.sort(self.rows[place - 1 : place + 1]) + 1)
        return rows, pair.levels.gather(pair.codes).to_list()

    def _refuse_repeats(self, option: str) -> None:
        if self.time is None or self.parsed.time is None:
            return
        if (repeats := self.follows[1:] & (np.diff(self.time.values) == 0)).any():
            rows, (time, _) = self._pair(place := int(repeats.argmax()) + 1)
            where, remedy = "", f"If the table holds several series, name them with {option}=."
            if self.levels is not None:
                name = shown(self.levels.names[int(self.units[place])], self.levels.style)
                where, remedy = f" within {shorten(name)!r}", "Remove or combine such rows."
            raise TimsahError(
                f"{rows} have the same time{where}: {shorten(label(self.parsed.time))} is {time} "
                f"in both, so their order is unknown. {remedy}"
            )

    @functools.cached_property
    def spacing(self) -> Spacing:
        """Of its own times."""
        if self.time is None or not len(self.rows):
            return Spacing("number", 1.0)
        return Spacing.of(self.time, self.follows)

    @property
    def periods(self) -> int:
        """How many different times there are."""
        if self.time is None:
            return int(np.bincount(self.units).max())
        return len(np.unique(self.time.values))

    @functools.cached_property
    def _steps(self) -> Callable[[Spacing], tuple[Floats, Mask]]:
        assert self.time is not None
        return functools.cache(functools.partial(Spacing.steps, times=self.time))

    def _irregular(self, spacing: Spacing, is_own: bool) -> Mask:
        """The rows that come at no step. Where dates seldom come at the next, all that skip."""
        assert self.time is not None
        if (
            is_own
            and spacing.unit != "number"
            and 2 * len(self.skips(spacing)) > self.follows.sum()
        ):
            return np.asarray(self.follows & (self._steps(spacing)[0] != 1))
        return self._steps(spacing)[1] & self.follows

    def skips(self, spacing: Spacing) -> Floats:
        """How many steps long each gap in time is."""
        steps = np.empty(0) if self.time is None else self._steps(spacing)[0][self.follows]
        return steps.compress(steps != 1)

    def refuse_packed_dates(self) -> None:
        """Numbers such as 201907 are not evenly spaced."""
        if self.time is None or self.parsed.time is None or self.time.kind != "number":
            return
        name = shorten(self.parsed.time.text)
        values = self.time.values
        if (
            values.min(initial=np.inf) < 100 * _YEARS[0]
            or values.max(initial=0) > 10_000 * _YEARS[1]
        ):
            return
        for digits, parts in ((100, values), (10_000, values // 100)):
            years, months = np.divmod(parts, 100)
            is_packed = _YEARS[0] < years.min() <= years.max() < _YEARS[1] and months.min() >= 1
            if (
                is_packed
                and np.ptp(values // 100)
                and months.max() <= 12
                and (values % 100 <= 31).all()
            ):
                count = f"{name} %/% 100 * 12 + {name} %% 100"
                raise TimsahError(
                    f"The time {name} holds dates written as numbers, such as {values[0]:.0f}, "
                    "which would skip at each turn of the calendar. "
                    + (
                        f"Count the months: time={count!r}."
                        if digits == 100
                        else "Make them dates."
                    )
                )

    def require_regular(self, spacing: Spacing, is_own: bool) -> None:
        """Refuse times that the steps of this spacing do not describe."""
        if self.time is None or self.parsed.time is None or not len(self.rows):
            return
        name = shorten(self.parsed.time.text)
        self.refuse_packed_dates()
        if (irregular := self._irregular(spacing, is_own)).any():
            rows, (before, after) = self._pair(int(irregular.argmax()))
            cause = (
                "is irregular, so a lag has no fixed length"
                if is_own
                else "is not spaced as in the fit"
            )
            raise TimsahError(
                f"The time {name} {cause}. {rows} are at {before} and {after}, where one step "
                f"would be {spacing.text}. Give a time that counts the periods, or sort the rows "
                "and leave out time=."
            )

    def positions(self, reach: int, spacing: Spacing | None = None) -> Integers:
        """Rising whole numbers, as many steps apart as the rows are, up to beyond `reach`.

        Rows of different units are always beyond it. Irregular times count by their rank.
        """
        steps = np.ones(len(self.rows))
        if self.time is not None:
            is_sparse = (
                spacing is None and len(self.skips(self.spacing)) > _SPARSE * self.follows.sum()
            )
            if is_sparse or (spacing is None and self._irregular(self.spacing, True).any()):
                steps = np.diff(np.unique(self.time.values, return_inverse=True)[1], prepend=0)
            else:
                steps = self._steps(spacing or self.spacing)[0]
        steps = np.where(self.follows, np.minimum(steps, reach + 1), reach + 1)
        return np.cumsum(steps.astype(np.int64))
