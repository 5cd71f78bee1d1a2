"""Linear regression with R's formulas, answers and printout.

Each public name is imported when first used, so that `import timsah` loads nothing heavy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from timsah.base.errors import TimsahError, TimsahWarning
from timsah.base.version import __version__

if TYPE_CHECKING:
    from timsah import datasets
    from timsah.api.choosing import anova, compare, step
    from timsah.api.descents import Descent, descend, plot_descents
    from timsah.api.fit import Fit, lm
    from timsah.api.groups import GroupFits, lm_by
    from timsah.api.loading import load
    from timsah.api.marginal import Plottable
    from timsah.api.penalised import PenalisedFit, lasso, ridge
    from timsah.api.quantile import QuantileFit, QuantileFits, rq
    from timsah.api.reading import Table, read
    from timsah.api.responses import Fits
    from timsah.api.robust import RobustFit, rlm
    from timsah.api.rolling import RollingFits, rolling
    from timsah.api.validating import Validation, cross_validate
    from timsah.present.text.comparison import Comparison
    from timsah.present.text.printout import Printout

__all__ = [
    "Comparison",
    "Descent",
    "Fit",
    "Fits",
    "GroupFits",
    "PenalisedFit",
    "Plottable",
    "Printout",
    "QuantileFit",
    "QuantileFits",
    "RobustFit",
    "RollingFits",
    "Table",
    "TimsahError",
    "TimsahWarning",
    "Validation",
    "__version__",
    "anova",
    "compare",
    "cross_validate",
    "datasets",
    "descend",
    "lasso",
    "lm",
    "lm_by",
    "load",
    "plot_descents",
    "read",
    "ridge",
    "rlm",
    "rolling",
    "rq",
    "step",
]

_HOMES = {
    "Fit": "api.fit",
    "lm": "api.fit",
    "lasso": "api.penalised",
    "ridge": "api.penalised",
    "PenalisedFit": "api.penalised",
    "cross_validate": "api.validating",
    "Validation": "api.validating",
    "Fits": "api.responses",
    "Plottable": "api.marginal",
    "lm_by": "api.groups",
    "GroupFits": "api.groups",
    "rlm": "api.robust",
    "RobustFit": "api.robust",
    "rq": "api.quantile",
    "QuantileFit": "api.quantile",
    "QuantileFits": "api.quantile",
    "rolling": "api.rolling",
    "RollingFits": "api.rolling",
    "load": "api.loading",
    "read": "api.reading",
    "Table": "api.reading",
    "anova": "api.choosing",
    "compare": "api.choosing",
    "step": "api.choosing",
    "Comparison": "present.text.comparison",
    "Descent": "api.descents",
    "descend": "api.descents",
    "plot_descents": "api.descents",
    "Printout": "present.text.printout",
    "datasets": "datasets",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'timsah' has no attribute {name!r}")
    home = importlib.import_module(f"timsah.{_HOMES[name]}")
    globals()[name] = home if name == _HOMES[name] else getattr(home, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
