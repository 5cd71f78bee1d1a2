"""`timsah rlm` and `timsah rq`."""

from typing import Any

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.fit import run_estimator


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
    run_estimator(tm.rlm, formula, data, given, psi=given["psi"], k=given["k"])


@click.command()
@click.argument("formula")
@click.option(
    "--tau",
    multiple=True,
    callback=flags.numbers,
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
    run_estimator(
        tm.rq, formula, data, given, tau=tau if tau[1:] else [*tau, 0.5][0], se=given["se"]
    )
