"""What the report says of least squares in particular."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from timsah.base.errors import Caution
from timsah.estimators.least_squares.solution import PERFECT, LeastSquares, near_dependence
from timsah.inference.covariance.choice import error_cautions
from timsah.inference.covariance.covariance import Covariance
from timsah.present.pages.findings import Measure, Phrase


def _lead(fit: LeastSquares, glance: Mapping[str, Any]) -> Phrase:
    formula, share = fit.model.formula, glance["r_squared"]
    if fit.df_residual <= 0:
        return Phrase("lead_saturated", {"count": int(fit.rank)})
    if fit.instrumented:
        sides = (
            ", ".join(formula.sum_of(each)) for each in (formula.endogenous, formula.instruments)
        )
        return Phrase(
            "lead_instruments", dict(zip(("endogenous", "instruments"), sides, strict=True))
        )
    if not formula.intercept or math.isnan(share):
        return Phrase("lead_plain")
    share = min(math.floor(1000 * share + 0.5) / 10, 100.0 if fit.is_perfect else 99.9)
    key = (
        "lead_offset" if formula.offsets else "lead_weighted" if fit.model.spec.weights else "lead"
    )
    return Phrase(key, {"share": share})


def _measures(covariance: Covariance, glance: Mapping[str, Any]) -> Iterator[Measure]:
    for key in ("r_squared", "adj_r_squared", "within_r_squared", "sigma"):
        yield Measure(Phrase(key), glance.get(key, math.nan))
    if glance["df"] > 0:
        blanks = {"df": int(glance["df"]), "df_residual": int(covariance.df)}
        yield Measure(Phrase("f_test", blanks), glance["statistic"])
        yield Measure(Phrase("f_p_value"), glance["p_value"])
    yield from (
        Measure(Phrase("stage_f", {"name": s.name}), s.statistic) for s in covariance.strengths
    )
    yield from (
        Measure(Phrase(key), glance[key], 6) for key in ("aic", "bic") if math.isfinite(glance[key])
    )


def _cautions(fit: LeastSquares, covariance: Covariance) -> Iterator[Caution | Phrase]:
    yield from near_dependence(fit)
    yield from error_cautions(fit.model, covariance)
    if fit.df_residual <= 0:
        yield Phrase("no_freedom")
    elif fit.is_perfect:
        yield PERFECT
    if fit.model.spec.required and fit.model.stats.missing:
        yield Phrase("shared_rows")


def own_findings(
    fit: LeastSquares, covariance: Covariance, glance: Mapping[str, Any]
) -> dict[str, Any]:
    """Its lead, its measures and its warnings."""
    measures, cautions = [*_measures(covariance, glance)], [*_cautions(fit, covariance)]
    return {"lead": _lead(fit, glance), "measures": measures, "cautions": cautions}
