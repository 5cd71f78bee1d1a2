"""`rlm`, and the `RobustFit` that it gives."""

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from timsah.api.calls import public
from timsah.api.estimated import Estimated
from timsah.api.fit import tolerance
from timsah.api.starting import lasting, started
from timsah.base.writing import PathLike
from timsah.design.spec import ModelSpec
from timsah.estimators.least_squares.solution import near_dependence
from timsah.estimators.robust.psi import psi_of
from timsah.estimators.robust.reweighting import (
    MEstimate,
    m_estimate,
    reweighted_fit,
    robust_cautions,
)
from timsah.inference.augmenting import Augmenter
from timsah.inference.coefficients import table_of
from timsah.inference.covariance.m_estimate import error_scale, m_covariance
from timsah.inference.effects import Effects
from timsah.inference.estimates import Estimates
from timsah.inference.robust import ROBUST_WEIGHT, robust_effects, robust_weights
from timsah.inference.spread import residual_spread
from timsah.present.text import robust as text
from timsah.present.text.comparison import Compared
from timsah.present.text.printout import Grid, Printout

if TYPE_CHECKING:
    from timsah.inference.validation import Score
    from timsah.matrix.splits import Splits
    from timsah.present.pages.findings import Findings


@public
@dataclass(frozen=True, eq=False, repr=False)
class RobustFit(Estimated):
    """A linear model fitted by M-estimation. `rlm` makes one."""

    _fit: MEstimate
    _error_scale: float

    @functools.cached_property
    def _estimates(self) -> Estimates:
        covariance = m_covariance(self._fit, self._error_scale)
        return Estimates.of(self._fit.start, covariance, self._fit.coefficients)

    def _statistics(self) -> dict[str, Any]:
        fit = self._fit
        counts = {"df_residual": fit.start.df_residual, "nobs": fit.start.nobs}
        options = {"psi": fit.psi.name, "k": fit.psi.k}
        return {"sigma": fit.scale, **options, "converged": bool(fit.converged), **counts}

    def glance(self) -> pl.DataFrame:
        """One row: `sigma`, the residuals' robust scale; the options; and the counts."""
        return table_of(self._statistics())

    def summary(self) -> Printout:
        """R's summary. A fit that has no rows at hand leaves out the residuals."""
        model, df = self._model, self._fit.start.df_residual
        spread = residual_spread(model, self._predictor, df) if model.source else None
        return text.robust_summary(self._fit, self.tidy(), spread)

    def save(self, path: PathLike) -> None:
        """Write the fit as JSON, exactly and without its rows. `load` reads it."""
        from timsah.storage import document, robust

        content = robust.robust_json(self._fit, self._error_scale)
        document.save(path, "rlm", content, self.coef, self._model.paths)

    def _augmenter(self, prefix: str) -> Augmenter:
        measure = functools.partial(robust_weights, self._fit.psi, self._fit.scale)
        return Augmenter(self._predictor, prefix, [ROBUST_WEIGHT], measure)

    def _effects(self) -> Effects:
        return replace(robust_effects(self._fit, self._predictor), errors=self._errors)

    def _score(self, splits: "Splits") -> "Score":
        from timsah.inference.validation import refitted_score

        return refitted_score(
            splits,
            self._fit.start.tol,
            lambda start: reweighted_fit(start, self._fit.psi).coefficients,
        )

    @property
    def _title(self) -> str:
        return f"rlm: {self.formula}"

    def _compared(self) -> list[Compared]:
        rows = {"Fit": self._fit.psi.name.capitalize(), "Scale": f"{self._fit.scale:.4g}"}
        return [Compared(self._model, self._estimates.covariance.label, self.tidy(), rows)]

    def _findings(self) -> "Findings":
        from timsah.present.pages.findings import Measure, Phrase
        from timsah.present.sentences import Target

        psi, tol = self._fit.psi, self._fit.start.tol
        options = {
            "psi": psi.name,
            "k": None if psi.k == psi.usual_k else psi.k,
            "tol": tol or None,
        }
        described = f"{psi.name.capitalize()} (k = {psi.k:g})"
        return self._found(
            call=("rlm", "rlm", options),
            lead=Phrase("lead_robust" if self._fit.scale else "lead_collapsed"),
            measures=[
                Measure(Phrase("robust_scale"), self._fit.scale),
                Measure(Phrase("psi"), described),
            ],
            target=Target("robust"),
            cautions=[*near_dependence(self._fit.start), *robust_cautions(self._fit)],
        )

    def _brief(self) -> list[str | Grid]:
        return text.robust_brief(self._fit, self._estimates)


@public
def rlm(
    formula: str,
    data: Any,
    *,
    psi: Literal["huber", "bisquare"] = "huber",
    k: float | None = None,
    weights: Any = None,
    subset: Any = None,
    time: str | None = None,
    unit: str | None = None,
    tol: float | None = None,
    client: Any = None,
) -> RobustFit:
    """Fit a linear model that outlying responses cannot move far, as `MASS::rlm` does.

    A row's weight falls once its residual passes `k` scales (1.345 for Huber's `psi`); the bisquare
    tapers it to 0 at `k` (4.685). `weights` are inverse variances. The rest is as in `lm`.
    """
    chosen = psi_of(psi, k)
    with started(
        "rlm",
        ModelSpec(formula, weights, subset, time=time, unit=unit),
        data,
        client,
        tolerance(tol),
    ) as start:
        fit = m_estimate(start, chosen)
        return RobustFit(replace(fit, start=lasting(start)), error_scale(fit))
