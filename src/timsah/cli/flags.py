"""The arguments and flags that several commands share."""

import contextlib
import functools
import os
import re
import signal
from collections.abc import Callable, Iterator
from typing import Any

import click

import timsah as tm

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def together(*decorators: Decorator) -> Decorator:
    """Several flags as one decorator."""
    return lambda command: functools.reduce(lambda f, wrap: wrap(f), reversed(decorators), command)


def numbers(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    """The values of a flag that may repeat, or be a list."""
    try:
        return [float(part) for text in texts for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers such as 0.9, or a list such as 0.1,0.9.") from None


scoring = together(
    click.option(
        "--scale",
        type=click.Choice(["link", "response"]),
        default="link",
        help="Undo a transformed response.",
    ),
    click.option(
        "--unseen", type=click.Choice(["error", "nan"]), default="error", help="For a new level."
    ),
    click.option(
        "--invalid",
        type=click.Choice(["error", "nan"]),
        default="error",
        help="For a row such as log(0).",
    ),
)
rows = together(
    click.option("--weights", metavar="EXPR", help="Weights, as in '1/sd^2'."),
    click.option("--subset", metavar="EXPR", help="The rows to use, as in 'age > 30'."),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
time = click.option("--time", metavar="COLUMN", help="What orders the rows, if not the file.")
plot = click.option("--plot", metavar="FILE", help="Draw to a PNG, SVG or PDF file.")
pictures = together(
    plot,
    click.option("--report", metavar="PAGE.html", help="Write a page that works offline."),
    click.option(
        "--lang", type=click.Choice(["en", "tr"]), default="en", help="The page's language."
    ),
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Read the files on a Dask cluster.")

_READING = {
    "sep": ("CHAR", "The separator: a character, tab or space."),
    "decimal": ("CHAR", "The decimal mark: . or ,"),
    "encoding": ("NAME", "The text encoding, such as cp1252."),
    "sheet": ("NAME", "A workbook's sheet, by name or from 1."),
    "names": ("A,B,C", "Names for the columns."),
    "skip": ("N", "How many lines stand above the table."),
    "dates": ("dmy|mdy|ymd", "Whether the day, the month or the year comes first."),
    "first_year": ("N", "The earliest year that two digits stand for."),
    "rows": ("N", "How many rows the table has, above any notes."),
    "missing": ("MARK", "A mark for a gap, in place of NA; may repeat."),
    "quote": ("none", "Take quotes as plain text."),
}


def _require_distinct(given: dict[str, Any]) -> None:
    """One output must not overwrite another."""
    seen: dict[str, str] = {}
    for flag in filter(given.get, ("save", "plot", "report", "animate", "output")):
        if (first := seen.setdefault(os.path.realpath(given[flag]), flag)) != flag:
            raise tm.TimsahError(f"--{first} and --{flag} name one file. Give each its own.")


def data(command: Callable[..., None]) -> Callable[..., None]:
    """DATA and the flags that say how to read it, which reach the command as one table."""

    @functools.wraps(command)
    def reading(data: tuple[str, ...], **others: Any) -> None:
        options = {name: others.pop(name) for name in _READING}
        if options["names"] is not None:
            options["names"] = [name.strip() for name in options["names"].split(",")]
        _require_distinct(others)
        table = tm.read(data, **options | {"missing": options["missing"] or None})
        from timsah.api.reading import hold_more_text

        hold_more_text()
        # Importing Polars makes a waiting read carry on through Ctrl-C; this undoes that.
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
        command(data=table, **others)

    flags = (
        click.option(
            f"--{name.replace('_', '-')}",
            metavar=m,
            type=int if m == "N" else str,
            multiple=m == "MARK",
            help=text,
        )
        for name, (m, text) in _READING.items()
    )
    return together(click.argument("data", nargs=-1, required=True), *flags)(reading)


# What every command that fits a model takes, and what those with standard errors add.
fitting = together(
    rows,
    time,
    click.option("--unit", metavar="COLUMN", help="Within what, as in a panel of firms."),
    as_json,
    click.option("--save", metavar="MODEL.json", help="Save the model."),
    pictures,
    scheduler,
    data,
)
estimator = together(
    click.option("--tol", type=float, help="1e-7 drops nearly dependent columns by R's rule."),
    click.option("--level", type=float, help="Add confidence intervals, as in 0.95."),
    fitting,
)


def listed(text: str) -> list[str]:
    """Names with commas between them. A comma inside brackets belongs to a name."""
    return [name.strip() for name in re.split(r",(?![^(]*\))", text) if name.strip()]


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
            '--scheduler needs Dask. Install it: pip install "dask[dataframe]" distributed.'
        ) from None
    except (OSError, ValueError):
        message = f"No Dask scheduler answers at {address}. Start one with 'dask scheduler'."
        raise tm.TimsahError(message) from None
    with client:
        yield client
