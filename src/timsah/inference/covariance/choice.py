"""From the options `vcov` and `cluster` to a kind of covariance. A new one for `lm` goes here."""

import itertools

from timsah.base.errors import TimsahError, listing, require_choice, warn
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.classical import classical
from timsah.inference.covariance.clustered import clustered
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.covariance.heteroskedastic import POWERS, heteroskedastic
from timsah.matrix.model import Model


def check_choice(vcov: str, cluster: str | None) -> None:
    """Refuse a covariance that does not exist, before any row is read."""
    require_choice("vcov", vcov, ("classical", *POWERS))
    if cluster is not None and POWERS.get(vcov):
        raise TimsahError(f"vcov={vcov!r} cannot be clustered. Give cluster alone, or with 'HC0'.")


def choice_of(covariance: Covariance) -> tuple[str, str | None]:
    """The `vcov` and `cluster` that were asked for."""
    return covariance.label.details["kind"], covariance.label.details.get("name")


def rounding_note(model: Model, covariance: Covariance) -> str | None:
    """Says which errors are NaN because they are only rounding, and why."""
    if not (names := list(itertools.compress(model.names, covariance.only_rounding[model.shown]))):
        return None
    cause = (
        "the model fits each cluster's own mean, so the residuals cancel within it. Cluster at "
        "another level, or use vcov='HC1'"
        if covariance.label.phrase == "clustered"
        else "the rows that determine it are fitted exactly. Use classical errors, or more rows"
    )
    return f"The robust error of {listing(names, 5)} is NaN: {cause}."


def covariance_of(fit: LeastSquares, vcov: str, cluster: str | None) -> Covariance:
    """The covariance asked for."""
    if cluster is None and vcov == "classical":
        return classical(fit)
    found = heteroskedastic(fit, vcov) if cluster is None else clustered(fit, vcov, cluster)
    if note := rounding_note(fit.model, found):
        warn(note)
    return found
