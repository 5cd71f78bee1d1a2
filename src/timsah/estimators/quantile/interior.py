"""Mehrotra's interior-point method, which comes close to the minimum in about ten steps.

Each row has a multiplier's room below and above (`low` + `high` = 1), and its residual's negative
and positive parts (`under`, `over`). Newton's steps drive low × under and high × over to 0.
"""

import numpy as np

from timsah.base.arrays import Floats
from timsah.estimators.quantile.program import Program, typical_size

_MOST_STEPS = 50
_TO_BOUNDARY = 0.9995
# Only a residual's sign counts once it is this many typical ones, and more would slow the steps.
_CLIPPED = 1e4
# Keeps the steps finite where the program has no minimum, and sends them far along the way out.
_RIDGE = 1e-10


def _reach(*shares: Floats) -> float:
    """The longest step, up to 1, after which values that change by these shares stay positive."""
    return _TO_BOUNDARY / max(_TO_BOUNDARY, *(-share.min() for share in shares))


def approach(program: Program, gap: float) -> tuple[Floats, Floats]:
    """δ and the multipliers, with a duality gap of this share of a typical residual in each row."""
    z, tau, unit = program.z, program.tau, typical_size(program.r) or 1.0
    width, count = z.shape
    r = np.clip(program.r / unit, -_CLIPPED, _CLIPPED)
    # A start on the central path of δ = 0.
    over = (np.hypot(r, 1.0) + np.abs(r) + 1) / 2
    under = over / (2 * over - 1)
    over, under = np.where(r > 0, over, under), np.where(r > 0, under, over)
    low, high, delta = 0.5 / under, 0.5 / over, np.zeros(width)
    target = (1 - tau) * z.sum(axis=1) - program.pull
    ridge, scaled = _RIDGE * count, np.empty_like(z)
    for _ in range(_MOST_STEPS):
        mean = (np.einsum("i,i", low, under) + np.einsum("i,i", high, over)) / (2 * count)
        excess = z @ low - target - ridge * delta
        if mean < gap and np.abs(excess).max() < 1e-3:
            break
        per_low, per_high = 1 / low, 1 / high
        give = 1 / (under * per_low + over * per_high)
        np.multiply(z, np.sqrt(give), out=scaled)
        normal = scaled @ scaled.T
        normal.flat[:: width + 1] += ridge + 1e-14 * normal.diagonal()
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
    return delta * unit, low + (tau - 1)
