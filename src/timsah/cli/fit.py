"""`timsah fit`."""

from typing import Annotated

from typer import Option

import timsah as tm
from timsah.cli import flags
from timsah.cli.output import draw, show, show_json


def fit(
    formula: flags.Formula,
    data: flags.Data,
    weights: flags.Weights = None,
    subset: flags.Subset = None,
    tol: Annotated[float | None, Option(help="1e-7 drops columns by R's rule.")] = None,
    json: flags.Json = False,
    plot: flags.Plot = None,
) -> None:
    """Fit a model and print R's summary.

    \b
    Examples:
      timsah fit "agirlik ~ uzunluk" examples/timsah.csv
      timsah fit "log(y) ~ poly(x, 2) * group" data.parquet --subset "x > 0" --json
    """
    model = tm.lm(formula, data, weights=weights, subset=subset, tol=tol)
    if plot:
        draw(model.plot(), plot)
    if json:
        glance = model.glance().row(0, named=True)
        show_json({"formula": model.formula, "coefficients": model.tidy(), "glance": glance})
    else:
        show(model.summary())
