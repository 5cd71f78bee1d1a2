"""The stochastic rules, which go through the rows. One step of theirs is an epoch."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.descent.problem import Problem
from timsah.estimators.descent.rules import Pace, Rule
from timsah.matrix.model import Model
from timsah.matrix.passes import stream
from timsah.matrix.predictor import Residuals
from timsah.numerics.stochastic import epoch

WINDOW_ENTRIES = 1 << 24  # rows are shuffled within windows of this many numbers
BATCH_SIZES = {"sgd": 1, "minibatch": 32}


def window_rows(problem: Problem) -> int:
    """How many rows are shuffled together."""
    return max(1, WINDOW_ENTRIES // (len(problem.free) + 1))


def _written_out(problem: Problem, mean_weight: float, residuals: Residuals) -> Floats:
    """Rows in the descent's coordinates, each followed by its response."""
    frame = residuals.frame
    rows = residuals.matrix.toarray() @ np.column_stack([problem.basis, -problem.held])
    rows[:, -1] += frame.response
    if frame.weights is not None:
        rows *= np.sqrt(frame.weights / mean_weight)[:, None]
    used = residuals.counted
    return np.asarray(rows if used.all() else rows[used])


@dataclass(frozen=True, eq=False)
class Epochs:
    """Descends `size` shuffled rows at a time."""

    problem: Problem
    model: Model  # the problem's, with a source that keeps its rows
    size: int
    random: np.random.Generator

    @property
    def count(self) -> int:
        """The rows in an epoch."""
        return self.problem.cost.model.stats.nobs

    def _read(self) -> Iterator[Floats]:
        model, predictor = self.model, self.problem.cost.fit.predictor
        written = functools.partial(_written_out, self.problem, model.gram.weight / self.count)
        window, filled = (
            np.empty((min(window_rows(self.problem), self.count), len(self.problem.free) + 1)),
            0,
        )
        request = replace(model.request, derived=model.request.derived + 2 * model.coding.size)
        for rows in stream(model, predictor, written, "Stochastic descent", request):
            while len(rows):
                part, rows = rows[: len(window) - filled], rows[len(window) - filled :]
                window[filled : filled + len(part)] = part
                if not (filled := (filled + len(part)) % len(window)):
                    yield window
        if filled:
            yield window[:filled]

    @functools.cached_property
    def _resident(self) -> list[Floats]:
        return list(self._read()) if self.count <= window_rows(self.problem) else []

    def windows(self) -> Iterator[Floats]:
        """The rows, which are read again for each epoch unless one window holds them."""
        return iter(self._resident) if self._resident else self._read()

    @functools.cached_property
    def sharpness(self) -> float:
        """The steepest curvature in a batch, which lies between the longest row's and J's."""
        longest = max(np.einsum("ij,ij->i", w[:, :-1], w[:, :-1]).max() for w in self.windows())
        size, steepest = min(self.size, self.count), self.problem.eigenvalues[1]
        size = self.count % size or size  # the last batch may be the smallest
        share = (self.count - size) / (size * max(self.count - 1, 1))
        return float(share * longest + (1 - share) * steepest) or 1.0

    def steps(self, problem: Problem, position: Floats, pace: Pace) -> Iterator[Floats]:
        """A chosen rate falls as 1 / t, but only once noise is what holds the descent up."""
        flattest, size = problem.eigenvalues[0], min(self.size, self.count)
        slowness, cost, stalled = 1 / pace.rate, problem.cost.at(problem.coef(position)), True
        while True:
            position = position.copy()
            slowing = flattest / size / 2 if pace.automatic and stalled else 0.0
            for rows in self.windows():
                epoch(rows, self.random.permutation(len(rows)), position, size, slowness, slowing)
                slowness += slowing * len(rows)
            before, cost = cost, problem.cost.at(problem.coef(position))
            expected = min(0.5, flattest * self.count / size / slowness / 2)
            stalled = bool(cost > before * (1 - expected))
            yield position

    def rule(self) -> Rule:
        """As the loop takes it."""
        stability = 2 * self.problem.eigenvalues[1] / self.sharpness
        return Rule(self.steps, stability, lambda *_: 0.5 / self.sharpness)
