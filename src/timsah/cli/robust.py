"""`timsah rlm` and `timsah rq`."""

from typing import Any

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.fit import show_fit
from timsah.cli.output import write_files


def _run(function: Any, formula: str, data: "tm.Table", given: dict[str, Any], **own: Any) -> None:
    with flags.connected(given["scheduler"]) as client:
        options = {name: given[name] for name in ("weights", "subset", "tol")}
        model = function(formula, data, client=client, **options, **own)
        write_files(model, data, given)
        show_fit(model, given["as_json"], given["level"])


@click.command()
@click.argument("formula")
@click.option("--psi", default="huber", metavar="NAME", help="huber, the default, or bisquare.")
@click.option(
    "--k", type=float, help="Where weights fall, in scales: 1.345, or 4.685 for bisquare."
)
@flags.estimator
def rlm(formula: str, data: "tm.Table", **given: Any) -> None:
    """Fit a model that outliers cannot move far.

    \b
    Examples:
      timsah rlm "agirlik ~ uzunluk" examples/timsah.csv
      timsah rlm "price ~ area + district" sales.csv --psi bisquare --plot fit.png
    """
    _run(tm.rlm, formula, data, given, psi=given["psi"], k=given["k"])


def _numbers(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> list[float]:
    try:
        return [float(part) for text in texts for part in text.split(",")] or [0.5]
    except ValueError:
        raise click.BadParameter("give numbers such as 0.9, or a list such as 0.1,0.9.") from None


@click.command()
@click.argument("formula")
@click.option(
    "--tau",
    multiple=True,
    callback=_numbers,
    metavar="NUMBER",
    help="The quantile, 0.5 if left out; may repeat, or be a list such as 0.1,0.5,0.9.",
)
@click.option("--se", default="nid", metavar="KIND", help="The errors: nid, the default, or ker.")
@flags.estimator
def rq(formula: str, data: "tm.Table", tau: list[float], **given: Any) -> None:
    """Fit the median, or other quantiles.

    \b
    Examples:
      timsah rq "agirlik ~ uzunluk" examples/timsah.csv
      timsah rq "delay ~ hour + carrier" "flights/*.parquet" --tau 0.5,0.9 --save model.json
    """
    _run(tm.rq, formula, data, given, tau=tau if len(tau) > 1 else tau[0], se=given["se"])
