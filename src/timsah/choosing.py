"""Functions that compare fits, or choose among them."""

from collections.abc import Sequence
from typing import Literal

from timsah.calls import public
from timsah.errors import TimsahError, require_count
from timsah.fit import Fit, with_errors_of
from timsah.inference.anova import nested
from timsah.inference.covariance import Estimates
from timsah.inference.selection import stepwise
from timsah.present.analysis import nested_printout
from timsah.present.comparison import Comparison, comparison
from timsah.present.printout import Printout


def _estimates(fits: Sequence[Fit], function: str) -> list[Estimates]:
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise TimsahError(f"{function} takes results of lm(), each as its own argument.")
    return [fit._estimates for fit in fits]


@public
def anova(*fits: Fit) -> Printout:
    """F tests between nested models of the same rows, given from the smallest or the largest."""
    each = _estimates(fits, "anova")
    if len(fits) == 1:
        return fits[0].anova()
    return nested_printout(each, nested([estimates.model for estimates in each]))


@public
def step(
    fit: Fit,
    scope: str | None = None,
    *,
    lower: str | None = None,
    direction: Literal["backward", "forward", "both"] | None = None,
    criterion: Literal["AIC", "BIC"] = "AIC",
) -> Fit:
    """Drop or add one term at a time while that lowers the criterion, and give the chosen fit.

    `scope` is the largest model to consider and `lower` the smallest, as in `"~ . + age"`. The
    direction is backward, or both if there is a scope. Every model is judged on the same rows.
    """
    [estimates] = _estimates([fit], "step")
    return with_errors_of(estimates, stepwise(estimates.model, scope, lower, direction, criterion))


@public
def compare(*fits: Fit, names: Sequence[str] | None = None, digits: int = 3) -> Comparison:
    """Models side by side, with errors, stars, N and R-squared."""
    each = _estimates(fits, "compare")
    require_count("digits", digits, 1)
    if names is not None and len(names) != len(fits):
        raise TimsahError(f"There are {len(fits)} models. Give one name for each.")
    labels = list(map(str, names or (f"({k + 1})" for k in range(len(fits)))))
    return comparison(each, labels, min(digits, 17))
