"""`lm`, and the `Fit` that it gives. Its methods only delegate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack

import polars as pl

from timsah.arrays import Floats
from timsah.descent.cost import cost_at
from timsah.design.recipe import Question
from timsah.errors import require_fraction, warn
from timsah.fitting.model import Model, fit_model
from timsah.fitting.prediction import Predictor
from timsah.fitting.residuals import per_row
from timsah.inference import coefficients, intervals
from timsah.inference.covariance import Estimates
from timsah.inference.spread import residual_spread
from timsah.present import summary
from timsah.present.printout import Printout
from timsah.sources.opening import open_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.present.figures.canvas import Look

Unseen = Literal["error", "nan"]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted linear model. `lm` makes one."""

    _estimates: Estimates

    @property
    def _model(self) -> Model:
        return self._estimates.model

    @property
    def formula(self) -> str:
        """The formula, as R prints it."""
        return self._model.formula.text

    @property
    def coef(self) -> Mapping[str, float]:
        """The coefficients, under R's names and in R's order; NaN where aliased."""
        model = self._model
        return dict(zip(model.names, model.solution.coef[model.shown].tolist(), strict=True))

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """A row per coefficient: its estimate, error, t test and confidence interval."""
        columns = coefficients.coefficient_columns(self._estimates, level)
        return coefficients.table_of(columns, self._model.names)

    def glance(self) -> pl.DataFrame:
        """One row about the whole fit: R-squared, sigma, the F test, AIC and the counts."""
        return coefficients.table_of(coefficients.fit_statistics(self._estimates))

    def vcov(self) -> Floats:
        """The covariance matrix of the coefficients, in the order of `coef`."""
        return self._estimates.covariance()

    def summary(self) -> Printout:
        """R's summary. A fit that has no rows at hand leaves out the residuals."""
        model = self._model
        if model.solution.df_residual > 0 and model.solution.elimination.gaps[-1] < 1e-15:
            warn("The fit is essentially perfect, so its errors and tests reflect only rounding.")
        spread = residual_spread(model) if model.source else None
        statistics = coefficients.fit_statistics(self._estimates)
        return summary.summary_printout(self._estimates, self.tidy(), statistics, spread)

    def fitted(self) -> Floats:
        """A fitted value for each input row; NaN where the row was left out."""
        return per_row(self._model, "fitted()", lambda rows: rows.fitted)

    def residuals(self) -> Floats:
        """An unweighted residual for each input row; NaN where the row was left out."""
        return per_row(self._model, "residuals()", lambda rows: rows.values)

    def predict(self, new: Any, *, unseen: Unseen = "error") -> Floats:
        """A prediction for each row of `new`. `unseen="nan"` allows levels the fit never saw."""
        return intervals.predicted(Predictor.of(self._model, unseen), open_source(new))

    def interval(
        self,
        new: Any,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        *,
        unseen: Unseen = "error",
    ) -> pl.DataFrame:
        """`fit lwr upr se_fit` for each row of `new`: for its mean, or for a new observation."""
        band = intervals.Band.of(self._estimates, kind, level)
        predictor = Predictor.of(self._model, unseen)
        return pl.concat(intervals.predictions(predictor, open_source(new), band))

    def cost(self, coef: Mapping[str, float] | None = None) -> float:
        """Half the mean squared error at these coefficients; the others keep their fitted value."""
        return cost_at(self._model, coef or {})

    def plot(
        self,
        *columns: str,
        band: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        at: float | Mapping[str, Any] | None = None,
        line: bool = True,
        ax: "Axes | None" = None,
        **look: "Unpack[Look]",
    ) -> "Figure":
        """The data and the fitted line: a panel for each predictor, or for those named.

        `band` shades an interval, `at` marks a prediction, and `line=False` shows the data alone.
        `title`, `xlabel`, `ylabel`, `xlim` and `ylim` can be set on this and every other figure.
        """
        from timsah.present.figures.effects import effects_figure

        return effects_figure(self._estimates, columns, band, level, at, line, ax, look)

    def plot_cost(
        self,
        *names: str,
        fixed: Mapping[str, float] | None = None,
        surface: bool = False,
        ax: "Axes | None" = None,
        **look: "Unpack[Look]",
    ) -> "Figure":
        """The cost against one coefficient (the first slope), or as contours or a surface over two.

        The other coefficients are held at their values in `fixed`, or else at their fitted ones.
        """
        from timsah.present.figures.cost import cost_figure

        return cost_figure(self._model, names, fixed or {}, surface, ax, look)

    def _brief(self) -> Printout:
        statistics = coefficients.fit_statistics(self._estimates)
        return Printout(pl.DataFrame(), summary.brief(self._estimates, statistics))

    def __repr__(self) -> str:
        return str(self._brief())

    def _repr_html_(self) -> str:
        return self._brief()._repr_html_()


def lm(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    subset: str | None = None,
    tol: float | None = None,
) -> Fit:
    """Fit a linear model, as R's `lm` does."""
    if tol is not None and tol != 0:
        require_fraction("tol", tol, 1e-7)
    model = fit_model(Question(formula, weights, subset), open_source(data), tol or 0.0)
    return Fit(Estimates(model))
