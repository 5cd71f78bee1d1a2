"""The squared error of coefficients on rows that they were not fitted to, from two Gram matrices.

Every row's error is a combination v of its [X y], less the training rows' mean of that combination
(or their absorbed effects in it, if any). So the sum of squares is v'Qv, where Q holds the
held-out cross-products about those means.
"""

from dataclasses import replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.design.coding import Coding
from timsah.matrix.gram import ONES, X_AND_Y, Gram
from timsah.matrix.regression import Regression
from timsah.matrix.scaling import Coefficients
from timsah.numerics.double_double import DoubleDouble, less_outer


def _means(gram: Gram) -> DoubleDouble:
    return gram.total[ONES].over(gram.total[ONES:, ONES])


def scatter(held: Gram, training: Gram, centred: bool) -> Floats:
    """Q, scaled, in plain doubles. With the training rows as `held`, it is their own scatter."""
    if held.absorbed is not None:
        return held.within.hi[X_AND_Y, X_AND_Y]
    if not centred:
        return held.total.hi[X_AND_Y, X_AND_Y]
    means, totals = _means(training), held.total[ONES]
    gaps = totals - means * totals[ONES:]
    return less_outer(held.total, (means, totals), (gaps, means))[X_AND_Y, X_AND_Y]


def squared_error(held: Gram, coefficients: Coefficients) -> float:
    """Of one set of coefficients, scaled, with no loss to cancellation."""
    return max(held.residual_squares(coefficients)[0], 0.0)


def at_average_effects(
    training: Regression, held: Gram, coding: Coding, whole: Regression
) -> Coefficients | None:
    """Coefficients for held-out rows that the training rows cannot predict; None if there are none.

    Of all that fit the training rows equally well, these keep each term's part in the held-out rows
    nearest its training mean. So a level that only this fold has gets the average level's effect.
    """
    if not (lost := whole.independent & ~training.independent).any():
        return None
    free = training.factor.combinations.hi[:-1, :-1][lost].T
    about = scatter(replace(held, absorbed=None), training.gram, centred=True)[:-1, :-1]
    by_term = np.zeros_like(about)
    for span in coding.spans.values():
        by_term[np.ix_(span, span)] = about[np.ix_(span, span)]
    found, curvature = training.coefficients(), free.T @ by_term @ free
    sizes = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), np.inf))
    pull = free.T @ by_term @ found.scaled.hi / sizes
    step = np.linalg.lstsq(curvature / np.outer(sizes, sizes), -pull, rcond=1e-12)[0] / sizes
    return replace(found, scaled=found.scaled + DoubleDouble.of(free @ step))
