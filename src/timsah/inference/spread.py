"""How the residuals are spread: their quartiles, or each of them when they are few."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.arrays import Floats, Integers
from timsah.design.learners import Fold
from timsah.design.quantiles import quantiles
from timsah.fitting.model import Model
from timsah.fitting.residuals import Residuals, map_rows, reduce_rows
from timsah.sources.columns import Numbers

FEW_DEGREES = 5  # up to this, R lists every residual


@dataclass(frozen=True, eq=False)
class Spread:
    """Weighted residuals: those of the numbered rows, or else the five quartiles."""

    values: Floats
    rows: Integers | None
    weights_vary: bool


def _weight_range(residuals: Residuals) -> tuple[float, float]:
    weights, keep = residuals.rows.frame.weights, residuals.rows.frame.keep
    if weights is None:
        return 1.0, 1.0
    return weights.min(initial=np.inf, where=keep), weights.max(initial=0, where=keep)


def _observe(
    fold: Fold, of: Callable[[Residuals], Floats], residuals: Residuals
) -> tuple[Any, float, float]:
    return fold.function(Numbers(of(residuals))), *_weight_range(residuals)


def _merge(fold: Fold, a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, float, float]:
    return fold.merge(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2])


def row_quantiles(
    model: Model, purpose: str, of: Callable[[Residuals], Floats], probabilities: Sequence[float]
) -> Spread:
    """Exact quantiles of some value of the fitted rows."""
    learner = quantiles(probabilities)
    fold = next(learner)
    while True:
        each, both = functools.partial(_observe, fold, of), functools.partial(_merge, fold)
        result, least, most = reduce_rows(model, purpose, each, both)
        try:
            fold = learner.send(result)
        except StopIteration as finished:
            return Spread(np.array(finished.value), None, least != most)


def residual_spread(model: Model) -> Spread:
    """What `summary` shows of the residuals."""
    purpose = "A summary of the residuals"
    if model.solution.df_residual > FEW_DEGREES:
        return row_quantiles(model, purpose, lambda r: r.weighted, (0, 0.25, 0.5, 0.75, 1))
    rows, values, ranges, start = [], [], [], 1
    for weighted, extremes in map_rows(model, purpose, lambda r: (r.weighted, _weight_range(r))):
        kept = np.flatnonzero(~np.isnan(weighted))
        rows.append(start + kept)
        values.append(weighted[kept])
        ranges.append(extremes)
        start += len(weighted)
    vary = min(least for least, _ in ranges) != max(most for _, most in ranges)
    return Spread(np.concatenate(values), np.concatenate(rows), vary)
