"""`timsah descend`."""

from collections.abc import Sequence
from typing import Any

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.output import show, show_json, write_pictures

_COSTS = "squared, absolute or huber; for a search, also median or trimmed."
_METHODS = "batch, momentum, nesterov, adam, conjugate, sgd, minibatch, genetic or annealing."


def _assignments(flag: str, pairs: Sequence[str]) -> dict[str, float]:
    values = {}
    for pair in pairs:
        name, _, value = pair.rpartition("=")
        try:
            values[name.strip()] = float(value)
        except ValueError:
            raise tm.TimsahError(f"{flag} takes NAME=VALUE, as in 'x=1.5', not {pair!r}.") from None
    return values


def _start(given: Sequence[str]) -> Any:
    if list(given) == ["random"]:
        return "random"
    if len(given) == 1 and "," in given[0] and "=" not in given[0]:
        return [_assignments("--start", [part])[""] for part in given[0].split(",")]
    values = _assignments("--start", given)
    return values[""] if list(values) == [""] else values


@click.command()
@click.argument("formula")
@click.option("--cost", default="squared", metavar="NAME", help=_COSTS)
@click.option("--method", default="batch", metavar="NAME", help=_METHODS)
@click.option("--rate", type=float, help="The learning rate; chosen if left out.")
@click.option("--steps", type=int, help="Exactly this many steps or epochs.")
@click.option(
    "--start", multiple=True, metavar="VALUE", help="A number, a list, random, or NAME=VALUE."
)
@click.option("--fixed", multiple=True, metavar="NAME=VALUE", help="Hold a coefficient still.")
@click.option("--scale/--no-scale", default=None, help="Standardise the columns, or do not.")
@click.option("--decorrelate", is_flag=True, help="Make the columns uncorrelated too.")
@click.option("--population", type=int, help="The members of a search; chosen if left out.")
@click.option("--every-update", is_flag=True, help="Record each update of sgd or minibatch.")
@click.option("--batch-size", type=int, help="Rows in a minibatch; 32 if left out.")
@click.option("--seed", type=int, default=0, help="For shuffling, searches and a random start.")
@flags.rows
@flags.as_json
@flags.pictures
@click.option("--animate", metavar="FILE.gif", help="Write the steps as a GIF.")
@flags.data
def descend(
    as_json: bool,
    plot: str | None,
    report: str | None,
    lang: str,
    animate: str | None,
    **options: Any,
) -> None:
    """Find the coefficients by gradient descent, or by a search.

    \b
    Examples:
      timsah descend "agirlik ~ uzunluk" examples/timsah.csv
      timsah descend "agirlik ~ uzunluk" examples/timsah.csv --rate 0.043 --steps 6 \\
          --fixed "(Intercept)=-8.4761" --plot steps.png
    """
    options |= {
        "start": _start(options["start"]),
        "fixed": _assignments("--fixed", options["fixed"]),
    }
    descent = tm.descend(**options)
    write_pictures(descent, options["data"], plot, report, lang)
    if animate:
        descent.animate(animate)
    if not as_json:
        show(descent)
        return
    step, cost = descent.path.row(-1)[:2]
    show_json(
        formula=descent.formula,
        coefficients=[{"term": term, "estimate": value} for term, value in descent.coef.items()],
        method=options["method"],
        rate=descent.rate,
        steps=step,
        cost=cost,
        converged=descent.converged,
    )
