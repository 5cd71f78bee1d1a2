"""The update rules that take their gradient from the Gram matrix. A new one is one entry in RULES.

A rule is a generator of positions, whose local variables are its state. It never decides to stop.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.descent.problem import Problem

DECAY = 0.9
SQUARE_DECAY = 0.999
ADAM_EPSILON = 1e-8


@dataclass(frozen=True)
class Pace:
    """How large the steps are."""

    rate: float
    automatic: bool


def batch(problem: Problem, position: Floats, pace: Pace) -> Iterator[Floats]:
    """Straight down the gradient."""
    while True:
        position = position - pace.rate * problem.gradient(position)
        yield position


def momentum(problem: Problem, position: Floats, pace: Pace) -> Iterator[Floats]:
    """A heavy ball, which keeps most of its velocity."""
    velocity = np.zeros_like(position)
    while True:
        velocity = DECAY * velocity - pace.rate * problem.gradient(position)
        position = position + velocity
        yield position


def nesterov(problem: Problem, position: Floats, pace: Pace) -> Iterator[Floats]:
    """Momentum, with the gradient taken where the velocity is about to lead."""
    velocity = np.zeros_like(position)
    while True:
        velocity = DECAY * velocity - pace.rate * problem.gradient(position + DECAY * velocity)
        position = position + velocity
        yield position


def adam(problem: Problem, position: Floats, pace: Pace) -> Iterator[Floats]:
    """The mean gradient over its root mean square, so that each step is about `rate` long."""
    # With the usual epsilon, Adam circles the minimum for ever. This one lets it settle.
    epsilon = pace.rate * problem.eigenvalues[1] / 10 if pace.automatic else ADAM_EPSILON
    mean, square = np.zeros_like(position), np.zeros_like(position)
    for step in itertools.count(1):
        gradient = problem.gradient(position)
        mean = DECAY * mean + (1 - DECAY) * gradient
        square = SQUARE_DECAY * square + (1 - SQUARE_DECAY) * gradient**2
        size = np.sqrt(square / (1 - SQUARE_DECAY**step)) + epsilon
        position = position - pace.rate * mean / (1 - DECAY**step) / size
        yield position


def conjugate(problem: Problem, position: Floats, pace: Pace) -> Iterator[Floats]:
    """To the lowest point along each direction, which is chosen not to undo the last ones."""
    gradient = problem.gradient(position)
    direction, noise = -gradient, np.finfo(float).eps ** 2 * (gradient @ gradient)
    while True:
        bend, steepness = problem.hessian @ direction, gradient @ gradient
        if steepness > noise and direction @ bend > 0:
            length = steepness / (direction @ bend)
            position, gradient = position + length * direction, gradient + length * bend
            direction = (gradient @ gradient) / steepness * direction - gradient
        yield position


def _from_curvature(problem: Problem, _: Floats) -> float:
    return 1 / sum(problem.eigenvalues)


def _from_distance(problem: Problem, start: Floats) -> float:
    return float(np.abs(problem.gradient(start)).max() / problem.eigenvalues[1] / 10) or 1.0


@dataclass(frozen=True)
class Rule:
    """A way to descend."""

    steps: Callable[[Problem, Floats, Pace], Iterator[Floats]]
    # The largest stable rate, times the Hessian's greatest eigenvalue.
    stability: float = math.inf
    # The rate when none is given; None for a rule that has no use for one.
    default_rate: Callable[[Problem, Floats], float] | None = _from_curvature


RULES = {
    "batch": Rule(batch, 2),
    "momentum": Rule(momentum, 2 * (1 + DECAY)),
    "nesterov": Rule(nesterov, 2 * (1 + DECAY) / (1 + 2 * DECAY)),
    "adam": Rule(adam, default_rate=_from_distance),
    "conjugate": Rule(conjugate, default_rate=None),
}
