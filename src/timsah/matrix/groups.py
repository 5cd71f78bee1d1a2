"""What a model by group needs to know of each group's own rows and levels."""

from typing import Any

import numpy as np

from timsah.base.arrays import Mask
from timsah.design.coding import Coding
from timsah.design.layout import Layout
from timsah.matrix.sufficient import SufficientStats


def group_totals(stats: SufficientStats, layout: Layout) -> tuple[Any, Any]:
    """The number of rows and the sum of their log weights: in all, or for each group."""
    if not layout.by:
        return np.int64(stats.nobs), stats.log_weights
    table = (stats.tallies or stats.sums).by_cell[layout.by]
    totals = np.zeros((len(stats.levels[layout.by[0]]), 2))
    width = 2 if stats.tallies else 1
    totals[table.cells[0], :width] = table.sums.hi[:, :width]
    return totals[:, 0].astype(np.int64), totals[:, 1]


def levels_by_group(layout: Layout, stats: SufficientStats) -> dict[str, Mask]:
    """For each factor of a model by group, which of its levels each group has."""
    found: dict[str, Mask] = {}
    for key, table in stats.sums.by_cell.items() if layout.by else ():
        groups = table.cells[key.index(layout.by[0])]
        for factor, codes in zip(key, table.cells, strict=True):
            if factor not in (*found, *layout.by):
                shape = len(stats.levels[layout.by[0]]), len(stats.levels[factor])
                found[factor] = np.zeros(shape, bool)
                found[factor][groups, codes] = True
    return found


def without_own_baselines(layout: Layout, stats: SufficientStats, coding: Coding) -> Mask | None:
    """A group that lacks a factor's baseline takes its own first level, as it would alone."""
    if coding.contrast_matrix(0) is not None:
        return None
    allowed = np.ones((len(stats.levels[layout.by[0]]), coding.width), bool)
    present = levels_by_group(layout, stats)
    for slots in coding.slots.values():
        grid = np.indices([len(moves) for moves in slots.moves.values()])
        codes = {factor: each.ravel() for factor, each in zip(slots.moves, grid, strict=True)}
        for factor, moves in slots.moves.items():
            lacking = np.flatnonzero(~present[factor][:, moves < 0].all(axis=1))
            places = slots.shift(codes)[:, None] + slots.places
            level_of = np.full(coding.size, -1)
            level_of[np.maximum(places, 0)] = codes[factor][:, None]
            allowed[lacking] &= level_of[1:] != present[factor][lacking].argmax(axis=1)[:, None]
    return allowed
