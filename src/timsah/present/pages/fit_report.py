"""The report of a fit."""

import functools
import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes

from timsah.base.errors import Caution
from timsah.base.locks import fork_safe_lock
from timsah.base.writing import PathLike
from timsah.design.coding import INTERCEPT
from timsah.design.lags import spacing_of
from timsah.expressions import contrasts
from timsah.inference import diagnostics
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.response_scale import Inverse
from timsah.matrix.model import Model
from timsah.present.captions import left_out
from timsah.present.figures import canvas, coefficients, effects, quantiles, ticks
from timsah.present.figures.diagnostics import Diagnosed
from timsah.present.pages.equation import equation
from timsah.present.pages.findings import Checks, Findings, Phrase
from timsah.present.pages.page import command, write_page
from timsah.present.sentences import sentences
from timsah.present.text import numbers
from timsah.present.text.diagnosis import SIGNIFICANT, meanings
from timsah.present.wording import Words, bare

EQUATION_TERMS, LISTED_TERMS, EFFECT_PANELS = 20, 200, 10
_drawing = fork_safe_lock()  # Matplotlib's settings are shared by all threads


def _figure(
    draw: Callable[[Axes], str | None],
    caption: str,
    words: Words,
    width: float = 4.4,
    height: float = 3.3,
) -> dict[str, Any]:
    """One panel, with its text kept as text so that the page can colour it."""
    buffer = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with _drawing, matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser supplies the fonts
        figure = canvas.Figure(figsize=(width, height), layout="constrained")
        caption = draw(axes := canvas.style(figure.add_subplot())) or caption
        ticks.translate(axes, words)
        canvas.settle(figure)
        figure.savefig(buffer, format="svg", dpi=130, transparent=True, metadata=blank)
    text = buffer.getvalue()
    return {"svg": Markup(text[text.index("<svg") :]), "caption": caption}


def _p(words: Words, value: float) -> str:
    return words.marked(numbers.p_values([value], 3, "")[0])


def _said(phrase: Phrase | Caution, words: Words, **more: str) -> str:
    if isinstance(phrase, Caution):
        return words.caution(phrase)

    def written(value: Any) -> Any:
        if isinstance(value, float):
            return words.number(value, 9)
        return words.count(value) if isinstance(value, int) else value

    return words(phrase.key, **more | {k: written(value) for k, value in phrase.blanks.items()})


def _effects(found: Findings, words: Words) -> dict[str, Any] | None:
    if found.effects is None:
        return None
    response = found.model.formula.response
    painter = effects.Painter(found.effects, found.band, True, words, Inverse(response))
    views, omitted = effects.default_views(found.effects, EFFECT_PANELS)
    size, panels = (5.6, 3.7) if len(views) == 1 else (4.4, 3.3), []
    for view in views:
        key = (
            "fan_caption"
            if found.effects.is_fan
            else "split_caption"
            if view.split
            else "effect_caption"
        )
        caption = words(key, response=bare(response), name=view.name, split=view.split)
        caption += f" {words('adjusted_points')}" * bool(
            view.others or found.model.formula.absorbed
        )
        draw = functools.partial(painter.draw, view=view, look={}, marked={})
        panels.append(_figure(draw, caption, words, *size))
    return (
        {"panels": panels, "note": " ".join(filter(None, painter.notes(views, omitted)))}
        if views
        else None
    )


def _intervals(found: Findings, words: Words) -> dict[str, Any] | None:
    model, chosen = found.model, found.strongest(coefficients.MOST_COEFFICIENTS)
    table = found.tidy.filter(pl.col("term").is_in(set(chosen) - {INTERCEPT})).drop_nans()
    if table.is_empty() or found.covariance is None:
        return None
    (table, unlike), names = coefficients.common_scale(model, table), words.terms(model)
    labels = [names[term] for term in table["term"]]
    draw = functools.partial(
        coefficients.draw_intervals, names=labels, table=table, colour=canvas.BLUE
    )
    caption = [words("spread_axis" if unlike else "estimate_axis"), _omitted(found, chosen, words)]
    return _figure(
        draw, " ".join(filter(None, caption)), words, 4.8, coefficients.height_for(len(table))
    )


def _omitted(found: Findings, chosen: Sequence[str], words: Words) -> str | None:
    names, known = (
        words.terms(found.model),
        found.tidy.filter(pl.col("estimate").abs().is_between(0, math.inf, "right")),
    )
    return left_out([names[term] for term in known["term"] if term not in chosen], words)


def _worded(draw: Callable[[Axes, Words], str], words: Words, axes: Axes) -> str:
    return draw(axes, words)


def _process(each: Sequence[Findings], words: Words) -> dict[str, Any]:
    """Each coefficient against τ."""
    tidy = pl.concat([found.tidy.with_columns(tau=found.target.tau) for found in each])
    names, chosen = words.terms(each[0].model), each[len(each) // 2].strongest(EFFECT_PANELS)
    panels = [
        _figure(
            functools.partial(
                quantiles.draw_process, tidy=tidy, term=term, look={"ylabel": names[term]}
            ),
            words("process_caption", name=names[term]),
            words,
        )
        for term in each[0].tidy.drop_nans("estimate")["term"]
        if term in chosen
    ]
    notes = [words("confidence_band", level=95), _omitted(each[0], chosen, words)]
    return {"panels": panels, "note": " ".join(filter(None, notes))}


def _row(row: dict[str, Any], words: Words) -> dict[str, str]:
    """With digits enough to show where the interval's ends differ."""
    estimate, error = row["estimate"], row.get("std_error", math.nan)
    digits = (
        min(15, max(4, 2 + int(math.log10(abs(estimate / error))))) if estimate and error > 0 else 4
    )
    shown = {
        key: words.number(row[key], digits)
        for key in ("estimate", "conf_low", "conf_high")
        if key in row
    }
    return shown | {
        "std_error": words.number(error),
        "p_value": _p(words, row.get("p_value", math.nan)),
    }


def _codings(model: Model, words: Words) -> Iterator[str]:
    """What numbered columns stand for."""
    for factor, contrast in model.design.contrasts.items():
        if contrast in contrasts.MATRICES:
            levels = words.listing(list(map(words.level, model.design.levels[factor].shown())))
            yield words(
                f"contrasts_{contrast}", name=bare(model.formula.variables[factor]), levels=levels
            )


def _lag_note(model: Model, words: Words) -> str | None:
    spec, spacing = model.spec, spacing_of(model.schema.learnt)
    if not model.schema.parsed.lags or spacing is None:
        return None
    size, unit = spacing.in_largest_unit
    step = f"{words.number(size, 6)} {words(f'step_{unit}')}".strip()
    said = words("lag_by_time", step=step, name=spec.time) if spec.time else words("lag_by_row")
    return f"{said} {words('lag_within', name=spec.unit)}" if spec.unit else said


def _coefficients(found: Findings, is_alone: bool, words: Words) -> dict[str, Any]:
    model, names, chosen = found.model, words.terms(found.model), found.strongest(LISTED_TERMS)
    listed = found.tidy.filter(pl.col("term").is_in(chosen)).rows(named=True)
    explained = found.strongest(coefficients.MOST_COEFFICIENTS)
    dropped = () if found.covariance else found.tidy.filter(estimate=0)["term"]
    said = sentences(
        model, found.coefficients.values, found.target, words, {*explained} - {*dropped}
    )
    notes = [_omitted(found, chosen, words), *_codings(model, words), _lag_note(model, words)]
    if found.covariance and (errors := found.covariance.label) != CLASSICAL:
        has_errors = found.tidy["std_error"].is_not_nan().any()
        notes.insert(
            0, _said(Phrase(f"errors_{errors.phrase}", errors.details), words) * has_errors
        )
    doubts = {
        row["term"]: words("uncertain_change" if ":" in row["term"] else "uncertain")
        for row in listed
        if row.get("p_value", 0) > SIGNIFICANT and row["term"] != INTERCEPT
    }
    return {
        "rows": [(names[row["term"]], _row(row, words)) for row in listed],
        "has_errors": found.covariance is not None,
        "note": " ".join(filter(None, notes)),
        "heading": "" if is_alone else words.marked(f" (τ = {found.target.tau:.9g})"),
        "plot": _intervals(found, words) if is_alone else None,
        "said": [(names[term], text, doubts.get(term)) for term, text in said.items()],
        "adjusted": len(model.schema.parsed.inputs) > 1,
    }


def _measures(found: Findings, words: Words) -> Iterator[tuple[str, str]]:
    for name, value, digits in found.measures:
        if isinstance(value, str):
            text = words.marked(value)
        else:
            text = _p(words, value) if name.key.endswith("p_value") else words.number(value, digits)
        yield from [(_said(name, words), text)] * bool(text)


def _checks(found: Findings, checks: Checks, words: Words) -> dict[str, Any]:
    assert found.covariance is not None
    diagnosed, table = Diagnosed(checks.fit, checks.sample, checks.extreme, words), checks.tests
    panels = [_figure(draw, words(f"{key}_alt"), words) for key, draw in diagnosed.painters.items()]
    each = zip(
        table.rows(named=True), meanings(found.model, found.covariance, table, words), strict=True
    )
    tests = [
        (
            words.table.get(f"test_{diagnostics.KEYS[row['test']]}", row["test"]),
            row["statistic"],
            row["p_value"],
            *meaning,
        )
        for row, meaning in each
    ]
    return {"panels": panels, "note": diagnosed.note, "tests": tests}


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
    found = each[0]
    response, rows = bare(found.model.formula.response), words.count(found.model.stats.nobs)
    if len(each) > 1:
        return words("lead_quantiles", count=len(each), response=response, rows=rows)
    lead = _said(found.lead, words, response=found.target.subject(response, words), rows=rows)
    miss = (
        words("median_miss", miss=words.amount(found.miss), response=response) if found.miss else ""
    )
    return f"{lead} {miss}".strip()


def _cautions(each: Sequence[Findings], words: Words) -> list[str]:
    said = [_said(caution, words) for found in each for caution in found.cautions]
    if (checks := each[0].checks) and each[0].covariance:
        tests = meanings(each[0].model, each[0].covariance, checks.tests, words)
        swaying = checks.tests["test"].is_in([diagnostics.INFLUENCE, diagnostics.LEVERAGE])
        said += [text for (text, _), sways in zip(tests, swaying, strict=True) if sways][:2]
    return list(dict.fromkeys(said))


def _anova_rows(model: Model, table: pl.DataFrame) -> list[tuple[Any, ...]]:
    names = {
        ":".join(t): ":".join(bare(model.formula.variables[v]) for v in t)
        for t in model.formula.terms
    }
    table = table.head(min(LISTED_TERMS, len(table) - 1)).vstack(table[-1])
    return [(names.get(term, term), *rest) for term, *rest in table.rows()]


def write_report(each: Sequence[Findings], path: PathLike, words: Words, title: str | None) -> None:
    """The page of `report`: about one fit, or about several quantiles of one model."""
    found, is_alone = each[0], len(each) == 1
    model, response = found.model, bare(found.model.formula.response)
    chosen = each[len(each) // 2].strongest(EQUATION_TERMS)
    write_page(
        "fit.html",
        model,
        path,
        words,
        title=title or words("report_title", response=response),
        kind=words(f"report_kind_{found.target.kind}"),
        lead=_lead(each, words),
        cautions=_cautions(each, words),
        equations=[
            (f.target.subject(response, words), equation(model, f.coefficients, chosen, words))
            for f in each
        ],
        omitted=_omitted(found, chosen, words),
        has_rows=model.source is not None,
        effects=_effects(found, words),
        process=None if is_alone else _process(each, words),
        tuning={
            "panels": [
                _figure(functools.partial(_worded, draw, words), "", words) for draw in found.tuning
            ],
            "note": found.choice and _said(found.choice, words),
        },
        tables=[_coefficients(one, is_alone, words) for one in each],
        quality=[figure for one in each for figure in _measures(one, words)],
        anova=None if found.anova is None else _anova_rows(model, found.anova),
        checks=found.checks and _checks(found, found.checks, words),
        row_counts=_row_counts(model, words),
        command=command(model, *found.call),
        number=words.number,
        p=functools.partial(_p, words),
    )
