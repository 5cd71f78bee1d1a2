"""The printouts that have a figure: marginal means, pairs, slopes, and Box and Cox's power."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

from timsah.api.calls import public
from timsah.inference.boxcox import BoxCox
from timsah.inference.coefficients import table_of
from timsah.inference.marginal.tables import Marginal
from timsah.matrix.model import Model
from timsah.present.text.marginal import boxcox_blocks, marginal_blocks
from timsah.present.text.printout import Printout

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.present.figures.canvas import Look


@public
@dataclass(frozen=True, eq=False, repr=False)
class Plottable(Printout):
    """A printout that can also be drawn."""

    _found: Marginal | BoxCox = field(kw_only=True)

    def plot(self, *, ax: "Axes | None" = None, **look: "Unpack[Look]") -> "Figure":
        """The estimates with their intervals; for `boxcox`, the likelihood of each power."""
        from timsah.present.figures.marginal import boxcox_figure, marginal_figure

        if isinstance(self._found, BoxCox):
            return boxcox_figure(self._found, ax, look)
        return marginal_figure(self._found, ax, look)


def marginal_printout(found: Marginal) -> Plottable:
    """Of means, pairs or slopes."""
    return Plottable(found.table, marginal_blocks(found), _found=found)


def boxcox_printout(model: Model, found: BoxCox) -> Plottable:
    """Of a power."""
    table = table_of({"power": found.power, "conf_low": found.low, "conf_high": found.high})
    return Plottable(table, boxcox_blocks(model, found), _found=found)
