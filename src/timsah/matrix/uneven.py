"""The absorbed effects under very uneven weights, by a dense factorisation in double-double.

In plain doubles, light rows are lost in the rounding of heavy ones, and with them the rank.
"""

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.matrix.level_system import LevelSystem
from timsah.numerics.cholesky import DOUBTFUL_GAP, cholesky
from timsah.numerics.conjugate import Solver
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.links import in_strips

_MOST_LEVELS = 2000  # beside the largest factor's; the time grows as their cube
_UNEVEN = 1e5  # times, between the weights of pairs of levels


def is_called_for(system: LevelSystem, solver: Solver) -> bool:
    """Whether the weights are that uneven, and the levels few enough."""
    rest = len(solver.diagonal) - solver.leading
    if system.design.layout.schema.parsed.weights is None or rest > _MOST_LEVELS:
        return False
    intercepts = {basis.effects[0].start for basis in system.bases}
    weights = (block.values.hi for block in solver.links if set(block.corner) <= intercepts)
    is_uneven = any(w.max() > _UNEVEN * w.min(initial=np.inf, where=w > 0) for w in weights)
    return is_uneven and rest * solver.leading <= limits.TABLE_ENTRIES // 4


def solve(
    system: LevelSystem, solver: Solver, totals: DoubleDouble
) -> tuple[DoubleDouble, int, Floats]:
    """The effects; their degrees of freedom; and a random combination that changes no row."""
    first, weights, width = solver.leading, system.weights, totals.hi.shape[1]
    rest, each = len(weights.hi) - first, np.arange(len(weights.hi) - first)
    table = DoubleDouble.zeros(first + rest + width, rest + width)
    for block in solver.links:
        table[block.rows + block.corner[0], block.columns + block.corner[1] - first] = block.values
    table[first + each, each], table[: first + rest, rest:] = weights[first:], system.turned(totals)
    shares = table[:first].over(weights[:first, None])
    table[first : first + rest] = table[first : first + rest] - table[:first, :rest].T @ shares
    norms, allowed = (
        np.sqrt(np.concatenate([*(b.squares for b in system.bases[1:]), np.ones(width)])),
        np.zeros(rest + width, bool),
    )
    allowed[:rest] = weights.hi[first:] > 0
    factor = cholesky(table[first:], norms, allowed=allowed, least_gap=DOUBTFUL_GAP)
    own = -factor.table[rest:, :rest].T
    effects = (shares[:, rest:] - shares[:, :rest] @ own).followed_by(own)
    aliased = factor.combinations[allowed & ~factor.independent][:, :rest]
    idle = (
        DoubleDouble.of(np.random.default_rng(0).uniform(1, 2, (1, len(aliased.hi)))) @ aliased
    ).T
    count = int(np.count_nonzero(weights.hi[:first]) + factor.independent.sum())
    return (
        system.turned(in_strips(effects), back=True),
        count,
        (-shares[:, :rest] @ idle).followed_by(idle).hi[:, 0],
    )
