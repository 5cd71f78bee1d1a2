"""`lm`, and the `Fit` that it gives. Its methods only delegate."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import polars as pl

from timsah.api.calls import public
from timsah.api.result import Estimated
from timsah.base.errors import TimsahError, require_choice, require_fraction, warn
from timsah.base.writing import PathLike
from timsah.design.schema import ModelSpec
from timsah.estimators.descent.cost import QuadraticCost, overridden
from timsah.estimators.least_squares.refitting import extended, refitted
from timsah.estimators.least_squares.solution import LeastSquares, least_squares
from timsah.formula.update import updated
from timsah.inference import anova, diagnostics, influence, levels
from timsah.inference.augmenting import Augmenter
from timsah.inference.coefficients import table_of
from timsah.inference.covariance.choice import check_choice, choice_of, covariance_of
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.effects import Effects
from timsah.inference.estimates import Estimates
from timsah.inference.goodness import fit_statistics
from timsah.inference.intervals import Band, new_weights
from timsah.inference.sampling import sample_influence
from timsah.inference.spread import residual_spread
from timsah.present.text import analysis, summary
from timsah.present.text.comparison import Compared
from timsah.present.text.printout import Grid, Printout
from timsah.present.wording import words_in
from timsah.sources.opening import open_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.estimators.descent.row_costs import Choice
    from timsah.present.figures.canvas import Look
    from timsah.present.pages.fit_report import Findings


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
class Fit(Estimated):
    """A linear model fitted by least squares. `lm` makes one."""

    _fit: LeastSquares
    _covariance: Covariance

    @functools.cached_property
    def _estimates(self) -> Estimates:
        return Estimates.of(self._fit, self._covariance)

    def _statistics(self) -> dict[str, Any]:
        return fit_statistics(self._fit, self._covariance)

    def glance(self) -> pl.DataFrame:
        """One row about the whole fit: R-squared, sigma, the F test, AIC and the counts."""
        return table_of(self._statistics())

    def summary(self) -> Printout:
        """R's summary. A fit that has no rows at hand leaves out the residuals."""
        fit, spread = self._fit, None
        if fit.df_residual > 0 and fit.is_perfect:
            warn("The fit is essentially perfect, so its errors and tests reflect only rounding.")
        if fit.model.source is not None:
            spread = residual_spread(fit.model, fit.predictor, fit.df_residual)
        return summary.summary_printout(self._estimates, self.tidy(), self._statistics(), spread)

    def effects(self) -> pl.DataFrame:
        """`factor level effect` for the factors after `|`. The largest carries the intercept."""
        return levels.absorbed_effects(self._model, self._predictor)

    def update(self, formula: str | None = None, **options: "Unpack[Changes]") -> "Fit":
        """The fit of a changed formula, such as `". ~ . - age"`, or of changed options of `lm`."""
        return _updated(self, formula, options)

    def extend(self, more: Any, *, client: Any = None) -> "Fit":
        """The fit of the old rows and these together, without reading the old again."""
        if self._covariance.label != CLASSICAL:
            raise TimsahError(
                "A fit with robust or clustered errors cannot be extended: they depend on every "
                "row's residual, and the old rows' residuals would change. Fit all the rows "
                "together, or extend fit.update(vcov='classical')."
            )
        return with_errors(extended(self._fit, open_source(more, client)))

    def save(self, path: PathLike) -> None:
        """Write the fit as JSON, exactly and without its rows. `load` reads it."""
        from timsah.storage import document, fits

        content = fits.fit_json(self._fit, self._covariance)
        document.save(path, "lm", content, self.coef, self._model.paths)

    def anova(self, kind: Literal["I", "II"] = "I") -> Printout:
        """The analysis of variance: sequential, or of type II."""
        require_choice("kind", kind, ("I", "II"))
        table = (anova.sequential if kind == "I" else anova.type_two)(self._fit)
        return analysis.anova_printout(self._estimates, table, kind)

    def drop1(self) -> Printout:
        """The F test and AIC of dropping each term that no other contains."""
        return analysis.deletions_printout(self._estimates, anova.single_deletions(self._fit))

    def vif(self) -> pl.DataFrame:
        """`term gvif df`: how much the other terms inflate each term's variance."""
        return anova.variance_inflation(self._fit)

    def diagnose(self) -> Printout:
        """Tests for uneven spread, correlated neighbours, curvature, and rows that stand out."""
        return analysis.diagnosis_printout(self._estimates, diagnostics.diagnose(self._fit))

    def cost(self, coef: Mapping[str, float] | None = None, cost: "Choice" = "squared") -> float:
        """A cost at these coefficients; the others keep their fitted value.

        The squared one is half the mean squared error. `descend` lists the others.
        """
        from timsah.estimators.descent.row_costs import cost_of

        at = overridden(self._fit, QuadraticCost(self._fit).best, coef or {}, "cost")
        return float(cost_of(self._fit, cost).at(at))

    def plot_cost(
        self,
        *names: str,
        fixed: Mapping[str, float] | None = None,
        cost: "Choice" = "squared",
        surface: bool = False,
        ax: "Axes | None" = None,
        **look: "Unpack[Look]",
    ) -> "Figure":
        """The cost against one coefficient (the first slope), or as contours or a surface over two.

        The other coefficients are held at their values in `fixed`, or else at their fitted ones.
        """
        from timsah.estimators.descent.row_costs import cost_of, make_drawable
        from timsah.present.figures.cost import cost_figure, plotted

        coef = overridden(self._fit, QuadraticCost(self._fit).best, fixed or {}, "fixed")
        free, chosen = plotted(self._model, names, fixed or {}, surface), cost_of(self._fit, cost)
        lowest = make_drawable(chosen).lowest(coef, free)
        about = coef if lowest is None else lowest
        return cost_figure(chosen, about, free, lowest is not None, surface, ax, look)

    def plot_diagnostics(self, **look: "Unpack[Look]") -> "Figure":
        """R's four panels of residuals, with the worst rows numbered from 1."""
        from timsah.present.figures.diagnostics import Diagnosed, diagnostics_figure

        return diagnostics_figure(
            Diagnosed(self._fit, *sample_influence(self._fit), words_in()), look
        )

    def _augmenter(self, prefix: str) -> Augmenter:
        measure = influence.Influence.of(self._fit)
        return Augmenter(self._predictor, prefix, influence.MEASURES, measure)

    def _band(self, kind: str, level: float, weights: Any, columns: Sequence[str]) -> Band:
        node = new_weights(self._model, weights, columns)
        return Band.of(self._estimates, kind, level, self._fit.sigma, node)

    def _sums_of_squares(self) -> tuple[float, float] | None:
        return (self._fit.rss, self._fit.sigma**2) if self._covariance.label == CLASSICAL else None

    def _compared(self) -> list[Compared]:
        found = self._statistics()
        rows = {"R²": f"{found['r_squared']:.3f}", "Adjusted R²": f"{found['adj_r_squared']:.3f}"}
        return [Compared(self._estimates, self.tidy(), rows)]

    def _findings(self) -> "Findings":
        from timsah.present.pages.fit_report import Checks, Findings

        (vcov, cluster), effects, checks = choice_of(self._covariance), None, None
        options = {"vcov": None if vcov == "classical" else vcov, "cluster": cluster}
        with self._model.keeping_rows() as model:
            fit = self._fit.on(model.source)
            if model.source is not None:
                effects = Effects.of(model, self._predictor)
                if diagnostics.has_residuals(fit):
                    checks = Checks(fit, diagnostics.diagnose(fit), *sample_influence(fit))
        call = "fit", "lm", options | {"tol": fit.tol or None}
        tables = self.tidy(), self._statistics()
        return Findings(
            self._estimates, *tables, effects, call, anova=anova.sequential(fit), checks=checks
        )

    def _brief(self) -> list[str | Grid]:
        return summary.brief(self._estimates, self._statistics())


def tolerance(tol: float | None) -> float:
    """The `tol` option, checked."""
    if not (tol is None or (isinstance(tol, int | float) and tol == 0)):
        require_fraction("tol", tol, 1e-7)
    return tol or 0.0


def with_errors(fit: LeastSquares, vcov: str = "classical", cluster: str | None = None) -> Fit:
    """The result of a fit, with a kind of errors."""
    return Fit(fit, covariance_of(fit, vcov, cluster))


def _updated(old: Fit, change: str | None, options: Changes) -> Fit:
    for name in options:
        require_choice("An option", name, list(Changes.__annotations__))
    model, (vcov, cluster) = old._model, choice_of(old._covariance)
    spec, tol = model.spec, tolerance(options.get("tol", old._fit.tol))
    # Asking for a kind of errors by itself replaces the clustered ones, and the other way round.
    if "vcov" in options or options.get("cluster"):
        vcov, cluster = options.get("vcov", "classical"), options.get("cluster")
    cluster = options.get("cluster", cluster)
    check_choice(vcov, cluster)
    if change is not None or model.formula.dotted:
        formula = updated(model.formula, ". ~ ." if change is None else change)
        for caution in formula.cautions:
            warn(caution)
        spec = replace(spec, formula=formula.spelt_out(formula.terms))
    weights, subset = (
        options.get("weights", spec.weights),
        options.get("subset", spec.subset),
    )
    spec = replace(spec, weights=weights, subset=subset)
    if "data" in options:
        spec = replace(spec, required=())
        source = open_source(options["data"]).recalling(model.schema.reading)
        return with_errors(least_squares(spec, source, tol), vcov, cluster)
    return with_errors(refitted(old._fit, spec, tol), vcov, cluster)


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
    check_choice(vcov, cluster)
    spec, source = ModelSpec(formula, weights, subset), open_source(data, client)
    return with_errors(least_squares(spec, source, tolerance(tol)), vcov, cluster)
