"""Absorbing factors: the within transformation, carried out on sums and not on rows.

Let D have a column for each absorbed level, S = D'WD, and B = D'W[X y]. The effects A solve
S A = B: with one factor, they are the levels' means. They leave of the Gram matrix G

    G - B'A - A'B + A'SA,

in which a solver's error enters only squared. By the Frisch-Waugh-Lovell theorem, that gives the
slopes of the model that has an indicator for each level.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from timsah.base.arrays import Floats, Integers, Mask
from timsah.design.design import Design, Effect
from timsah.design.layout import ONES_COLUMN
from timsah.matrix import connections, uneven
from timsah.matrix.assembly import by_level
from timsah.matrix.connections import Sets
from timsah.matrix.level_system import LevelSystem
from timsah.numerics.cholesky import cholesky
from timsah.numerics.conjugate import TOLERANCE, Solver, reciprocals
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.links import Links, in_strips, product, strip_zeros
from timsah.numerics.sums import CrossProducts

if TYPE_CHECKING:
    from timsah.matrix.model_matrix import ModelMatrix

_CACHED_ENTRIES = 1 << 16
_WORTH_FACTORISING = 64  # levels; conjugate gradients take no more steps than there are
_FEW_LINKS = 100_000  # up to here, a second round of the solver costs too little to skip
_SAFE_GAP = 1e-2  # beside what the solver was given; below it, one round leaves too few digits
_SUMS_ROUNDING, _PRODUCT_ROUNDING = 1e-26, 1e-30


def chunks(table: DoubleDouble) -> Iterator[slice]:
    """Runs of a long table's rows that fit in the cache."""
    count, width = table.hi.shape
    step = max(16, _CACHED_ENTRIES // max(width, 1))
    return (slice(start, start + step) for start in range(0, count, step))


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The absorbed effects in each column of [X y], scaled."""

    system: LevelSystem
    effects: DoubleDouble
    count: int  # the degrees of freedom that they take
    solver: Solver | None = None  # with several factors
    sets: tuple[Sets, ...] = ()
    further: Floats | None = None  # a combination that changes no row, beyond those of the sets

    @property
    def weights(self) -> Floats:
        """What each effect rests on: for an intercept, its level's weight."""
        return self.system.weights.hi

    @property
    def weightless(self) -> Mask:
        """The effects that no row tells anything about."""
        return np.asarray(self.weights == 0)

    def of(self, combination: DoubleDouble) -> DoubleDouble:
        """The effects in a combination of the columns."""
        effects, found = self.effects, DoubleDouble.zeros(len(self.weights))
        for rows in chunks(effects):
            found[rows] = (combination[None] @ effects[rows].T)[0]
        return found

    def filled(self) -> "Absorbed":
        """With the average level's effects for the levels that have no weight."""
        effects = DoubleDouble(self.effects.hi.copy(), self.effects.lo.copy())
        for basis in self.system.bases:
            weights = basis.weights[:1]
            shares = weights.over(weights.total())
            for own in (effects[effect.rows] for effect in basis.effects):
                own[weights.hi[0] == 0] = shares @ own
        return replace(self, effects=effects)

    @property
    def orthogonal(self) -> Floats:
        """The effects in the orthogonal basis, where a slope's offset does not swell them."""
        found = DoubleDouble(self.effects.hi.copy(), self.effects.lo.copy())
        for basis in self.system.bases:
            for k, j in reversed(list(itertools.combinations(range(len(basis.effects)), 2))):
                assert basis.mixes is not None
                own, later = basis.effects[k].rows, basis.effects[j].rows
                found[own] = found[own] - found[later] * basis.mixes[:, j, k, None]
        return found.hi

    def entries(self, rows: "ModelMatrix") -> list[tuple[Effect, Integers, Floats]]:
        """For each effect, each row's level and its value in that basis."""
        found = []
        for basis in self.system.bases:
            levels = rows.codes[basis.effects[0].factor]
            values = [DoubleDouble.of(rows.scaled_column(e.column)) for e in basis.effects]
            each = zip(basis.effects, basis.turned(levels, values), strict=True)
            found += [(effect, levels, value.hi) for effect, value in each]
        return found

    def solved(self, right: Floats) -> Floats:
        """Solves S x = `right`, in the orthogonal basis."""
        if self.solver is None:
            return np.asarray(right * reciprocals(self.weights)[:, None])
        return self.solver.solve(in_strips(DoubleDouble.of(right)).hi)[:, : right.shape[1]]

    @functools.cached_property
    def idle(self) -> Floats | None:
        """Random effects of about 1, in the orthogonal basis, that change no fitted row.

        They do change any other row, unless the fit can estimate it. None if there is no such row.
        """
        unknown = self.weightless
        if self.further is None and not unknown.any() and all(s.count == 1 for s in self.sets):
            return None
        random, design, found = np.random.default_rng(0), self.system.design, np.zeros(len(unknown))
        squares = self.system.sums.overall.hi.diagonal()
        for effect in design.effects:
            size = np.sqrt(squares[ONES_COLUMN] * reciprocals(squares[effect.column])) or 1.0
            found[effect.rows] = random.uniform(1, 2, effect.size) * size
        found *= unknown
        for each in self.sets:
            each.move(found, random.uniform(-1, 1, each.own.size))
        if self.further is not None:
            intercepts = (self.further[basis.effects[0].rows] for basis in self.system.bases)
            found += self.further / (max(np.abs(each).max() for each in intercepts) or 1.0)
        return found

    def in_rows(self, effects: Floats) -> DoubleDouble:
        """Effects in the orthogonal basis, as multipliers of a row's own values."""
        return self.system.turned(in_strips(DoubleDouble.of(effects[:, None])), back=True)[:, 0]


def _left(gram: DoubleDouble, effects: DoubleDouble, pulls: DoubleDouble) -> DoubleDouble:
    """G less A'(2B - SA), made symmetric. The row and column of the ones are left at 0."""
    width = len(gram.hi) - 1
    taken, found = DoubleDouble.zeros(width, width), DoubleDouble.zeros(width + 1, width + 1)
    for rows in chunks(effects):
        taken = taken + (effects[rows, :width].T @ pulls[rows])[:, :width]
    found[:width, :width] = gram[:width, :width] - (taken + taken.T).shifted(np.array(-1, np.int32))
    return found


def _totals(design: Design, sums: CrossProducts, trailing: list[int]) -> DoubleDouble:
    """B, and the same for the ones."""
    each = (
        by_level(design.coding, sums, trailing, e.factor, e.size, e.column) for e in design.effects
    )
    return functools.reduce(DoubleDouble.followed_by, each)


def _linked(system: LevelSystem) -> tuple[Solver, list[Sets]]:
    """Each factor takes its sets from the earlier one that splits it most."""
    bases, weights, links, graphs = system.bases, system.weights.hi, [], []
    found: dict[int, Sets] = {}
    for left, right in itertools.combinations(bases, 2):
        blocks, own, partner = system.between(left, right), right.effects[0], left.effects[0]
        links += blocks
        if left is bases[0] and own.size > _WORTH_FACTORISING:
            graphs.append((blocks[0], partner.size, own.size))
        sets = Sets.of(own, partner, blocks[0], weights)
        found[own.start] = max(found.get(own.start, sets), sets, key=lambda each: each.count)
    return Solver(weights, bases[1].effects[0].start, links, graphs), list(found.values())


def _noise(gram: DoubleDouble, system: LevelSystem, effects: DoubleDouble) -> Floats:
    """The squared rounding of each column's residuals. A slope's offset magnifies it twice."""
    found, width = np.zeros(effects.hi.shape[1]), len(gram.hi) - 1
    found[:width] = _SUMS_ROUNDING**2 * gram.hi.diagonal()[:width]
    if len(system.bases) < len(system.design.effects):
        plain = np.concatenate([basis.squares for basis in system.bases])
        magnified = plain * plain * reciprocals(system.weights.hi)
        found += _PRODUCT_ROUNDING**2 * (magnified @ np.square(effects.hi))
    return found


def _by_rounds(
    gram: DoubleDouble, totals: DoubleDouble, system: LevelSystem, effects: DoubleDouble
) -> tuple[DoubleDouble, Absorbed]:
    """Each round solves in plain doubles for what the last left, which is found exactly."""
    (solver, sets), width = _linked(system), len(gram.hi) - 1
    if uneven.is_called_for(system, solver):
        effects, count, idle = uneven.solve(system, solver, totals)
        found = Absorbed(system, effects[:, :width], count, solver, tuple(sets), idle)
        return _left(gram, effects, totals), found
    residuals, rounds = (
        totals - system.times(effects),
        round(2 * math.log(TOLERANCE, solver.tolerance)),
    )
    may_stop = rounds == 2 and sum(len(block.rows) for block in solver.links) >= _FEW_LINKS
    extra, further, is_probed = 0, None, len(system.design.effects) > 2
    for turn in range(rounds):
        right = system.turned(residuals).hi
        sizes = np.sqrt(solver.norms(right)[:width])
        if is_probed and not turn:  # the probe takes the place of the column of ones
            probe = connections.probes(solver, 1, seed=0)
            right[:, width] = solver.times(probe)[:, 0]
        step = solver.solve(right, _noise(gram, system, effects))
        if is_probed and not turn:
            extra, further = connections.further(solver, sets, probe[:, 0] - step[:, width])
            step[:, width] = 0.0
        effects = effects + system.turned(DoubleDouble(step, strip_zeros(*step.shape)), back=True)
        residuals = totals - system.times(effects)
        if may_stop or turn == rounds - 1:
            within = _left(gram, effects, totals + residuals)
            sizes += np.sqrt(np.abs(within.hi.diagonal()[:width]))
            if cholesky(within[:width, :width], sizes).gaps.min() > _SAFE_GAP:
                break
    count = int(np.count_nonzero(solver.diagonal)) - sum(each.count for each in sets) - extra
    return within, Absorbed(system, effects[:, :width], count, solver, tuple(sets), further)


def absorb(
    gram: DoubleDouble,
    design: Design,
    sums: CrossProducts,
    trailing: list[int],
    centres: Absorbed | None,
) -> tuple[DoubleDouble, Absorbed]:
    """What the absorbed effects leave of a Gram matrix.

    Other rows or weights may give `centres`.
    """
    totals, system = _totals(design, sums, trailing), LevelSystem(design, sums)
    if centres is not None:
        effects, totals = in_strips(centres.effects), in_strips(totals[:, :-1])
        return _left(gram, effects, totals + (totals - system.times(effects))), centres
    weights = system.weights
    if len(system.design.effects) == 1:
        for rows in chunks(totals):
            means = totals[rows].over(weights[rows, None])
            gram = gram - totals[rows].T @ means
            totals[rows] = means
        return gram, Absorbed(system, totals[:, :-1], int(np.count_nonzero(weights.hi)))
    totals, largest = in_strips(totals), system.bases[0].weights.reshape(-1)
    totals.hi[:, len(gram.hi) - 1] = totals.lo[:, len(gram.hi) - 1] = 0.0
    inverse = Links.diagonal(DoubleDouble.of(np.ones(len(largest.hi))).over(largest), (0, 0))
    effects = system.turned(product([inverse], system.turned(totals)), back=True)
    if len(system.bases) > 1:
        return _by_rounds(gram, totals, system, effects)
    count = int(np.count_nonzero(weights.hi))
    return _left(gram, effects, totals), Absorbed(system, effects[:, : len(gram.hi) - 1], count)
