"""The linear program of quantile regression, for rows that are written out.

    minimise over δ:  Σ ρ(r - z'δ) - pull'δ,   where ρ(u) = u (τ - [u < 0])

`pull` stands for rows that are left out because their residuals' signs are known. The dual gives
each row a multiplier a in [τ - 1, τ], with Σ a z + pull = 0: τ above the fit, and τ - 1 below.
"""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats


@dataclass(frozen=True, eq=False)
class Outside:
    """The rows that are left out."""

    pull: Floats
    slack: float = 0.0  # the rounding of `pull`
    reach: float = 0.0  # if not 0, a way without end must be proved, and followed this far


@dataclass(frozen=True, eq=False)
class Program:
    """Rows are already times their weights."""

    z: Floats  # a row for each coordinate, and a column for each row of data
    r: Floats
    tau: float
    outside: Outside
    tie: Floats | float = 0.0  # a residual under this is only the data's rounding

    @functools.cached_property
    def lengths(self) -> Floats:
        """Of each row's z."""
        return np.asarray(np.sqrt(np.einsum("ji,ji->i", self.z, self.z)))


def multipliers(residuals: Floats, tau: float) -> Floats:
    """Each row's, from its sign."""
    return np.asarray(tau - (residuals < 0))


def check_loss(residuals: Floats, tau: float) -> Floats:
    """ρ, for each row."""
    return residuals * multipliers(residuals, tau)


def typical_size(values: Floats) -> float:
    """The median size of those that are not 0, which no outlier moves; 0 if all are."""
    sizes = np.abs(values[:: len(values) // 2000 + 1])
    sizes = np.sort(sizes[sizes > 0] if sizes.any() else np.abs(values[values != 0]))
    return float(sizes[len(sizes) // 2]) if len(sizes) else 0.0
