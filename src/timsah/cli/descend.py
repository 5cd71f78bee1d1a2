"""`timsah descend`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import timsah as tm
from timsah.cli import flags
from timsah.cli.output import draw, show, show_json

_METHODS = "batch, momentum, nesterov, adam, conjugate, sgd or minibatch."
_START = "A number, 'random', or NAME=VALUE for each coefficient."


def _assignments(flag: str, pairs: list[str]) -> dict[str, float]:
    values = {}
    for pair in pairs:
        name, _, value = pair.rpartition("=")
        try:
            values[name.strip()] = float(value)
        except ValueError:
            raise tm.TimsahError(f"{flag} takes NAME=VALUE, as in 'x=1.5', not {pair!r}.") from None
    return values


def _start(given: list[str]) -> Any:
    if given == ["random"]:
        return "random"
    values = _assignments("--start", given)
    return values[""] if list(values) == [""] else values


def descend(
    formula: flags.Formula,
    data: flags.Data,
    method: Annotated[str, Option(help=_METHODS)] = "batch",
    rate: Annotated[float | None, Option(help="The learning rate; chosen if left out.")] = None,
    steps: Annotated[int | None, Option(help="Exactly this many steps or epochs.")] = None,
    start: Annotated[list[str] | None, Option(help=_START)] = None,
    fixed: Annotated[list[str] | None, Option(help="Hold still.", metavar="NAME=VALUE")] = None,
    scale: Annotated[bool | None, Option(help="Standardise the columns.")] = None,
    batch_size: Annotated[int | None, Option(help="Rows in a minibatch; 32 if left out.")] = None,
    seed: Annotated[int, Option(help="For shuffling, and for a random start.")] = 0,
    weights: flags.Weights = None,
    subset: flags.Subset = None,
    json: flags.Json = False,
    plot: flags.Plot = None,
    animate: Annotated[Path | None, Option(help="Write a GIF.", metavar="FILE")] = None,
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    names: flags.Names = None,
    dates: flags.Dates = None,
) -> None:
    """Find the coefficients by gradient descent.

    \b
    Examples:
      timsah descend "agirlik ~ uzunluk" examples/timsah.csv
      timsah descend "agirlik ~ uzunluk" examples/timsah.csv --rate 0.043 --steps 6 \\
          --fixed "(Intercept)=-8.4761" --plot steps.png
    """
    descent = tm.descend(
        formula,
        flags.table(data, sep, decimal, encoding, sheet, names, dates),
        method=method,
        rate=rate,
        steps=steps,
        start=_start(start or []),
        fixed=_assignments("--fixed", fixed or []),
        scale=scale,
        weights=weights,
        subset=subset,
        batch_size=batch_size,
        seed=seed,
    )
    if plot:
        draw(descent.plot(), plot, descent._run.model)
    if animate:
        descent.animate(animate)
    if not json:
        return show(descent)
    coefficients = [{"term": term, "estimate": value} for term, value in descent.coef.items()]
    step, cost = descent.path.row(-1)[:2]
    progress = {"rate": descent.rate, "steps": step, "cost": cost, "converged": descent.converged}
    return show_json(
        {"formula": descent.formula, "coefficients": coefficients, "method": method, **progress}
    )
