"""The scale of residuals: their exact median size, over that of a standard normal's."""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.expressions.quantiles import MOST_KEPT
from timsah.matrix.model import Model
from timsah.matrix.passes import row_quantiles, scan
from timsah.matrix.predictor import LinearPredictor, Residuals

NORMAL_MEDIAN = 0.6745  # rounded as MASS has it, so that the scales agree
PURPOSE = "A robust fit"


def sizes_of(residuals: Residuals) -> Floats:
    """|r| √w; NaN in the rows that do not count."""
    sizes = np.abs(residuals.weighted)
    if residuals.frame.weights is not None:
        sizes[residuals.frame.weights == 0] = np.nan
    return sizes


def _middle(values: Floats, below: int, count: int) -> float | None:
    """The median of `count` values, from a run of them that has `below` others before it."""
    ranks = (count - 1) // 2 - below, count // 2 - below
    if ranks[0] < 0 or ranks[1] >= len(values):
        return None
    ordered = np.partition(values, ranks)
    return float(ordered[ranks[0]] / 2 + ordered[ranks[1]] / 2)


def scale_of(sizes: Floats) -> float:
    """Of sizes that are all at hand."""
    return (_middle(sizes, 0, len(sizes)) or 0.0) / NORMAL_MEDIAN


def scanned_scale(model: Model, predictor: LinearPredictor) -> float:
    """With passes of its own."""
    run = functools.partial(scan, model, predictor, purpose=PURPOSE)
    return float(row_quantiles(run, sizes_of, [0.5])[0]) / NORMAL_MEDIAN


@dataclass(frozen=True, eq=False)
class Window:
    """The sizes near an expected median, so that a pass that is made anyway finds the exact one."""

    below: int
    inside: tuple[Floats, ...] | None  # None once they are too many

    @classmethod
    def of(cls, sizes: Floats, scale: float, margin: float) -> "Window":
        """For a scale that is within a share `margin` of this one."""
        lower = sizes < NORMAL_MEDIAN * scale * (1 - margin)
        inside = (sizes <= NORMAL_MEDIAN * scale * (1 + margin)) ^ lower
        return cls(int(np.count_nonzero(lower)), (sizes[inside],))

    def merge(self, other: "Window") -> "Window":
        """Of the rows of both."""
        both = self.inside and other.inside and self.inside + other.inside
        fits = both and sum(map(len, both)) <= MOST_KEPT
        return Window(self.below + other.below, both if fits else None)

    def scale(self, count: int) -> float | None:
        """Of `count` rows; None if the window missed their median."""
        middle = _middle(np.concatenate(self.inside), self.below, count) if self.inside else None
        return None if middle is None else middle / NORMAL_MEDIAN
