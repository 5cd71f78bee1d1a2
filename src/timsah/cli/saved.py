"""The commands that start from a saved model: show, predict, evaluate and extend."""

import sys
from collections.abc import Sequence
from typing import Any

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.fit import show_fit
from timsah.cli.output import show_json


def _kept(given: Sequence[str], data: "tm.Table") -> list[str]:
    """A column's own name comes first, even if it is `all` or holds a comma."""
    columns, found = data.columns if given else [], []
    for text in given:
        listed = (
            columns if text in ("all", ".", "*") else [name.strip() for name in text.split(",")]
        )
        found += [text] if text in columns else listed
    return found


@click.command()
@click.argument("model")
@click.option("--level", type=float, help="Add confidence intervals, as in 0.95.")
@flags.as_json
def show(model: str, level: float | None, as_json: bool) -> None:
    """Print a saved model's summary.

    \b
    Example:
      timsah show model.json --json
    """
    if not hasattr(fit := tm.load(model), "interval") and level is not None:
        raise tm.TimsahError("--level is for fits that have standard errors. Leave it out.")
    show_fit(fit, as_json, level)


@click.command()
@click.argument("model")
@flags.scoring
@flags.as_json
@flags.data
def evaluate(model: str, data: "tm.Table", as_json: bool, **options: Any) -> None:
    """Score a saved model on rows that have the response.

    \b
    Example:
      timsah evaluate model.json held_out.csv --scale response
    """
    from timsah.present.text.table import Readable

    table = tm.load(model).evaluate(data, **options)
    if as_json:
        show_json(**{"scores": table} if "tau" in table else table.row(0, named=True))
    else:
        print(str(Readable(table)).partition("\n")[2])


@click.command()
@click.argument("model")
@click.option("--interval", type=click.Choice(["confidence", "prediction"]), help="Add bounds.")
@click.option("--level", type=float, default=0.95, help="Their confidence level; 0.95 if left out.")
@click.option("--weights", metavar="EXPR", help="New rows' weights, if not as in the fit.")
@click.option(
    "--keep", multiple=True, metavar="A,B|all", help="Copy these columns over; may repeat."
)
@flags.scoring
@click.option("--output", "-o", metavar="FILE", help="A CSV, TSV or Parquet file to write.")
@flags.scheduler
@flags.data
def predict(
    model: str,
    data: "tm.Table",
    interval: str | None,
    keep: tuple[str, ...],
    output: str | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Predict each row, as CSV or to a file.

    \b
    Examples:
      timsah predict model.json new.csv --keep id --interval prediction
      timsah predict model.json "logs/*.parquet" --output scores.parquet
    """
    from timsah.storage import exporting

    if options["weights"] is not None and interval != "prediction":
        raise tm.TimsahError("--weights counts only in --interval prediction. Leave it out.")
    fit, kept = tm.load(model), _kept(keep, data)
    with flags.connected(scheduler) as client:
        tables = fit.predict_batches(data, keep=kept, kind=interval, client=client, **options)
        if output:
            exporting.export(tables, output, [model, *data.paths])
        else:
            exporting.write_csv(tables, sys.stdout.buffer)


@click.command()
@click.argument("model")
@click.option("--save", metavar="NEW.json", help="Save here, and leave MODEL as it is.")
@flags.as_json
@flags.scheduler
@flags.data
def extend(
    model: str, data: "tm.Table", save: str | None, as_json: bool, scheduler: str | None
) -> None:
    """Add rows to a saved model, in place.

    \b
    Example:
      timsah extend model.json today.csv
    """
    from timsah.base.writing import one_at_a_time, refuse_to_overwrite

    with one_at_a_time(save or model):
        if not isinstance(old := tm.load(model), tm.Fit):
            raise tm.TimsahError(
                f"{model}: only least squares can be extended. Fit this model to all the rows "
                "together."
            )
        refuse_to_overwrite(save or model, data.paths)
        with flags.connected(scheduler) as client:
            fit = old.extend(data, client=client)
        # Saving comes last, so that a run that failed can be repeated without counting rows twice.
        show_fit(fit, as_json, None)
        sys.stdout.flush()
        fit.save(save or model)
