"""Later passes over the fitted rows. Each checks that it saw the rows that the fit saw."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from timsah.arrays import Floats, Mask
from timsah.design.frame import observations
from timsah.design.layout import RESPONSE_COLUMN, Tables
from timsah.fitting.model import Model
from timsah.fitting.placing import Placed, Placer
from timsah.numerics.doubled import Doubled
from timsah.numerics.sums import Sums
from timsah.sources.fingerprint import Fingerprint
from timsah.sources.source import Batch, Request, data_changed

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Residuals:
    """A batch of fitted rows."""

    rows: Placed
    scaled: Floats  # NaN in the rows left out
    exponent: int

    @property
    def values(self) -> Floats:
        """The residuals in the response's units."""
        return np.ldexp(self.scaled, self.exponent) if self.exponent else self.scaled

    @property
    def fitted(self) -> Floats:
        """The fitted values, with any offset."""
        frame = self.rows.frame
        return frame.columns[RESPONSE_COLUMN] - self.values + frame.offset

    @property
    def weights(self) -> Floats | float:
        """The rows' weights."""
        return 1.0 if self.rows.frame.weights is None else self.rows.frame.weights

    @property
    def counted(self) -> Mask:
        """The rows that count as observations: kept, and of positive weight."""
        frame = self.rows.frame
        return frame.keep if frame.weights is None else frame.keep & (frame.weights > 0)

    def sums(
        self, placer: Placer, extra: list[Floats], weights: Floats | None, wanted: Tables
    ) -> Sums:
        """Sums of the counted rows under other weights, with further numeric columns."""
        return placer.sums(self.rows, extra, weights, self.counted, wanted)

    @property
    def weighted(self) -> Floats:
        """The residuals times the roots of their weights."""
        return (
            self.values if self.rows.frame.weights is None else self.values * np.sqrt(self.weights)
        )


@dataclass(frozen=True, eq=False)
class Witness:
    """What a later pass saw: the rows read and kept, their sum of squares, and their order."""

    totals: Floats
    order: Fingerprint | None

    def merge(self, later: "Witness") -> "Witness":
        """Of both."""
        order = self.order and later.order and self.order.merge(later.order)
        return Witness(self.totals + later.totals, order)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Finds the residuals of a batch."""

    placer: Placer
    weights: Doubled
    is_exact: bool
    notes_order: bool

    @classmethod
    def of(cls, model: Model) -> "Scorer":
        """For a model."""
        weights = model.placer.weights(model.solution.residual_weights)
        return cls(model.placer, weights, bool(model.solution.is_exact), bool(model.summary.order))

    def __call__(self, batch: Batch) -> tuple[Residuals, Witness]:
        """The residuals, and the evidence that these are the fitted rows."""
        placed = self.placer.place(observations(self.placer.layout, batch))
        frame = placed.frame
        scaled = self.placer.combine(placed, self.weights, response=True)
        frame.keep &= ~np.isnan(scaled)
        kept, used = np.count_nonzero(frame.keep), scaled
        if kept < frame.size:
            used = np.where(frame.keep, scaled, 0.0)
            scaled = np.where(frame.keep, scaled, np.nan)
        weighted = used if frame.weights is None else used * frame.weights
        order = Fingerprint.of(frame.columns[RESPONSE_COLUMN]) if self.notes_order else None
        evidence = Witness(np.array([frame.size, kept, np.einsum("i,i", used, weighted)]), order)
        if self.is_exact:
            scaled = scaled * (0.0 if frame.weights is None else frame.weights == 0) + 0.0
        return Residuals(placed, scaled, int(self.placer.exponents[RESPONSE_COLUMN])), evidence


def _confirm(model: Model, witness: Witness) -> None:
    solution, evidence = model.solution, witness.totals
    reach = np.abs(solution.residual_weights.hi) @ solution.elimination.lengths
    slack = 1e-9 * solution.scaled_rss + (1e-13 * reach) ** 2
    same_rows = tuple(evidence[:2]) == (model.summary.rows, model.summary.kept)
    same_rows &= witness.order == model.summary.order
    if not (same_rows and abs(evidence[2] - solution.scaled_rss) <= slack):
        raise data_changed()


def _visit(
    scorer: Scorer, function: Callable[[Residuals], Result], batch: Batch
) -> tuple[Result, Witness]:
    residuals, evidence = scorer(batch)
    return function(residuals), evidence


def _merge(
    merge: Callable[[Result, Result], Result], a: tuple[Result, Witness], b: tuple[Result, Witness]
) -> tuple[Result, Witness]:
    return merge(a[0], b[0]), a[1].merge(b[1])


def _request(model: Model, **changes: Any) -> Request:
    return replace(
        replace(model.layout.request, derived=model.layout.request.derived + 4), **changes
    )


def reduce_rows(
    model: Model,
    purpose: str,
    function: Callable[[Residuals], Result],
    merge: Callable[[Result, Result], Result],
    **changes: Any,
) -> Result:
    """One pass, merging a function of each batch's residuals. `changes` alter what is read."""
    visit = functools.partial(_visit, Scorer.of(model), function)
    both: Callable[..., tuple[Result, Witness]] = functools.partial(_merge, merge)
    result: Result
    result, evidence = model.rows(purpose).reduce(visit, both, _request(model, **changes))
    _confirm(model, evidence)
    return result


def map_rows(
    model: Model, purpose: str, function: Callable[[Residuals], Result], **changes: Any
) -> Iterator[Result]:
    """One pass, giving a function of each batch's residuals, in order."""
    visit = functools.partial(_visit, Scorer.of(model), function)
    total = Witness(np.zeros(3), Fingerprint())
    for result, evidence in model.rows(purpose).map(visit, _request(model, **changes)):
        total = total.merge(evidence)
        yield result
    _confirm(model, total)


def per_row(model: Model, purpose: str, function: Callable[[Residuals], Floats]) -> Floats:
    """One number for each input row."""
    out, start = np.empty(model.summary.rows), 0
    for part in map_rows(model, purpose, function):
        if start + len(part) > len(out):
            raise data_changed()
        out[start : start + len(part)] = part
        start += len(part)
    return out
