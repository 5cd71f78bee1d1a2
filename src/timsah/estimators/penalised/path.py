"""Penalised coefficients for a run of penalties, on the rows that a Gram matrix sums.

The cost is glmnet's: RSS / 2n + penalty × (mix Σ|b| + (1 - mix) Σb² / (2 sd(y))), where b are the
coefficients of columns standardised with the divisor n. With y standardised too, both parts take
penalty / sd(y). Columns that are free are regressed out first, and found again afterwards.
"""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Mask
from timsah.base.errors import TimsahError
from timsah.matrix.gram import Gram
from timsah.matrix.held_out import scatter
from timsah.matrix.regression import Regression
from timsah.numerics.elastic_net import elastic_net_path

GRID_SIZE = 100
# As in glmnet: the grid's smallest penalty beside its largest, with more rows than columns and with
# fewer; and the mix below which the largest stops growing.
_TALL_RATIO, _WIDE_RATIO, _LEAST_MIX = 1e-4, 1e-2, 1e-3
_EXPLAINED = 1e-13  # what the free columns may leave of a column's variance, if they explain it
_APPROACH = 12  # steps by which a single penalty is reached from above


@dataclass(frozen=True, eq=False)
class Penalty:
    """How a model's columns are penalised."""

    mix: float
    free: Mask  # the columns that are not, but for the intercept
    intercept: int | None  # its column
    is_centred: bool  # whether an intercept, or an absorbed factor, takes up the means


@dataclass(frozen=True, eq=False)
class Standardised:
    """The problem on some rows."""

    gram: Gram
    penalty: Penalty

    @functools.cached_property
    def _sizes(self) -> Floats:
        """The scaled root sum of squares of each column and of y; infinite for a constant."""
        gram, centred = self.gram, self.penalty.is_centred
        squares = np.where(gram.varies, gram.column_squares(centred=True), np.inf)
        return np.sqrt([*squares, gram.response_squares(centred=centred) or np.inf])

    @functools.cached_property
    def _unit(self) -> float:
        return self.gram.response_spread(centred=self.penalty.is_centred) or 1.0

    @functools.cached_property
    def _reduced(self) -> tuple[Mask, Floats, Floats]:
        """The penalised columns; their correlations with y's, given the free; and those on them."""
        alike = scatter(self.gram, self.gram, self.penalty.is_centred) / self._sizes
        alike /= self._sizes[:, None]
        free = np.append(self.penalty.free, False)
        on_free = np.linalg.lstsq(alike[np.ix_(free, free)], alike[free], rcond=_EXPLAINED)[0]
        if free.any():
            alike -= alike[:, free] @ on_free
        used = ~free & (alike.diagonal() > _EXPLAINED)
        used[-1] = True
        return used[:-1], alike[used].compress(used, axis=1), on_free[:, used]

    def grid(self, rows: int) -> Floats:
        """From the least penalty that leaves every coefficient 0, evenly in its logarithm."""
        used, alike, _ = self._reduced
        pull = (np.abs(alike[-1, :-1]).max(initial=0) or 1.0) * self._unit
        ratio = _TALL_RATIO if rows > used.sum() else _WIDE_RATIO
        return np.geomspace(pull / max(self.penalty.mix, _LEAST_MIX), pull * ratio, GRID_SIZE)

    def _solved(self, penalties: Floats, times: int) -> Floats:
        _, alike, _ = self._reduced
        r, c, mix = alike[:-1, :-1], alike[-1, :-1], self.penalty.mix
        if not len(c):
            return np.zeros((len(penalties), 0))
        if mix == 0:
            values, vectors = np.linalg.eigh(r)
            real = values > _EXPLAINED * len(c) ** 0.5
            return np.asarray(
                (c @ vectors * real) / (np.abs(values) + penalties[:, None]) @ vectors.T
            )
        top = np.abs(c).max() / mix
        approach = (
            np.geomspace(top, penalties[0], _APPROACH)[:-1]
            if top > 2 * penalties[0]
            else np.empty(0)
        )
        every = np.append(approach, penalties)
        if (found := elastic_net_path(r, c, every * mix, every * (1 - mix), times)) is None:
            raise TimsahError(
                "The columns are too nearly dependent for so small a penalty. Use larger "
                "penalties, a mix below 1, or poly() in place of raw powers."
            )
        return found[len(approach) :]

    def path(self, penalties: Floats, times: int = 1) -> Floats:
        """Scaled coefficients, a row for each penalty, from the largest.

        The intercept is left 0.
        """
        (used, _, on_free), positive = self._reduced, penalties > 0
        found = np.zeros((len(penalties), self.gram.width))
        if positive.any():
            standard = self._solved(penalties[positive] / self._unit, times)
            found[np.ix_(positive, used)] = standard
            found[np.ix_(positive, self.penalty.free)] = (
                on_free[:, -1] - standard @ on_free[:, :-1].T
            )
        found *= np.nan_to_num(self._sizes[-1], posinf=0.0) / self._sizes[:-1]
        if not positive.all():
            found[~positive] = Regression.of(self.gram).coefficients().scaled.hi
            found[:, : self.penalty.intercept is not None] = 0.0
        return found

    def coefficients(self, penalties: Floats) -> Floats:
        """The same in the user's units, with the intercept."""
        found = np.ldexp(self.path(penalties), self.gram.scaling.coefficients) + 0.0
        if self.penalty.intercept is not None:
            found[:, self.penalty.intercept] = self.gram.response_mean - found @ self.gram.means
        return found
