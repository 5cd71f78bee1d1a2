"""The report of a fit."""

import functools
import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes

from timsah.fitting.model import Model
from timsah.formula.numerals import spell
from timsah.formula.syntax import label
from timsah.inference import anova, diagnostics
from timsah.inference.coefficients import coefficient_columns, fit_statistics, slopes, table_of
from timsah.inference.covariance import Estimates
from timsah.inference.effects import Effects
from timsah.inference.intervals import Band
from timsah.inference.sampling import sample_rows
from timsah.locks import fork_safe_lock
from timsah.present import analysis, numbers
from timsah.present.figures import canvas, effects
from timsah.present.figures.diagnostics import Diagnosed
from timsah.present.pages.page import command, write_page
from timsah.present.sentences import sentences
from timsah.present.wording import Words, words_in
from timsah.writing import PathLike

EQUATION_TERMS, PLOTTED_TERMS, LISTED_TERMS, EFFECT_PANELS = 10, 30, 200, 10
_drawing = fork_safe_lock()  # Matplotlib's settings are shared by all threads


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


def _equation(model: Model, words: Words) -> list[tuple[str, str, str]]:
    """Each part's sign, number and name."""
    known = [
        (n, v) for n, v in zip(model.names, model.solution.coef[model.shown], strict=True) if v == v
    ]
    intercept = model.names[0] if () in model.coding.spans else None
    parts = [
        ("\u2212" if value < 0 else "+", spell(abs(value), 4), "" if name == intercept else name)
        for name, value in known[:EQUATION_TERMS]
    ]
    rest = [words("more_terms", count=len(known) - len(parts))] if len(known) > len(parts) else []
    rest += [words("absorbed_term", name=factor.text) for factor in model.formula.absorbed]
    rest += [offset.children[0].text for offset in model.formula.offsets]
    return parts + [("+", "", name) for name in rest] or [("+", "0", "")]


def _effects(estimates: Estimates, words: Words) -> dict[str, Any]:
    model = estimates.model
    found, bandless = Effects(model, sample_rows(model)), estimates.robust and model.coding.absorbed
    painter = effects.Painter(
        found, None if bandless else Band.of(estimates, "confidence", 0.95), True, words
    )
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
            "alt": words("effect_alt", response=response, name=name),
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
    solution = model.solution
    spreads = np.sqrt(np.abs(solution.centred.hi[:-1]) / model.total_weight)
    table = tidy.with_columns(spread=np.ldexp(spreads, solution.exponents[:-1])[model.shown])
    table = (
        table[slopes(model).start - model.coding.hidden :].drop_nans("conf_low").head(PLOTTED_TERMS)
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
        axes.set_yticks(rows, [canvas.plain(term, 26) for term in table["term"]])
        axes.set_ylim(rows[-1] - 0.6, 0.6)

    caption = words("spread_axis" if unlike else "estimate_axis")
    return Markup("{}<figcaption>{}</figcaption>").format(
        _svg(draw, 5.6, 0.5 + 0.3 * len(table)), caption
    )


def _coefficients(estimates: Estimates, words: Words) -> dict[str, Any]:
    model, robust = estimates.model, estimates.robust
    tidy = table_of(coefficient_columns(estimates, 0.95), model.names)
    listed, said = tidy.head(LISTED_TERMS).rows(named=True), sentences(model, words, PLOTTED_TERMS)
    notes = []
    if robust is not None:
        details = {
            "kind": robust.kind,
            "name": robust.cluster,
            "count": words.count(robust.clusters),
        }
        notes.append(words("clustered_errors" if robust.cluster else "robust_errors", **details))
    if estimates.rounding_note():
        notes.append(words("only_rounding"))
    if len(listed) < len(tidy):
        notes.append(words("first_rows", shown=len(listed), count=words.count(len(tidy))))
    unsure = {row["term"] for row in listed[() in model.coding.spans :] if row["p_value"] > 0.05}
    return {
        "rows": listed,
        "note": " ".join(notes),
        "plot": _intervals(model, tidy, words),
        "said": [(term, text, term in unsure) for term, text in said.items()],
        "adjusted": len(model.recipe.parsed.inputs) > 1,
    }


def _quality(estimates: Estimates, found: dict[str, Any], words: Words) -> list[tuple[str, str]]:
    keys = ("r_squared", "adj_r_squared", "within_r_squared", "sigma")
    figures = [(words(key), _shown(found[key])) for key in keys if key in found]
    if found["df"] > 0:
        test = words("f_test", df=int(found["df"]), df_residual=words.count(estimates.df))
        figures += [(test, _shown(found["statistic"])), (words("f_p_value"), _p(found["p_value"]))]
    figures += [(words(key), _shown(found[key], 6)) for key in ("aic", "bic")]
    return [(name, value) for name, value in figures if value]


def _checks(estimates: Estimates, words: Words) -> dict[str, Any]:
    model = estimates.model
    diagnosed, table = Diagnosed.of(model, words), diagnostics.diagnose(model)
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
    summary = model.summary
    counts = {
        "rows_read": summary.rows,
        "rows_outside": summary.rows - summary.missing - summary.kept,
        "rows_missing": summary.missing,
        "rows_weightless": summary.kept - summary.nobs,
        "rows_used": summary.nobs,
    }
    return [(words(key), words.count(n)) for key, n in counts.items() if n or key == "rows_missing"]


def write_report(estimates: Estimates, path: PathLike, lang: str, title: str | None) -> None:
    """The page of `Fit.report`."""
    model, words, found = estimates.model, words_in(lang), fit_statistics(estimates)
    response, (vcov, cluster) = label(model.formula.response), estimates.choice
    testable = model.source and model.solution.df_residual > 1 and not model.solution.is_perfect
    options = {
        "vcov": None if vcov == "classical" else vcov,
        "cluster": cluster,
        "tol": model.tol or None,
    }
    share = math.floor(1000 * np.nan_to_num(found["r_squared"]) + 0.5) / 10
    lead = words(
        "lead" if model.formula.intercept else "lead_uncentred",
        share=f"{min(share, 99.9) if found['deviance'] else share:g}",
        response=response,
        rows=words.count(model.summary.nobs),
        sigma=_shown(np.nan_to_num(found["sigma"]), 3),
    )
    write_page(
        "fit.html",
        model,
        path,
        words,
        title=title or words("report_title", response=response),
        lead=lead,
        response=response,
        equation=_equation(model, words),
        has_rows=model.source is not None,
        effects=model.source and _effects(estimates, words),
        coefficients=_coefficients(estimates, words),
        quality=_quality(estimates, found, words),
        anova=(table := anova.sequential(model))
        .head(min(LISTED_TERMS, len(table) - 1))
        .vstack(table[-1])
        .rows(),
        checks=testable and _checks(estimates, words),
        row_counts=_row_counts(model, words),
        command=command(model, "fit", "lm", options),
        number=_shown,
        p=_p,
    )
