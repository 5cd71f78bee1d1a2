"""Which new rows a fit can predict: those in the row space of the rows that it was given."""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Mask
from timsah.design.layout import ONES_COLUMN
from timsah.matrix.gram import ONES
from timsah.matrix.groups import levels_by_group
from timsah.matrix.model import Model
from timsah.matrix.model_matrix import LinearForm, ModelMatrix
from timsah.matrix.regression import Regression
from timsah.numerics.double_double import DoubleDouble

# A row may miss an aliased column's relation by this share of its terms, as typed data does.
_LEAST_SLACK = 1e-10
_SLACK_PER_GAP = 100  # or by this many times what the fitted rows missed it by
_IDLE_SLACK = 1e-7  # what the solver's error may leave of idle effects of about 1
_TINY = 1e-100  # stands for a slack of 0, with room left to divide by it


def _null_direction(regression: Regression) -> DoubleDouble | None:
    """A combination of columns that is within ±1 in the rows that the fit can estimate.

    Each aliased column gives one that was 0 in every fitted row. A random mix of them, each scaled
    by its rounding error, tests them all at the cost of one.
    """
    if regression.independent.all():
        return None
    factor, independent = regression.factor, regression.independent
    aliased, directions = (
        np.append(~independent, 0 * independent[..., :1], -1),
        factor.combinations.hi,
    )
    reach = np.einsum("...jk,...k->...j", np.abs(directions), factor.norms)
    weight = np.maximum(regression.gram.total.hi[..., ONES:, ONES], np.finfo(float).tiny)
    share = np.maximum(_LEAST_SLACK, _SLACK_PER_GAP * factor.gaps)
    slack = np.maximum(reach / np.sqrt(weight) * share, _TINY)
    mix = aliased * np.random.default_rng(0).uniform(1, 2, aliased.shape[-1]) / slack
    mix /= np.maximum(1, 2 * aliased.sum(axis=-1, keepdims=True))
    return DoubleDouble.of(np.einsum("...j,...jk->...k", mix, directions))


def _idle_form(model: Model) -> LinearForm | None:
    if (absorbed := model.gram.absorbed) is None or absorbed.idle is None:
        return None
    places = DoubleDouble.zeros(model.coding.size + 1)
    return LinearForm(places.followed_by(absorbed.in_rows(absorbed.idle)))


@dataclass(frozen=True, eq=False)
class Estimability:
    """It depends on the design and the rows, and not on how the coefficients were found."""

    null: LinearForm | None
    idle: LinearForm | None  # of absorbed effects that are 0 in every fitted row
    present: dict[str, Mask]  # which levels each group had
    direction: Floats | None  # that of `null`, over X's columns in the user's units
    independent: Mask

    @classmethod
    def of(cls, model: Model, regression: Regression) -> "Estimability":
        """From the regression that decided the model's rank."""
        null, absorbed = _null_direction(regression), model.gram.absorbed
        scaling = model.gram.scaling
        return cls(
            None if null is None else LinearForm.of(model.design, null, absorbed),
            _idle_form(model),
            levels_by_group(model.layout, model.stats),
            None if null is None else np.ldexp(null.hi[..., :-1], scaling.ones - scaling.columns),
            regression.independent,
        )

    def beyond(self, rows: ModelMatrix) -> Mask:
        """The kept rows that cannot be estimated."""
        found, design = np.zeros(rows.frame.size, bool), rows.design
        if self.null is not None:
            distance = np.abs(rows.matvec(self.null, response=False))
            found |= distance > np.ldexp(1.0, -design.exponents[ONES_COLUMN])
        if self.idle is not None:
            distance = np.abs(rows.matvec(self.idle, response=False))
            found |= distance > np.ldexp(_IDLE_SLACK, -design.exponents[ONES_COLUMN])
        for factor, present in self.present.items():
            found |= ~present[rows.codes[design.layout.by[0]], rows.codes[factor]]
        return found & rows.frame.keep
