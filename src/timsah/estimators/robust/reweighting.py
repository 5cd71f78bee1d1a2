"""An M-estimate by iteratively reweighted least squares, from a least-squares start.

Each step takes the scale s as the median |r| / 0.6745, weighs each row by ψ(r / s) / (r / s), and
solves the weighted normal equations. A small table is written out and iterated in plain doubles.
Anything else, and whatever those cannot settle, takes a pass of the weighted kernel for each step.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import Caution, TimsahError, listing, warn_of
from timsah.base.folds import Fold
from timsah.base.progress import progress
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.estimators.robust.acceleration import Anderson
from timsah.estimators.robust.psi import Huber, Psi
from timsah.estimators.robust.scale import PURPOSE, Window, scale_of, scanned_scale, sizes_of
from timsah.expressions.quantiles import MOST_KEPT
from timsah.matrix.gram import DATA_ROUNDING, Gram
from timsah.matrix.orthonormal import Orthonormal
from timsah.matrix.passes import scan
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.matrix.regression import Regression
from timsah.matrix.scaling import Coefficients
from timsah.numerics.sums import CrossProducts

TOLERANCE = 1e-9  # the last step, in standard errors
MOST_STEPS = 1000
WRITTEN_ENTRIES = 200_000  # up to which X is quicker written out
_WRITTEN_STEPS = 300
# Plain doubles hand over once the scale has shrunk by this, or the weights leave a direction so
# little. Their residuals would then be mostly the rounding of the start's.
_SHRUNK, _FRAIL = 1e-3, 1e-6
# Steps under this share of the scale are past choosing among the bisquare's minima.
_SETTLED = 0.02
_CAREFUL_STEPS = 2  # and the bisquare must also show this many that shrink
_FAR = 100  # scales
_FAINT = 1e-14  # a weight that counts only where there is no other
_GRAM_ROUNDING = 1e-13  # the share of its response that a regression of one pass cannot resolve
_UNDERFLOW = 1e-120  # of least squares' σ; the squares of smaller residuals would vanish


@dataclass(frozen=True, eq=False)
class MEstimate:
    """`scale` is in the response's units, and is 0 if over half of the rows are fitted exactly."""

    start: LeastSquares
    psi: Psi
    coefficients: Coefficients
    scale: float
    steps: int
    converged: bool

    @functools.cached_property
    def predictor(self) -> LinearPredictor:
        """Xβ."""
        return self.start.predictor.moved_to(self.coefficients)


def _written(residuals: Residuals) -> list[tuple[Floats, Floats, Floats]]:
    rows = np.flatnonzero(residuals.counted)
    roots = np.broadcast_to(np.sqrt(residuals.weights), residuals.frame.size)[rows]
    return [(residuals.matrix.toarray(rows), residuals.values[rows], roots)]


def _iterate_written(fit: MEstimate, axes: Orthonormal) -> MEstimate:
    model = fit.start.model
    parts = scan(model, fit.start.predictor, Fold(_written), PURPOSE)
    x, start, roots = (np.concatenate(each) for each in zip(*parts, strict=True))
    unit = scale_of(np.abs(start * roots))
    if not unit:
        return fit
    root_weight = math.sqrt(model.gram.weight)
    z, start = axes.columns(x) * (roots / root_weight), start * roots / unit
    moved, residuals, steps, converged = np.zeros(axes.rank), start, 0, False
    while not converged and steps < _WRITTEN_STEPS:
        sizes = np.abs(residuals)
        if (scale := scale_of(sizes)) < _SHRUNK:
            break
        weighted = z * fit.psi.weights(sizes / scale)
        curvatures, directions = np.linalg.eigh(weighted @ z.T)
        if curvatures.min(initial=1) < _FRAIL:
            break
        step = directions @ (weighted @ residuals @ directions / curvatures)
        moved, steps = moved + step, steps + 1
        residuals, converged = start - moved @ z, math.hypot(*step) <= TOLERANCE * scale
    coefficients = axes.moved(fit.coefficients, moved * (unit / root_weight))
    scale = scale_of(np.abs(residuals)) * unit
    return MEstimate(fit.start, fit.psi, coefficients, scale, steps, converged)


def _reweighted(
    psi: Psi, scale: float, margin: float, floor: float, residuals: Residuals
) -> tuple[CrossProducts, Window]:
    sizes = sizes_of(residuals)
    window = Window.of(sizes, scale, margin)
    with np.errstate(over="ignore"):
        weights = psi.weights(np.divide(sizes, scale, out=sizes))
    if floor:
        weights += floor * Huber(psi.k).weights(sizes)
    if residuals.frame.weights is not None:
        weights *= residuals.weights
    # With the residuals in y's place, the regression gives the step.
    return residuals.cross_products(np.nan_to_num(weights, copy=False)), window


def _near(limit: float, residuals: Residuals) -> tuple[Gram, CrossProducts]:
    weights = np.where(sizes_of(residuals) <= limit, residuals.weights, 0.0)
    return residuals.matrix.gram(weights), residuals.cross_products(weights)


def _regression(fit: MEstimate, sums: CrossProducts) -> Regression:
    gram = Gram.of(fit.start.model.design, sums)
    return Regression.of(gram, allowed=fit.start.regression.independent)


def _supported(coefficients: Coefficients, weighted: Regression) -> Coefficients:
    """Those that rest only on rows of no weight are reported as NaN, though the fit keeps them."""
    known = coefficients.independent
    return replace(coefficients, independent=known & ~weighted.undetermined(known))


def _collapsed(fit: MEstimate, axes: Orthonormal) -> MEstimate | None:
    """The fit of scale 0, if all the rows that are not far out lie exactly on one."""
    model, independent = fit.start.model, fit.coefficients.independent
    gram, sums = scan(
        model, fit.predictor, Fold(functools.partial(_near, _FAR * fit.scale)), PURPOSE
    )
    near = Regression.of(gram, allowed=independent)
    step = _regression(fit, sums)
    # The step's own regression resolves what the rows' Gram matrix cannot.
    moved = axes.moved(fit.coefficients, axes.step_of(step.coefficients()))
    rounding = DATA_ROUNDING * (gram.reach(moved) + gram.response_spread(centred=False))
    left = fit.start.scaling.values(math.sqrt(abs(step.rss) / gram.weight))
    if near.response_gap > _GRAM_ROUNDING or left > rounding + _GRAM_ROUNDING * fit.scale:
        return None
    whole = near.rank == fit.start.rank
    found = replace(near.coefficients(True), are_exact=False) if whole else _supported(moved, near)
    return replace(fit, coefficients=found, scale=0.0, converged=True)


def _plain_step(
    fit: MEstimate, axes: Orthonormal, margin: float
) -> tuple[Floats, float, Regression]:
    """One reweighting; the scale that the residuals really have; and the weighted regression."""
    model = fit.start.model

    def reweighted(floor: float) -> tuple[Regression, Window]:
        each = functools.partial(_reweighted, fit.psi, fit.scale, margin, floor)
        sums, window = scan(model, fit.predictor, Fold(each), PURPOSE)
        return _regression(fit, sums), window

    weighted, window = reweighted(0.0)
    scale = window.scale(fit.start.nobs) if margin else fit.scale
    scale = scanned_scale(model, fit.predictor) if scale is None else scale
    # Where the bisquare has rejected all of a level's rows, Huber's weights lead back to them.
    steering = weighted if weighted.rank == fit.start.rank else reweighted(_FAINT)[0]
    return axes.step_of(steering.coefficients()), scale, weighted


def _iterate_passes(fit: MEstimate, axes: Orthonormal) -> MEstimate:
    """While steps are small, the scale is one more unknown, and a pass serves for both."""
    model, rows = fit.start.model, fit.start.nobs
    fit = replace(fit, scale=scanned_scale(model, fit.predictor))
    anderson = Anderson(0 if fit.psi.is_convex else _CAREFUL_STEPS)
    margin, checked = 0.0, max(fit.scale, fit.start.sigma)
    to_scales = math.sqrt(model.mean_weight)  # a step's length is then its fitted values'
    with progress("Reweighting") as report:
        while fit.steps < MOST_STEPS:
            if fit.scale < _SHRUNK * checked:
                if 0 < fit.scale < _UNDERFLOW * fit.start.sigma:
                    raise TimsahError(
                        "Some responses are over 1e120 times the others' scatter, which is more "
                        "than one fit can hold. Leave those rows out with subset."
                    )
                if exact := _collapsed(fit, axes):
                    return exact
                checked = fit.scale
            if fit.scale <= DATA_ROUNDING * model.gram.reach(fit.coefficients) * to_scales / 10:
                return replace(fit, scale=0.0, converged=True)
            step, scale, weighted = _plain_step(fit, axes, margin)
            plain = np.append(step * (to_scales / fit.scale), scale / fit.scale - 1)
            if max(math.hypot(*plain[:-1]) * math.sqrt(rows), abs(plain[-1])) <= TOLERANCE:
                coefficients = _supported(fit.coefficients, weighted)
                return replace(fit, coefficients=coefficients, scale=scale, converged=True)
            size = math.hypot(*plain)
            report(min(max(math.log(size) / math.log(TOLERANCE / math.sqrt(rows)), 0), 1))
            if size > _SETTLED:
                anderson.forget()
            step = anderson.step(plain)
            coefficients = axes.moved(fit.coefficients, step[:-1] * (fit.scale / to_scales))
            fit = replace(fit, coefficients=coefficients, steps=fit.steps + 1)
            if (length := math.hypot(*step)) > _SETTLED or not anderson.leaps:
                fit, margin = replace(fit, scale=scanned_scale(model, fit.predictor)), 0.0
            else:
                margin = min(4 * length + 100 / rows, MOST_KEPT / rows / 2)
                fit = replace(fit, scale=fit.scale * (1 + step[-1]))
    return replace(fit, scale=scanned_scale(model, fit.predictor))


def reweighted_fit(start: LeastSquares, psi: Psi) -> MEstimate:
    """Converged, or as near as it came."""
    fit = MEstimate(start, psi, start.coefficients, 0.0, 0, start.is_perfect)
    axes = Orthonormal.of(start.regression)
    if not fit.converged and start.nobs * start.model.gram.width <= WRITTEN_ENTRIES:
        fit = _iterate_written(fit, axes)
    if not fit.converged:
        fit = _iterate_passes(fit, axes)
    return fit


def robust_cautions(fit: MEstimate) -> Iterator[Caution]:
    """If it gave up, if the scale is 0, and if it rejected all of a level's rows."""
    if (lost := fit.start.regression.independent & ~fit.coefficients.independent).any():
        names = listing(itertools.compress(fit.start.model.names, lost))
        message = (
            f"Every row that could tell {names} has been given no weight, so those coefficients "
            "are NaN, and predictions for such rows mean little. Check the rows, merge rare "
            "levels, or use rq()."
        )
        yield Caution("rejected", message, {"name": names})
    if not fit.converged:
        message = (
            f"rlm gave up after {fit.steps:,} steps without converging, so its numbers are "
            "approximate. Try another psi, a larger k, or rq()."
        )
        yield Caution("not_converged", message, {})
    elif not fit.scale:
        message = (
            "Over half of the rows lie exactly on the fit, so the scale is 0, the other rows have "
            "no weight, and there are no standard errors. For a response with many ties, try rq()."
        )
        yield Caution("no_scale", message, {})


def m_estimate(start: LeastSquares, psi: Psi) -> MEstimate:
    """With any warnings that it deserves."""
    warn_of(robust_cautions(fit := reweighted_fit(start, psi)))
    return fit
