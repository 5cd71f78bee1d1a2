"""The same descent at other rates, or the same search from other seeds, and how each behaved."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from timsah.estimators.descent.loop import Run, run
from timsah.estimators.descent.row_costs import RowCost

SHARES_OF_STABLE = (0.02, 0.35, 0.9, 1.12)
MULTIPLES = (0.03, 0.3, 3, 30)  # of its own rate, where there is no sharp limit
_ALIKE = 1.15  # rates this close look the same
_LEAST_STEPS, _MOST_STEPS, _MOST_EPOCHS, _ROW_VISITS = 5, 60_000, 1000, 20_000_000
_VISIBLE = 1e-6  # of the cost's first excess
_ARRIVED = 1e-4


def _steps(own: Run) -> int:
    """As many as its own, unless that would take long."""
    settings, most = own.settings, _MOST_STEPS
    if settings.stochastic or isinstance(own.problem.cost, RowCost):
        most = max(_LEAST_STEPS, min(_MOST_EPOCHS, _ROW_VISITS // own.model.stats.nobs))
    least = 30 if settings.steps is None else _LEAST_STEPS
    return min(max(int(own.steps[-1]) // own.updates, least), most)


def alternatives(own: Run) -> list[Run]:
    """With its own, in order of their rates or seeds. Each one's settings reproduce it."""
    settings, problem = own.settings, own.problem
    if settings.searches:
        seeds = range(1, 3 if own.model.stats.nobs * own.steps[-1] < _ROW_VISITS else 1)
        return [own, *(run(problem, replace(settings, seed=settings.seed + k)) for k in seeds)]
    if own.rate is None:
        return [own]
    rates = [own.rate * multiple for multiple in MULTIPLES]
    if math.isfinite(own.stable_rate):
        rates = [own.stable_rate * share for share in SHARES_OF_STABLE]
        rates[-1] *= 4 if settings.stochastic else 1  # it may work well above its sure limit
    rates = [float(f"{rate:.2g}") for rate in rates]
    scale, decorrelate = problem.columns != "raw" or None, "decorrelated" in problem.columns
    settings = replace(settings, steps=_steps(own), scale=scale, decorrelate=decorrelate)
    wanted = (r for r in rates if not own.rate / _ALIKE < r < own.rate * _ALIKE)
    runs = [own, *(run(problem, replace(settings, rate=rate)) for rate in wanted)]
    return sorted(runs, key=lambda each: each.rate or 0.0)


def _pace(done: Run, least: float) -> float:
    """By how much the excess's logarithm fell in each step, until it all but vanished."""
    shares = np.maximum((done.costs - least) / (done.costs[0] - least or 1.0), _ARRIVED)
    last = min(int(np.flatnonzero(shares > _ARRIVED).max(initial=0)) + 1, len(shares) - 1)
    return float(-np.log(shares[last]) / max(done.steps[last], 1))


def _shape(done: Run, least: float) -> str:
    if done.diverged:
        return "diverges"
    visible = _VISIBLE * (done.costs[0] - least)
    if (np.diff(done.costs) > visible).any():
        return "noisy" if done.settings.stochastic else "overshoots"
    single = (np.diff(done.steps) == 1) & (-np.diff(done.costs) > visible)
    moves = np.diff(done.positions, axis=0)[single]
    turns = np.einsum("ij,ij->i", moves[1:], moves[:-1]) < 0
    return "zigzag" if turns[:2].all() and len(turns) else "steady"


def behaviours(runs: Sequence[Run]) -> list[str]:
    """For each: diverges, overshoots or noisy (its cost rises), zigzag, steady or slow."""
    if runs[0].settings.searches:  # the best so far only ever falls
        return ["steady"] * len(runs)
    least = min(float(done.costs.min()) for done in runs)
    paces = [0.0 if done.diverged else _pace(done, least) for done in runs]
    shapes = [_shape(done, least) for done in runs]
    each = zip(shapes, paces, strict=True)
    return ["slow" if s == "steady" and pace < max(paces) / 4 else s for s, pace in each]
