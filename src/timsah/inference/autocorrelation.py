"""The Durbin-Watson statistic, and its distribution when the errors are independent."""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.inference.distributions import normal_lower

EXACT_BELOW = 100  # rows, as in lmtest


@dataclass(frozen=True)
class Differences:
    """The sum of squared differences between neighbours in a run of numbers, and the run's ends."""

    squares: float
    ends: tuple[float, float] | None

    @classmethod
    def of(cls, values: Floats) -> "Differences":
        """Of one run."""
        return cls(
            np.square(np.diff(values)).sum(), (values[0], values[-1]) if len(values) else None
        )

    def merge(self, other: "Differences") -> "Differences":
        """Of this run followed by that one."""
        if self.ends is None or other.ends is None:
            return other if self.ends is None else self
        squares = self.squares + other.squares + (other.ends[0] - self.ends[1]) ** 2
        return Differences(squares, (self.ends[0], other.ends[1]))


def _below_zero(weights: Floats) -> float:
    """The chance that a weighted sum of squared normals is negative, by Imhof's integral."""
    step = 0.02
    scaled = np.exp(np.arange(-45, 80, step))[:, None] * weights
    heights = np.sin(np.arctan(scaled).sum(axis=1) / 2) * np.exp(
        -np.log1p(scaled**2).sum(axis=1) / 4
    )
    return float(np.clip(0.5 - heights.sum() * step / np.pi, 0, 1))


def durbin_watson_p(statistic: float, rows: int, basis: Floats | None) -> float:
    """The chance of so small a statistic. `basis` has orthonormal rows that span the design.

    Without it, the statistic is taken as normal about 2, which is its limit for many rows.
    """
    if basis is None:
        return float(normal_lower((statistic - 2) * np.sqrt(rows) / 2))
    df = rows - len(basis)
    if rows < EXACT_BELOW:
        steps = np.diff(np.eye(rows) - basis.T @ basis)
        return _below_zero(np.linalg.eigvalsh(steps @ steps.T)[rows - df :] - statistic)
    steps = np.diff(basis)
    crossed = steps @ steps.T
    bends = np.square(np.diff(steps, prepend=0, append=0)).sum()
    first = 2 * (rows - 1) - np.trace(crossed)
    second = 2 * (3 * rows - 4) - 2 * bends + np.square(crossed).sum()
    variance = 2 * (second - first * first / df) / (df * (df + 2))
    return float(normal_lower((statistic - first / df) / np.sqrt(variance)))
