"""`load`, which gives whichever kind of result was saved."""

from collections.abc import Callable
from typing import Any

from timsah.api.calls import public
from timsah.api.fit import Fit
from timsah.api.quantile import quantile_result
from timsah.api.robust import RobustFit
from timsah.base.writing import PathLike
from timsah.storage import document, fits, robust

READERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "lm": lambda saved: Fit(*fits.read_fit(saved)),
    "rlm": lambda saved: RobustFit(*robust.read_robust(saved)),
    "rq": lambda saved: quantile_result(*robust.read_quantiles(saved)),
}


@public
def load(path: PathLike) -> Any:
    """Read a result that its `save` wrote. It has everything but its rows."""
    return document.load(path, READERS)
