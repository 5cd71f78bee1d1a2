"""The player's panels, as coordinates in an SVG, so that its script has nothing to compute."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.ticker import MaxNLocator

from timsah.base.arrays import Floats
from timsah.base.errors import shorten

WIDTH, HEIGHT = 310, 230  # of the area inside the axes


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
        """From 0 at one end to 1 at the other. What lies far outside is brought nearer."""
        low, high = self.transform(np.array(self.ends))
        with np.errstate(all="ignore"):
            return np.asarray(
                np.clip((self.transform(np.asarray(values, float)) - low) / (high - low), -999, 999)
            )

    def marks(self, length: int) -> list[tuple[float, str]]:
        """Where each tick lies along the axis, and its text."""
        shares = self.shares([value for value, _ in self.ticks])
        each = zip(shares, self.ticks, strict=True)
        return [
            (round(s * length, 1), text.replace("-", "\u2212"))
            for s, (_, text) in each
            if 0 <= s <= 1
        ]


@dataclass(eq=False)
class Panel:
    """A pair of axes, and the background that does not change from step to step."""

    name: str
    x: Axis
    y: Axis
    shapes: list[tuple[str, str]] = field(default_factory=list)  # a class and an SVG path

    def points(self, x: Floats | Sequence[float], y: Floats | Sequence[float]) -> list[str]:
        """Each known point as "x,y"."""
        across, up = self.x.shares(x) * WIDTH, (1 - self.y.shares(y)) * HEIGHT
        return [f"{a:.1f},{b:.1f}" for a, b in zip(across, up, strict=True) if a + b == a + b]

    def draw(self, kind: str, x: Floats | Sequence[float], y: Floats | Sequence[float]) -> None:
        """Add a line through the points."""
        self.shapes.append((kind, "M" + "L".join(self.points(x, y))))

    def dot(self, kind: str, x: Floats | Sequence[float], y: Floats | Sequence[float]) -> None:
        """Add the points themselves, as lines of no length with round ends."""
        self.shapes.append((kind, "".join(f"M{point}h0" for point in self.points(x, y))))
