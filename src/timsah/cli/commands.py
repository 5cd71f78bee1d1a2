"""The commands and their flags."""

from typing import Annotated

import typer

import timsah as tm
from timsah.cli.output import show, show_json

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    no_args_is_help=True,
)


def _version(asked: bool) -> None:
    if asked:
        print(f"timsah {tm.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Linear regression with R's formulas, answers and printout."""


@app.command()
def fit(
    formula: Annotated[str, typer.Argument(help="An R formula.")],
    data: Annotated[str, typer.Argument(help="A CSV or Parquet file.")],
    weights: Annotated[str | None, typer.Option(help="An R expression, such as '1/sd^2'.")] = None,
    subset: Annotated[str | None, typer.Option(help="An R condition, such as 'age > 30'.")] = None,
    tol: Annotated[float | None, typer.Option(help="1e-7 drops columns by R's rule.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Fit a model and print R's summary.

    \b
    Examples:
      timsah fit "agirlik ~ uzunluk" examples/timsah.csv
      timsah fit "log(y) ~ poly(x, 2) * group" data.parquet --subset "x > 0" --json
    """
    model = tm.lm(formula, data, weights=weights, subset=subset, tol=tol)
    if json:
        glance = model.glance().row(0, named=True)
        show_json({"formula": model.formula, "coefficients": model.tidy(), "glance": glance})
    else:
        show(model.summary())
