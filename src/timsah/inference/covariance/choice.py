"""From the options `vcov` and `cluster` to a kind of covariance. A new one for `lm` goes here."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.errors import Caution, TimsahError, listing, require_choice, require_count, warn_of
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.classical import classical, robust
from timsah.inference.covariance.covariance import POWERS, SERIAL, Covariance
from timsah.inference.instruments import LEAST_STRENGTH, strengths
from timsah.matrix.model import Model

_MEANT = {
    "robust hetero": "HC1",
    "nonrobust iid": "classical",
    "hac newey_west neweywest newey nw": "NW",
    "driscoll_kraay driscollkraay dk": "DK",
}


@dataclass(frozen=True)
class Choice:
    """The options that choose a covariance. One that does not exist is refused at once."""

    vcov: str = "classical"
    cluster: str | None = None
    lags: int | None = None

    def __post_init__(self) -> None:
        vcov = self.vcov
        if vcov.lower() in ("cluster", "clustered", "crv1", "twoway"):
            raise TimsahError("For clustered errors, leave out vcov and give cluster='firm'.")
        for spellings, meant in _MEANT.items():
            if vcov != meant and vcov.lower() in spellings.split():
                raise TimsahError(f"vcov cannot be {vcov!r}. Write vcov={meant!r}.")
        require_choice("vcov", vcov, ("classical", *POWERS, *SERIAL))
        if self.cluster is not None and (POWERS.get(vcov) or vcov in SERIAL):
            raise TimsahError(
                f"vcov={vcov!r} cannot be clustered. Give cluster alone, or with 'HC0'."
            )
        if self.lags is not None:
            require_count("lags", self.lags, 0)
            if vcov not in SERIAL:
                raise TimsahError("lags is for vcov='NW' or 'DK'. For a lagged term, write lag(x).")

    @classmethod
    def of(cls, covariance: Covariance) -> "Choice":
        """What was asked for."""
        details = covariance.label.details
        lags = None if details.get("is_default") else details.get("lags")
        return cls(details["kind"], details.get("name"), lags)


def error_cautions(model: Model, covariance: Covariance) -> Iterator[Caution]:
    """Which robust errors are NaN or were mended, and which instruments are weak."""
    if covariance.label.details.get("mended"):
        message = (
            "The clustered covariance was not positive semi-definite, as happens with few "
            "clusters. As in fixest, its negative eigenvalues were raised to 0."
        )
        yield Caution("mended", message, {})
    if weak := [each.name for each in covariance.strengths if each.statistic < LEAST_STRENGTH]:
        message = (
            f"The instruments are weak for {listing(weak)}: the first stage's F is below "
            f"{LEAST_STRENGTH}. The estimates lean towards least squares', and the intervals are "
            "too narrow."
        )
        yield Caution("weak", message, {"name": listing(weak)})
    kind = covariance.label.details.get("kind", "")
    if (
        POWERS.get(kind)
        and covariance.df > 0
        and np.isnan(covariance.matrix.scaled_variances).any()
    ):
        message = f"Some rows have leverage 1, so {kind} errors are NaN. Use HC1."
        yield Caution("pinned_errors", message, {"kind": kind})
    if names := list(itertools.compress(model.names, covariance.only_rounding)):
        cause = (
            "the model fits each cluster's own mean, so the residuals cancel within it. Cluster "
            "at another level, or use vcov='HC1'"
            if covariance.label.phrase == "clustered"
            else "the rows that determine it are fitted exactly. Use classical errors, or more rows"
        )
        message = f"The robust error of {listing(names, 5)} is NaN: {cause}."
        yield Caution("only_rounding", message, {"name": listing(names, 5)})


def _sandwich(fit: LeastSquares, choice: Choice) -> Covariance:
    from timsah.inference.covariance import serial
    from timsah.inference.covariance.clustered import clustered
    from timsah.inference.covariance.equations import Equations
    from timsah.inference.covariance.heteroskedastic import heteroskedastic

    equations = Equations.of(fit)
    if choice.cluster is not None:
        (own, *stages), label = clustered(equations, choice.vcov, choice.cluster)
    elif choice.vcov in SERIAL:
        (own, *stages), label = serial.serial(equations, choice.vcov, choice.lags)
    else:
        (own, *stages), label = heteroskedastic(equations, choice.vcov)
    found = robust(fit, own, label)
    return replace(found, strengths=strengths(fit, stages, found.df if choice.cluster else None))


def covariance_of(fit: LeastSquares, choice: Choice) -> Covariance:
    """The covariance asked for."""
    is_classical = choice.cluster is None and choice.vcov == "classical"
    found = classical(fit) if is_classical else _sandwich(fit, choice)
    if found.floor or found.strengths:
        warn_of(error_cautions(fit.model, found))
    return found
