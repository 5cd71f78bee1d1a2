"""What the results of all estimators share. Their methods only delegate."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import polars as pl

from timsah.api.calls import public
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing
from timsah.base.writing import PathLike
from timsah.design.terms import term_named
from timsah.estimators.descent.cost import overridden
from timsah.inference import coefficients, hypotheses, prediction
from timsah.inference.augmenting import Augmenter
from timsah.inference.effects import Companion, Effects
from timsah.inference.estimates import Estimates
from timsah.inference.importance import chosen_coefficients
from timsah.inference.intervals import Band, covers_rows
from timsah.inference.prediction import Prediction
from timsah.inference.response_scale import Inverse, inverse_of
from timsah.inference.spread import median_miss
from timsah.matrix.cautions import cautions_of
from timsah.matrix.model import Model
from timsah.matrix.passes import per_row
from timsah.matrix.predictor import LinearPredictor
from timsah.present.text import analysis
from timsah.present.text.comparison import Compared
from timsah.present.text.printout import Grid, Printout, notebook_html
from timsah.present.wording import words_in
from timsah.sources.opening import open_source
from timsah.sources.source import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.api.marginal import Plottable
    from timsah.present.figures.canvas import Look
    from timsah.present.pages.findings import Findings

Unseen = Literal["error", "nan"]
Kind = Literal["confidence", "prediction"]
Scale = Literal["link", "response"]
Names = str | Sequence[str]


@public
class Printed(ABC):
    """A result that says in a few lines what it is."""

    @property
    @abstractmethod
    def _model(self) -> Model: ...

    @abstractmethod
    def _brief(self) -> Sequence[str | Grid]: ...

    @property
    def formula(self) -> str:
        """The formula, as R prints it."""
        return self._model.formula.text

    def __repr__(self) -> str:
        return str(Printout(pl.DataFrame(), self._brief()))

    def _repr_html_(self) -> str:
        return notebook_html(self._brief())


@public
class Predicting(Printed):
    """A result that has one set of coefficients, however they were found."""

    @property
    @abstractmethod
    def _predictor(self) -> LinearPredictor: ...

    def fitted(self) -> Floats:
        """A fitted value for each input row; NaN where the row was left out."""
        return per_row(self._model, self._predictor, lambda rows: rows.fitted, "fitted()")

    def residuals(self) -> Floats:
        """An unweighted residual for each input row; NaN where the row was left out."""
        return per_row(self._model, self._predictor, lambda rows: rows.values, "residuals()")

    def predict(self, new: Any, *, unseen: Unseen = "error", scale: Scale = "link") -> Floats:
        """A prediction for each row of `new`. `unseen="nan"` allows levels the fit never saw.

        `scale="response"` undoes a logarithm, a root or a reciprocal in the response.
        """
        return prediction.predicted(self._predictor, open_source(new), unseen, self._inverse(scale))

    def evaluate(
        self, new: Any, *, unseen: Unseen = "error", scale: Scale = "link"
    ) -> pl.DataFrame:
        """One row, `rmse mae r_squared nobs`, for the predictions of held-out rows."""
        return prediction.evaluate(self._predictor, open_source(new), unseen, self._inverse(scale))

    def _inverse(self, scale: str) -> Inverse:
        return inverse_of(self._model, scale)

    def model_matrix(self, data: Any = None) -> pl.DataFrame:
        """A column for each coefficient, and a row for each fitted row or each row of `data`."""
        from timsah.inference.written import model_matrix

        return model_matrix(
            self._model, self._predictor, None if data is None else open_source(data)
        )


def in_batches(asked: Prediction, source: Source) -> Iterator[pl.DataFrame]:
    """The tables of `predict_batches`."""
    own = {*asked.predictors, *(("lwr", "upr", "se_fit") if asked.band else ())}
    if clashes := own & set(asked.carried):
        raise TimsahError(f"The output has its own {listing(clashes)}. Rename the column to keep.")
    return asked.batches(source)


@public
class Estimated(Predicting):
    """A result whose coefficients have a covariance. An estimator adds `glance` and `summary`."""

    @property
    @abstractmethod
    def _estimates(self) -> Estimates: ...

    @property
    def _model(self) -> Model:
        return self._estimates.model

    @property
    def _predictor(self) -> LinearPredictor:
        return self._estimates.predictor

    @abstractmethod
    def _compared(self) -> list[Compared]:
        """Its columns in `compare`."""

    @abstractmethod
    def _findings(self) -> "Findings":
        """All that its report says."""

    def _augmenter(self, prefix: str) -> Augmenter:
        return Augmenter(self._predictor, prefix)

    def _band(self, kind: str, level: float, weights: Any, columns: Sequence[str]) -> Band:
        if kind == "prediction":
            raise TimsahError(
                "A prediction interval needs the errors' distribution, which this estimator does "
                "not assume. Fit rq() at two quantiles, such as tau=[0.025, 0.975]."
            )
        return Band.of(self._estimates, kind, level)

    @property
    def coef(self) -> Mapping[str, float]:
        """The coefficients, under R's names and in R's order; NaN where aliased."""
        return dict(zip(self._model.names, self._estimates.coef.tolist(), strict=True))

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """A row per coefficient: its estimate, error, t test and confidence interval."""
        columns = coefficients.coefficient_columns(self._estimates, level)
        return coefficients.table_of(columns, self._model.names)

    def vcov(self) -> Floats:
        """The covariance matrix of the coefficients, in the order of `coef`."""
        return self._estimates.covariance.toarray()[self._model.shown, self._model.shown]

    def _sums_of_squares(self) -> tuple[float, float] | None:
        """The RSS and the residual variance, where an F test compares those."""
        return None

    def test(self, *equations: str) -> Printout:
        """The F test that some linear hypotheses all hold, such as `"wt = 2*hp"`.

        A term's name, such as `"g"` or `"g:x"`, stands for all its coefficients being 0.
        """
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
        return hypotheses.estimate(self._estimates, combinations, level)

    def interval(
        self,
        new: Any,
        kind: Kind = "confidence",
        level: float = 0.95,
        *,
        weights: str | float | None = None,
        unseen: Unseen = "error",
        scale: Scale = "link",
    ) -> pl.DataFrame:
        """`fit lwr upr se_fit` for each row of `new`: for its mean, or for a new observation.

        A new observation's weight is the fit's own expression, unless `weights` gives another.
        """
        source = open_source(new)
        band = self._band(kind, level, weights, source.names if isinstance(weights, str) else ())
        return Prediction({"fit": self._predictor}, unseen, band, (), self._inverse(scale)).table(
            source
        )

    def predict_batches(
        self,
        new: Any,
        *,
        keep: Sequence[str] = (),
        kind: Kind | None = None,
        level: float = 0.95,
        weights: str | float | None = None,
        unseen: Unseen = "error",
        scale: Scale = "link",
        client: Any = None,
    ) -> Iterator[pl.DataFrame]:
        """For rows of any number, a table at a time: the columns to `keep`, and then `fit`.

        With a `kind`, the columns of `interval` follow.
        """
        source = open_source(new, client)
        columns = source.names if isinstance(weights, str) else ()
        band = self._band(kind, level, weights, columns) if kind else None
        asked = Prediction(
            {"fit": self._predictor}, unseen, band, list(dict.fromkeys(keep)), self._inverse(scale)
        )
        return in_batches(asked, source)

    def augment(self, data: Any = None, *, prefix: str = "") -> Any:
        """The table's columns, then `fitted`, `resid`, and the estimator's own measures of a row.

        The table is the fitted one unless `data` is given. Lazy data gives a `LazyFrame`.
        """
        return self._augmented(self._augmenter(prefix), data)

    def _augmented(self, augmenter: Augmenter, data: Any) -> Any:
        if data is None:
            return augmenter.fitted_table(self._model)
        return augmenter.other_table(open_source(data))

    def plot(
        self,
        *columns: str,
        band: Kind | None = None,
        level: float = 0.95,
        at: float | Mapping[str, Any] | None = None,
        line: bool = True,
        guess: Mapping[str, float] | None = None,
        scale: Scale = "link",
        ax: "Axes | None" = None,
        **look: "Unpack[Look]",
    ) -> "Figure":
        """The data and the marginal means: a panel for each predictor, or for those named.

        `band` shades an interval, `at` marks a prediction, and `line=False` shows the data alone.
        `guess` draws the line of other coefficients, with its residuals.
        Every figure takes `title`, `xlabel`, `ylabel`, `xlim`, `ylim`, `color` and `label`.
        """
        from timsah.present.figures.effects import effects_figure

        shaded = self._band(band, level, None, ()) if band else None
        if guess is not None and (band or self._model.formula.absorbed):
            raise TimsahError("A guess has no interval and no absorbed effects. Leave those out.")
        effects = self._effects() if guess is None else self._guessed(guess)
        return effects_figure(effects, shaded, self._inverse(scale), columns, at, line, ax, look)

    def _guessed(self, guess: Mapping[str, float]) -> Effects:
        fitted = self._estimates.coefficients.values
        predictor = self._predictor.moved_to(overridden(self._estimates, fitted, guess, "guess"))
        effects = Effects.of(self._model, predictor)
        return replace(effects, companions=[Companion(self._predictor, None)], phrase="guess")

    def _effects(self) -> Effects:
        return replace(Effects.of(self._model, self._predictor), errors=self._errors)

    @property
    def _errors(self) -> Floats:
        return self._estimates.covariance.standard_errors[self._model.shown]

    def _chosen(self, terms: Sequence[str], most: int) -> tuple[list[str], list[str]]:
        """The coefficients that were named, or else the most important; and those with no room."""
        return chosen_coefficients(self._model, self._estimates.coef, self._errors, terms, most)

    def plot_coef(
        self, *terms: str, level: float = 0.95, ax: "Axes | None" = None, **look: "Unpack[Look]"
    ) -> "Figure":
        """The estimates with their intervals: all the slopes, or those of the named terms."""
        from timsah.present.figures.coefficients import MOST_COEFFICIENTS, coefficient_figure

        chosen, omitted = self._chosen(terms, MOST_COEFFICIENTS)
        table = self.tidy(level)[[self._model.names.index(name) for name in chosen]]
        return coefficient_figure(self._model, table, omitted, level, ax, look)

    def _found(self, **own: Any) -> "Findings":
        """What every estimator's report has, and its `own`."""
        from timsah.present.pages.findings import Findings

        model, estimates = self._model, self._estimates
        cautions = [*cautions_of(model.layout, model.stats), *own.pop("cautions")]
        if model.source is not None and "effects" not in own:
            own |= {"effects": self._effects(), "miss": median_miss(model, self._predictor)}
            if covers_rows(estimates) and not np.isnan(self._errors).all():
                own["band"] = Band.of(estimates, "confidence", 0.95)
        return Findings(
            model,
            estimates.coefficients,
            estimates.covariance,
            self.tidy(),
            cautions=cautions,
            **own,
        )

    def report(self, path: PathLike, *, lang: str = "en", title: str | None = None) -> None:
        """Write one HTML page about the fit, which works offline. `lang` is "en" or "tr"."""
        from timsah.present.pages.fit_report import write_report

        words = words_in(lang)
        write_report([self._findings()], path, words, title)
