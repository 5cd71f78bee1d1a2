"""A summary, solved: the coefficients, the rank and the sums of squares."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from timsah.arrays import Floats, Integers, Mask
from timsah.design.coding import TRAILING, Coding
from timsah.design.layout import RESPONSE_COLUMN, Layout
from timsah.fitting.gram import Absorbed, absorb, assemble
from timsah.fitting.summary import Summary
from timsah.numerics.doubled import Doubled
from timsah.numerics.elimination import (
    ALIASED_GAP,
    DOUBTFUL_GAP,
    RISKY_GAP,
    Elimination,
    eliminate,
)
from timsah.numerics.sums import Sums

# What is this small beside the numbers that cancelled is the rounding of our own arithmetic.
_OUR_NOISE = 1e-25


@dataclass(frozen=True, eq=False)
class Refinement:
    """A second pass, in which each column at risk is replaced by its residual from the first."""

    columns: Integers
    basis: Doubled  # for each of them, the combination of columns that makes its residual
    sums: Sums  # the first pass's numeric columns, and then those residuals


@dataclass(frozen=True, eq=False)
class Solution:
    """Least squares on columns scaled by 2 ** -exponent. Leading axes, if any, are groups."""

    gram: Doubled  # of the design, the response and ones
    within: Doubled  # the same, less what an absorbed factor explains
    absorbed: Absorbed | None
    exponents: Integers  # of the design and the response
    elimination: Elimination
    nobs: Any

    @property
    def kept(self) -> Mask:
        """Which columns are not aliased."""
        return self.elimination.kept[..., :-1]

    @functools.cached_property
    def rank(self) -> Any:
        """The number of parameters estimated, absorbed levels included."""
        return self.kept.sum(axis=-1) + (self.absorbed.count if self.absorbed else 0)

    @functools.cached_property
    def df_residual(self) -> Any:
        """The residual degrees of freedom."""
        return self.nobs - self.rank

    @functools.cached_property
    def is_exact(self) -> Any:
        """Whether the response is exactly a combination of the columns."""
        return (self.df_residual <= 0) | (self.elimination.gaps[..., -1] < _OUR_NOISE)

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are no more than the rounding of the data to float64."""
        return bool(self.is_exact or self.elimination.gaps[-1] < 1e-15)

    @functools.cached_property
    def residual_weights(self) -> Doubled:
        """Minus the scaled coefficients, then 1: the combination that makes a row's residual."""
        row = self.elimination.table[..., -1, :]
        hi, lo = row.hi.copy(), row.lo.copy()
        hi[..., -1], lo[..., -1] = 1.0, 0.0
        if self.is_exact.any():
            sizes = np.abs(hi) * self.elimination.lengths
            noise = sizes < _OUR_NOISE * sizes.sum(axis=-1, keepdims=True)
            noise[..., -1] = False
            hi[noise], lo[noise] = 0.0, 0.0
        return Doubled(hi, lo)

    @functools.cached_property
    def units(self) -> Integers:
        """The power of two that takes each scaled coefficient to the user's units."""
        return np.asarray(self.exponents[-1] - self.exponents[:-1])

    @functools.cached_property
    def coef(self) -> Floats:
        """The coefficients; NaN where aliased."""
        scaled = 0.0 - self.residual_weights.hi[..., :-1]
        return np.where(self.kept, np.ldexp(scaled, self.units), np.nan)

    @functools.cached_property
    def scaled_rss(self) -> Any:
        """The weighted residual sum of squares."""
        return self.elimination.pivots[..., -1] * ~self.is_exact

    @functools.cached_property
    def scaled_variance(self) -> Any:
        """The residual variance; NaN with no degrees of freedom."""
        return self.scaled_rss / np.where(self.df_residual > 0, self.df_residual, np.nan)

    def squared(self, scaled: Any) -> Any:
        """A scaled sum of squares of the response, in the user's units."""
        with np.errstate(over="ignore"):
            return np.ldexp(scaled, 2 * self.exponents[-1])

    @property
    def rss(self) -> Any:
        """The weighted residual sum of squares."""
        return self.squared(self.scaled_rss)

    @property
    def sigma(self) -> Any:
        """The residual standard error."""
        return np.ldexp(np.sqrt(self.scaled_variance), self.exponents[-1])

    @functools.cached_property
    def inverse(self) -> Doubled:
        """The inverse of the design's scaled cross-products, with zeros where aliased."""
        return self.elimination.inverse(len(self.units))

    @functools.cached_property
    def centred(self) -> Doubled:
        """Each column's scaled sum of squares about its mean, and the response's."""
        each = np.arange(len(self.exponents))
        totals, weight = self.gram[..., :-1, -1], self.gram[..., -1:, -1]
        return self.gram[..., each, each] - totals * totals.over(weight)

    @functools.cached_property
    def at_risk(self) -> Mask:
        """The columns, and the response, for which one pass leaves too few digits."""
        gaps, kept = self.elimination.gaps, self.elimination.kept
        risky = gaps < RISKY_GAP
        if risky.any():
            risky &= kept | ((gaps > ALIASED_GAP) & (gaps <= DOUBTFUL_GAP))
            counts = (self.df_residual > 0) & (self.elimination.lengths[..., -1] > 0)
            risky[..., -1] = counts & (gaps[..., -1] < RISKY_GAP)
        return risky


def group_totals(summary: Summary, layout: Layout) -> tuple[Any, Any]:
    """The number of rows and the sum of their log weights: in all, or for each group."""
    if not layout.by:
        return np.int64(summary.nobs), summary.log_weights
    table = (summary.tallies or summary.sums).by_cell[layout.by]
    totals = np.zeros((len(summary.levels[layout.by[0]]), 2))
    width = 2 if summary.tallies else 1
    totals[table.cells[0], :width] = table.sums.hi[:, :width]
    return totals[:, 0].astype(np.int64), totals[:, 1]


def grams(
    layout: Layout, summary: Summary, coding: Coding, sums: Sums, trailing: list[int]
) -> tuple[Doubled, Doubled, Absorbed | None]:
    """Cross-products with some trailing columns: in all, and within any absorbed factor."""
    groups = len(summary.levels[layout.by[0]]) if layout.by else 1
    gram = assemble(coding, sums, trailing, layout.by, groups)
    if coding.absorbed is None:
        return gram, gram, None
    return gram, *absorb(coding, sums, trailing, gram, len(summary.levels[coding.absorbed]))


def levels_by_group(layout: Layout, summary: Summary) -> dict[str, Mask]:
    """For each factor of a model by group, which of its levels each group has."""
    found: dict[str, Mask] = {}
    for key, table in summary.sums.by_cell.items() if layout.by else ():
        groups = table.cells[key.index(layout.by[0])]
        for factor, codes in zip(key, table.cells, strict=True):
            if factor not in (*found, *layout.by):
                shape = len(summary.levels[layout.by[0]]), len(summary.levels[factor])
                found[factor] = np.zeros(shape, bool)
                found[factor][groups, codes] = True
    return found


def _without_own_baselines(layout: Layout, summary: Summary, coding: Coding) -> Mask | None:
    """A group that lacks a factor's baseline takes its own first level, as it would alone."""
    if coding.contrast_matrix(0) is not None:
        return None
    allowed = np.ones((len(summary.levels[layout.by[0]]), coding.width + 1), bool)
    present = levels_by_group(layout, summary)
    for slots in coding.slots.values():
        grid = np.indices([len(moves) for moves in slots.moves.values()])
        codes = {factor: each.ravel() for factor, each in zip(slots.moves, grid, strict=True)}
        for factor, moves in slots.moves.items():
            lacking = np.flatnonzero(~present[factor][:, moves < 0].all(axis=1))
            places = slots.shift(codes)[:, None] + slots.places
            level_of = np.full(coding.size + 1, -1)
            level_of[np.maximum(places, 0)] = codes[factor][:, None]
            allowed[lacking] &= level_of[1:] != present[factor][lacking].argmax(axis=1)[:, None]
    return allowed


def solve(
    layout: Layout, summary: Summary, coding: Coding, tol: float, refinement: Refinement | None
) -> Solution:
    """Factorise a summary in formula order."""
    gram, within, absorbed = grams(layout, summary, coding, summary.sums, TRAILING)
    lengths = np.sqrt(np.abs(gram.hi.diagonal(0, -2, -1)[..., :-1]))
    allowed = _without_own_baselines(layout, summary, coding) if layout.by else None
    design = within[..., :-1, :-1]
    elimination = eliminate(design, lengths, allowed=allowed, least_gap=DOUBTFUL_GAP, tol=tol)
    if refinement is not None:
        count, size = len(refinement.columns), coding.width + 1
        trailing = [*TRAILING, *range(len(layout.products), len(layout.products) + count)]
        _, second, _ = grams(layout, summary, coding, refinement.sums, trailing)
        chosen, basis = np.arange(size), Doubled.zeros(*elimination.table.hi.shape)
        chosen[refinement.columns] = size + 1 + np.arange(count)
        basis[..., refinement.columns, :] = refinement.basis
        second = second[..., chosen[:, None], chosen]
        allowed = (elimination.gaps > ALIASED_GAP) & (True if allowed is None else allowed)
        elimination = eliminate(second, lengths, allowed=allowed, basis=basis, tol=tol)
        # What each column explains is wanted of the response itself, not of its residual.
        products = elimination.combinations[..., :-1, :] * within[..., None, :-1, -2]
        elimination.table[..., :-1, -1] = products.total()
    exponents = summary.sums.exponents[[*coding.numeric, RESPONSE_COLUMN]]
    return Solution(
        gram, within, absorbed, exponents, elimination, group_totals(summary, layout)[0]
    )
