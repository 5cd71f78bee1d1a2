"""Functions that compare fits, or choose among them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from timsah.api.calls import public
from timsah.api.fit import Fit, with_errors
from timsah.api.quantile import QuantileFits
from timsah.api.responses import Fits
from timsah.api.result import Presented
from timsah.base.errors import TimsahError, require_count, require_fraction
from timsah.inference.anova import nested
from timsah.inference.covariance.choice import Choice
from timsah.inference.selection import stepwise
from timsah.present.text.analysis import nested_printout
from timsah.present.text.comparison import Choices, Comparison, comparison
from timsah.present.text.printout import Printout


def _require(fits: Sequence[object], function: str, kind: Any, makers: str) -> None:
    if not fits or not all(isinstance(fit, kind) for fit in fits):
        raise TimsahError(f"{function} takes results of {makers}, each as its own argument.")


@public
def anova(*fits: Fit) -> Printout:
    """F tests between nested models of the same rows, given from the smallest or the largest."""
    _require(fits, "anova", Fit, "lm()")
    for fit in fits:
        fit._model.require_no_instruments("anova()")
    if len(fits) == 1:
        return fits[0].anova()
    return nested_printout([fit._estimates for fit in fits], nested([fit._fit for fit in fits]))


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
    _require([fit], "step", Fit, "lm()")
    fit._model.require_no_instruments("step()")
    chosen = stepwise(fit._fit, scope, lower, direction, criterion)
    return with_errors(chosen, Choice.of(fit._covariance))


@public
def compare(
    *fits: Presented | QuantileFits | Fits,
    names: Sequence[str] | None = None,
    digits: int = 3,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    stars: Sequence[float] | None = None,
    caption: str = "",
) -> Comparison:
    """Models side by side, with errors, stars, N and how well each fits. Its `save` writes a file.

    `keep` and `drop` name coefficients or whole terms, and `keep` also orders them. `rename` maps
    coefficients to what the table calls them. `stars` are the levels that earn *, ** and so on.
    """
    _require(fits, "compare", Presented | QuantileFits | Fits, "lm(), lasso(), rlm() or rq()")
    each = [column for fit in fits for column in fit._compared()]
    require_count("digits", digits, 1)
    for level in stars if stars is not None else ():
        require_fraction("Each of stars", level, 0.05)
    if names is not None and len(names) != len(each):
        raise TimsahError(f"There are {len(each)} models. Give one name for each.")
    labels = [f"({k + 1})" for k in range(len(each))] if names is None else list(map(str, names))
    return comparison(
        each, labels, Choices(min(digits, 17), keep, drop, rename or {}, stars, caption)
    )
