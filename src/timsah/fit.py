"""`lm`, and the `Fit` that it gives. Its methods only delegate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

import polars as pl

from timsah.arrays import Floats
from timsah.calls import public
from timsah.descent.cost import cost_at
from timsah.design.recipe import Question
from timsah.errors import TimsahError, require_choice, require_fraction, warn
from timsah.fitting.model import Model, fit_model
from timsah.fitting.prediction import Predictor
from timsah.fitting.refitting import extended, refitted
from timsah.fitting.residuals import per_row
from timsah.formula.update import updated
from timsah.inference import (
    anova,
    coefficients,
    diagnostics,
    hypotheses,
    influence,
    intervals,
    levels,
    robust,
)
from timsah.inference.covariance import Estimates
from timsah.inference.spread import residual_spread
from timsah.present import analysis, summary
from timsah.present.printout import Printout
from timsah.sources.opening import open_source
from timsah.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.present.figures.canvas import Look

Unseen = Literal["error", "nan"]


class Changes(TypedDict, total=False):
    """The options of `lm` that `Fit.update` can change."""

    data: Any
    weights: str | None
    subset: str | None
    vcov: str
    cluster: str | None
    tol: float | None


@public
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

    def effects(self) -> pl.DataFrame:
        """`factor level effect` for the factors after `|`. The largest carries the intercept."""
        return levels.absorbed_effects(self._model)

    def glance(self) -> pl.DataFrame:
        """One row about the whole fit: R-squared, sigma, the F test, AIC and the counts."""
        return coefficients.table_of(coefficients.fit_statistics(self._estimates))

    def vcov(self) -> Floats:
        """The covariance matrix of the coefficients, in the order of `coef`."""
        return self._estimates.covariance()

    def summary(self) -> Printout:
        """R's summary. A fit that has no rows at hand leaves out the residuals."""
        model = self._model
        if model.solution.df_residual > 0 and model.solution.is_perfect:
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
        return intervals.predicted(Predictor.of(self._model, unseen), open_source(new))[
            "fit"
        ].to_numpy(writable=True)

    def interval(
        self,
        new: Any,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        *,
        weights: str | float | None = None,
        unseen: Unseen = "error",
    ) -> pl.DataFrame:
        """`fit lwr upr se_fit` for each row of `new`: for its mean, or for a new observation.

        A new observation's weight is the fit's own expression, unless `weights` gives another.
        """
        source = open_source(new)
        band = intervals.Band.of(self._estimates, kind, level, weights, source)
        return intervals.predicted(Predictor.of(self._model, unseen), source, band)

    @overload
    def augment(self, data: pl.DataFrame | None = None, *, prefix: str = "") -> pl.DataFrame: ...
    @overload
    def augment(self, data: pl.LazyFrame, *, prefix: str = "") -> pl.LazyFrame: ...
    @overload
    def augment(self, data: object, *, prefix: str = "") -> Any: ...
    def augment(self, data: Any = None, *, prefix: str = "") -> Any:
        """The table's columns, then `fitted resid hat cooksd std_resid student_resid`.

        The table is the fitted one unless `data` is given. Lazy data gives a `LazyFrame`.
        """
        return influence.augment(self._model, None if data is None else open_source(data), prefix)

    def evaluate(self, new: Any, *, unseen: Unseen = "error") -> pl.DataFrame:
        """One row, `rmse mae r_squared nobs`, for the predictions of held-out rows."""
        return influence.evaluate(self._model, open_source(new), unseen)

    def update(self, formula: str | None = None, **options: "Unpack[Changes]") -> "Fit":
        """The fit of a changed formula, such as `". ~ . - age"`, or of changed options of `lm`."""
        return _updated(self._estimates, formula, options)

    def extend(self, more: Any, *, client: Any = None) -> "Fit":
        """The fit of the old rows and these together, without reading the old again."""
        if self._estimates.robust is not None:
            raise TimsahError(
                "A fit with robust or clustered errors cannot be extended: they depend on every "
                "row's residual, and the old rows' residuals would change. Fit all the rows "
                "together, or extend fit.update(vcov='classical')."
            )
        return Fit(Estimates(extended(self._model, open_source(more, client))))

    def save(self, path: PathLike) -> None:
        """Write the fit as JSON, exactly and without its rows. `load` reads it."""
        from timsah import storage

        storage.save(self._estimates, path)

    def anova(self, kind: Literal["I", "II"] = "I") -> Printout:
        """The analysis of variance: sequential, or of type II."""
        require_choice("kind", kind, ("I", "II"))
        table = (anova.sequential if kind == "I" else anova.type_two)(self._model)
        return analysis.anova_printout(self._estimates, table, kind)

    def drop1(self) -> Printout:
        """The F test and AIC of dropping each term that no other contains."""
        return analysis.deletions_printout(self._estimates, anova.single_deletions(self._model))

    def vif(self) -> pl.DataFrame:
        """`term gvif df`: how much the other terms inflate each term's variance."""
        return anova.variance_inflation(self._model)

    def test(self, *equations: str) -> Printout:
        """The F test that some linear hypotheses all hold, such as `"wt = 2*hp"`."""
        rows = hypotheses.combinations(self._model, equations, equations=True)
        table = hypotheses.wald_test(self._estimates, hypotheses.independent(rows, equations))
        return analysis.hypothesis_printout(self._estimates, rows, table)

    def estimate(self, *combinations: str, level: float = 0.95) -> pl.DataFrame:
        """A `tidy` row for each linear combination of coefficients, such as `"wt + 2*hp"`."""
        return hypotheses.estimate(self._estimates, combinations, level)

    def diagnose(self) -> Printout:
        """Tests for uneven spread, correlated neighbours, curvature, and rows that stand out."""
        return analysis.diagnosis_printout(self._estimates, diagnostics.diagnose(self._model))

    def cost(self, coef: Mapping[str, float] | None = None) -> float:
        """Half the mean squared error at these coefficients; the others keep their fitted value."""
        return cost_at(self._model, {} if coef is None else coef)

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

    def plot_diagnostics(self, **look: "Unpack[Look]") -> "Figure":
        """R's four panels of residuals, with the worst rows numbered from 1."""
        from timsah.present.figures.diagnostics import diagnostics_figure

        return diagnostics_figure(self._model, look)

    def report(self, path: PathLike, *, lang: str = "en", title: str | None = None) -> None:
        """Write one HTML page about the fit, which works offline. `lang` is "en" or "tr"."""
        from timsah.present.pages.fit_report import write_report

        write_report(self._estimates, path, lang, title)

    def _brief(self) -> Printout:
        statistics = coefficients.fit_statistics(self._estimates)
        return Printout(pl.DataFrame(), summary.brief(self._estimates, statistics))

    def __repr__(self) -> str:
        return str(self._brief())

    def _repr_html_(self) -> str:
        return self._brief()._repr_html_()


def tolerance(tol: float | None) -> float:
    """The `tol` option, checked."""
    if not (tol is None or (isinstance(tol, int | float) and tol == 0)):
        require_fraction("tol", tol, 1e-7)
    return tol or 0.0


def _fit(model: Model, vcov: str, cluster: str | None) -> Fit:
    return Fit(Estimates(model, robust.robust_covariance(model, vcov, cluster)))


def with_errors_of(estimates: Estimates, model: Model) -> Fit:
    """The fit of a model, with the same kind of errors as some other estimates have."""
    return _fit(model, *estimates.choice)


def _updated(estimates: Estimates, change: str | None, options: Changes) -> Fit:
    for name in options:
        require_choice("An option", name, list(Changes.__annotations__))
    model, (vcov, cluster) = estimates.model, estimates.choice
    question, tol = model.question, tolerance(options.get("tol", model.tol))
    # Asking for a kind of errors by itself replaces the clustered ones, and the other way round.
    if "vcov" in options or options.get("cluster"):
        vcov, cluster = options.get("vcov", "classical"), options.get("cluster")
    cluster = options.get("cluster", cluster)
    robust.check_choice(vcov, cluster)
    if change is not None or model.formula.dotted:
        formula = updated(model.formula, ". ~ ." if change is None else change)
        for caution in formula.cautions:
            warn(caution)
        question = replace(question, formula=formula.spelt_out(formula.terms))
    weights, subset = (
        options.get("weights", question.weights),
        options.get("subset", question.subset),
    )
    question = replace(question, weights=weights, subset=subset)
    if "data" in options:
        question = replace(question, required=())
        return _fit(fit_model(question, open_source(options["data"]), tol), vcov, cluster)
    return _fit(refitted(model, question, tol), vcov, cluster)


@public
def load(path: PathLike) -> Fit:
    """Read a fit that `Fit.save` wrote. It has everything but its rows."""
    from timsah import storage

    return Fit(storage.load(path))


@public
def lm(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    subset: str | None = None,
    vcov: str = "classical",
    cluster: str | None = None,
    tol: float | None = None,
    client: Any = None,
) -> Fit:
    """Fit a linear model, as R's `lm` does.

    `data` is a table, a dict of columns, or a path, glob or list of paths. `weights`, `subset` and
    `cluster` are R expressions on its columns, such as `"1/sd^2"`, `"age > 30"` and `"firm"`.
    `vcov` is classical, or HC0 to HC3. `tol=1e-7` drops nearly dependent columns by R's rule.
    With a Dask `client`, its workers read the files.
    """
    robust.check_choice(vcov, cluster)
    model = fit_model(Question(formula, weights, subset), open_source(data, client), tolerance(tol))
    return _fit(model, vcov, cluster)
