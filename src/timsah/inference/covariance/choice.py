"""From the options `vcov` and `cluster` to a kind of covariance. A new one for `lm` goes here."""

import itertools
from collections.abc import Iterator

import numpy as np

from timsah.base.errors import Caution, TimsahError, listing, require_choice, warn_of
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.classical import classical
from timsah.inference.covariance.clustered import clustered
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.covariance.heteroskedastic import POWERS, heteroskedastic
from timsah.matrix.model import Model


def check_choice(vcov: str, cluster: str | None) -> None:
    """Refuse a covariance that does not exist, before any row is read."""
    if vcov.lower() in ("cluster", "clustered", "crv1"):
        raise TimsahError("For clustered errors, leave out vcov and give cluster='firm'.")
    if meant := {
        "robust": "HC1",
        "hetero": "HC1",
        "nonrobust": "classical",
        "iid": "classical",
    }.get(vcov):
        raise TimsahError(f"vcov cannot be {vcov!r}. Write vcov={meant!r}.")
    require_choice("vcov", vcov, ("classical", *POWERS))
    if cluster is not None and POWERS.get(vcov):
        raise TimsahError(f"vcov={vcov!r} cannot be clustered. Give cluster alone, or with 'HC0'.")


def choice_of(covariance: Covariance) -> tuple[str, str | None]:
    """The `vcov` and `cluster` that were asked for."""
    return covariance.label.details["kind"], covariance.label.details.get("name")


def error_cautions(model: Model, covariance: Covariance) -> Iterator[Caution]:
    """Which robust errors are NaN, and why."""
    kind = covariance.label.details.get("kind", "")
    if (
        POWERS.get(kind)
        and covariance.df > 0
        and np.isnan(covariance.matrix.scaled_variances).any()
    ):
        message = f"Some rows have leverage 1, so {kind} errors are NaN. Use HC1."
        yield Caution("pinned_errors", message, {"kind": kind})
    if names := list(itertools.compress(model.names, covariance.only_rounding[model.shown])):
        cause = (
            "the model fits each cluster's own mean, so the residuals cancel within it. Cluster "
            "at another level, or use vcov='HC1'"
            if covariance.label.phrase == "clustered"
            else "the rows that determine it are fitted exactly. Use classical errors, or more rows"
        )
        message = f"The robust error of {listing(names, 5)} is NaN: {cause}."
        yield Caution("only_rounding", message, {"name": listing(names, 5)})


def covariance_of(fit: LeastSquares, vcov: str, cluster: str | None) -> Covariance:
    """The covariance asked for."""
    if cluster is None and vcov == "classical":
        return classical(fit)
    found = heteroskedastic(fit, vcov) if cluster is None else clustered(fit, vcov, cluster)
    warn_of(error_cautions(fit.model, found))
    return found
