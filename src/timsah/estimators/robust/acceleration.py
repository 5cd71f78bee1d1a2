"""Anderson's acceleration of a fixed-point iteration, which turns 25 passes into about 7."""

import math
from dataclasses import dataclass, field

import numpy as np

from timsah.base.arrays import Floats

_MEMORY = 3  # older steps say little, since the median makes the map bend at every row
_MOST_GAIN = 100  # a longer leap than this many plain steps is a guess
_CLEARLY = 0.85  # steps that shrink more slowly than this may be drifting to another minimum
_STALLED = 20  # steps with no progress, after which it never leaps again


@dataclass
class Anderson:
    """Takes each plain step in turn, and gives the step to take in its place.

    It leaps only after `wait` plain steps have each been clearly shorter than the one before.
    """

    wait: int
    plain: list[Floats] = field(default_factory=list)
    taken: list[Floats] = field(default_factory=list)
    shrinking: int = 0
    shortest: float = math.inf
    idle: int = 0  # steps since the shortest

    @property
    def leaps(self) -> bool:
        """Whether the iteration is regular enough to foretell."""
        return self.shrinking >= self.wait and self.idle < _STALLED

    def forget(self) -> None:
        """Start again with a plain step."""
        self.plain, self.taken, self.shrinking = [], [], 0

    def _note(self, size: float) -> None:
        before = float(np.linalg.norm(self.plain[-1])) if self.plain else 0.0
        if not self.leaps:
            self.shrinking = self.shrinking + 1 if size < _CLEARLY * before else 0
        elif size > 2 * before:
            self.forget()
        if self.idle < _STALLED:
            self.idle = 0 if size < _CLEARLY * self.shortest else self.idle + 1
            self.shortest = size if not self.idle else self.shortest

    def step(self, plain: Floats) -> Floats:
        """To where the last few steps, taken as linear, say that the plain step is 0."""
        self._note(size := float(np.linalg.norm(plain)))
        self.plain, self.taken = [*self.plain[-_MEMORY:], plain], self.taken[-_MEMORY:]
        step = plain
        if self.taken and self.leaps:
            changes = np.diff(self.plain, axis=0).T
            sizes = np.linalg.norm(changes, axis=0) + size / _MOST_GAIN
            mix = np.linalg.lstsq(changes / sizes, plain, rcond=1e-3)[0] / sizes
            leap = plain - (changes + np.transpose(self.taken)) @ mix
            step = leap if np.linalg.norm(leap) < _MOST_GAIN * size else plain
        self.taken.append(step)
        return step
