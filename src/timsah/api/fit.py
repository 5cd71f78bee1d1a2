"""`lm`, and the `Fit` that it gives. Its methods only delegate."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, cast

import polars as pl

from timsah.api.arguments import is_array, with_arrays
from timsah.api.calls import public
from timsah.api.estimated import Estimated
from timsah.base.errors import TimsahError, require_choice, require_fraction, warn, warn_of
from timsah.base.writing import PathLike
from timsah.design.contrasting import contrasts_asked, still_used
from timsah.design.grouping import MOST_WAYS
from timsah.design.spec import ModelSpec, parse
from timsah.estimators.least_squares.solution import (
    PERFECT,
    LeastSquares,
    least_squares,
    near_dependence,
    solve,
)
from timsah.formula.syntax import quote
from timsah.inference.coefficients import table_of
from timsah.inference.covariance.choice import Choice as Errors
from timsah.inference.covariance.choice import covariance_of
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.covariance.covariance import SERIAL, Covariance
from timsah.inference.estimates import Estimates
from timsah.inference.goodness import fit_statistics
from timsah.inference.spread import residual_spread
from timsah.matrix.model import Model
from timsah.matrix.responses import build_models, responses_of
from timsah.present.text import summary
from timsah.present.text.printout import Grid, Printout
from timsah.present.text.table import readable
from timsah.sources.opening import open_source
from timsah.sources.source import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.api.marginal import Plottable
    from timsah.estimators.descent.row_costs import Choice
    from timsah.inference.intervals import Band
    from timsah.inference.validation import Score
    from timsah.matrix.splits import Splits
    from timsah.present.figures.canvas import Look
    from timsah.present.pages.findings import Findings
    from timsah.present.text.comparison import Compared


class Changes(TypedDict, total=False):
    """The options of `lm` that `Fit.update` can change."""

    data: Any
    weights: Any
    subset: Any
    vcov: str
    cluster: Any
    lags: int | None
    time: str | None
    unit: str | None
    contrasts: str | Mapping[str, str] | None
    tol: float | None


@public
@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimated):
    """A linear model fitted by least squares. `lm` makes one."""

    _fit: LeastSquares
    _covariance: Covariance
    _reads_again = False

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
            warn(PERFECT.message)
        if fit.model.source is not None:
            spread = residual_spread(fit.model, fit.predictor, fit.df_residual)
        return summary.summary_printout(self._estimates, self.tidy(), self._statistics(), spread)

    def effects(self) -> pl.DataFrame:
        """`factor level effect` for the factors after `|`. The largest carries the intercept."""
        from timsah.inference import levels

        return levels.absorbed_effects(self._model, self._predictor)

    def update(self, formula: str | None = None, **options: "Unpack[Changes]") -> "Fit":
        """The fit of a changed formula, such as `". ~ . - age"`, or of changed options of `lm`."""
        return _updated(self, formula, dict(options))

    def extend(self, more: Any, *, client: Any = None) -> "Fit":
        """The fit of the old rows and these together, without reading the old again."""
        from timsah.estimators.least_squares.refitting import extended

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

    def anova(self, kind: Literal["I", "II", "III"] = "I") -> Printout:
        """The analysis of variance: sequential, or of type II or III, which use robust errors.

        Type III is that of sum-to-zero contrasts, whichever contrasts the fit has.
        """
        from timsah.inference import anova
        from timsah.present.text import analysis

        require_choice("kind", kind, ("I", "II", "III"))
        self._model.require_no_instruments("anova()")
        if kind == "I":
            table = anova.sequential(self._fit)
        else:
            table = (anova.type_two if kind == "II" else anova.type_three)(
                self._fit, self._estimates
            )
        return analysis.anova_printout(self._estimates, table, kind)

    def boxcox(self, level: float = 0.95) -> "Plottable":
        """The power of the response that best suits this model, with its interval. 0 is the log."""
        from timsah.api.marginal import boxcox_printout
        from timsah.inference.boxcox import boxcox

        self._model.require_no_instruments("boxcox()")
        return boxcox_printout(self._model, boxcox(self._fit, level))

    def augment(
        self, data: Any = None, *, prefix: str = "", dffits: bool = False, dfbetas: bool = False
    ) -> Any:
        """The table's columns, then `fitted resid hat cooksd std_resid student_resid`.

        `dffits` and `dfbetas` add how far leaving a row out moves its fitted value and each
        coefficient, in standard errors. The table is the fitted one unless `data` is given. Lazy
        data gives a `LazyFrame`.
        """
        from timsah.inference import influence
        from timsah.inference.augmenting import Augmenter
        from timsah.matrix.level_variance import has_leverages

        if self._fit.instrumented and not (dffits or dfbetas):
            return super().augment(data, prefix=prefix)
        if not has_leverages(self._model.gram.absorbed):
            warn("With so many absorbed levels, hat and the measures that need it are NaN.")
        names, usual = self._model.names * bool(dfbetas), influence.Influence.of(self._fit)
        more = ["dffits"] * bool(dffits) + [f"dfbetas_{name}" for name in names]
        measure = (
            influence.Deletions(usual, influence.Partials.of(self._fit, names)) if more else usual
        )
        return self._augmented(
            Augmenter(self._predictor, prefix, [*influence.MEASURES, *more], measure), data
        )

    def drop1(self) -> Printout:
        """The F test and AIC of dropping each term that no other contains."""
        from timsah.inference import anova
        from timsah.present.text import analysis

        self._model.require_no_instruments("drop1()")
        return analysis.deletions_printout(self._estimates, anova.single_deletions(self._fit))

    def vif(self) -> pl.DataFrame:
        """`term gvif df`: how much the other terms inflate each term's variance."""
        from timsah.inference import anova

        self._model.require_no_instruments("vif()")
        return readable(anova.variance_inflation(self._fit))

    def diagnose(self) -> Printout:
        """Tests of the errors' spread, order and shape, of curvature, and of outlying rows.

        With instruments: of their strength, of the need for them, and of their agreement.
        """
        from timsah.inference import diagnostics, instruments
        from timsah.present.text.diagnosis import diagnosis_printout

        if self._fit.instrumented:
            table = instruments.diagnose(self._fit, self._covariance)
        else:
            table = diagnostics.diagnose(self._fit)
        return diagnosis_printout(self._estimates, table)

    def first_stage(self) -> dict[str, "Fit"]:
        """For each endogenous column, its fit on the instruments, with the same kind of errors."""
        from timsah.estimators.least_squares.refitting import first_stage
        from timsah.inference import instruments

        if not self._fit.instrumented:
            raise TimsahError("This model has no instruments. Write them as in 'y ~ x | d ~ z'.")
        errors = Errors.of(self._covariance)
        return {
            name: with_errors(first_stage(self._fit, *response), errors)
            for name, response in instruments.stage_responses(self._model).items()
        }

    def cost(self, coef: Mapping[str, float] | None = None, cost: "Choice" = "squared") -> float:
        """A cost at these coefficients; the others keep their fitted value.

        The squared one is half the mean squared error. `descend` lists the others.
        """
        from timsah.estimators.descent.cost import QuadraticCost, overridden
        from timsah.estimators.descent.row_costs import cost_of

        self._model.require_no_instruments("cost()")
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
        from timsah.estimators.descent.cost import QuadraticCost, overridden
        from timsah.estimators.descent.row_costs import cost_of, make_drawable
        from timsah.present.figures.cost import cost_figure, plotted

        self._model.require_no_instruments("plot_cost()")
        coef = overridden(self._fit, QuadraticCost(self._fit).best, fixed or {}, "fixed")
        free, chosen = plotted(self._model, names, fixed or {}, surface), cost_of(self._fit, cost)
        lowest = make_drawable(chosen).lowest(coef, free)
        about = coef if lowest is None else lowest
        return cost_figure(chosen, about, free, lowest is not None, surface, ax, look)

    def plot_diagnostics(self, **look: "Unpack[Look]") -> "Figure":
        """R's four panels of residuals, with the worst rows named, or numbered from 1."""
        from timsah.inference import influence
        from timsah.inference.sampling import sample_influence
        from timsah.present.figures.diagnostics import Diagnosed, diagnostics_figure
        from timsah.present.wording import words_in

        influence.Leverage.of(self._fit)  # which refuses where there is none
        return diagnostics_figure(
            Diagnosed(self._fit, *sample_influence(self._fit), words_in()), look
        )

    def plot_added(self, *terms: str, ax: "Axes | None" = None, **look: "Unpack[Look]") -> "Figure":
        """Added-variable plots: the response against a column, each less the others' part."""
        from timsah.inference.sampling import sample_partials
        from timsah.present.figures.coefficients import added_figure
        from timsah.present.figures.effects import MOST_PANELS

        self._model.require_no_instruments("plot_added()")
        chosen, omitted = self._chosen(terms, MOST_PANELS)
        sample = sample_partials(self._fit, chosen)
        return added_figure(
            self._model, sample, {n: self.coef[n] for n in chosen}, omitted, ax, look
        )

    def _band(self, kind: str, level: float, weights: Any, columns: Sequence[str]) -> "Band":
        from timsah.inference.intervals import Band, new_weights

        node = new_weights(self._model, weights, columns)
        return Band.of(self._estimates, kind, level, self._fit.sigma, node)

    def _sums_of_squares(self) -> tuple[float, float] | None:
        is_plain = self._covariance.label == CLASSICAL and not self._fit.instrumented
        return (self._fit.rss, self._fit.sigma**2) if is_plain else None

    def _score(self, splits: "Splits") -> "Score":
        from timsah.inference.validation import least_squares_score

        self._model.require_no_instruments("Cross-validation")
        return least_squares_score(splits, self._fit.tol)

    def _compared(self) -> "list[Compared]":
        from timsah.present.text.comparison import Compared

        found = self._statistics()
        rows = {"R²": f"{found['r_squared']:.3f}", "Adjusted R²": f"{found['adj_r_squared']:.3f}"}
        if "within_r_squared" in found:
            rows["Within R²"] = f"{found['within_r_squared']:.3f}"
        rows |= {
            f"First-stage F: {s.name}": f"{s.statistic:.1f}" for s in self._covariance.strengths
        }
        return [Compared(self._model, self._covariance.label, self.tidy(), rows)]

    def _findings(self) -> "Findings":
        from timsah.inference import anova, diagnostics
        from timsah.inference.sampling import sample_influence
        from timsah.matrix.level_variance import has_leverages
        from timsah.present.pages.findings import Checks
        from timsah.present.pages.least_squares import own_findings

        options = dict(vars(errors := Errors.of(self._covariance)))
        options["vcov"] = None if errors.vcov == "classical" else errors.vcov
        own = own_findings(self._fit, self._covariance, self._statistics())
        own |= {"call": ("fit", "lm", options | {"tol": self._fit.tol or None})}
        with self._model.keeping_rows() as model:
            fit = self._fit.on(model.source)
            is_checked = not fit.instrumented and has_leverages(model.gram.absorbed)
            if is_checked and model.source is not None and diagnostics.has_residuals(fit):
                own["checks"] = Checks(fit, diagnostics.diagnose(fit), *sample_influence(fit))
            found = Fit(fit, self._covariance)._found(
                anova=None if fit.instrumented else anova.sequential(fit), **own
            )
        return replace(found, model=self._model)

    def _brief(self) -> list[str | Grid]:
        return summary.brief(self._estimates, self._statistics())


def tolerance(tol: float | None) -> float:
    """The `tol` option, checked."""
    if not (tol is None or (isinstance(tol, int | float) and tol == 0)):
        require_fraction("tol", tol, 1e-7)
    return tol or 0.0


def with_errors(fit: LeastSquares, errors: Errors = Errors()) -> Fit:  # noqa: B008
    """The result of a fit, with a kind of errors."""
    return Fit(fit, covariance_of(fit, errors))


def _ways(cluster: Any) -> Any:
    """A few names in a list are the ways to cluster in, and not a value for each row."""
    is_few = isinstance(cluster, list | tuple) and 0 < len(cluster) <= MOST_WAYS
    if is_few and all(isinstance(n, str) for n in cluster) and len(set(cluster)) == len(cluster):
        return " + ".join(map(quote, cluster))
    return cluster


def _source_for(model: Model, options: dict[str, Any]) -> Source | None:
    """The rows of an updated fit, if they are new or gain columns. Arrays leave `options`."""
    arrays = {
        name: options[name]
        for name in ("weights", "subset", "cluster")
        if is_array(options.get(name))
    }
    if "data" in options:
        source = open_source(options["data"]).recalling(model.schema.reading)
    elif not arrays:
        return None
    else:
        source = model.rows("This change to the model")
    source, names = with_arrays(source, **arrays)
    options |= names
    return source


def _updated(old: Fit, change: str | None, options: dict[str, Any]) -> Fit:
    from timsah.estimators.least_squares.refitting import refitted
    from timsah.formula.update import updated

    for name in options:
        require_choice("An option", name, list(Changes.__annotations__))
    model, errors = old._model, Errors.of(old._covariance)
    options = {
        name: _ways(value) if name == "cluster" else value for name, value in options.items()
    }
    spec, tol = model.spec, tolerance(options.get("tol", old._fit.tol))
    source = _source_for(model, options)
    # Asking for a kind of errors by itself replaces the clustered ones, and the other way round.
    if "vcov" in options or options.get("cluster"):
        kind = options.get("vcov", "classical")
        errors = Errors(kind, options.get("cluster"), errors.lags if kind in SERIAL else None)
    errors = replace(
        errors, **{name: options[name] for name in ("cluster", "lags") if name in options}
    )
    if change is not None or model.formula.dotted:
        formula = updated(model.formula, ". ~ ." if change is None else change)
        warn_of(formula.cautions)
        spec = replace(spec, formula=formula.spelt_out(formula.terms))
    spec = replace(
        spec, **{k: options[k] for k in ("weights", "subset", "time", "unit") if k in options}
    )
    if "contrasts" in options:
        spec = replace(spec, contrasts=contrasts_asked(options["contrasts"]))
    elif change is not None:
        spec = still_used(spec, formula)
    if "data" in options and source is not None:
        return with_errors(least_squares(replace(spec, required=()), source, tol), errors)
    if source is not None:
        return with_errors(least_squares(spec, source, tol, model.schema.learnt), errors)
    return with_errors(refitted(old._fit, spec, tol), errors)


@public
def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    vcov: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: str | None = None,
    unit: str | None = None,
    contrasts: str | Mapping[str, str] | None = None,
    tol: float | None = None,
    client: Any = None,
) -> Fit:
    """Fit a linear model, as R's `lm` does.

    `data` is a table, a dict of columns, or a path, glob or list of paths. `weights`, `subset` and
    `cluster` are R expressions on its columns, such as `"1/sd^2"`, `"age > 30"` and `"firm"`; or
    arrays with a value for each row.
    `vcov` is classical, HC0 to HC3, or NW or DK with their `lags`. `time` orders the rows within
    each `unit`, for those and for `lag()`. `tol=1e-7` drops nearly dependent columns by R's rule.
    `contrasts` is a name such as `"sum"` for all factors, or a mapping with one for each.
    With a Dask `client`, its workers read the files. A response of `cbind(a, b)` gives `Fits`.
    """
    source, given = with_arrays(
        open_source(data, client), weights=weights, subset=subset, cluster=_ways(cluster)
    )
    errors, given = Errors(vcov, given.pop("cluster"), lags), given | {"time": time, "unit": unit}
    spec, tol = ModelSpec(formula, **given, contrasts=contrasts_asked(contrasts)), tolerance(tol)
    if "cbind" in formula and (names := responses_of(asked := parse(spec, source.names).formula)):
        from timsah.api.responses import Fits

        solved = [solve(model, tol) for model in build_models(spec, source)]
        warn_of(near_dependence(solved[0]))
        fits = (with_errors(fit, errors) for fit in solved)
        return cast(Fit, Fits(asked.text, dict(zip(names, fits, strict=True))))
    return with_errors(least_squares(spec, source, tol), errors)
