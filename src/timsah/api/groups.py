"""`lm_by`, and the `GroupFits` that it gives. Its methods only delegate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from timsah.api.arguments import column_names, new_source, with_arrays
from timsah.api.calls import public
from timsah.api.fit import tolerance
from timsah.api.result import Printed, Unseen
from timsah.base.arrays import Floats
from timsah.design.spec import ModelSpec
from timsah.estimators.least_squares.solution import LeastSquares, least_squares
from timsah.inference import coefficients
from timsah.inference.covariance.classical import classical
from timsah.inference.estimates import Estimates
from timsah.inference.goodness import fit_statistics
from timsah.inference.levels import by_group
from timsah.inference.prediction import predicted
from timsah.matrix.model import Model
from timsah.present.text.groups import groups_printout
from timsah.present.text.printout import Grid, Printout
from timsah.present.text.table import readable
from timsah.sources.opening import open_source


@public
@dataclass(frozen=True, eq=False, repr=False)
class GroupFits(Printed):
    """A linear model for each group of rows. `lm_by` makes one."""

    _fit: LeastSquares

    @property
    def _model(self) -> Model:
        return self._fit.model

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """The group columns, then a row of `Fit.tidy` for each group and coefficient."""
        columns = coefficients.coefficient_columns(
            Estimates.of(self._fit, classical(self._fit)), level
        )
        return readable(by_group(self._model, columns, self._model.names))

    def glance(self) -> pl.DataFrame:
        """The group columns, then each group's row of `Fit.glance`."""
        return by_group(self._model, fit_statistics(self._fit, classical(self._fit)))

    def summary(self, groups: int | None = None) -> Printout:
        """A line for each group, or for the first few: its coefficients, rows and R-squared."""
        return groups_printout(self._model, self.tidy(), self.glance(), groups)

    def predict(self, new: Any, *, unseen: Unseen = "error") -> Floats:
        """A prediction for each row of `new`, from the model of that row's group."""
        return predicted(self._fit.predictor, new_source(self._model, new), unseen)

    def _brief(self) -> Sequence[str | Grid]:
        return self.summary(10)._blocks


@public
def lm_by(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    weights: Any = None,
    subset: Any = None,
    time: str | None = None,
    unit: str | None = None,
    tol: float | None = None,
    client: Any = None,
) -> GroupFits:
    """Fit a model for each value of the column `by`, or each combination of several, in one pass.

    The options are those of `lm`. Groups share the factors' levels, and whatever `poly`, `scale`
    and the like learn from the data.
    """
    source, given = with_arrays(open_source(data, client), weights=weights, subset=subset)
    spec = ModelSpec(formula, **given, by=column_names(by), time=time, unit=unit)
    return GroupFits(least_squares(spec, source, tolerance(tol)))
