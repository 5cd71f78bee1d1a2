"""Linear regression with R's formulas, answers and printout.

Each public name is imported when first used, so that `import timsah` loads nothing heavy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from timsah.errors import TimsahError, TimsahWarning
from timsah.version import __version__

if TYPE_CHECKING:
    from timsah import datasets
    from timsah.choosing import anova, compare, step
    from timsah.descents import Descent, descend, plot_descents
    from timsah.fit import Fit, lm, load
    from timsah.groups import GroupFits, lm_by
    from timsah.present.comparison import Comparison
    from timsah.present.printout import Printout
    from timsah.sources.opening import Table, read

__all__ = [
    "Comparison",
    "Descent",
    "Fit",
    "GroupFits",
    "Printout",
    "Table",
    "TimsahError",
    "TimsahWarning",
    "__version__",
    "anova",
    "compare",
    "datasets",
    "descend",
    "lm",
    "lm_by",
    "load",
    "plot_descents",
    "read",
    "step",
]

_HOMES = {
    "Fit": "fit",
    "lm": "fit",
    "lm_by": "groups",
    "GroupFits": "groups",
    "load": "fit",
    "read": "sources.opening",
    "Table": "sources.opening",
    "anova": "choosing",
    "compare": "choosing",
    "step": "choosing",
    "Comparison": "present.comparison",
    "Descent": "descents",
    "descend": "descents",
    "plot_descents": "descents",
    "Printout": "present.printout",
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
