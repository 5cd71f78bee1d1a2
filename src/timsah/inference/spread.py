"""How the residuals are spread: their quartiles, or each of them when they are few."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.folds import Fold, together
from timsah.matrix.model import Model
from timsah.matrix.passes import row_quantiles, scan
from timsah.matrix.predictor import LinearPredictor, Residuals

FEW_DEGREES = 5  # up to this, R lists every residual
_PURPOSE = "A summary of the residuals"


@dataclass(frozen=True, eq=False)
class Spread:
    """Weighted residuals: those of the numbered rows, or else the five quartiles."""

    values: Floats
    rows: Sequence[str] | None
    weights_vary: bool


def _two_weights(residuals: Residuals) -> set[float]:
    """The least and the greatest."""
    weights, keep = residuals.frame.weights, residuals.frame.keep
    if weights is None or not keep.any():
        return set()
    return {weights.min(initial=np.inf, where=keep), weights.max(initial=0, where=keep)}


def residual_spread(model: Model, predictor: LinearPredictor, df_residual: int) -> Spread:
    """What `summary` shows of the residuals."""
    weights: set[float] = set()
    weighted, extremes = operator.attrgetter("weighted"), Fold(_two_weights, operator.or_)

    def run(fold: Fold[Residuals, Any]) -> Any:
        result, seen = scan(model, predictor, together(fold, extremes), _PURPOSE)
        weights.update(seen)
        return result

    if df_residual > FEW_DEGREES:
        return Spread(row_quantiles(run, weighted, (0, 0.25, 0.5, 0.75, 1)), None, len(weights) > 1)
    values = np.concatenate(run(Fold(lambda residuals: [residuals.weighted])))
    rows = np.flatnonzero(~np.isnan(values))
    names = model.rows(_PURPOSE).row_names(rows.tolist()) or [str(row + 1) for row in rows]
    return Spread(values[rows], names, len(weights) > 1)


def _sizes(residuals: Residuals) -> Floats:
    return np.where(residuals.counted, np.abs(residuals.values), np.nan)


def median_miss(model: Model, predictor: LinearPredictor) -> float:
    """The median size of a residual, in the response's units, whatever the rows' weights."""
    run = functools.partial(scan, model, predictor, purpose=_PURPOSE)
    return float(row_quantiles(run, _sizes, [0.5])[0])
