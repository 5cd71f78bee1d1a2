"""Mehrotra's interior-point method, which comes close to the minimum in about ten steps.

Each row has a multiplier's room below and above (`low` + `high` = 1), and its residual's negative
and positive parts (`under`, `over`). Newton's steps drive low × under and high × over to 0.
"""

import math

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.estimators.quantile.program import Outside, Program, multipliers, typical_size

_MOST_STEPS = 50
# Duality gaps: near enough for the simplex to need no pivot, and to tell which rows lie near.
_GAP, _ROUGH_GAP = 1e-6, 1e-2
_BALANCED = 1e-3  # in rows' pull, at which the steps may stop
# More pull than this is left only where there is no minimum; the ridge alone leaves less.
_UNBALANCED, _UNBALANCED_PER_ROW = 0.01, 1e-7
_INVERTIBLE = (
    1e-14  # added to the normal equations' diagonal, as a share, for when few rows pin them
)
_TALL_ROWS, _THINNING = 10_000, 8
_TO_BOUNDARY = 0.9995
# Only a residual's sign counts once it is this many typical ones, and more would slow the steps.
_CLIPPED = 1e4
# Keeps the steps finite where the program has no minimum, and sends them far along the way out.
_RIDGE = 1e-10


def _reach(*shares: Floats) -> float:
    """The longest step, up to 1, after which values that change by these shares stay positive."""
    return _TO_BOUNDARY / max(_TO_BOUNDARY, *(-share.min() for share in shares))


def _newton(program: Program, gap: float) -> tuple[Floats, Floats, bool]:
    """δ, the multipliers, and whether they balance. `gap` is a share of a typical residual."""
    z, tau, unit = program.z, program.tau, typical_size(program.r) or 1.0
    width, count = z.shape
    r = np.clip(program.r / unit, -_CLIPPED, _CLIPPED)
    # A start on the central path of δ = 0.
    over = (np.hypot(r, 1.0) + np.abs(r) + 1) / 2
    under = over / (2 * over - 1)
    over, under = np.where(r > 0, over, under), np.where(r > 0, under, over)
    low, high, delta = 0.5 / under, 0.5 / over, np.zeros(width)
    target = (1 - tau) * z.sum(axis=1) - program.outside.pull
    ridge, scaled = _RIDGE * count, np.empty_like(z)
    for _ in range(_MOST_STEPS):
        mean = (np.einsum("i,i", low, under) + np.einsum("i,i", high, over)) / (2 * count)
        excess = z @ low - target - ridge * delta
        if mean < gap and np.abs(excess).max() < _BALANCED:
            break
        per_low, per_high = 1 / low, 1 / high
        give = 1 / (under * per_low + over * per_high)
        np.multiply(z, np.sqrt(give), out=scaled)
        normal = scaled @ scaled.T
        normal.flat[:: width + 1] += ridge + _INVERTIBLE * normal.diagonal()
        inverse, residuals = np.linalg.inv(normal), r - delta @ z

        # The predictor aims at a gap of 0.
        move = inverse @ (z @ (give * residuals) + excess)
        rise = give * (residuals - move @ z)
        of_low, of_high = rise * per_low, -rise * per_high
        to_under, to_over = -under * (1 + of_low), -over * (1 + of_high)
        primal, dual = (
            _reach(of_low, of_high),
            _TO_BOUNDARY / max(1, 1 + of_low.max(), 1 + of_high.max()),
        )
        reached = np.einsum("i,i", low + primal * rise, under + dual * to_under)
        reached += np.einsum("i,i", high - primal * rise, over + dual * to_over)

        # The corrector aims at the central path, and allows for the predictor's curvature.
        centre = mean * (reached / (2 * count * mean)) ** 3
        for_under = centre * per_low - of_low * to_under
        for_over = centre * per_high - of_high * to_over
        residuals += for_under - for_over
        move = inverse @ (z @ (give * residuals) + excess)
        rise = give * (residuals - move @ z)
        of_low, of_high = rise * per_low, -rise * per_high
        to_under, to_over = for_under - under * (1 + of_low), for_over - over * (1 + of_high)
        primal, dual = _reach(of_low, of_high), _reach(to_under / under, to_over / over)
        rise *= primal
        low += rise
        high -= rise
        under += dual * to_under
        over += dual * to_over
        delta += dual * move
    balances = np.abs(z @ low - target).max() < _UNBALANCED + _UNBALANCED_PER_ROW * count
    return delta * unit, low + (tau - 1), bool(balances)


def _part(program: Program, rows: Integers, weights: Floats | float, r: Floats) -> Program:
    """Some rows, with a pull that gives them the whole program's gradient where residuals are r."""
    z, signs = program.z.take(rows, axis=1) * weights, multipliers(r, program.tau)
    pull = program.outside.pull + program.z @ signs - z @ signs[rows]
    return Program(z, r[rows] * weights, program.tau, Outside(pull))


def _by_parts(program: Program) -> tuple[Floats, Floats, bool] | None:
    """From a sample, and then from the rows near its fit. None if that leaves signs wrong."""
    z, r, lengths = program.z, program.r, program.lengths
    stands_out = lengths > 3 * lengths.mean()
    drawn = stands_out.copy()
    drawn[::_THINNING] = True
    rows = np.flatnonzero(drawn)
    sample = _part(program, rows, np.where(stands_out[rows], 1.0, _THINNING), r)
    first, _, balances = _newton(sample, _ROUGH_GAP)
    before = r - first @ z
    # Only the rows that changed sides add to the sample's error.
    error = math.sqrt(len(z) * _THINNING * np.count_nonzero((before < 0) != (r < 0)))
    if not balances or (count := int(8 * error) + 30 * len(z)) > len(r) // 2:
        return None
    rows = np.argpartition(np.abs(before) / (lengths + np.finfo(float).eps), count)[:count]
    second, own, balances = _newton(_part(program, rows, 1.0, before), _GAP)
    crossed = (before - second @ z < 0) != (before < 0)
    crossed[rows], guessed = False, multipliers(before, program.tau)
    guessed[rows] = own
    return (first + second, guessed, True) if balances and crossed.sum() <= len(z) else None


def approach(program: Program) -> tuple[Floats, Floats, bool]:
    """δ near the minimum, the multipliers, and whether they balance, as they do if there is one."""
    width, count = program.z.shape
    is_tall = count > max(_TALL_ROWS, 50 * _THINNING * width)
    return (is_tall and _by_parts(program)) or _newton(program, _GAP)
