"""The printouts of a penalised fit."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from timsah.estimators.penalised.fit import Penalised
from timsah.formula.numerals import spell
from timsah.present.text import summary
from timsah.present.text.printout import LINE_WIDTH, Grid, printable
from timsah.present.wording import words_in


def method(fit: Penalised) -> str:
    """Its name."""
    return {1.0: "Lasso", 0.0: "Ridge"}.get(fit.path.options.mix, "Elastic net")


def _choice(fit: Penalised) -> Iterator[str]:
    line, curve = f"Penalty: {spell(fit.penalty, 4)}", fit.path.known_curve
    if fit.rule and curve:
        line += f". {words_in()(f'rule_{fit.rule}', folds=curve.folds)}"
    yield textwrap.fill(line, LINE_WIDTH)
    if fit.rule and fit.penalty == fit.path.penalties[-1] > 0:
        yield "That is the smallest of the grid, so a smaller one might do as well or better."
    elif fit.rule and fit.penalty == fit.path.penalties[0] and fit.path.options.grid is not None:
        yield "That is the largest of the grid, so a larger one might do as well or better."


def _quality(fit: Penalised, glance: Mapping[str, Any]) -> Iterator[str]:
    yield f"R-squared on the {glance['nobs']:,} fitted rows: {glance['r_squared']:.4g}"
    if not math.isnan(glance["cv_mse"]):
        mse, se = (spell(glance[key], 4) for key in ("cv_mse", "cv_se"))
        yield f"Mean squared error on held-out rows: {mse} (standard error {se})"


def penalised_summary(fit: Penalised, glance: Mapping[str, Any]) -> list[str | Grid]:
    """Coefficients of 0 are only named."""
    model, options = fit.path.model, fit.path.options
    values, names = fit.coefficients.values, np.array(model.names)
    given = {"mix": spell(options.mix)} if 0 < options.mix < 1 else {}
    call = summary.call_text(model, "lasso" if options.mix else "ridge", given)
    kept, dropped = values != 0, names[values == 0].tolist()
    grid = Grid(names[kept].tolist(), [("Estimate", [spell(value, 5) for value in values[kept]])])
    notes = [f"Shrunk to 0: {words_in().listing(dropped, 40)}"] * bool(dropped)
    notes += [f"Not penalised: {', '.join(options.free)}"] * bool(options.free)
    blocks: list[str | Grid] = ["", "Call:", call, "", *_choice(fit), "", "Coefficients:", grid]
    blocks += [textwrap.fill(printable(note), LINE_WIDTH) for note in notes]
    return [
        *blocks,
        "",
        *_quality(fit, glance),
        *summary.missing_lines(model),
        *summary.absorbed_lines(model),
    ]


def penalised_brief(fit: Penalised, glance: Mapping[str, Any]) -> list[str | Grid]:
    """A few lines."""
    model = fit.path.model
    lines = summary.coefficient_lines(method(fit), model, fit.coefficients.values)
    count = model.slopes.stop - model.slopes.start
    kept = f"{glance['nonzero']:,} of {count:,} slopes not 0"
    return [*lines, f"{glance['nobs']:,} rows, penalty {fit.penalty:.4g}, {kept}"]
