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
_EXPLAINED = 1e-13  # what the free columns may leave of a column's norm, if they explain it
_SAME = 1e-14  # between the correlations of equal columns
_RANGE = 1e-200, 1e200  # of standardised penalties, beyond which they change nothing
_APPROACH = 12  # steps by which a single penalty is reached from above


@dataclass(frozen=True, eq=False)
class Penalty:
    """How a model's columns are penalised."""

    mix: float
    free: Mask  # the columns that are not, but for the intercept
    intercept: int | None  # its column
    is_centred: bool  # whether an intercept, or an absorbed factor, takes up the means


def _twins(r: Floats, c: Floats) -> Mask:
    """The columns that equal an earlier one but for their sign, and so leave the lasso a tie."""
    order, found = np.argsort(np.abs(c)), np.zeros(len(c), bool)
    near = np.flatnonzero(np.diff(np.abs(c[order])) <= _SAME * np.sqrt(r.diagonal()[order[1:]]))
    if len(some := np.union1d(order[near], order[near + 1])):
        block, own = np.abs(r[np.ix_(some, some)]), r.diagonal()[some]
        found[some] = np.tril(block >= np.maximum.outer(own, own) * (1 - _SAME), -1).any(axis=1)
    return found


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
        varies = gram.response_varies(centred=centred)
        return np.sqrt([*squares, gram.response_squares(centred=centred) if varies else np.inf])

    @functools.cached_property
    def _unit(self) -> float:
        gram, centred = self.gram, self.penalty.is_centred
        return gram.response_spread(centred=centred) if gram.response_varies(centred=centred) else 1

    def _given_free(self) -> tuple[Floats, Floats]:
        """The products of [X y]'s residuals on the free columns, and their coefficients."""
        free, width = self.penalty.free, self.gram.width
        if not free.any():
            products = scatter(self.gram, self.gram, self.penalty.is_centred)
            return products, np.empty((width + 1, 0))
        first = free | (np.arange(width) == self.penalty.intercept)
        order = np.argsort(~first, kind="stable")
        regression = Regression.of(self.gram.select(order), allowed=first[order])
        back, (products, slopes) = np.append(np.argsort(order), width), regression.remainder()
        explained = np.append(first[order] | (regression.gaps < _EXPLAINED), False)
        products[explained] = products[:, explained] = 0.0
        return products[np.ix_(back, back)], slopes[np.ix_(back, back[:-1][free])]

    @functools.cached_property
    def _reduced(self) -> tuple[Mask, Floats, Floats]:
        """The penalised columns; their correlations with y's, given the free; and those on them."""
        alike, on_free = self._given_free()
        alike = alike / self._sizes
        alike /= self._sizes[:, None]
        used = alike.diagonal() > _EXPLAINED**2
        if self.penalty.mix == 1:
            used[:-1] &= ~_twins(alike[:-1, :-1], alike[-1, :-1])
        used[-1] = True
        return used[:-1], alike[used].compress(used, axis=1), on_free[used]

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
            with np.errstate(over="ignore"):
                standard = self._solved(np.clip(penalties[positive] / self._unit, *_RANGE), times)
            slopes = standard * np.nan_to_num(self._sizes[-1], posinf=0.0) / self._sizes[:-1][used]
            found[np.ix_(positive, used)] = slopes
            found[np.ix_(positive, self.penalty.free)] = on_free[-1] - slopes @ on_free[:-1]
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
