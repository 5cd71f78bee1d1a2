"""Changes of coordinates β = held + basis @ position, and the mean squared error in them.

Everything here is in the user's units, and comes from the Gram matrix with no pass over the rows.
"""

from collections.abc import Sequence

import numpy as np

from timsah.base.arrays import Floats
from timsah.matrix.gram import ONES, X_AND_Y, Gram, X
from timsah.numerics.cholesky import cholesky
from timsah.numerics.double_double import DoubleDouble


def _mean_products(gram: Gram) -> DoubleDouble:
    """The weighted means of the products of the scaled columns."""
    return gram.total.over(gram.total[ONES, ONES]).shifted(np.array(-2 * gram.scaling.ones))


def standardising(gram: Gram, intercept: int | None) -> Floats:
    """The basis that scales each column, and centres it if an intercept can take up its mean."""
    basis, spreads = np.eye(gram.width), gram.spreads(centred=False)
    if intercept is not None:
        spreads = np.where(gram.varies, gram.spreads(centred=True), spreads)
        basis[intercept] -= gram.means * gram.varies
    return np.asarray(basis / np.where(spreads > 0, spreads, 1.0))


def decorrelating(gram: Gram, free: Sequence[int]) -> Floats:
    """The basis that replaces each free column by its standardised residual on the earlier ones."""
    products = _mean_products(gram)[np.ix_(free, free)]
    norms = np.sqrt(products.hi.diagonal())
    factor = cholesky(products, norms)
    spreads = np.where(factor.independent, np.sqrt(factor.pivots), np.where(norms > 0, norms, 1.0))
    basis = np.zeros((gram.width, len(free)))
    basis[list(free)] = factor.combinations.hi.T / spreads
    return np.ldexp(basis, -gram.scaling.columns[:, None])


def hessian_root(gram: Gram) -> Floats:
    """R, where R'R is X'WX over the sum of the weights."""
    products = _mean_products(gram)[X, X]
    if not gram.width:
        return products.hi
    factor = cholesky(products, np.sqrt(products.hi.diagonal()))
    root = np.triu(factor.table.hi) * np.sqrt(factor.inverse_pivots)[:, None]
    return np.ldexp(root, gram.scaling.columns)


def quadratic_in(gram: Gram, basis: Floats, held: Floats) -> tuple[Floats, Floats]:
    """H and b, where half the mean squared error has the gradient H @ position - b."""
    both = np.zeros((gram.width + 1, basis.shape[1] + 1))
    both[:-1, :-1], both[:-1, -1], both[-1, -1] = basis, -held, 1
    with np.errstate(all="ignore"):
        exponents = np.append(gram.scaling.columns, gram.scaling.response)
        change = DoubleDouble.of(np.ldexp(both.T, exponents))
        products = (change @ (change @ _mean_products(gram)[X_AND_Y, X_AND_Y]).T).hi
    return products[:-1, :-1].copy(), products[:-1, -1]
