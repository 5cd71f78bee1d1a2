"""The linear predictor Xβ + offset: a design with coefficients from any estimator."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from timsah.base.arrays import Floats, Mask
from timsah.base.errors import shorten, suggest
from timsah.design.design import Design
from timsah.design.frame import ModelFrame
from timsah.design.layout import RESPONSE_COLUMN
from timsah.expressions.ordering import shown
from timsah.matrix.estimability import Estimability
from timsah.matrix.model import Model
from timsah.matrix.model_matrix import LinearForm, ModelMatrix
from timsah.matrix.scaling import Coefficients, Scaling
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.sums import CrossProducts

if TYPE_CHECKING:
    from timsah.matrix.absorption import Absorbed


@dataclass(frozen=True, eq=False)
class Predictions:
    """For a batch. The rows that have none are left out of `matrix`, and are NaN."""

    matrix: ModelMatrix
    values: Floats
    inestimable: int  # how many are NaN because the fit cannot estimate them


@dataclass(frozen=True, eq=False)
class Residuals:
    """y - Xβ - offset, for a batch."""

    matrix: ModelMatrix
    scaled: Floats  # NaN in the rows left out
    scaling: Scaling

    @property
    def frame(self) -> ModelFrame:
        """The batch's variables."""
        return self.matrix.frame

    @property
    def values(self) -> Floats:
        """In the response's units."""
        return np.asarray(self.scaling.values(self.scaled))

    @property
    def fitted(self) -> Floats:
        """The fitted values, with any offset."""
        return self.frame.response - self.values + self.frame.offset

    @property
    def weights(self) -> Floats | float:
        """The rows' weights."""
        return 1.0 if self.frame.weights is None else self.frame.weights

    @property
    def counted(self) -> Mask:
        """The rows that count as observations: kept, and of positive weight."""
        frame = self.frame
        return frame.keep if frame.weights is None else frame.keep & (frame.weights > 0)

    @property
    def weighted(self) -> Floats:
        """The residuals times the roots of their weights."""
        return self.values if self.frame.weights is None else self.values * np.sqrt(self.weights)

    def cross_products(self, weights: Floats) -> CrossProducts:
        """Under any weights, with the residuals in y's place."""
        matrix, columns = self.matrix, list(self.frame.columns)
        columns[RESPONSE_COLUMN] = self.values
        return replace(matrix, frame=replace(self.frame, columns=columns)).cross_products(weights)


def refuse_unseen(matrix: ModelMatrix) -> None:
    """Refuse a row whose level the design lacks."""
    for factor, unseen in matrix.unseen.items():
        if unseen.any():
            labels, known = matrix.frame.factors[factor], matrix.design.levels[factor]
            level = shown(labels.levels[int(labels.codes[unseen.argmax()])], labels.style)
            names = [shown(name, known.style) for name in known.names.head(2000)]
            raise matrix.frame.scope.batch.problem(
                int(unseen.argmax()),
                f"{shorten(factor)} has the level {shorten(level)!r}, which the fit never saw. "
                f"{suggest(level, names, 'levels')} To get NaN for such rows, pass unseen='nan'.",
            )


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """The absorbed effects are those of least squares on what the coefficients leave."""

    design: Design
    coefficients: Coefficients
    estimability: Estimability | None
    absorbed: "Absorbed | None"
    _residual: LinearForm

    @classmethod
    def of(
        cls, model: Model, coefficients: Coefficients, estimability: Estimability | None = None
    ) -> "LinearPredictor":
        """Without an `estimability`, it predicts any row."""
        design, absorbed = model.design, model.gram.absorbed
        form = LinearForm.of(design, coefficients.residual_combination, absorbed)
        return cls(design, coefficients, estimability, absorbed, form)

    def moved_to(self, coefficients: Coefficients | Floats) -> "LinearPredictor":
        """With other coefficients. Plain ones are in the user's units."""
        if not isinstance(coefficients, Coefficients):
            coefficients = Coefficients.of(coefficients, self.coefficients.scaling)
        form = LinearForm.of(self.design, coefficients.residual_combination, self.absorbed)
        return replace(self, coefficients=coefficients, _residual=form)

    @property
    def level_effects(self) -> DoubleDouble:
        """The absorbed effects, scaled and stacked."""
        return -self._residual.table[self.design.coding.size + 1 :]

    def values(self, matrix: ModelMatrix) -> Floats:
        """Xβ, with no offset, as the arithmetic gives it."""
        negated = self.coefficients.scaling.values(matrix.matvec(self._residual, response=False))
        return np.asarray(np.subtract(0.0, negated, out=negated))

    def can_estimate(self, basis: Floats, weights: Floats) -> Mask:
        """Which of the rows weights @ basis, in the user's units, the fit has a value for."""
        known, limits = ~np.isnan(weights).any(axis=1), self.estimability
        if limits is not None and limits.direction is not None:
            known &= np.abs(weights @ (basis @ limits.direction)) <= 1
        if (
            limits is not None
            and (lost := limits.independent & ~self.coefficients.independent).any()
        ):
            known &= ~(weights @ basis[:, lost]).any(axis=1)
        return np.asarray(known)

    def predict(self, frame: ModelFrame, unseen: str = "error") -> Predictions:
        """A level that the design lacks is an error, unless `unseen` is "nan"."""
        matrix = ModelMatrix.of(self.design, frame)
        if unseen == "error":
            refuse_unseen(matrix)
        values = self.values(matrix)
        if self.design.layout.schema.formula.offsets:
            values += frame.offset
        if (unknown := ~np.isfinite(values)).any():
            # An infinite predictor makes a NaN, which must not pass for a missing value.
            matrix.frame.refuse_infinities(np.flatnonzero(unknown & matrix.frame.keep))
            matrix = matrix.without(unknown)
        count = 0
        if self.estimability and (beyond := self.estimability.beyond(matrix)).any():
            matrix, count = matrix.without(beyond), int(np.count_nonzero(beyond))
        values[~matrix.frame.keep] = np.nan
        return Predictions(matrix, values, count)

    def residuals(self, matrix: ModelMatrix) -> Residuals:
        """As the arithmetic gives them. A row with a missing value is left out here."""
        scaled = matrix.matvec(self._residual, response=True)
        if (unknown := np.isnan(scaled)).any():
            matrix = matrix.without(unknown)
        if not matrix.frame.keep.all():
            scaled[~matrix.frame.keep] = np.nan
        return Residuals(matrix, scaled, self.coefficients.scaling)
