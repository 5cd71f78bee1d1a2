"""The rules that use no derivative. They find a good line, and guarantee nothing.

Each step scores a whole population at once, and yields the best member so far. Every move is made
of differences between lines, or of lines through rows, so it suits any units and any outliers.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.descent.problem import Problem
from timsah.estimators.descent.rules import Move

_CROSSOVER = 0.9  # the share of a child's coefficients that it takes from the mate
_MUTANTS = 0.25  # the share of children that are redrawn through rows
_ENTRANTS = 3  # rows that compete to be drawn through; the one nearest to the parent's line wins
_RETREATS = 8  # each quarters the way to the best member, from where the cost is infinite
_FIRST_TEMPERATURE = 0.3  # as a share of the best cost so far
_COOLING_STEPS = 15  # for each coefficient, in which the temperature falls to 1 / e


@dataclass(frozen=True, eq=False)
class Search:
    """`rows` is a sample of the data in the problem's coordinates, each ending in its response."""

    problem: Problem
    rows: Floats
    size: int
    random: np.random.Generator

    def redrawn(self, members: Floats, entrants: int = 1) -> Floats:
        """Each member, moved as little as will take it through a row for each coefficient."""
        (count, width), each = members.shape, np.arange(len(members))[:, None]
        rows = self.rows[self.random.integers(len(self.rows), size=(entrants, count, width))]
        misses = rows[..., -1] - np.einsum("emrj,mj->emr", rows[..., :-1], members)
        won = np.abs(misses).argmin(axis=0), each, np.arange(width)
        x = rows[won][..., :-1]
        products = x @ x.transpose(0, 2, 1)
        # The rows may be alike, or lack some level.
        products += (1e-13 * np.einsum("mii->m", products) + 1e-300)[:, None, None] * np.eye(width)
        pushes = np.linalg.solve(products, misses[won][..., None])[..., 0]
        return np.asarray(members + np.einsum("mr,mrj->mj", pushes, x))

    def first(self, start: Floats) -> tuple[Floats, Floats]:
        """The start and some lines through random rows, with their costs."""
        members = np.vstack([start, self.redrawn(np.tile(start, (self.size - 1, 1)))])
        costs = self.problem.values(members)
        for _ in range(_RETREATS):  # from where the cost is infinite, towards the best
            if not (lost := np.isinf(costs)).any() or lost.all():
                break
            members[lost] += 0.75 * (members[costs.argmin()] - members[lost])
            costs[lost] = self.problem.values(members[lost])
        return members, costs


def genetic(search: Search, start: Floats) -> Iterator[Move]:
    """Each member has a child, and the fitter of the two survives."""
    random, size, (members, costs) = search.random, search.size, search.first(start)
    while True:
        yield members[costs.argmin()], {"cost": costs.min(), "members": members, "costs": costs}
        # Selection: of two members, the fitter is the mate.
        a, b, c, d = random.integers(size, size=(4, size))
        mates = members[np.where(costs[a] < costs[b], a, b)]
        # Mutation: by part of the gap between two others, so it shrinks as they come to agree.
        mates = mates + random.uniform(0, 1, (size, 1)) * (members[c] - members[d])
        # Crossover: each coefficient comes from one parent or the other.
        children = np.where(random.random(members.shape) < _CROSSOVER, mates, members)
        mutants = random.random(size) < _MUTANTS
        children[mutants] = search.redrawn(members[mutants], _ENTRANTS)
        fitter = (scores := search.problem.values(children)) <= costs
        members, costs = (
            np.where(fitter[:, None], children, members),
            np.where(fitter, scores, costs),
        )


def annealing(search: Search, start: Floats) -> Iterator[Move]:
    """Walkers that take any step down, and a step up with a chance that falls as they cool."""
    random, size, (members, costs) = search.random, search.size, search.first(start)
    best, least = members[costs.argmin()], costs.min()
    for step in itertools.count():
        if costs.min() < least:
            best, least = members[costs.argmin()], costs.min()
        yield best, {"cost": least, "members": members, "costs": costs}
        cooled = np.exp(-step / (_COOLING_STEPS * len(start)))
        # Towards a line through random rows, near or any by turns:
        # all the way, or some small share of it.
        shares = np.minimum(max(cooled / 100, 1e-8) ** random.uniform(-0.1, 1, (size, 1)), 1)
        tried = members + shares * (search.redrawn(members, _ENTRANTS if step % 2 else 1) - members)
        allowed = _FIRST_TEMPERATURE * abs(least) * cooled * random.exponential(size=size)
        taken = (scores := search.problem.values(tried)) <= costs + allowed
        members, costs = np.where(taken[:, None], tried, members), np.where(taken, scores, costs)


@dataclass(frozen=True)
class Strategy:
    """A way to search. The rest are functions of the number of free coefficients."""

    steps: Callable[[Search, Floats], Iterator[Move]]
    size: Callable[[int], int]  # of the population
    patience: Callable[[int], int]  # steps without progress, after which it stops


SEARCHES = {
    "genetic": Strategy(genetic, lambda width: min(40 * width, 300), lambda width: 60 + 10 * width),
    "annealing": Strategy(annealing, lambda _: 40, lambda width: 8 * _COOLING_STEPS * width),
}
