"""Models by group or by window, a line each."""

from dataclasses import replace

import numpy as np
import polars as pl

from timsah.estimators.rolling import Rolling
from timsah.formula.numerals import format_together
from timsah.inference.coefficients import table_of
from timsah.matrix.model import Model
from timsah.present.text.printout import Grid, Printout, printable
from timsah.present.text.summary import time_lines


def groups_printout(
    model: Model, tidy: pl.DataFrame, glance: pl.DataFrame, most: int | None
) -> Printout:
    """Like R's printout of `lmList`, with each group's row count and R-squared."""
    by, shown = model.spec.by, glance if most is None else glance.head(most)
    rows = [", ".join(map(str, key)) for key in shown[by].iter_rows()]
    coefs = tidy["estimate"].to_numpy().reshape(len(glance), -1)[: len(rows)].T
    columns = [
        (printable(name), format_together(c, 4)) for name, c in zip(model.names, coefs, strict=True)
    ]
    columns += [
        ("N", list(map(str, shown["nobs"]))),
        ("R-squared", [f"{r:.4f}" for r in shown["r_squared"]]),
    ]
    title = printable(f"{len(glance):,} fits of {model.formula.text}, by {', '.join(by)}")
    rest = [f"and {len(glance) - len(rows):,} more groups"] if len(rows) < len(glance) else []
    return Printout(tidy, [title, "", Grid(rows, columns), *rest])


def windows_printout(fits: Rolling, keys: pl.DataFrame, most: int) -> Printout:
    """The first and last few windows."""
    model, count = fits.model, len(keys)
    chosen = (
        np.arange(count) if count <= most else np.r_[: (most + 1) // 2, count - most // 2 : count]
    )
    some = replace(fits, nobs=fits.nobs[chosen], solved=fits.solved[:, chosen])
    columns = [
        (printable(name), format_together(values, 4))
        for name, values in zip(model.names, some.estimates, strict=True)
    ]
    columns += [
        ("N", list(map(str, some.nobs))),
        ("R-squared", [f"{r:.4f}" for r in some.r_squared]),
    ]
    rows = [printable(", ".join(map(str, key))) for key in keys[chosen].iter_rows()]
    if count > most:
        for cells in (rows, *(cells for _, cells in columns)):
            cells.insert((most + 1) // 2, "...")
    kind = f"windows of {fits.window:,} rows" if fits.window else "expanding windows"
    title = f"{count:,} fits of {model.formula.text}, on {kind}, by {', '.join(keys.columns)}"
    table = keys[chosen].hstack(
        table_of(
            dict(
                zip(
                    (f"`{n}`" if n in keys else n for n in model.names), some.estimates, strict=True
                )
            )
        )
    )
    return Printout(table, [printable(title), "", Grid(rows, columns), *time_lines(model)])
