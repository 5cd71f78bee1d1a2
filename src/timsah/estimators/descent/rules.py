"""The update rules that follow the whole gradient. A new one is one entry in RULES.

A rule is a generator, whose local variables are its state. It yields each position with the numbers
that made it, for the player to write out. It never decides to stop.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.descent.problem import Problem
from timsah.estimators.descent.row_costs import Convex

DECAY = 0.9
SQUARE_DECAY = 0.999
ADAM_EPSILON = 1e-8
_STEADY_FALLS = 4


Working: TypeAlias = dict[str, Any]
Move: TypeAlias = tuple[Floats, Working]


@dataclass
class Pace:
    """How large the steps are. `settling` lowers the rate as a descent goes."""

    rate: float
    automatic: bool


def batch(problem: Problem, position: Floats, pace: Pace) -> Iterator[Move]:
    """Straight down the gradient."""
    while True:
        old, gradient = position, problem.gradient(position)
        position = old - pace.rate * gradient
        yield position, {"old": old, "rate": pace.rate, "gradient": gradient}


def _heavy_ball(ahead: float, problem: Problem, position: Floats, pace: Pace) -> Iterator[Move]:
    velocity = np.zeros_like(position)
    while True:
        old, earlier = position, velocity
        gradient = problem.gradient(old + ahead * earlier if ahead else old)
        velocity = DECAY * earlier - pace.rate * gradient
        position = old + velocity
        yield position, {"old": old, "rate": pace.rate, "gradient": gradient, "velocity": earlier}


def momentum(problem: Problem, position: Floats, pace: Pace) -> Iterator[Move]:
    """A heavy ball, which keeps most of its velocity."""
    return _heavy_ball(0.0, problem, position, pace)


def nesterov(problem: Problem, position: Floats, pace: Pace) -> Iterator[Move]:
    """Momentum, with the gradient taken where the velocity is about to lead."""
    return _heavy_ball(DECAY, problem, position, pace)


def adam(problem: Problem, position: Floats, pace: Pace) -> Iterator[Move]:
    """The mean gradient over its root mean square, so that each step is about `rate` long."""
    # With the usual epsilon, Adam circles the minimum for ever. This one lets it settle.
    settles = pace.rate * problem.eigenvalues[1] * problem.stiffness(position) / 10
    epsilon = settles if pace.automatic else ADAM_EPSILON
    mean, square = np.zeros_like(position), np.zeros_like(position)
    for step in itertools.count(1):
        gradient = problem.gradient(position)
        working = {
            "old": position,
            "rate": pace.rate,
            "gradient": gradient,
            "mean": mean,
            "square": square,
            "epsilon": epsilon,
        }
        mean = DECAY * mean + (1 - DECAY) * gradient
        square = SQUARE_DECAY * square + (1 - SQUARE_DECAY) * gradient**2
        size = np.sqrt(square / (1 - SQUARE_DECAY**step)) + epsilon
        position = position - pace.rate / (1 - DECAY**step) * mean / size
        yield position, working


def conjugate(problem: Problem, position: Floats, pace: Pace) -> Iterator[Move]:
    """To the lowest point along each direction, which is chosen not to undo the last ones."""
    if isinstance(problem.cost, Convex):
        yield from _conjugate_by_rows(problem, position)
    gradient = problem.gradient(position)
    direction, noise = -gradient, np.finfo(float).eps ** 2 * (gradient @ gradient)
    while True:
        bend, steepness = problem.hessian @ direction, gradient @ gradient
        working = {"old": position, "length": 0.0, "direction": direction}
        if steepness > noise and direction @ bend > 0:
            working["length"] = length = steepness / (direction @ bend)
            position, gradient = position + length * direction, gradient + length * bend
            direction = (gradient @ gradient) / steepness * direction - gradient
        yield position, working


def _lowest_along(slope: Callable[[float], float], guess: float) -> float:
    """Where a slope that rises from below 0 reaches it."""
    from scipy.optimize import brentq

    if not slope(0.0) < 0:
        return 0.0
    while slope(guess) < 0:
        guess *= 4
    return float(brentq(slope, 0.0, guess, xtol=1e-12 * guess, rtol=1e-4, disp=False))


def _conjugate_by_rows(problem: Problem, position: Floats) -> Iterator[Move]:
    """Polak and Ribière's. It would jam in a corner, so corners are rounded, and ever less."""
    softness, guess = float(problem.values(position)), 1 / problem.stiffness(position)
    softness = softness if problem.cost.name == "absolute" else 0.0

    def slope(length: float) -> float:
        return float(problem.gradient(position + length * direction, softness) @ direction)

    while True:
        softness /= 2
        gradient = problem.gradient(position, softness)
        direction = -gradient
        for _ in range(len(position) + 1):
            old, length = position, _lowest_along(slope, guess)
            position, guess = old + length * direction, length or guess
            yield position, {"old": old, "length": length, "direction": direction}
            earlier, gradient = gradient, problem.gradient(position, softness)
            kept = gradient @ (gradient - earlier) / (earlier @ earlier or 1.0)
            direction = max(float(kept), 0.0) * direction - gradient


def settling(
    problem: Problem, moves: Iterator[Move], pace: Pace, window: float, updates: int
) -> Iterator[Move]:
    """A slope that stays steep needs a falling rate: it halves when the mean cost stops falling."""
    before, falls, first = math.inf, 0, pace.rate
    while True:
        costs = []
        for position, working in itertools.islice(moves, round(window) * updates):
            working["cost"] = float(problem.values(position))
            costs.append(working["cost"])
            yield position, working
        mean = float(np.mean(costs[updates - 1 :: updates]))
        before, falls = mean, falls + 1 if mean < before else 0
        if not falls:
            pace.rate, window = pace.rate / 2, window * 1.1
        elif falls % _STEADY_FALLS == 0:  # it halved too soon
            pace.rate = min(2 * pace.rate, first)


def _from_curvature(problem: Problem, start: Floats) -> float:
    return 1 / (sum(problem.eigenvalues) * problem.stiffness(start))


def _from_distance(problem: Problem, start: Floats) -> float:
    steepest = problem.eigenvalues[1] * problem.stiffness(start)
    return float(np.abs(problem.gradient(start)).max() / steepest / 10) or 1.0


@dataclass(frozen=True)
class Rule:
    """A way to descend."""

    steps: Callable[[Problem, Floats, Pace], Iterator[Move]]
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
