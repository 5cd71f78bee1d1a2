"""Which combinations of absorbed effects change no row, and so cost no degree of freedom.

Two factors split into connected sets. In each, a constant can move from one factor's effects to the
other's, and that covers nested factors too. Further such combinations arise with three factors or
with slopes, as between age, period and cohort. Those are found by probes: a random v, less the
solution of S x = S v, is one of them.
"""

from dataclasses import dataclass

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError
from timsah.design.design import Effect
from timsah.numerics.conjugate import Solver, reciprocals
from timsah.numerics.links import Links, components, strip_zeros

_FOUND = 1e-4  # of a probe, whose entries are about 1: less than this is the solver's error
_FIRST_PROBES = 8


@dataclass(frozen=True, eq=False)
class Sets:
    """The connected sets of a factor and an earlier one. Each is named by its first level."""

    own: Effect
    partner: Effect
    of_own: Integers
    of_partner: Integers
    count: int

    @classmethod
    def of(cls, own: Effect, partner: Effect, links: Links, weights: Floats) -> "Sets":
        """Levels of no weight are in none."""
        of_partner, of_own = components(links, partner.size, own.size)
        count = np.count_nonzero((of_own == np.arange(own.size)) & (weights[own.rows] > 0))
        return cls(own, partner, of_own, np.minimum(of_partner, own.size), int(count))

    def move(self, x: Floats, amounts: Floats) -> None:
        """Take an amount from each set's own effects, and give it to its partner's."""
        x[self.own.rows] -= amounts[self.of_own]
        x[self.partner.rows] += np.append(amounts, 0.0)[self.of_partner]


def centre(sets: list[Sets], x: Floats, weights: Floats) -> None:
    """Make each later factor's effects average 0 in each set, under these weights."""
    for each in reversed(sets):
        own, size = weights[each.own.rows], each.own.size
        totals = np.bincount(each.of_own, own * x[each.own.rows], size)
        each.move(x, totals * reciprocals(np.bincount(each.of_own, own, size)))


def probes(solver: Solver, count: int, seed: int) -> Floats:
    """Random effects for all but the largest factor, in strips."""
    found, sizes = strip_zeros(len(solver.diagonal), count), solver.diagonal[solver.leading :]
    drawn = np.random.default_rng(seed).normal(size=(len(sizes), count))
    found[solver.leading :, :count] = drawn * np.sqrt(reciprocals(sizes))[:, None]
    return found


def _beyond_sets(solver: Solver, sets: list[Sets], idle: Floats) -> Floats:
    """What is left of some probes once the sets are allowed for, in units of their entries."""
    for column in idle.T:
        centre(sets, column, solver.diagonal)
    return idle[solver.leading :] * np.sqrt(solver.diagonal[solver.leading :, None])


def further(solver: Solver, sets: list[Sets], first: Floats) -> tuple[int, Floats | None]:
    """How many combinations the sets do not explain, and a random one, given a `first` probe's."""
    if np.abs(_beyond_sets(solver, sets, first[:, None])).max() < _FOUND:
        return 0, None
    left, count = np.empty((len(solver.diagonal) - solver.leading, 0)), _FIRST_PROBES
    while (left.shape[1] + count) * len(solver.diagonal) <= limits.TABLE_ENTRIES // 2:
        idle = probes(solver, count, seed=left.shape[1] + 1)
        noise = 1e-28 * solver.norms(idle * solver.diagonal[:, None])
        for _ in range(2):
            idle -= solver.solve(solver.times(idle), noise)
        left = np.hstack([left, _beyond_sets(solver, sets, idle[:, :count])])
        found = int(np.count_nonzero(np.linalg.svd(left, compute_uv=False) > _FOUND))
        if found < (count := left.shape[1]):
            return found, idle[:, 0] if found else None
    raise TimsahError(
        f"More than {left.shape[1]:,} combinations of the absorbed effects cannot be told apart, "
        "which is too many to count. Leave out levels that have one row, or absorb fewer factors."
    )
