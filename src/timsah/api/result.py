"""What the results of all estimators share. Their methods only delegate."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import polars as pl

from timsah.api.calls import public
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing
from timsah.base.writing import PathLike
from timsah.estimators.descent.cost import overridden
from timsah.inference import coefficients, hypotheses, prediction
from timsah.inference.augmenting import Augmenter
from timsah.inference.effects import Companion, Effects
from timsah.inference.estimates import Estimates
from timsah.inference.intervals import Band
from timsah.inference.prediction import Prediction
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

    from timsah.present.figures.canvas import Look
    from timsah.present.pages.fit_report import Findings

Unseen = Literal["error", "nan"]
Kind = Literal["confidence", "prediction"]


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

    def predict(self, new: Any, *, unseen: Unseen = "error") -> Floats:
        """A prediction for each row of `new`. `unseen="nan"` allows levels the fit never saw."""
        return prediction.predicted(self._predictor, open_source(new), unseen)

    def evaluate(self, new: Any, *, unseen: Unseen = "error") -> pl.DataFrame:
        """One row, `rmse mae r_squared nobs`, for the predictions of held-out rows."""
        return prediction.evaluate(self._predictor, open_source(new), unseen)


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
        """The F test that some linear hypotheses all hold, such as `"wt = 2*hp"`."""
        rows = hypotheses.combinations(self._estimates, equations, equations=True)
        table = hypotheses.wald_test(self._estimates, hypotheses.independent(rows, equations))
        return analysis.hypothesis_printout(self._estimates, rows, table, self._sums_of_squares())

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
    ) -> pl.DataFrame:
        """`fit lwr upr se_fit` for each row of `new`: for its mean, or for a new observation.

        A new observation's weight is the fit's own expression, unless `weights` gives another.
        """
        source = open_source(new)
        band = self._band(kind, level, weights, source.names if isinstance(weights, str) else ())
        return Prediction({"fit": self._predictor}, unseen, band).table(source)

    def predict_batches(
        self,
        new: Any,
        *,
        keep: Sequence[str] = (),
        kind: Kind | None = None,
        level: float = 0.95,
        weights: str | float | None = None,
        unseen: Unseen = "error",
        client: Any = None,
    ) -> Iterator[pl.DataFrame]:
        """For rows of any number, a table at a time: the columns to `keep`, and then `fit`.

        With a `kind`, the columns of `interval` follow.
        """
        source = open_source(new, client)
        columns = source.names if isinstance(weights, str) else ()
        band = self._band(kind, level, weights, columns) if kind else None
        asked = Prediction({"fit": self._predictor}, unseen, band, list(dict.fromkeys(keep)))
        return in_batches(asked, source)

    @overload
    def augment(self, data: pl.DataFrame | None = None, *, prefix: str = "") -> pl.DataFrame: ...
    @overload
    def augment(self, data: pl.LazyFrame, *, prefix: str = "") -> pl.LazyFrame: ...
    @overload
    def augment(self, data: object, *, prefix: str = "") -> Any: ...
    def augment(self, data: Any = None, *, prefix: str = "") -> Any:
        """The table's columns, then `fitted`, `resid`, and the estimator's own measures of a row.

        The table is the fitted one unless `data` is given. Lazy data gives a `LazyFrame`.
        """
        augmenter = self._augmenter(prefix)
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
        ax: "Axes | None" = None,
        **look: "Unpack[Look]",
    ) -> "Figure":
        """The data and the fitted line: a panel for each predictor, or for those named.

        `band` shades an interval, `at` marks a prediction, and `line=False` shows the data alone.
        `guess` draws the line of other coefficients, with its residuals.
        Every figure takes `title`, `xlabel`, `ylabel`, `xlim`, `ylim`, `color` and `label`.
        """
        from timsah.present.figures.effects import effects_figure

        shaded = self._band(band, level, None, ()) if band else None
        if guess is not None and (band or self._model.formula.absorbed):
            raise TimsahError("A guess has no interval and no absorbed effects. Leave those out.")
        effects = self._effects() if guess is None else self._guessed(guess)
        return effects_figure(effects, shaded, columns, at, line, ax, look)

    def _guessed(self, guess: Mapping[str, float]) -> Effects:
        fitted = self._estimates.coefficients.values
        predictor = self._predictor.moved_to(overridden(self._estimates, fitted, guess, "guess"))
        effects = Effects.of(self._model, predictor)
        return replace(effects, companions=[Companion(self._predictor, None)], is_guess=True)

    def _effects(self) -> Effects:
        return Effects.of(self._model, self._predictor)

    def report(self, path: PathLike, *, lang: str = "en", title: str | None = None) -> None:
        """Write one HTML page about the fit, which works offline. `lang` is "en" or "tr"."""
        from timsah.present.pages.fit_report import write_report

        words = words_in(lang)
        write_report([self._findings()], path, words, title)
