"""`load`, which gives whichever kind of result was saved, and imports only that estimator."""

from collections.abc import Callable
from typing import Any

from timsah.api.calls import public
from timsah.api.fit import Fit
from timsah.base.writing import PathLike
from timsah.storage import document, fits


def _robust_fit(saved: dict[str, Any]) -> Any:
    from timsah.api.robust import RobustFit
    from timsah.storage.robust import read_robust

    return RobustFit(*read_robust(saved))


def _quantile_fits(saved: dict[str, Any]) -> Any:
    from timsah.api.quantile import quantile_result
    from timsah.storage.robust import read_quantiles

    return quantile_result(*read_quantiles(saved))


def _penalised_fit(saved: dict[str, Any]) -> Any:
    from timsah.api.penalised import PenalisedFit
    from timsah.storage.penalised import read_penalised

    return PenalisedFit(read_penalised(saved))


READERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "lm": lambda saved: Fit(*fits.read_fit(saved)),
    "rlm": _robust_fit,
    "rq": _quantile_fits,
    "lasso": _penalised_fit,
}


@public
def load(path: PathLike) -> Any:
    """Read a result that its `save` wrote. It has everything but its rows."""
    return document.load(path, READERS)
