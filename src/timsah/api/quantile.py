"""`rq`, and its results: a `QuantileFit` for one τ, and `QuantileFits` for a list."""

import functools
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np
import polars as pl

from timsah.api.arguments import new_source
from timsah.api.calls import public
from timsah.api.estimated import Estimated
from timsah.api.fit import tolerance
from timsah.api.result import Kind, Printed, Scale, Unseen, in_batches
from timsah.api.starting import lasting, started
from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, require_choice, shorten, warn
from timsah.base.writing import PathLike
from timsah.design.spec import ModelSpec
from timsah.estimators.least_squares.solution import LeastSquares, near_dependence
from timsah.estimators.quantile.solution import Minimum, minima
from timsah.inference import prediction
from timsah.inference.coefficients import table_of
from timsah.inference.covariance import quantile as errors
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.effects import Companion, Effects
from timsah.inference.estimates import Estimates
from timsah.inference.prediction import Prediction
from timsah.inference.response_scale import Inverse
from timsah.matrix.model import Model
from timsah.present.text import robust as text
from timsah.present.text.comparison import Compared
from timsah.present.text.printout import Grid, Printout
from timsah.present.text.table import readable
from timsah.present.wording import words_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.inference.validation import Score
    from timsah.matrix.splits import Splits
    from timsah.present.figures.canvas import Look
    from timsah.present.pages.findings import Findings


def _save(
    fits: Sequence["QuantileFit"], coef: Mapping[Any, Any], path: PathLike, listed: bool
) -> None:
    from timsah.storage import document, robust

    each = [(fit._minimum, fit._covariance) for fit in fits]
    content = robust.quantiles_json(fits[0]._start, each, listed)
    document.save(path, "rq", content, coef, fits[0]._model.paths)


@public
@dataclass(frozen=True, eq=False, repr=False)
class QuantileFit(Estimated):
    """A linear model of one quantile of the response. `rq` makes one."""

    _start: LeastSquares
    _minimum: Minimum
    _covariance: Covariance

    @functools.cached_property
    def _estimates(self) -> Estimates:
        return Estimates.of(self._start, self._covariance, self._minimum.coefficients)

    @property
    def tau(self) -> float:
        """Which quantile."""
        return self._minimum.tau

    def _statistics(self) -> dict[str, Any]:
        counts = {"df_residual": self._start.df_residual, "nobs": self._start.nobs}
        found = self._minimum
        return {"tau": found.tau, "loss": found.loss, "unique": bool(found.is_unique), **counts}

    def glance(self) -> pl.DataFrame:
        """One row: `tau`, the weighted sum of check losses, whether it is `unique`, and counts."""
        return table_of(self._statistics())

    def _blocks(self, taus: Sequence[float]) -> list[str | Grid]:
        return text.quantile_blocks(self._minimum, self._estimates, self.tidy(), taus)

    def summary(self) -> Printout:
        """R's summary."""
        return Printout(self.tidy(), self._blocks([self.tau]))

    def evaluate(
        self,
        new: Any,
        *,
        unseen: Unseen = "error",
        scale: Scale = "link",
        invalid: Unseen | None = None,
    ) -> pl.DataFrame:
        """One row, `rmse mae r_squared nobs mean_loss`. The last is the one that it minimises."""
        return prediction.evaluate(
            self._predictor,
            new_source(self._model, new),
            unseen,
            self._inverse(scale),
            invalid,
            self.tau,
        )

    def _inverse(self, scale: str) -> Inverse:
        inverse = super()._inverse(scale)
        if self.tau != 0.5 and not inverse.rises:
            raise TimsahError(
                f"Undoing this response reverses its order, so the {self.tau:g} quantile would "
                f"become the {1 - self.tau:g} quantile. Leave out scale, and undo it yourself."
            )
        return inverse

    def save(self, path: PathLike) -> None:
        """Write the fit as JSON, exactly and without its rows. `load` reads it."""
        _save([self], self.coef, path, listed=False)

    def _score(self, splits: "Splits") -> "Score":
        from timsah.inference.validation import refitted_score

        return refitted_score(
            splits, self._start.tol, lambda start: minima(start, [self.tau])[0].coefficients
        )

    @property
    def _title(self) -> str:
        return f"rq at {self.tau:.9g}: {self.formula}"

    def _compared(self) -> list[Compared]:
        rows = {"Fit": f"tau = {self.tau:.9g}", "Loss": f"{self._minimum.loss:.6g}"}
        return [Compared(self._model, self._covariance.label, self.tidy(), rows)]

    def _findings(self, **own: Any) -> "Findings":
        from timsah.present.pages.findings import Measure, Phrase
        from timsah.present.sentences import Target

        kind, tol, tau = self._covariance.label.phrase, self._start.tol, own.pop("tau", self.tau)
        troubles = {
            "not_unique": not self._minimum.is_unique,
            "no_density": np.isnan(self._errors).all(),
        }
        cautions = [Phrase(key, {"tau": self.tau}) for key, holds in troubles.items() if holds]
        return self._found(
            call=(
                "rq",
                "rq",
                {"tau": tau, "se": None if kind == "nid" else kind, "tol": tol or None},
            ),
            lead=Phrase("lead_quantile", {"share": 100 * self.tau}),
            measures=[Measure(Phrase("check_loss", {"tau": self.tau}), self._minimum.loss, 6)],
            target=Target("quantile", self.tau),
            cautions=[*near_dependence(self._start), *cautions],
            **own,
        )

    def _brief(self) -> list[str | Grid]:
        return text.quantile_brief(self._minimum, self._estimates)


@public
@dataclass(frozen=True, eq=False, repr=False)
class QuantileFits(Printed, Mapping[float, QuantileFit]):
    """A `QuantileFit` for each τ.

    Tables start with a `tau` column; arrays have a column for each.
    """

    _fits: dict[float, QuantileFit]

    def __getitem__(self, tau: float) -> QuantileFit:
        near = (t for t in self._fits if isinstance(tau, numbers.Real) and abs(t - tau) < 1e-12)
        return self._fits[tau if tau in self._fits else next(near, tau)]

    def __iter__(self) -> Iterator[float]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @property
    def _central(self) -> QuantileFit:
        return self[min(self, key=lambda tau: abs(tau - 0.5))]

    @property
    def _model(self) -> Model:
        return self._central._model

    def _stacked(self, table: Callable[[QuantileFit], Any]) -> Any:
        each = {tau: table(fit) for tau, fit in self.items()}
        if "tau" in next(iter(each.values())).collect_schema():
            raise TimsahError("The data already has a column 'tau'. Rename it, or take fits[tau].")
        return pl.concat([t.select(pl.lit(tau).alias("tau"), pl.all()) for tau, t in each.items()])

    @property
    def coef(self) -> Mapping[float, Mapping[str, float]]:
        """For each τ, its coefficients."""
        return {tau: fit.coef for tau, fit in self.items()}

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each τ and coefficient."""
        return readable(self._stacked(lambda fit: fit.tidy(level)))

    def glance(self) -> pl.DataFrame:
        """A row for each τ."""
        return pl.concat([fit.glance() for fit in self.values()])

    def summary(self) -> Printout:
        """R's summary of each."""
        return Printout(self.tidy(), [b for fit in self.values() for b in fit._blocks(list(self))])

    def test(self, *equations: str) -> Printout:
        """The F test of some linear hypotheses, at each τ by itself."""
        each = {tau: fit.test(*equations) for tau, fit in self.items()}
        blocks = [b for tau, found in each.items() for b in ("", f"tau: {tau:.9g}", *found._blocks)]
        return Printout(self._stacked(lambda fit: each[fit.tau].table), blocks)

    def estimate(self, *combinations: str, level: float = 0.95) -> pl.DataFrame:
        """A row for each τ and linear combination."""
        return pl.DataFrame(self._stacked(lambda fit: fit.estimate(*combinations, level=level)))

    def fitted(self) -> Floats:
        """A row for each input row."""
        return np.column_stack([fit.fitted() for fit in self.values()])

    def residuals(self) -> Floats:
        """A row for each input row."""
        return np.column_stack([fit.residuals() for fit in self.values()])

    def _inverse(self, scale: str) -> Inverse:
        return self[max(self, key=lambda tau: abs(tau - 0.5))]._inverse(scale)

    def _prediction(
        self, unseen: str, scale: str, invalid: Unseen | None, keep: Sequence[str] = ()
    ) -> Prediction:
        predictors = {f"fit_{tau!r}": fit._predictor for tau, fit in self.items()}
        kept = list(dict.fromkeys(keep))
        return Prediction(predictors, unseen, None, kept, self._inverse(scale), invalid=invalid)

    def predict(
        self,
        new: Any,
        *,
        unseen: Unseen = "error",
        scale: Scale = "link",
        invalid: Unseen | None = None,
    ) -> Floats:
        """A row for each row of `new`."""
        prediction = self._prediction(unseen, scale, invalid)
        return prediction.table(new_source(self._model, new)).to_numpy(writable=True)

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
        """A table at a time: the columns to `keep`, and then such as `fit_0.25` for each τ."""
        if kind is not None:
            raise TimsahError(
                "Intervals in batches are for one tau at a time. Fit that one by itself. The "
                "fits at a low and a high tau are themselves a prediction interval."
            )
        return in_batches(
            self._prediction(unseen, scale, invalid, keep),
            new_source(self._model, new, client),
        )

    def interval(
        self,
        new: Any,
        kind: Kind = "confidence",
        level: float = 0.95,
        *,
        unseen: Unseen = "error",
        scale: Scale = "link",
    ) -> pl.DataFrame:
        """Each quantile's confidence interval, for each row of `new`."""
        return pl.DataFrame(
            self._stacked(lambda f: f.interval(new, kind, level, unseen=unseen, scale=scale))
        )

    def evaluate(
        self,
        new: Any,
        *,
        unseen: Unseen = "error",
        scale: Scale = "link",
        invalid: Unseen | None = None,
    ) -> pl.DataFrame:
        """A row for each τ."""
        return pl.DataFrame(
            self._stacked(
                lambda fit: fit.evaluate(new, unseen=unseen, scale=scale, invalid=invalid)
            )
        )

    def augment(self, data: Any = None, *, prefix: str = "") -> Any:
        """The table once for each τ, with `fitted` and `resid`."""
        return self._stacked(lambda fit: fit.augment(data, prefix=prefix))

    def _effects(self) -> Effects:
        fan = [Companion(self[tau]._predictor, tau) for tau in sorted(self, reverse=True)]
        return replace(self._central._effects(), companions=fan)

    def plot(
        self, *columns: str, scale: Scale = "link", ax: "Axes | None" = None, **look: "Unpack[Look]"
    ) -> "Figure":
        """The data and a fan of lines: a panel for each predictor, or for those named."""
        from timsah.present.figures.effects import effects_figure

        return effects_figure(
            self._effects(), None, self._inverse(scale), columns, None, True, ax, look
        )

    def plot_coef(
        self, *terms: str, level: float = 0.95, ax: "Axes | None" = None, **look: "Unpack[Look]"
    ) -> "Figure":
        """Each coefficient against τ, with its confidence band, and least squares' for scale."""
        from timsah.present.figures.quantiles import process_figure

        means = dict(zip(self._model.names, self._central._start.coefficients.values, strict=True))
        return process_figure(self.tidy(level), means, terms, level, ax, look)

    def report(self, path: PathLike, *, lang: str = "en", title: str | None = None) -> None:
        """Write one HTML page about the fits, which works offline. `lang` is "en" or "tr"."""
        from timsah.present.pages.fit_report import write_report

        words, effects = words_in(lang), self._effects() if self._model.source else None
        write_report(
            [fit._findings(effects=effects, tau=list(self)) for fit in self.values()],
            path,
            words,
            title,
        )

    def save(self, path: PathLike) -> None:
        """Write the fits as JSON, exactly and without their rows. `load` reads them."""
        _save(list(self.values()), self.coef, path, listed=True)

    def _compared(self) -> list[Compared]:
        return [column for fit in self.values() for column in fit._compared()]

    def _brief(self) -> list[str | Grid]:
        return text.quantiles_brief([f._minimum for f in self.values()], self._central._estimates)


def quantile_result(
    start: LeastSquares, fits: Sequence[tuple[Minimum, Covariance]], is_list: bool
) -> QuantileFit | QuantileFits:
    """Of one τ, or of a list."""
    each = {minimum.tau: QuantileFit(start, minimum, covariance) for minimum, covariance in fits}
    return QuantileFits(each) if is_list else each[fits[0][0].tau]


def _taus(tau: Any) -> list[float]:
    given = [tau] if isinstance(tau, numbers.Real) else list(tau)
    if not 0 < len(given) <= limits.QUANTILES:
        raise TimsahError(f"tau has {len(given):,} values. Give from 1 to {limits.QUANTILES:,}.")
    for value in given:
        if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
            raise TimsahError(
                f"tau must lie strictly between 0 and 1, as 0.9 does for the 90th percentile, and "
                f"{shorten(repr(value), 40)} does not."
            )
        if min(float(value), 1 - float(value)) < 0.99 * limits.LEAST_TAIL:
            raise TimsahError(
                f"tau is {value!r}, and can be no nearer than {limits.LEAST_TAIL:g} to 0 or 1. Use "
                "that, which on fewer than millions of rows is already the outermost fit."
            )
    return list(dict.fromkeys(float(f"{float(value):.15g}") for value in given))


@overload
def rq(formula: str, data: Any, tau: float = 0.5, **options: Any) -> QuantileFit: ...
@overload
def rq(formula: str, data: Any, tau: Sequence[float] | Floats, **options: Any) -> QuantileFits: ...
@public  # type: ignore[misc]
def rq(
    formula: str,
    data: Any,
    tau: Any = 0.5,
    *,
    se: Literal["nid", "ker"] = "nid",
    weights: Any = None,
    subset: Any = None,
    time: str | None = None,
    unit: str | None = None,
    tol: float | None = None,
    client: Any = None,
) -> QuantileFit | QuantileFits:
    """Fit a quantile of the response exactly, as `quantreg::rq` does; by default the median.

    A list of `tau` gives a fit for each. `se` says how the errors' density is found: from fits at
    nearby quantiles, or by a kernel. `weights` multiply the losses. The rest is as in `lm`.
    """
    taus = _taus(tau)
    require_choice("se", se, errors.KINDS)
    with started(
        "rq",
        ModelSpec(formula, weights, subset, time=time, unit=unit),
        data,
        client,
        tolerance(tol),
    ) as start:
        every = sorted(
            {*taus, *(t for own in taus for t in errors.neighbours(own, start.nobs, se))}
        )
        found = dict(zip(every, minima(start, every), strict=True))
        covariances = errors.quantile_covariances(start, taus, found, se)
        if loose := [f"{own:.9g}" for own in taus if not found[own].is_unique]:
            warn(
                f"At tau = {shorten(', '.join(loose))}, the solution is not unique: other "
                "coefficients reach the same loss, as happens with the median of an even count."
            )
        fits = [(found[own], covariance) for own, covariance in zip(taus, covariances, strict=True)]
        return quantile_result(lasting(start), fits, not isinstance(tau, numbers.Real))
