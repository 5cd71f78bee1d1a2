"""Models by group, a line each."""

import polars as pl

from timsah.formula.numerals import format_together
from timsah.matrix.model import Model
from timsah.present.text.printout import Grid, Printout, printable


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
