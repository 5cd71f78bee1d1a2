"""The arguments and flags that several commands share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import timsah as tm


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, metavar=metavar, show_default=False)


Formula = Annotated[str, Argument(help="An R formula, in quotes.", show_default=False)]
Data = Annotated[
    list[str], Argument(help="Files, globs or folders; - is standard input.", show_default=False)
]
Model = Annotated[Path, Argument(help="A model saved by fit --save.", show_default=False)]
Weights = Annotated[str | None, _option("Weights, as in '1/sd^2'.", metavar="EXPR")]
Subset = Annotated[str | None, _option("The rows to use, as in 'age > 30'.", metavar="EXPR")]
Json = Annotated[bool, _option("Print JSON.", "--json")]
Plot = Annotated[Path | None, _option("Draw to a PNG, SVG or PDF file.", metavar="FILE")]
Level = Annotated[float, Option(help="The confidence level of intervals.")]
Scheduler = Annotated[str | None, _option("Read the files on a Dask cluster.", metavar="ADDRESS")]

Sep = Annotated[str | None, _option("The separator: a character, tab or space.", metavar="CHAR")]
Decimal = Annotated[str | None, _option("The decimal mark: . or ,", metavar="CHAR")]
Encoding = Annotated[str | None, _option("The text encoding, such as cp1252.", metavar="NAME")]
Sheet = Annotated[str | None, _option("A workbook's sheet, by name or from 1.", metavar="NAME")]
Names = Annotated[str | None, _option("Names for the columns.", metavar="A,B,C")]
Dates = Annotated[str | None, _option("Whether the day or the month is first.", metavar="dmy|mdy")]


def table(
    data: list[str],
    sep: str | None,
    decimal: str | None,
    encoding: str | None,
    sheet: str | None,
    names: str | None,
    dates: str | None,
) -> "tm.Table":
    """The files, with the flags that say how to read them."""
    columns = None if names is None else [name.strip() for name in names.split(",")]
    return tm.read(
        data, sep=sep, decimal=decimal, encoding=encoding, sheet=sheet, names=columns, dates=dates
    )


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at this address, if there is one."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10)
    except ImportError:
        raise tm.TimsahError(
            '--scheduler needs Dask. Install it with pip install ".[dask]".'
        ) from None
    except (OSError, ValueError):
        raise tm.TimsahError(
            f"No Dask scheduler answers at {address}. Start one with 'dask scheduler'."
        ) from None
    with client:
        yield client
