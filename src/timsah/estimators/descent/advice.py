"""What to tell the user about a descent that diverged, crawled or gave up."""

import decimal
import math

import numpy as np

from timsah.base.errors import TimsahError, warn
from timsah.estimators.descent.loop import Run
from timsah.estimators.descent.row_costs import Convex

_NARROW = 100  # a condition number that makes descent noticeably slow
_RECENT, _MANY_STEPS = 20, 1000
_ADVICE = {
    "scaled_badly": "The columns are badly scaled: {valley}, so descent is slow. Try scale=True.",
    "much_alike": "The columns are much alike: {valley}, so descent is slow. "
    "Try method='conjugate'.",
    "corners": "This cost's slope does not shrink near the minimum, so a fixed rate hops about it. "
    "Lower the rate, or leave it out to have it fall.",
}


def rounded_down(rate: float) -> str:
    """A largest rate, in five digits that still work when typed back."""
    return f"{float(decimal.Context(5, decimal.ROUND_DOWN).create_decimal(rate * (1 + 1e-12))):g}"


def obstacle(done: Run) -> str | None:
    """What made a descent slow, if that is known."""
    if done.diverged or done.settings.searches or (done.converged and done.steps[-1] < _MANY_STEPS):
        return None
    hops = isinstance(done.problem.cost, Convex) and (np.diff(done.costs[-_RECENT:]) > 0).any()
    if hops and done.settings.rate and not done.converged:
        return "corners"
    if done.problem.condition_number < _NARROW:
        return None
    return "scaled_badly" if done.problem.columns == "raw" else "much_alike"


def slowness(done: Run) -> str | None:
    """The same, as advice."""
    valley = f"the cost is {done.problem.condition_number:,.0f} times as curved one way as another"
    return (key := obstacle(done)) and _ADVICE[key].format(valley=valley)


def complain(done: Run) -> None:
    """Raise or warn about a descent that diverged or gave up."""
    settings = done.settings
    if settings.rate is not None and done.rate is None:
        warn(f"Method {settings.method!r} chooses the length of each step, so rate is not used.")
    if done.diverged and settings.searches:
        raise TimsahError(
            "The cost falls without end, so no line is the best. Make it grow with the residuals' "
            "size, as lambda r: abs(r).mean() does."
        )
    if done.diverged:
        limit = f"The largest rate that works is {rounded_down(done.stable_rate)}"
        message = (
            f"The rate {done.rate:g} diverges on these {done.problem.columns} columns. "
            f"{limit if math.isfinite(done.stable_rate) else 'Lower it'}; "
            "or leave rate out to have it chosen."
        )
        if settings.steps is None:
            raise TimsahError(message)
        warn(message)
    elif settings.steps is None and done.converged is False:
        advice = slowness(done) or "Try another rate, or leave it out to have it chosen."
        if done.rate is None:
            advice = f"Try another method{', or a larger population' * settings.searches}."
        warn(f"Descent gave up after {done.steps[-1]:,} steps, short of the minimum. {advice}")
