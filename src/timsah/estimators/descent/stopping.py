"""When a descent stops.

Where the exact minimum is known, the rule is the *excess* of the cost over it. For the squared
cost and a response of variance 2:

    method         stops at an excess of          counts as converged up to
    batch          2e-18                          2e-11
    stochastic     0.5% of the least cost         1% of it, since its steps are noisy
    a search       0.01% of the least cost        1% of it

The absolute and Huber costs take those shares of a typical row's loss, which outliers do not swell.
To each is added what rounding alone leaves, which grows with the Hessian's condition number.

A search also stops once it makes no progress, and with no known minimum that is all there is.
"""

import math
import sys
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.estimators.descent.problem import Problem
from timsah.estimators.descent.row_costs import Convex
from timsah.estimators.descent.settings import Settings
from timsah.matrix.scaling import Coefficients

STOPPING_EXCESS = 1e-18  # the fitted values then agree with the exact ones to about 9 digits
CONVERGED_EXCESS = 1e-11  # and here to about 5
NOISY_EXCESS, FINE_EXCESS = 0.01, 1e-4  # of the least cost
# The excess left by an error of 100 ulps in β, as a share of its weighted squares.
ROUNDING_EXCESS = 1e-28
WORST_CONDITION = 1e8  # past this, a descent is too slow for rounding to be what stops it
# As shares of the fitted values: a residual that only rounding leaves, and one to settle for then.
_EXACT, _NEGLIGIBLE = 1e-14, 1e-8
PROGRESS = 1e-4  # a smaller share of the cost is no progress


def nearness(problem: Problem, settings: Settings) -> tuple[float, float]:
    """How far above the least cost a descent stops, and how far it still counts as converged."""
    if problem.best is None or problem.least is None:
        return -math.inf, -math.inf
    cost, least = problem.cost, problem.least
    if isinstance(cost, Convex):
        least, rounding = _typical_loss(cost, problem.best, least)
    else:
        variance = float(np.square(cost.model.gram.response_spread(centred=True)))
        size = float(np.square(problem.position(problem.best)) @ problem.hessian.diagonal())
        condition = min(problem.condition_number, WORST_CONDITION)
        rounding = ROUNDING_EXCESS * condition * size + sys.float_info.min
        if not (settings.stochastic or settings.searches):
            enough, near = STOPPING_EXCESS * variance, CONVERGED_EXCESS * variance
            return enough + rounding, near + 100 * rounding
        rounding += sys.float_info.epsilon * variance
    share = NOISY_EXCESS / 2 if settings.stochastic else FINE_EXCESS
    return share * least + rounding, NOISY_EXCESS * least + rounding


def _typical_loss(cost: Convex, best: Floats, least: float) -> tuple[float, float]:
    """A typical row's at the minimum, and that of a residual that is as good as 0."""
    gram = cost.model.gram
    coefficients = Coefficients.of(best, gram.scaling)
    negligible = _NEGLIGIBLE * gram.fitted_spread(coefficients)
    typical = min(least, cost.typical(best))
    terms = _EXACT * gram.reach(coefficients)
    size = negligible if least < 2 * cost.loss_of(terms) else terms
    rounding = cost.loss_of(size)
    if sys.float_info.epsilon * least > FINE_EXCESS * typical + rounding:
        raise TimsahError(
            "Some outliers are so large that this cost, in 16 digits, cannot tell one line from "
            "another. Leave them out with subset, or use rq() or rlm()."
        )
    return typical, rounding


@dataclass
class Patience:
    """Notices that some steps have gone by with no progress."""

    steps: int
    record: float = math.inf
    idle: int = 0

    def runs_out(self, cost: float) -> bool:
        """Given the latest cost."""
        self.idle += 1
        if cost + PROGRESS * abs(cost) < self.record:
            self.record, self.idle = cost, 0
        return self.idle >= self.steps
