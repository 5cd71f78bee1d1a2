"""Box and Cox's power: the λ under which (y^λ - 1) / λ best suits the model, with its interval.

y is first divided by its geometric mean, so the profile log-likelihood is -n/2 log RSS(λ). A pass
sums the transformed response at some Chebyshev points beside the design, and the curve through
them says where the next pass should look.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import Chebyshev

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, require_fraction, shorten
from timsah.base.folds import Fold
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.expressions.learners import Moments
from timsah.formula.syntax import label
from timsah.inference.diagnostics import has_residuals
from timsah.inference.distributions import normal_quantile
from timsah.matrix.gram import Gram
from timsah.matrix.passes import scan
from timsah.matrix.predictor import Residuals
from timsah.matrix.regression import Regression
from timsah.numerics.sums import CrossProducts
from timsah.sources.columns import Numbers

WIDEST = 10.0  # no power beyond this is sought
_LARGEST_EXPONENT = 100  # of y^λ, whose square must still be a float64
_EXACT = 1e-5  # in the power; a billion rows still leave a wider interval
_POINTS, _MOST_PASSES, _PURPOSE = 13, 30, "boxcox()"


@dataclass(frozen=True, eq=False)
class BoxCox:
    """A bound is infinite where the likelihood does not fall far enough within the search."""

    power: float
    low: float
    high: float
    level: float
    curve: Chebyshev  # the log-likelihood about the interval, less its greatest value

    @property
    def drop(self) -> float:
        """How far the curve falls at the bounds."""
        return _drop(self.level)


def _drop(level: float) -> float:
    return float(normal_quantile((1 - level) / 2) ** 2 / 2)


def _logs(residuals: Residuals) -> Moments:
    response = residuals.frame.response[residuals.counted]
    if (least := response.min(initial=np.inf)) <= 0:
        node = residuals.frame.layout.schema.formula.response
        raise TimsahError(
            f"Box-Cox needs a positive response, and {shorten(label(node))!r} is {least:g} in some "
            f"row. If that is a real value, shift the response, as in I({shorten(node.text)} + 1)."
        )
    return Moments.of(Numbers(np.log(response)))


def _transformed(centre: float, powers: Floats, residuals: Residuals) -> CrossProducts:
    counted = residuals.counted
    logs = (
        np.log(residuals.frame.response, out=np.full(len(counted), centre), where=counted) - centre
    )
    columns = [np.expm1(power * logs) / power if power else logs for power in powers]
    return residuals.matrix.without(~counted).cross_products(residuals.frame.weights, columns)


def _likelihoods(fit: LeastSquares, centre: float, powers: Floats) -> Floats:
    model, first = fit.model, len(fit.model.layout.products)
    fold: Fold[Residuals, CrossProducts] = Fold(functools.partial(_transformed, centre, powers))
    sums = scan(model, fit.predictor, fold, _PURPOSE, model.request.deriving(len(powers)))
    gram = Gram.of(model.design, sums, range(first, first + len(powers)))
    allowed = np.append(fit.regression.independent, np.zeros(len(powers), bool))
    rss = Regression.of(gram, allowed=allowed).unexplained[model.coding.width :]
    return np.asarray(-fit.nobs / 2 * np.log(np.maximum(rss, np.finfo(float).tiny)))


def _read(curve: Chebyshev, level: float) -> BoxCox:
    def inside(roots: np.ndarray) -> Floats:
        real = roots[np.abs(roots.imag) < 1e-9].real
        return np.asarray(real[(real >= curve.domain[0]) & (real <= curve.domain[1])])

    candidates = np.append(inside(curve.deriv().roots()), curve.domain)
    power = float(candidates[curve(candidates).argmax()])
    curve = curve - curve(power)
    ends = inside((curve + _drop(level)).roots())
    low, high = ends[ends < power].max(initial=-np.inf), ends[ends > power].min(initial=np.inf)
    return BoxCox(power, float(low), float(high), level, curve)


def boxcox(fit: LeastSquares, level: float) -> BoxCox:
    """It stops once the interval fills a good part of the stretch that was searched."""
    require_fraction("level", level, 0.95)
    if fit.model.formula.offsets:
        raise TimsahError("An offset is in the response's units, which a power changes. Drop it.")
    if not fit.model.formula.intercept:
        raise TimsahError("A power shifts the response too, so boxcox needs an intercept. Add one.")
    if not has_residuals(fit):
        raise TimsahError("The fit leaves no residuals to judge a power by. Use more rows.")
    with fit.model.keeping_rows() as model:
        logs = scan(model, fit.predictor, Fold(_logs), _PURPOSE)
        most = min(WIDEST, _LARGEST_EXPONENT / (logs.most - logs.least))
        likelihoods = functools.partial(_likelihoods, fit.on(model.source), logs.mean)
        ends = np.clip([-2.0, 2.0], -most, most)
        for _ in range(_MOST_PASSES):
            found = _read(Chebyshev.interpolate(likelihoods, _POINTS - 1, ends), level)
            if (width := ends[1] - ends[0]) < _EXACT:  # some power fits to rounding
                return replace(found, low=ends[0] - _EXACT, high=ends[1] + _EXACT)
            wanted = np.where(
                np.isinf([found.low, found.high]),
                ends + np.array([-width, width]),
                [found.low, found.high],
            )
            if abs(found.power) >= most and math.isfinite(min(abs(found.low), abs(found.high))):
                raise TimsahError(
                    f"The likelihood is still rising at a power of {found.power:.3g}, where the "
                    "search ends, so no power suits. Take any large offset out of the response."
                )
            wanted = np.clip(wanted, -most, most)
            if ends[0] <= wanted[0] and wanted[1] <= ends[1] and 2 * np.ptp(wanted) > width:
                break
            ends = np.clip(
                wanted + np.array([-1, 1]) * max(np.ptp(wanted) / 4, width / 1000), -most, most
            )
    return found
