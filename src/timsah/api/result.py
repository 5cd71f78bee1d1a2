"""What the results of all estimators share. Their methods only delegate."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Unpack

import polars as pl

from timsah.api.arguments import is_array, new_source
from timsah.api.calls import public
from timsah.api.habits import no_attribute
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing
from timsah.base.writing import PathLike
from timsah.inference.covariance.covariance import Covariance
from timsah.matrix.cautions import cautions_of
from timsah.matrix.model import Model
from timsah.matrix.passes import per_row
from timsah.matrix.predictor import LinearPredictor
from timsah.matrix.scaling import Coefficients
from timsah.present.text.printout import Grid, Printout, notebook_html
from timsah.sources.opening import open_source
from timsah.sources.source import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.inference.augmenting import Augmenter
    from timsah.inference.effects import Effects
    from timsah.inference.intervals import Band
    from timsah.inference.prediction import Prediction
    from timsah.inference.response_scale import Inverse
    from timsah.inference.validation import Score
    from timsah.matrix.splits import Splits
    from timsah.present.figures.canvas import Look
    from timsah.present.pages.findings import Findings
    from timsah.present.text.comparison import Compared

Unseen = Literal["error", "nan"]
Kind = Literal["confidence", "prediction"]
Scale = Literal["link", "response"]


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

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name)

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

    def predict(
        self,
        new: Any,
        *,
        unseen: Unseen = "error",
        scale: Scale = "link",
        invalid: Unseen | None = None,
    ) -> Floats:
        """A prediction for each row of `new`. `unseen="nan"` allows levels the fit never saw.

        `scale="response"` undoes a logarithm, a root or a reciprocal in the response. A row
        such as log(0) is an error, and log(-1) is NaN; `invalid` makes both an "error" or "nan".
        """
        from timsah.inference import prediction

        return prediction.predicted(
            self._predictor, new_source(self._model, new), unseen, self._inverse(scale), invalid
        )

    def evaluate(
        self,
        new: Any,
        *,
        unseen: Unseen = "error",
        scale: Scale = "link",
        invalid: Unseen | None = None,
    ) -> pl.DataFrame:
        """One row, `rmse mae r_squared nobs`, for the predictions of held-out rows."""
        from timsah.inference import prediction

        return prediction.evaluate(
            self._predictor, new_source(self._model, new), unseen, self._inverse(scale), invalid
        )

    def _inverse(self, scale: str) -> "Inverse":
        from timsah.inference.response_scale import inverse_of

        return inverse_of(self._model, scale)

    def model_matrix(self, data: Any = None) -> pl.DataFrame:
        """A column for each coefficient, and a row for each fitted row or each row of `data`."""
        from timsah.inference.written import model_matrix

        return model_matrix(
            self._model, self._predictor, None if data is None else open_source(data)
        )


class _Own(NamedTuple):
    model: Model
    coefficients: Coefficients


def in_batches(asked: "Prediction", source: Source) -> Iterator[pl.DataFrame]:
    """The tables of `predict_batches`."""
    own = {*asked.predictors, *(("lwr", "upr", "se_fit") if asked.band else ())}
    if clashes := own & set(asked.carried):
        raise TimsahError(f"The output has its own {listing(clashes)}. Rename the column to keep.")
    return asked.batches(source)


@public
class Presented(Predicting):
    """A result that has tables, figures and a report. An estimator adds `glance` and `summary`."""

    _reads_again: ClassVar[bool] = True  # to fit some of its rows

    @abstractmethod
    def tidy(self) -> pl.DataFrame:
        """A row per coefficient."""

    @abstractmethod
    def _score(self, splits: "Splits") -> "Score":
        """Its error under cross-validation."""

    @property
    def _title(self) -> str:
        return self.formula

    @property
    def _coef(self) -> Floats:
        return self._predictor.coefficients.values

    @property
    def _errors(self) -> Floats | None:
        return None

    @property
    def coef(self) -> Mapping[str, float]:
        """The coefficients, under R's names and in R's order; NaN where aliased."""
        return dict(zip(self._model.names, self._coef.tolist(), strict=True))

    def _band(self, kind: str, level: float, weights: Any, columns: Sequence[str]) -> "Band":
        raise TimsahError(
            "A penalised fit has no intervals: its coefficients are biased on purpose, so those of "
            "least squares would not hold. Its summary gives the error on held-out rows."
        )

    def _table_at(self, level: float) -> pl.DataFrame:
        return self.tidy()

    def _found(self, covariance: Covariance | None = None, **own: Any) -> "Findings":
        """What every estimator's report has, and its `own`."""
        from timsah.inference.spread import median_miss
        from timsah.present.pages.findings import Findings

        model, predictor = self._model, self._predictor
        cautions = [*cautions_of(model.layout, model.stats), *own.pop("cautions")]
        if model.source is not None and "effects" not in own:
            own |= {"effects": self._effects(), "miss": median_miss(model, predictor)}
        return Findings(
            model, predictor.coefficients, covariance, self.tidy(), cautions=cautions, **own
        )

    @abstractmethod
    def _compared(self) -> "list[Compared]":
        """Its columns in `compare`."""

    @abstractmethod
    def _findings(self) -> "Findings":
        """All that its report says."""

    def _augmenter(self, prefix: str) -> "Augmenter":
        from timsah.inference.augmenting import Augmenter

        return Augmenter(self._predictor, prefix)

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
        invalid: Unseen | None = None,
        client: Any = None,
    ) -> Iterator[pl.DataFrame]:
        """For rows of any number, a table at a time: the columns to `keep`, and then `fit`.

        With a `kind`, the columns of `interval` follow.
        """
        from timsah.inference.prediction import Prediction

        if is_array(weights):
            raise TimsahError("In batches, weights must be an expression or a number.")
        source = new_source(self._model, new, client)
        columns = source.names if isinstance(weights, str) else ()
        band = self._band(kind, level, weights, columns) if kind else None
        asked = Prediction(
            {"fit": self._predictor},
            unseen,
            band,
            list(dict.fromkeys(keep)),
            self._inverse(scale),
            invalid,
        )
        return in_batches(asked, source)

    def augment(self, data: Any = None, *, prefix: str = "") -> Any:
        """The table's columns, then `fitted`, `resid`, and the estimator's own measures of a row.

        The table is the fitted one unless `data` is given. Lazy data gives a `LazyFrame`.
        """
        return self._augmented(self._augmenter(prefix), data)

    def _augmented(self, augmenter: "Augmenter", data: Any) -> Any:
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

    def _guessed(self, guess: Mapping[str, float]) -> "Effects":
        from timsah.estimators.descent.cost import overridden
        from timsah.inference.effects import Companion, Effects

        fitted = self._predictor.coefficients.values
        predictor = self._predictor.moved_to(
            overridden(_Own(self._model, self._predictor.coefficients), fitted, guess, "guess")
        )
        effects = Effects.of(self._model, predictor)
        return replace(effects, companions=[Companion(self._predictor, None)], phrase="guess")

    def _effects(self) -> "Effects":
        from timsah.inference.effects import Effects

        return replace(Effects.of(self._model, self._predictor), errors=self._errors)

    def _chosen(self, terms: Sequence[str], most: int) -> tuple[list[str], list[str]]:
        """The coefficients that were named, or else the most important; and those with no room."""
        from timsah.inference.importance import chosen_coefficients

        return chosen_coefficients(self._model, self._coef, self._errors, terms, most)

    def plot_coef(
        self, *terms: str, level: float = 0.95, ax: "Axes | None" = None, **look: "Unpack[Look]"
    ) -> "Figure":
        """The estimates with their intervals: all the slopes, or those of the named terms.

        A term of `i()` is drawn as an event study, along its levels and with its reference.
        """
        from timsah.present.figures.coefficients import MOST_COEFFICIENTS, coefficient_figure
        from timsah.present.figures.events import event_figure, event_term

        if event := event_term(self._model, terms):
            return event_figure(self._model, event, self._table_at(level), level, ax, look)
        chosen, omitted = self._chosen(terms, MOST_COEFFICIENTS)
        table = self._table_at(level)[[self._model.names.index(name) for name in chosen]]
        return coefficient_figure(self._model, table, omitted, level, ax, look)

    def report(self, path: PathLike, *, lang: str = "en", title: str | None = None) -> None:
        """Write one HTML page about the fit, which works offline. `lang` is "en" or "tr"."""
        from timsah.present.pages.fit_report import write_report
        from timsah.present.wording import words_in

        words = words_in(lang)
        write_report([self._findings()], path, words, title)
