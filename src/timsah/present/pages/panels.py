"""The player's panels, as coordinates in an SVG, so that its script has nothing to compute."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from matplotlib.ticker import MaxNLocator

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import shorten
from timsah.present import scene

WIDTH, HEIGHT = 310, 230  # of the area inside the axes
_BOX = np.array([[-0.01, WIDTH + 0.01], [-0.01, HEIGHT + 0.01]])

Values: TypeAlias = Floats | Sequence[float]


def _plain(values: Floats) -> Floats:
    return values


@dataclass(frozen=True, eq=False)
class Axis:
    """A scale, with its labelled ticks."""

    label: str
    ends: tuple[float, float]
    ticks: Sequence[tuple[float, str]]
    transform: Callable[[Floats], Floats] = _plain

    @classmethod
    def linear(
        cls, label: str, values: Floats, margin: float = 0.05, whole: bool = False
    ) -> "Axis":
        """Wide enough for the values."""
        least, most = float(np.nanmin(values)), float(np.nanmax(values))
        room = margin * (most - least) if most > least else abs(most) / 10 or 1.0
        ends = least - room, most + room
        ticks = MaxNLocator(5 if max(map(abs, ends)) < 1e4 else 3, integer=whole).tick_values(*ends)
        digits = next(
            d for d in range(4, 18) if len({f"{t:.{d}g}" for t in ticks}) == len(ticks) or d == 17
        )
        named = [
            (t, f"{t + 0.0:.{digits}g}" if abs(t) > 1e-12 * (ends[1] - ends[0]) else "0")
            for t in ticks
        ]
        return cls(shorten(label, 40), ends, named)

    @classmethod
    def logarithmic(cls, label: str, least: float, most: float, offset: float = 0.0) -> "Axis":
        """With an offset of 1, it can show 0."""
        low, high = math.log10(least + offset), math.log10(most + offset)
        powers = range(math.ceil(low), math.floor(high) + 1)
        if len(powers) < 2:
            return cls.linear(label, np.array([least, most]))
        ticks = [(10.0**k, f"{10.0**k:g}") for k in powers[:: len(powers) // 6 + 1]]
        return cls(label, (least, most), ticks, lambda v: np.log10(np.maximum(v + offset, 1e-300)))

    def shares(self, values: Floats | Sequence[float]) -> Floats:
        """From 0 at one end to 1 at the other."""
        low, high = self.transform(np.array(self.ends))
        with np.errstate(all="ignore"):
            return np.asarray((self.transform(np.asarray(values, float)) - low) / (high - low))

    def marks(self, length: int) -> list[tuple[float, str]]:
        """Where each tick lies along the axis, and its text."""
        shares = self.shares([value for value, _ in self.ticks])
        each = zip(shares, self.ticks, strict=True)
        return [
            (round(s * length, 1), text.replace("-", "\u2212"))
            for s, (_, text) in each
            if 0 <= s <= 1
        ]


@dataclass
class Frame:
    """What changes at one step, as SVG paths. The `trail` adds to those of the frames before."""

    trail: str
    now: str
    outside: bool  # whether the run is off the chart
    members: str = ""


def _point(pixels: Floats) -> str:
    return ",".join(f"{value:.1f}".removesuffix(".0") for value in pixels)


@dataclass(eq=False)
class Panel:
    """A pair of axes, the background that does not change, and the frames."""

    name: str
    x: Axis
    y: Axis
    shapes: list[tuple[str, str]] = field(default_factory=list)  # a class and an SVG path
    frames: list[Frame] = field(default_factory=list)

    def _pixels(self, x: Values, y: Values) -> Floats:
        with np.errstate(over="ignore"):
            return np.column_stack([self.x.shares(x) * WIDTH, (1 - self.y.shares(y)) * HEIGHT])

    def line(self, x: Values, y: Values) -> str:
        """The parts of a line through the points that lie within the axes."""
        points = self._pixels(x, y)
        points = points[~np.isnan(points).any(axis=1)]
        if len(points) > 2 and _is_straight(points):
            points = points[[0, -1]]
        enters, leaves, shown = scene.clipped(points, _BOX)
        parts, last = [], ""
        for start, end in zip(map(_point, enters[shown]), map(_point, leaves[shown]), strict=True):
            parts.append(f"M{start}" * (start != last) + f"L{end}" * (end != start))
            last = end
        return "".join(parts)

    def dots(self, x: Values, y: Values) -> str:
        """The points that lie within the axes, as lines of no length with round ends."""
        points = self._pixels(x, y)
        inside = ((points >= _BOX[:, 0]) & (points <= _BOX[:, 1])).all(axis=1)
        return "".join(f"M{_point(point)}h0" for point in points[inside])

    def marks(self, x: Values, y: Values, rows: Integers) -> Iterator[tuple[str, bool]]:
        """A dot at each of these rows of a path; or if outside, a cross where it left, and True."""
        path = np.nan_to_num(self._pixels(x, y))
        for row in rows:
            point, outside = scene.brought_in(path[: row + 1], _BOX)
            yield f"M{_point(point)}" + ("m-6,-6l12,12m0,-12l-12,12" if outside else "h0"), outside

    def draw(self, kind: str, x: Values, y: Values, whole: bool = False) -> None:
        """Add a line to the background. One that is to be filled must stay `whole`."""
        closed = "M" + "L".join(map(_point, self._pixels(x, y))) if whole else None
        self.shapes.append((kind, closed or self.line(x, y)))

    def dot(self, kind: str, x: Values, y: Values) -> None:
        """Add some points to the background."""
        self.shapes.append((kind, self.dots(x, y)))


def _is_straight(points: Floats) -> bool:
    """Whether they go from left to right along one line, to a fraction of a pixel."""
    x, y = points.T
    with np.errstate(all="ignore"):
        return bool(
            (np.diff(x) > 0).all() and np.abs(np.interp(x, x[[0, -1]], y[[0, -1]]) - y).max() < 0.05
        )
