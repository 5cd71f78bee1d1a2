"""`lag`, `lead` and `diff`, which need other rows than a batch's own.

One pass holds each row's time, unit and lagged values. The results are then handed to every later
batch by its rows' numbers, so batches, files and the rows' order make no difference.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Integers
from timsah.base.errors import Caution, TimsahError, shorten, warn
from timsah.base.folds import merged
from timsah.design.spacing import UNITS, Spacing
from timsah.expressions.evaluate import Scope
from timsah.expressions.learners import Learnt
from timsah.expressions.learning import learn
from timsah.expressions.times import is_lag, lag_parts
from timsah.formula.syntax import Call, Node, names_in
from timsah.sources.added import Added
from timsah.sources.columns import (
    Column,
    Labels,
    Numbers,
    concatenated,
    is_missing,
    rows_of,
    size_of,
)
from timsah.sources.reading import Reading
from timsah.sources.source import Batch, Request, Source

if TYPE_CHECKING:
    from timsah.design.spec import ParsedSpec
    from timsah.design.timeline import Stamps, Timeline

SPACING = "spacing of the time"
_Held = tuple[int, list["Stamps"], list[list[Column]]]


def lags_in(nodes: Sequence[Node]) -> list[Call]:
    """The calls, each once and the innermost first."""
    parts = (part for node in nodes for part in node.walk())
    return list(dict.fromkeys(part for part in parts if isinstance(part, Call) and is_lag(part)))


def spacing_of(learnt: Mapping[str, Learnt]) -> Spacing | None:
    """What a fit's lags step by."""
    if (found := learnt.get(SPACING)) is None:
        return None
    return Spacing(UNITS[int(found[0])], float(found[1]))


def gaps_of(learnt: Mapping[str, Learnt]) -> int:
    """How many of the fitted table's rows follow a gap in time."""
    return int(learnt[SPACING][2])


def lag_cautions(parsed: "ParsedSpec", learnt: Mapping[str, Learnt]) -> Iterator[Caution]:
    """Where the lags are unlikely to be those that were meant."""
    if not parsed.lags or (spacing := spacing_of(learnt)) is None:
        return
    if parsed.formula.absorbed and not parsed.stamps:
        name = parsed.formula.absorbed[0].text
        message = (
            f"The lags follow the table's rows, from one {name} into the next. For a panel, give "
            "time= and unit=."
        )
        yield Caution("lags_cross", message, {"name": name})
    if learnt[SPACING][3]:
        message = (
            f"One lag is {spacing.text} of the time, and {gaps_of(learnt):,} rows follow a longer "
            "gap, so their lags are missing. If those are not gaps, give a time that counts "
            "the periods."
        )
        yield Caution("time_gaps", message, {"count": str(gaps_of(learnt))})


def _held(
    parsed: "ParsedSpec", learnt: Mapping[str, Learnt], nodes: list[Node], batch: Batch
) -> _Held:
    from timsah.design.timeline import Stamps

    scope = Scope(batch, learnt)
    return batch.size, [Stamps.read(parsed, scope)], [[scope.column(node) for node in nodes]]


def _merged(width: int, a: _Held, b: _Held) -> _Held:
    if (a[0] + b[0]) * width > limits.ORDERED_ENTRIES:
        raise TimsahError(
            f"The lags would hold more than {limits.ORDERED_ENTRIES:,} numbers. Make them columns "
            "of the files first, as Polars' shift() does."
        )
    found: _Held = merged(a, b)
    return found


def _sources(timeline: "Timeline", spacing: Spacing, steps: int) -> Integers:
    """For each row, the row that lies so many steps before it; or -1."""
    positions, found = timeline.positions(abs(steps), spacing), np.empty_like(timeline.order)
    places = np.minimum(np.searchsorted(positions, positions - steps), len(positions) - 1)
    is_there = positions.take(places) == positions - steps
    found[timeline.order] = np.where(is_there, timeline.order.take(places), -1)
    return found


def _moved(call: Call, column: Column, rows: Integers) -> Column:
    if isinstance(column, Labels):
        return replace(column, codes=np.append(column.codes, np.int32(-1)).take(rows))
    found = rows_of(replace(column, exact=None), rows)
    found.values[rows < 0] = np.nan
    if call.function != "diff":
        return found
    with np.errstate(invalid="ignore"):
        change = column.values - found.values
    # Inf - Inf must be reported as infinite, and not pass for missing.
    return Numbers(np.where(np.isinf(column.values) & np.isinf(found.values), np.inf, change))


def with_lags(
    parsed: "ParsedSpec",
    nodes: Sequence[Node],
    source: Source,
    reading: Reading,
    known: Mapping[str, Learnt],
    is_fitted: bool,
) -> tuple[Source, Mapping[str, Learnt]]:
    """The source with the values of these expressions' lags; and what was learnt on the way.

    Rows that are to be fitted give the spacing of the time. Others must keep to it.
    """
    from timsah.design.timeline import Timeline

    waiting, timeline = lags_in(nodes), None
    while ready := [call for call in waiting if set(lags_in(call.children)).isdisjoint(waiting)]:
        parts = [lag_parts(call) for call in ready]
        arguments = [argument for argument, _ in parts]
        needed = [*arguments, *parsed.stamps]
        known = learn(needed, source, reading, known)
        _, stamps, columns = source.reduce(
            functools.partial(_held, parsed, known, arguments),
            functools.partial(_merged, len(waiting) * 2 + 6),
            Request(reading.only(names_in(*needed)), len(needed), first_row=0, locates=True),
        )
        if timeline is None:
            timeline = Timeline.of(stamps, parsed)
            spacing = timeline.spacing if is_fitted else spacing_of(known) or timeline.spacing
            timeline.require_regular(spacing, is_fitted)
            gaps = timeline.skips(spacing)
            # Equal long gaps are those of numbers such as 2019.12 and 2020.01.
            is_odd = 2 * len(gaps) > timeline.follows.sum() or (
                len(gaps) > 2 and gaps.max() == gaps.min() > 3
            )
            known = {
                **known,
                SPACING: (UNITS.index(spacing.unit), spacing.size, len(gaps), int(is_odd)),
            }
        rows = {steps: _sources(timeline, spacing, steps) for _, steps in parts}
        each = zip(ready, parts, zip(*columns, strict=True), strict=True)
        given = {c.text: _moved(c, concatenated(own), rows[steps]) for c, (_, steps), own in each}
        if not is_fitted and (
            empty := [t for t, c in given.items() if size_of(c) and is_missing(c).all()]
        ):
            warn(f"{shorten(empty[0])} is missing in every new row. Give the earlier rows as well.")
        source, waiting = Added.giving(source, given), [c for c in waiting if c not in ready]
    return source, known
