"""The report of a fit."""

import functools
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes

from timsah.base.locks import fork_safe_lock
from timsah.base.writing import PathLike
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.formula.numerals import spell
from timsah.formula.syntax import label
from timsah.inference import diagnostics
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.effects import Effects
from timsah.inference.estimates import Estimates
from timsah.inference.intervals import Band, covers_rows
from timsah.inference.sampling import Sample
from timsah.matrix.model import Model
from timsah.present.figures import canvas, effects, quantiles
from timsah.present.figures.diagnostics import Diagnosed
from timsah.present.pages.page import command, write_page
from timsah.present.sentences import Target, sentences
from timsah.present.text import analysis, numbers
from timsah.present.wording import Words

EQUATION_TERMS, PLOTTED_TERMS, LISTED_TERMS, EFFECT_PANELS = 10, 30, 200, 10
_drawing = fork_safe_lock()  # Matplotlib's settings are shared by all threads


@dataclass(frozen=True, eq=False)
class Checks:
    """Least squares' tests of its assumptions, and the rows to draw beside them."""

    fit: LeastSquares
    tests: pl.DataFrame
    sample: Sample
    extreme: Sample


@dataclass(frozen=True, eq=False)
class Findings:
    """All that a report says. What needs the rows is None without them."""

    estimates: Estimates
    tidy: pl.DataFrame
    glance: Mapping[str, Any]
    effects: Effects | None
    call: tuple[str, str, Mapping[str, Any]]  # the command, the function, and their options
    target: Target = field(default_factory=Target)
    anova: pl.DataFrame | None = None
    checks: Checks | None = None


def _svg(draw: Callable[[Axes], None], width: float = 4.4, height: float = 3.3) -> Markup:
    """One panel, with its text kept as text so that the page can colour it."""
    buffer = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with _drawing, matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser supplies the fonts
        figure = canvas.Figure(figsize=(width, height), layout="constrained")
        draw(canvas.style(figure.add_subplot()))
        figure.savefig(buffer, format="svg", dpi=130, transparent=True, metadata=blank)
    text = buffer.getvalue()
    return Markup(text[text.index("<svg") :])


def _shown(value: float, digits: int = 4) -> str:
    return "" if math.isnan(value) else spell(value, digits).replace("-", "\u2212", int(value < 0))


def _p(value: float) -> str:
    return numbers.p_values([value], 3, "")[0]


def _equation(estimates: Estimates, words: Words) -> list[tuple[str, str, str]]:
    """Each part's sign, number and name."""
    model = estimates.model
    known = [(n, v) for n, v in zip(model.names, estimates.coef, strict=True) if v == v]
    intercept = model.names[0] if () in model.coding.spans else None
    parts = [
        ("\u2212" if value < 0 else "+", spell(abs(value), 4), "" if name == intercept else name)
        for name, value in known[:EQUATION_TERMS]
    ]
    rest = [words("more_terms", count=len(known) - len(parts))] if len(known) > len(parts) else []
    rest += [words("absorbed_term", name=factor.text) for factor in model.formula.absorbed]
    rest += [offset.children[0].text for offset in model.formula.offsets]
    return parts + [("+", "", name) for name in rest] or [("+", "0", "")]


def _effects(estimates: Estimates, found: Effects, words: Words) -> dict[str, Any]:
    model, bandless = estimates.model, found.is_fan or not covers_rows(estimates)
    bandless |= bool(np.isnan(estimates.covariance.standard_errors).all())
    band = None if bandless else Band.of(estimates, "confidence", 0.95)
    painter = effects.Painter(found, band, True, words)
    names, response = effects.default_panels(found)[:EFFECT_PANELS], label(model.formula.response)
    size = (5.6, 3.7) if len(names) == 1 else (4.4, 3.3)
    panels = [
        {
            "svg": _svg(
                functools.partial(
                    effects.draw_effect, painter, name=name, look={}, marked={}, keyed=True
                ),
                *size,
            ),
            "alt": words(
                "fan_alt" if found.is_fan else "bare_alt" if bandless else "effect_alt",
                response=response,
                name=name,
            ),
        }
        for name in names
    ]
    notes = [
        None if bandless else words("confidence_band", level=95),
        *effects.effect_notes(painter, names, EFFECT_PANELS),
    ]
    return {"panels": panels, "note": " ".join(filter(None, notes))}


def _intervals(model: Model, tidy: pl.DataFrame, words: Words) -> Markup | None:
    """Coefficients whose units differ greatly are put on a common scale."""
    table = tidy.with_columns(spread=model.gram.spreads(centred=True)[model.shown])
    table = (
        table[model.slopes.start - model.coding.hidden :].drop_nans("conf_low").head(PLOTTED_TERMS)
    )
    if table.is_empty():
        return None
    low, middle, high = (table[name].to_numpy() for name in ("conf_low", "estimate", "conf_high"))
    reach = np.maximum(-low, high)
    unlike = reach.max() > 100 * reach.min() and (table["spread"] > 0).all()
    scale, rows = table["spread"].to_numpy() if unlike else 1.0, -np.arange(len(table))

    def draw(axes: Axes) -> None:
        axes.axvline(0, color=canvas.GREY, linewidth=1, linestyle="--")
        axes.hlines(rows, low * scale, high * scale, canvas.BLUE, linewidth=2)
        axes.plot(middle * scale, rows, "o", color=canvas.BLUE)
        axes.set_yticks(rows, [canvas.plain(words.term(term), 26) for term in table["term"]])
        axes.set_ylim(rows[-1] - 0.6, 0.6)

    caption = words("spread_axis" if unlike else "estimate_axis")
    return Markup("{}<figcaption>{}</figcaption>").format(
        _svg(draw, 5.6, 0.5 + 0.3 * len(table)), caption
    )


def _process(each: Sequence[Findings], words: Words) -> dict[str, Any]:
    """Each coefficient against τ."""
    tidy = pl.concat([found.tidy.with_columns(tau=found.target.tau) for found in each])
    panels = [
        {
            "svg": _svg(
                functools.partial(
                    quantiles.draw_process, tidy=tidy, term=term, look={"ylabel": words.term(term)}
                )
            ),
            "alt": words("process_alt", name=words.term(term)),
        }
        for term in each[0].tidy.drop_nans("estimate")["term"].head(EFFECT_PANELS)
    ]
    return {"panels": panels, "note": words("confidence_band", level=95)}


def _coefficients(found: Findings, is_alone: bool, words: Words) -> dict[str, Any]:
    estimates, tidy = found.estimates, found.tidy
    model, errors = estimates.model, estimates.covariance.label
    listed = tidy.head(LISTED_TERMS).rows(named=True)
    said, notes = sentences(estimates, found.target, words, PLOTTED_TERMS), []
    if found.target.kind != "mean" and tidy["std_error"].is_nan().all():
        notes.append(words(f"no_errors_{found.target.kind}"))
    elif errors != CLASSICAL:
        details = {
            k: words.count(v) if isinstance(v, int) else v for k, v in errors.details.items()
        }
        notes.append(words(f"errors_{errors.phrase}", **details))
    if estimates.covariance.only_rounding[model.shown].any():
        notes.append(words("only_rounding"))
    notes += [
        words(f"not_{key}") for key in ("unique", "converged") if not found.glance.get(key, 1)
    ]
    if len(listed) < len(tidy):
        notes.append(words("first_rows", shown=len(listed), count=words.count(len(tidy))))
    unsure = {row["term"] for row in listed[() in model.coding.spans :] if row["p_value"] > 0.05}
    return {
        "rows": listed,
        "note": " ".join(notes),
        "heading": "" if is_alone else f" (τ = {found.target.tau:.9g})",
        "plot": _intervals(model, tidy, words) if is_alone else None,
        "said": [(term, text, term in unsure) for term, text in said.items()],
        "adjusted": len(model.schema.parsed.inputs) > 1,
    }


def _quality(findings: Findings, words: Words) -> list[tuple[str, str]]:
    estimates, found, target = findings.estimates, findings.glance, findings.target
    if target.kind == "quantile":
        return [(words("check_loss", tau=f"{target.tau:.9g}"), _shown(found["loss"], 6))]
    if target.kind == "robust":
        psi = f"{found['psi'].capitalize()}, k = {found['k']:g}"
        return [(words("robust_scale"), _shown(found["sigma"])), (words("psi"), psi)]
    keys = ("r_squared", "adj_r_squared", "within_r_squared", "sigma")
    figures = [(words(key), _shown(found[key])) for key in keys if key in found]
    if found["df"] > 0:
        test = words(
            "f_test", df=int(found["df"]), df_residual=words.count(estimates.covariance.df)
        )
        figures += [(test, _shown(found["statistic"])), (words("f_p_value"), _p(found["p_value"]))]
    figures += [(words(key), _shown(found[key], 6)) for key in ("aic", "bic")]
    return [(name, value) for name, value in figures if value]


def _checks(estimates: Estimates, checks: Checks, words: Words) -> dict[str, Any]:
    diagnosed, table = Diagnosed(checks.fit, checks.sample, checks.extreme, words), checks.tests
    panels = [
        {"svg": _svg(draw), "alt": words(f"{key}_alt")} for key, draw in diagnosed.painters.items()
    ]
    names = [*diagnostics.TESTS[:-1], words("outlier_test")]
    named = {diagnostics.INFLUENCE: words("cook_distance"), diagnostics.LEVERAGE: words("leverage")}
    names += [named[test] for test in table["test"][len(names) :]]
    tests = zip(
        names,
        table["statistic"],
        table["p_value"],
        analysis.meanings(estimates, table, words),
        strict=True,
    )
    return {"panels": panels, "note": diagnosed.note, "tests": list(tests)}


def _row_counts(model: Model, words: Words) -> list[tuple[str, str]]:
    stats = model.stats
    counts = {
        "rows_read": stats.rows,
        "rows_outside": stats.rows - stats.missing - stats.kept,
        "rows_missing": stats.missing,
        "rows_weightless": stats.kept - stats.nobs,
        "rows_used": stats.nobs,
    }
    return [(words(key), words.count(n)) for key, n in counts.items() if n or key == "rows_missing"]


def _lead(each: Sequence[Findings], words: Words) -> str:
    model, glance, target = each[0].estimates.model, each[0].glance, each[0].target
    response, rows = label(model.formula.response), words.count(model.stats.nobs)
    # With weights, σ is that of a row of weight 1, and no row need be like that.
    sigma = np.nan_to_num(glance.get("sigma", 0)) / math.sqrt(model.mean_weight)
    miss = {
        "sigma": _shown(sigma, 3),
        "row": words("average_row" if model.spec.weights else "typical_row"),
    }
    if len(each) > 1:
        return words("lead_quantiles", count=len(each), response=response, rows=rows)
    if target.tau:
        subject, share = target.subject(response, words), f"{100 * target.tau:.7g}"
        return words("lead_quantile", response=subject, rows=rows, share=share)
    if target.kind == "robust":
        key = "lead_robust" if glance["sigma"] else "lead_collapsed"
        return words(key, response=response, rows=rows, **miss)
    share = math.floor(1000 * np.nan_to_num(glance["r_squared"]) + 0.5) / 10
    return words(
        "lead" if model.formula.intercept else "lead_uncentred",
        share=f"{min(share, 99.9) if glance['deviance'] else share:g}",
        response=response,
        rows=rows,
        **miss,
    )


def _anova_rows(table: pl.DataFrame) -> list[tuple[Any, ...]]:
    return table.head(min(LISTED_TERMS, len(table) - 1)).vstack(table[-1]).rows()


def write_report(each: Sequence[Findings], path: PathLike, words: Words, title: str | None) -> None:
    """The page of `report`: about one fit, or about several quantiles of one model."""
    found, is_alone = each[0], len(each) == 1
    estimates, model = found.estimates, found.estimates.model
    response = label(model.formula.response)
    write_page(
        "fit.html",
        model,
        path,
        words,
        title=title or words("report_title", response=response),
        kind=words(f"report_kind_{found.target.kind}"),
        lead=_lead(each, words),
        equations=[
            (f.target.subject(response, words), _equation(f.estimates, words)) for f in each
        ],
        has_rows=model.source is not None,
        effects=found.effects and _effects(estimates, found.effects, words),
        process=None if is_alone else _process(each, words),
        tables=[_coefficients(one, is_alone, words) for one in each],
        quality=[figure for one in each for figure in _quality(one, words)],
        anova=None if found.anova is None else _anova_rows(found.anova),
        checks=found.checks and _checks(estimates, found.checks, words),
        row_counts=_row_counts(model, words),
        command=command(model, *found.call),
        number=_shown,
        p=_p,
    )
