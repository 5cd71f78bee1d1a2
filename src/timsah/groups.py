"""`lm_by`, and the `GroupFits` that it gives. Its methods only delegate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from timsah.arrays import Floats
from timsah.calls import public
from timsah.design.recipe import Question
from timsah.errors import TimsahError
from timsah.fit import Unseen, tolerance
from timsah.fitting.model import Model, fit_model
from timsah.fitting.prediction import Predictor
from timsah.inference import coefficients
from timsah.inference.covariance import Estimates
from timsah.inference.intervals import predicted
from timsah.inference.levels import by_group
from timsah.present.groups import groups_printout
from timsah.present.printout import Printout
from timsah.sources.opening import open_source


@public
@dataclass(frozen=True, eq=False, repr=False)
class GroupFits:
    """A linear model for each group of rows. `lm_by` makes one."""

    _model: Model

    @property
    def formula(self) -> str:
        """The formula, as R prints it."""
        return self._model.formula.text

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """The group columns, then a row of `Fit.tidy` for each group and coefficient."""
        columns = coefficients.coefficient_columns(Estimates(self._model), level)
        return by_group(self._model, columns, self._model.names)

    def glance(self) -> pl.DataFrame:
        """The group columns, then each group's row of `Fit.glance`."""
        return by_group(self._model, coefficients.fit_statistics(Estimates(self._model)))

    def summary(self, groups: int | None = None) -> Printout:
        """A line for each group, or for the first few: its coefficients, rows and R-squared."""
        return groups_printout(self._model, self.tidy(), self.glance(), groups)

    def predict(self, new: Any, *, unseen: Unseen = "error") -> Floats:
        """A prediction for each row of `new`, from the model of that row's group."""
        return predicted(Predictor.of(self._model, unseen), open_source(new))["fit"].to_numpy(
            writable=True
        )

    def __repr__(self) -> str:
        return str(self.summary(10))

    def _repr_html_(self) -> str:
        return self.summary(10)._repr_html_()


@public
def lm_by(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    *,
    weights: str | None = None,
    subset: str | None = None,
    tol: float | None = None,
    client: Any = None,
) -> GroupFits:
    """Fit a model for each value of the column `by`, or each combination of several, in one pass.

    The options are those of `lm`. Groups share the factors' levels, and whatever `poly`, `scale`
    and the like learn from the data.
    """
    names = list(by) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise TimsahError("by must be a column's name, or a list of names.")
    question = Question(formula, weights, subset, tuple(dict.fromkeys(map(str, names))))
    return GroupFits(fit_model(question, open_source(data, client), tolerance(tol)))
