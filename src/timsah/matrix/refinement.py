"""Iterative refinement of a Cholesky factorisation, by one more pass over the rows.

A Gram matrix squares the condition number. Where that puts a column's digits at risk, the column
is replaced by its residual from the first factorisation, which is nearly orthogonal to the rest,
and the rows are summed again.
"""

import functools
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Integers, Mask
from timsah.base.folds import Fold
from timsah.matrix.gram import Gram, Y
from timsah.matrix.model import Model
from timsah.matrix.model_matrix import LinearForm
from timsah.matrix.passes import scan
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.matrix.regression import Regression
from timsah.matrix.scaling import Coefficients
from timsah.numerics.cholesky import ALIASED_GAP, DOUBTFUL_GAP, HALF_DIGITS_GAP, RISKY_GAP, cholesky
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.sums import CrossProducts


@dataclass(frozen=True, eq=False)
class Refinement:
    """A second pass."""

    columns: Integers  # of [X y]
    basis: DoubleDouble  # for each of them, the combination of columns that makes its residual
    sums: CrossProducts  # of the first pass's numeric columns, and then those residuals


def _summed(forms: list[LinearForm], residuals: Residuals) -> CrossProducts:
    matrix = residuals.matrix
    extra = [matrix.matvec(form, response=True) for form in forms]
    return matrix.cross_products(matrix.frame.weights, extra)


def _second_pass(model: Model, coefficients: Coefficients, basis: DoubleDouble) -> CrossProducts:
    count, absorbed = basis.hi.shape[-2], model.gram.absorbed
    forms = [LinearForm.of(model.design, basis[..., k, :], absorbed) for k in range(count)]
    request = model.request.deriving(count)
    fold: Fold[Residuals, CrossProducts] = Fold(functools.partial(_summed, forms))
    return scan(model, LinearPredictor.of(model, coefficients), fold, "A second pass", request)


def _at_risk(first: Regression, has_residuals: Mask) -> Mask:
    gaps, independent = first.factor.gaps, first.factor.independent
    risky = gaps < RISKY_GAP
    if risky.any():
        risky &= independent | ((gaps > ALIASED_GAP) & (gaps <= DOUBTFUL_GAP))
        risky[..., -1] = (
            has_residuals & (first.gram.norms[..., -1] > 0) & (gaps[..., -1] < RISKY_GAP)
        )
    return risky


def refinement_of(model: Model, first: Regression, has_residuals: Mask) -> Refinement | None:
    """The second pass, if one pass left fewer than 14 digits of any column, or of y."""
    risky = _at_risk(first, has_residuals)
    if not risky.any():
        return None
    columns = np.flatnonzero(risky.reshape(-1, risky.shape[-1]).any(axis=0))
    basis = first.factor.combinations[..., columns, :]
    return Refinement(columns, basis, _second_pass(model, first.coefficients(), basis))


def refined(
    model: Model, first: Regression, refinement: Refinement, allowed: Mask | None, tol: float
) -> Regression:
    """The same regression, factorised from the second pass."""
    gram, count, start = first.gram, len(refinement.columns), len(model.layout.products)
    second = Gram.of(model.design, refinement.sums, range(start, start + count))
    chosen = np.append(np.arange(gram.width), second.width)
    chosen[refinement.columns] = gram.width + np.arange(count)
    basis = DoubleDouble.zeros(*first.factor.table.hi.shape)
    basis[..., refinement.columns, :] = refinement.basis
    possible = first.factor.gaps > ALIASED_GAP
    possible[..., :-1] &= True if allowed is None else allowed
    block = second.within[..., chosen[:, None], chosen]
    factor = cholesky(block, gram.norms, allowed=possible, basis=basis, tol=tol)
    # What each column explains is wanted of the response itself, not of its residual.
    products = factor.combinations[..., :-1, :] * gram.within[..., None, :-1, Y]
    factor.table[..., :-1, -1] = products.total()
    return Regression(gram, factor)


def _old_columns(old: Model, new: Model) -> Integers | None:
    """Where each old column of [X y] lies in the new design, if they keep their values."""
    places = {name: j for j, name in enumerate(new.coding.names)}
    same_scale = np.array_equal(old.design.exponents, new.design.exponents)
    if old.design.effects or not same_scale or len(places) < new.coding.width:
        return None
    if old.coding.names != new.coding.names:
        # A new level adds an indicator, and leaves the others alone, unless contrasts mix them.
        renumbered = any(levels.style.numbered for levels in new.stats.levels.values())
        if renumbered or new.coding.contrast_matrix(0) is not None:
            return None
    found = np.array([*(places.get(name, -1) for name in old.coding.names), new.coding.width])
    return found if found[0] >= 0 and (np.diff(found) > 0).all() else None


def carried_on(refinement: Refinement, old: Model, added: Model) -> Refinement | None:
    """An old second pass, continued over some rows that are `added` under a wider design."""
    if (moved := _old_columns(old, added)) is None:
        return None
    basis = DoubleDouble.zeros(len(refinement.columns), added.coding.width + 1)
    basis[:, moved] = refinement.basis
    codes = {f: added.design.levels[f].find(each.names) for f, each in old.design.levels.items()}
    nothing = Coefficients.of(np.zeros(added.coding.width), added.gram.scaling)
    sums = refinement.sums.recoded(codes).merge(_second_pass(added, nothing, basis))
    return Refinement(moved[refinement.columns], basis, sums)


def short_of_digits(gram: Gram, refinement: Refinement | None) -> tuple[Mask, bool]:
    """The columns of X, and whether y, keep fewer than 8 digits for want of a second pass."""
    one_pass = np.ones(gram.width + 1, bool)
    if refinement is not None:  # the columns that had their second pass are no risk to others
        one_pass[refinement.columns] = False
    gaps = Regression.of(gram, allowed=one_pass[:-1]).factor.gaps
    lost = one_pass & (gaps > ALIASED_GAP) & (gaps < HALF_DIGITS_GAP)
    return lost[:-1], bool(lost[-1])
