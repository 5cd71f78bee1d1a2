"""What the results that have standard errors share: tests, intervals and marginal means."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from timsah.api.arguments import new_source, with_arrays
from timsah.api.calls import public
from timsah.api.result import Kind, Presented, Scale, Unseen
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.inference import coefficients
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.estimates import Estimates
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor
from timsah.present.text.printout import Printout
from timsah.present.text.table import readable

if TYPE_CHECKING:
    from timsah.api.marginal import Plottable
    from timsah.inference.intervals import Band
    from timsah.present.pages.findings import Findings

Names = str | Sequence[str]


@public
class Estimated(Presented):
    """A result whose coefficients have a covariance."""

    @property
    @abstractmethod
    def _estimates(self) -> Estimates: ...

    @property
    def _model(self) -> Model:
        return self._estimates.model

    @property
    def _predictor(self) -> LinearPredictor:
        return self._estimates.predictor

    def _band(self, kind: str, level: float, weights: Any, columns: Sequence[str]) -> "Band":
        from timsah.inference.intervals import Band

        if kind == "prediction":
            raise TimsahError(
                "A prediction interval needs the errors' distribution, which this estimator does "
                "not assume. Fit rq() at two quantiles, such as tau=[0.025, 0.975]."
            )
        return Band.of(self._estimates, kind, level)

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """A row per coefficient: its estimate, error, t test and confidence interval."""
        columns = coefficients.coefficient_columns(self._estimates, level)
        return readable(coefficients.table_of(columns, self._model.names))

    def vcov(self) -> Floats:
        """The covariance matrix of the coefficients, in the order of `coef`."""
        return self._estimates.covariance.toarray()

    def _sums_of_squares(self) -> tuple[float, float] | None:
        """The RSS and the residual variance, where an F test compares those."""
        return None

    def test(self, *equations: str) -> Printout:
        """The F test that some linear hypotheses all hold, such as `"wt = 2*hp"`.

        A term's name, such as `"g"` or `"g:x"`, stands for all its coefficients being 0.
        """
        from timsah.design.terms import term_named
        from timsah.inference import hypotheses
        from timsah.present.text import analysis

        estimates, each = self._estimates, hypotheses.spelt_out(self._estimates, equations)
        rows = hypotheses.combinations(estimates, each, equations=True)
        table = hypotheses.wald_test(estimates, hypotheses.independent(rows, each))
        terms = [term for text in equations if (term := term_named(self._model.schema, text))]
        return analysis.hypothesis_printout(estimates, rows, table, self._sums_of_squares(), terms)

    def means(
        self,
        of: Names,
        *,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        scale: Scale = "link",
    ) -> "Plottable":
        """Marginal means: the fit at each level of `of`, within each level of `by`.

        Other factors are averaged with equal weights, and numbers are held at their means. `at`
        gives other values, or chooses levels, as in `{"age": [30, 50]}`.
        """
        from timsah.api.marginal import marginal_printout
        from timsah.inference.marginal.tables import Cells, means

        cells = Cells.asked(self._model, of, by, at)
        cells.require_unabsorbed(self._model, with_groups=True)
        return marginal_printout(means(self._estimates, cells, level, self._inverse(scale)))

    def pairs(
        self,
        of: Names,
        *,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        against: Any = None,
        adjust: Literal["tukey", "holm", "bonferroni", "sidak", "none"] = "tukey",
        level: float = 0.95,
        scale: Scale = "link",
    ) -> "Plottable":
        """Each marginal mean less each later one; or each less that of the level `against`.

        Tukey's adjustment is for all pairs, so against a control it becomes Sidak's. For a logged
        response, `scale="response"` gives ratios.
        """
        from timsah.api.marginal import marginal_printout
        from timsah.inference.marginal.tables import Cells, pairs

        cells, inverse = Cells.asked(self._model, of, by, at), self._inverse(scale)
        cells.require_unabsorbed(self._model, with_groups=False)
        return marginal_printout(pairs(self._estimates, cells, against, adjust, level, inverse))

    def slopes(
        self,
        column: str,
        *,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> "Plottable":
        """The derivative of the fit along a numeric column, on the same grid as `means`."""
        from timsah.api.marginal import marginal_printout
        from timsah.inference.marginal.tables import slopes

        return marginal_printout(slopes(self._estimates, column, by, at, level))

    def estimate(self, *combinations: str, level: float = 0.95) -> pl.DataFrame:
        """A `tidy` row for each linear combination of coefficients, such as `"wt + 2*hp"`."""
        from timsah.inference import hypotheses

        return readable(hypotheses.estimate(self._estimates, combinations, level))

    def interval(
        self,
        new: Any,
        kind: Kind = "confidence",
        level: float = 0.95,
        *,
        weights: Any = None,
        unseen: Unseen = "error",
        scale: Scale = "link",
    ) -> pl.DataFrame:
        """`fit lwr upr se_fit` for each row of `new`: for its mean, or for a new observation.

        A new observation's weight is the fit's own expression, unless `weights` gives another.
        """
        from timsah.inference.prediction import Prediction

        source, given = with_arrays(new_source(self._model, new), weights=weights)
        weights = given["weights"]
        band = self._band(kind, level, weights, source.names if isinstance(weights, str) else ())
        return Prediction({"fit": self._predictor}, unseen, band, (), self._inverse(scale)).table(
            source
        )

    @property
    def _errors(self) -> Floats:
        return self._estimates.covariance.standard_errors

    @property
    def _coef(self) -> Floats:
        return self._estimates.coef

    def _table_at(self, level: float) -> pl.DataFrame:
        return self.tidy(level)

    def _found(self, covariance: Covariance | None = None, **own: Any) -> "Findings":
        from timsah.inference.intervals import Band, covers_rows
        from timsah.matrix.level_variance import has_leverages

        estimates = self._estimates
        if (
            "effects" not in own
            and covers_rows(estimates)
            and has_leverages(self._model.gram.absorbed)
            and not np.isnan(self._errors).all()
        ):
            own["band"] = Band.of(estimates, "confidence", 0.95)
        return super()._found(estimates.covariance, **own)
