"""The summaries of robust and quantile fits, as MASS and quantreg print them."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from timsah.base.errors import shorten
from timsah.estimators.quantile.solution import Minimum
from timsah.estimators.robust.reweighting import MEstimate
from timsah.formula.numerals import format_together, spell
from timsah.inference.estimates import Estimates
from timsah.inference.spread import Spread
from timsah.present.text import summary
from timsah.present.text.printout import LINE_WIDTH, Grid, Printout, printable

_HEADS = ("Value", "Std. Error", "t value", "Pr(>|t|)")
_SHOWN_TAUS, _SHOWN_TERMS = 9, 12
NOT_UNIQUE = "The solution is not unique: other coefficients reach the same loss."


def _coefficients(table: pl.DataFrame, count: int, decimals: int) -> list[str | Grid]:
    """R rounds all the columns to some decimals.

    Where that would hide a number, each has its own.
    """
    if table.is_empty():
        return ["No Coefficients"]
    values = table[:, 1 : 1 + count].to_numpy()
    rounded = np.round(values, decimals)
    if ((rounded == 0) & (values != 0))[:, :2].any() or np.nanmax(
        np.abs(values), initial=0
    ) >= 1e10:
        cells = [format_together(column, decimals) for column in (*values.T[:2], *rounded.T[2:])]
    else:
        cells = np.reshape(format_together(rounded.T.ravel()), (count, -1)).tolist()
    room = max(len(cell) for column in cells for cell in column)
    cells = [[cell.rjust(room) for cell in column] for column in cells]
    for column in cells:
        for k in np.flatnonzero(np.isnan(values[:, 0])):
            column[k] = "NA".rjust(len(column[k]))
    # R prints this table as text, which it sets flush left.
    rooms = [max(len(head), len(column[0])) for head, column in zip(_HEADS, cells, strict=False)]
    columns = [
        (head.ljust(room), [cell.ljust(room) for cell in column])
        for head, column, room in zip(_HEADS, cells, rooms, strict=False)
    ]
    return [summary.coefficients_heading(table), Grid(table["term"].to_list(), columns)]


def _robust_notes(fit: MEstimate) -> Iterator[str]:
    if not fit.converged:
        yield f"Did not converge in {fit.steps:,} steps."
    if not fit.scale:
        yield "Over half of the rows lie exactly on the fit, so there are no standard errors."


def robust_summary(fit: MEstimate, table: pl.DataFrame, spread: Spread | None) -> Printout:
    """Without `spread`, the residuals are left out."""
    start, psi = fit.start, fit.psi
    options = {"psi": f"psi.{psi.name}"} if psi.name != "huber" else {}
    options |= {"k": spell(psi.k)} if psi.k != psi.usual_k else {}
    residuals = summary.residual_blocks(spread, start.df_residual, start.rank) if spread else [""]
    return Printout(
        table,
        [
            *("", f"Call: {summary.call_text(start.model, 'rlm', options)}", *residuals),
            *(*_coefficients(table, 3, 4), ""),
            *summary.scale_lines(start.model, fit.scale, start.df_residual),
            *_robust_notes(fit),
        ],
    )


def robust_brief(fit: MEstimate, estimates: Estimates) -> list[str | Grid]:
    """A few lines."""
    about = f"{fit.start.nobs:,} rows, {fit.psi.name} with k = {fit.psi.k:g}, scale {fit.scale:.4g}"
    return [
        *summary.coefficient_lines("Robust fit", estimates.model, estimates.coef),
        about,
        *_robust_notes(fit),
    ]


def quantile_blocks(
    fit: Minimum, estimates: Estimates, table: pl.DataFrame, taus: Sequence[float]
) -> list[str | Grid]:
    """For one of the `taus` that were fitted together."""
    listed = ", ".join(map(spell, taus))
    call = summary.call_text(
        estimates.model, "rq", {"tau": shorten(f"c({listed})" if len(taus) > 1 else listed)}
    )
    notes = [*summary.missing_lines(estimates.model), *([] if fit.is_unique else [NOT_UNIQUE])]
    if estimates.covariance.label.phrase != "nid":
        notes.append(summary.errors_note(estimates.covariance) or "")
    heading = ["", f"Call: {call}", "", f"tau: [1] {spell(fit.tau, 7)}", ""]
    return [*heading, *_coefficients(table, 4, 5), *notes]


def quantile_brief(fit: Minimum, estimates: Estimates) -> list[str | Grid]:
    """A few lines."""
    about = f"{estimates.model.stats.nobs:,} rows, tau {fit.tau:.9g}, loss {fit.loss:.6g}"
    notes = [] if fit.is_unique else [NOT_UNIQUE]
    return [
        *summary.coefficient_lines("Quantile fit", estimates.model, estimates.coef),
        about,
        *notes,
    ]


def quantiles_brief(fits: Sequence[Minimum], estimates: Estimates) -> list[str | Grid]:
    """The first coefficients, for up to nine τ from among them."""
    model, count = estimates.model, min(len(fits), _SHOWN_TAUS)
    shown = [fits[k] for k in np.linspace(0, len(fits) - 1, count).round().astype(int)]
    columns = [
        (f"tau= {fit.tau:.9g}", format_together(fit.coefficients.values[:_SHOWN_TERMS], 4))
        for fit in shown
    ]
    more = len(model.names) - _SHOWN_TERMS
    loose = ", ".join(f"{fit.tau:.9g}" for fit in fits if not fit.is_unique)
    return [
        f"Quantile fits: {printable(shorten(model.formula.text, 200))}",
        *([Grid(model.names[:_SHOWN_TERMS], columns)] if model.names else []),
        *([f"and {more:,} more coefficients"] if more > 0 else []),
        f"{model.stats.nobs:,} rows, values of tau: {len(fits)}",
        *([textwrap.fill(f"Not unique at tau = {loose}.", LINE_WIDTH)] if loose else []),
    ]
