"""The influence functions ψ(u) of a residual u that is measured in scales."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, require_choice


@dataclass(frozen=True)
class Psi(ABC):
    """Each method takes |u|, which may be infinite."""

    k: float
    name: ClassVar[str]
    usual_k: ClassVar[float]  # loses 5% of least squares' efficiency when the errors are normal
    is_convex: ClassVar[bool]  # if not, its loss may have several minima

    @abstractmethod
    def weights(self, sizes: Floats) -> Floats:
        """ψ(u) / u."""

    @abstractmethod
    def slopes(self, sizes: Floats) -> Floats:
        """ψ'(u)."""

    def influence(self, sizes: Floats) -> Floats:
        """|ψ(u)|, which is constant beyond k."""
        capped = np.minimum(sizes, self.k)
        return capped * self.weights(capped)


class Huber(Psi):
    """Squares within k, and absolute values beyond."""

    name, usual_k, is_convex = "huber", 1.345, True

    def weights(self, sizes: Floats) -> Floats:
        """min(1, k / |u|)."""
        return self.k / np.maximum(sizes, self.k)

    def slopes(self, sizes: Floats) -> Floats:
        """1 within k."""
        return (sizes <= self.k).astype(float)


class Bisquare(Psi):
    """Tukey's: a row beyond k has no say at all."""

    name, usual_k, is_convex = "bisquare", 4.685, False

    def _shares(self, sizes: Floats) -> Floats:
        return np.square(np.minimum(sizes, self.k) / self.k)

    def weights(self, sizes: Floats) -> Floats:
        """(1 - (u / k)²)² within k."""
        return np.square(1 - self._shares(sizes))

    def slopes(self, sizes: Floats) -> Floats:
        """(1 - (u / k)²)(1 - 5 (u / k)²) within k."""
        shares = self._shares(sizes)
        return (1 - shares) * (1 - 5 * shares)


PSI: dict[str, type[Huber | Bisquare]] = {kind.name: kind for kind in (Huber, Bisquare)}


def psi_of(name: str, k: float | None) -> Psi:
    """From the user's options."""
    require_choice("psi", name, PSI)
    if k is not None and not 0 < k < math.inf:
        raise TimsahError(
            f"k must be a positive number, not {k!r}. It is in units of the residuals' scale; "
            f"leave it out for {PSI[name].usual_k}."
        )
    return PSI[name](PSI[name].usual_k if k is None else float(k))
