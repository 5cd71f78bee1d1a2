"""Anderson's acceleration of a fixed-point iteration, which turns 25 passes into about 7."""

from dataclasses import dataclass, field

import numpy as np

from timsah.base.arrays import Floats

_MEMORY = 3  # older steps say little, since the median makes the map bend at every row
_MOST_GAIN = 100  # a longer leap than this many plain steps is a guess


@dataclass
class Anderson:
    """Takes each plain step in turn, and gives the step to take in its place."""

    plain: list[Floats] = field(default_factory=list)
    taken: list[Floats] = field(default_factory=list)

    def forget(self) -> None:
        """Start again with a plain step."""
        self.plain, self.taken = [], []

    def step(self, plain: Floats) -> Floats:
        """To where the last few steps, taken as linear, say that the plain step is 0."""
        size = np.linalg.norm(plain)
        if self.plain and size > 2 * np.linalg.norm(self.plain[-1]):
            self.forget()
        self.plain, self.taken = [*self.plain[-_MEMORY:], plain], self.taken[-_MEMORY:]
        step = plain
        if self.taken:
            changes = np.diff(self.plain, axis=0).T
            sizes = np.linalg.norm(changes, axis=0) + np.finfo(float).tiny
            mix = np.linalg.lstsq(changes / sizes, plain, rcond=1e-3)[0] / sizes
            leap = plain - (changes + np.transpose(self.taken)) @ mix
            step = leap if np.linalg.norm(leap) < _MOST_GAIN * size else plain
        self.taken.append(step)
        return step
