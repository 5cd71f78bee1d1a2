"""The stochastic rules, which go through the rows. One step of theirs is an epoch."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.descent.problem import Problem
from timsah.estimators.descent.row_costs import Convex
from timsah.estimators.descent.rules import Move, Pace, Rule
from timsah.numerics.stochastic import epoch

BATCH_SIZES = {"sgd": 1, "minibatch": 32}


@dataclass(frozen=True, eq=False)
class Epochs:
    """Descends `size` rows at a time, shuffled within each window of them."""

    problem: Problem
    size: int
    random: np.random.Generator
    every_update: bool

    @property
    def count(self) -> int:
        """The rows in an epoch."""
        return self.problem.rows.count

    @functools.cached_property
    def sharpness(self) -> float:
        """The steepest curvature in a batch, which lies between the longest row's and J's."""
        windows = self.problem.rows.windows()
        longest = max(np.einsum("ij,ij->i", w[:, :-1], w[:, :-1]).max() for w in windows)
        size, steepest = min(self.size, self.count), self.problem.eigenvalues[1]
        size = self.count % size or size  # the last batch may be the smallest
        share = (self.count - size) / (size * max(self.count - 1, 1))
        return float(share * longest + (1 - share) * steepest) or 1.0

    def _through(
        self, rows: Floats, position: Floats, slowness: float, slowing: float
    ) -> Iterator[Move]:
        """One window: a move for every update, or else for its last."""
        cost, size = self.problem.cost, min(self.size, self.count)
        clipping = cost.clipping if isinstance(cost, Convex) else (1.0, math.inf)
        order, stride = self.random.permutation(len(rows)), size if self.every_update else len(rows)
        for first in range(0, len(rows), stride):
            some, position = order[first : first + stride], position.copy()
            now, last = slowness + slowing * first, (len(some) - 1) // size * size
            update = epoch(rows, some, position, size, (now, slowing), clipping)
            rate, gradient = 1 / (now + slowing * last), update[1] / (len(some) - last)
            yield position, {"old": update[0], "rate": rate, "gradient": gradient}

    def steps(self, problem: Problem, position: Floats, pace: Pace) -> Iterator[Move]:
        """For the squared cost, a chosen rate falls as 1 / t, once noise holds the descent up."""
        flattest, size = problem.eigenvalues[0], min(self.size, self.count)
        falls = pace.automatic and not isinstance(problem.cost, Convex)
        slowed, cost, stalled = 0.0, problem.values(position) if falls else 0.0, falls
        while True:
            slowing = flattest / size / 2 if stalled else 0.0
            for rows in problem.rows.windows():
                for move in self._through(rows, position, 1 / pace.rate + slowed, slowing):
                    if self.every_update:
                        yield move
                position, slowed = move[0], slowed + slowing * len(rows)
            if falls:
                before, cost = cost, problem.values(position)
                expected = min(0.5, flattest * self.count / size / (1 / pace.rate + slowed) / 2)
                stalled = bool(cost > before * (1 - expected))
            if not self.every_update:
                yield move

    def _default_rate(self, problem: Problem, start: Floats) -> float:
        return 0.5 / (self.sharpness * problem.stiffness(start))

    def rule(self) -> Rule:
        """As the loop takes it."""
        return Rule(
            self.steps, 2 * self.problem.eigenvalues[1] / self.sharpness, self._default_rate
        )
