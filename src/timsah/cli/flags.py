"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, metavar=metavar, show_default=False)


Formula = Annotated[str, Argument(help="An R formula, in quotes.", show_default=False)]
Data = Annotated[str, Argument(help="A CSV or Parquet file.", show_default=False)]
Weights = Annotated[str | None, _option("Weights, as in '1/sd^2'.", metavar="EXPR")]
Subset = Annotated[str | None, _option("The rows to use, as in 'age > 30'.", metavar="EXPR")]
Json = Annotated[bool, _option("Print JSON.", "--json")]
Plot = Annotated[Path | None, _option("Draw to a PNG, SVG or PDF file.", metavar="FILE")]
