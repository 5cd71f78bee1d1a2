"""The covariance of a quantile fit: the sandwich τ (1 - τ) H⁻¹ J H⁻¹.

J is Σ w² x x', and H is the same with each row times its error's density at the quantile. "nid"
takes the density from how far apart the fits at τ ± h lie (Hendricks and Koenker), and "ker" from a
normal kernel of the residuals (Powell). h is Hall and Sheather's bandwidth.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import listing, shorten, warn
from timsah.base.folds import Fold
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.estimators.quantile.solution import PURPOSE, Minimum
from timsah.expressions.learners import Moments
from timsah.inference.covariance.covariance import Covariance, Label
from timsah.matrix.gram import DATA_ROUNDING, Gram
from timsah.matrix.passes import row_quantiles, scan
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.matrix.regression import Regression
from timsah.matrix.variance import VarianceMatrix
from timsah.numerics.sums import CrossProducts
from timsah.sources.columns import Numbers

KINDS = ("nid", "ker")
_NORMAL = NormalDist()
_NORMAL_IQR = 1.34
# Two fits this near, beside their usual distance, meet at the row but for rounding.
_MEETING = 1.5e-8
_MAGNIFIED = 1e4  # how far a fit through a few tied rows may magnify their rounding


def bandwidth(tau: float, rows: int) -> float:
    """Halved until τ ± h lies within (0, 1)."""
    x = _NORMAL.inv_cdf(tau)
    shape = 1.5 * _NORMAL.pdf(x) ** 2 / (2 * x**2 + 1)
    h: float = (_NORMAL.inv_cdf(0.975) ** 2 * shape / rows) ** (1 / 3)
    while h >= min(tau, 1 - tau):
        h /= 2
    return h


def neighbours(tau: float, rows: int, kind: str) -> tuple[float, ...]:
    """The further τ whose fits this kind of errors needs."""
    return (tau - bandwidth(tau, rows), tau + bandwidth(tau, rows)) if kind == "nid" else ()


@dataclass(frozen=True, eq=False)
class _Density:
    """`of` gives a batch's w × density of the unweighted error, times `unit`."""

    of: Callable[[Residuals], Floats]
    unit: float


def _is_rounding(size: float, start: LeastSquares, fit: Minimum) -> bool:
    """A fit through tied rows magnifies their rounding, but leaves it far under a residual."""
    rounding, gram = DATA_ROUNDING * start.model.gram.reach(fit.coefficients), start.model.gram
    return size <= max(rounding, min(_MAGNIFIED * rounding, _MEETING * fit.loss / gram.weight))


def _between(gap: LinearPredictor, unit: float, residuals: Residuals) -> Floats:
    gaps = gap.values(residuals.matrix) / unit
    with np.errstate(all="ignore"):
        return np.where(gaps > _MEETING, residuals.weights / gaps, 0.0)


def _nid(start: LeastSquares, lower: Minimum, upper: Minimum) -> _Density | None:
    change = upper.coefficients - lower.coefficients
    if _is_rounding(unit := start.model.gram.fitted_spread(change), start, upper):
        return None
    each = functools.partial(_between, start.predictor.moved_to(change), unit)
    return _Density(each, unit / (upper.tau - lower.tau))


def _errors(mean_weight: float, residuals: Residuals) -> Floats:
    return np.where(residuals.counted, residuals.values * (residuals.weights / mean_weight), np.nan)


def _kernel(fit: LinearPredictor, mean_weight: float, width: float, other: Residuals) -> Floats:
    with np.errstate(over="ignore"):
        heights = np.exp(np.square(_errors(mean_weight, fit.residuals(other.matrix)) / width) / -2)
    return np.nan_to_num(heights * (other.weights / mean_weight) * other.weights, copy=False)


def _moments(mean_weight: float, unit: float, residuals: Residuals) -> Moments:
    return Moments.of(Numbers(_errors(mean_weight, residuals) / unit))


def _ker(start: LeastSquares, fit: Minimum, mean_weight: float) -> _Density | None:
    predictor, h = start.predictor.moved_to(fit.coefficients), bandwidth(fit.tau, start.nobs)
    run = functools.partial(scan, start.model, predictor, purpose=PURPOSE)
    low, high = row_quantiles(run, functools.partial(_errors, mean_weight), [0.25, 0.75])
    spread = (high - low) / _NORMAL_IQR
    if _is_rounding(spread, start, fit):
        return None
    moments = run(Fold(functools.partial(_moments, mean_weight, spread)))
    spread *= min(1.0, math.sqrt(moments.scatter / (moments.n - 1)))
    width = (_NORMAL.inv_cdf(fit.tau + h) - _NORMAL.inv_cdf(fit.tau - h)) * spread
    each = functools.partial(_kernel, predictor, mean_weight, width)
    return _Density(each, width * math.sqrt(math.tau))


def _sums(
    densities: Sequence[_Density], mean_weight: float, residuals: Residuals
) -> tuple[CrossProducts | None, tuple[CrossProducts, ...]]:
    matrix, weights = residuals.matrix, residuals.frame.weights
    meat = None if weights is None else matrix.cross_products(weights * (weights / mean_weight))
    return meat, tuple(matrix.cross_products(density.of(residuals)) for density in densities)


def with_matrix(start: LeastSquares, matrix: VarianceMatrix, kind: str) -> Covariance:
    """Given the sandwich."""
    return Covariance(matrix, start.df_residual, Label(kind))


def quantile_covariances(
    start: LeastSquares, taus: Sequence[float], fits: Mapping[float, Minimum], kind: str
) -> list[Covariance]:
    """For each τ. `fits` has its `neighbours` too. Where the density is unknown, it is NaN."""
    model, mean_weight = start.model, start.model.mean_weight
    densities = {}
    for tau in taus if start.rank else ():
        near = [fits[other] for other in neighbours(tau, start.nobs, kind)]
        if density := _nid(start, *near) if near else _ker(start, fits[tau], mean_weight):
            densities[tau] = density
    each = functools.partial(_sums, list(densities.values()), mean_weight)
    squared, sums = scan(model, start.predictor, Fold(each), PURPOSE)
    meat = (Gram.of(model.design, squared) if squared else model.gram).xwx
    found, lost = {}, np.zeros(model.gram.width, bool)
    for (tau, density), products in zip(densities.items(), sums, strict=True):
        bread = Regression.of(Gram.of(model.design, products), allowed=start.regression.independent)
        lost |= bread.undetermined(start.regression.independent)
        if bread.rank == start.rank:
            unit = start.scaling.scaled(density.unit * math.sqrt(mean_weight))
            found[tau] = bread.inverse.sandwich(meat, tau * (1 - tau) * unit**2)
    if start.rank and (unknown := [f"{tau:.9g}" for tau in taus if tau not in found]):
        remedy = (
            "A response of few values has none; otherwise drop terms, or take a less extreme tau."
        )
        if lost.any():
            terms = listing(itertools.compress(model.names, lost), 5)
            other = ", or try se='ker'" * (kind == "nid")
            remedy = f"It is lacking for {terms}. Merge rare levels{other}."
        warn(
            f"At tau = {shorten(', '.join(unknown))}, the rows near the fit are too few or too "
            f"tied to give the errors' density, so the standard errors are NaN. {remedy}"
        )
    unknowable = functools.partial(start.regression.inverse.sandwich, meat, math.nan)
    return [with_matrix(start, found.get(tau) or unknowable(), kind) for tau in taus]
