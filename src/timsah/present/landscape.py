"""The cost over one or two coordinates, for a figure or a page to draw."""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.descent.cost import QuadraticCost
from timsah.estimators.descent.row_costs import Cost

_GRID, _RINGS = 91, 9


@dataclass(frozen=True, eq=False)
class Landscape:
    """The coefficients at a place are `origin + basis @ place`."""

    cost: Cost
    origin: Floats
    basis: Floats
    names: list[str]
    centre: Floats  # the lowest place that is known
    is_minimum: bool  # whether no place is lower
    limits: Floats  # a row of (least, most) for each coordinate

    @staticmethod
    def limits_around(centre: Floats, seen: Floats, shape: Floats | None = None) -> Floats:
        """Wide enough for the places in `seen`; with a `shape`, the sides keep its proportions."""
        reach = np.abs(seen - centre).max(axis=0)
        reach = reach if shape is None else shape * (reach / shape).max()
        reach = 1.1 * np.where(reach > 0, reach, np.maximum(np.abs(centre), 1e-3))
        return np.asarray(centre[:, None] + np.outer(reach, [-1, 1]))

    def heights(self, places: Floats) -> Floats:
        """The cost, for each place along the last axis."""
        return self.cost.sketched(self.origin + places @ self.basis.T)

    def table(self, count: int) -> tuple[list[Floats], Floats]:
        """A grid of each coordinate, and the cost there."""
        grids = list(np.meshgrid(*(np.linspace(low, high, count) for low, high in self.limits)))
        return grids, self.heights(np.stack(grids, axis=-1))

    @functools.cached_property
    def _root(self) -> Floats:
        return QuadraticCost(self.cost.fit).root @ self.basis

    def _ellipses(self) -> list[Floats]:
        """Exactly, since a grid would miss a thin valley."""
        spans = np.ptp(self.limits, axis=1)
        _, sizes, turn = np.linalg.svd(self._root * spans, full_matrices=False)
        sizes = np.maximum(sizes, 1e-6 * sizes[0] + 1e-300)
        outer = np.sqrt(2 * max(self.table(2)[1].max() - self.heights(self.centre), 0))
        angles = np.linspace(0, 2 * np.pi, 241)
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) / sizes @ turn * spans
        return [self.centre + circle * outer * 0.56**k for k in np.arange(_RINGS) + 0.3]

    def _traced(self) -> list[Floats]:
        """On a grid that follows the squared cost's valley, and is finest along its floor."""
        from contourpy import contour_generator

        (left, right), (bottom, top) = self.limits
        x, (across, up) = np.linspace(left, right, _GRID), self._root.T
        floor = self.centre[1] - (x - self.centre[0]) * (across @ up / (up @ up or 1.0))
        floor, shares = np.clip(floor, bottom, top), np.linspace(-1, 1, _GRID)[:, None]
        y = floor + np.sinh(2.5 * shares) / np.sinh(2.5) * np.where(
            shares < 0, floor - bottom, top - floor
        )
        x = np.broadcast_to(x, y.shape)
        heights = np.ma.masked_invalid(self.heights(np.stack([x, y], axis=-1)))
        if not heights.count():
            return []
        levels = np.unique(
            np.quantile(heights.compressed(), np.linspace(0.08, 0.95, _RINGS + 2) ** 2)
        )
        tracer = contour_generator(x, y, heights, line_type="Separate")
        return [np.asarray(line) for level in levels for line in tracer.lines(level)]

    def contours(self) -> list[Floats]:
        """Lines of equal cost over two coordinates."""
        return self._ellipses() if self.is_bowl else self._traced()

    @property
    def is_bowl(self) -> bool:
        """Whether its contours are ellipses, which can be filled."""
        return isinstance(self.cost, QuadraticCost)
