"""`timsah predict` and `timsah extend`, the commands that start from a saved model."""

import sys

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.fit import show_fit


@click.command()
@click.argument("model")
@click.option("--interval", type=click.Choice(["confidence", "prediction"]), help="Add bounds.")
@click.option("--level", type=float, default=0.95, help="Their confidence level; 0.95 if left out.")
@click.option("--weights", metavar="EXPR", help="New rows' weights, if not as in the fit.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy a column over; may repeat.")
@click.option(
    "--unseen", type=click.Choice(["error", "nan"]), default="error", help="For a new level."
)
@click.option("--output", metavar="FILE", help="A CSV, TSV or Parquet file to write.")
@flags.scheduler
@flags.data
def predict(
    model: str,
    data: "tm.Table",
    interval: str | None,
    level: float,
    weights: str | None,
    keep: tuple[str, ...],
    unseen: str,
    output: str | None,
    scheduler: str | None,
) -> None:
    """Predict each row, as CSV or to a file.

    \b
    Examples:
      timsah predict model.json new.csv --keep id --interval prediction
      timsah predict model.json "logs/*.parquet" --output scores.parquet
    """
    from timsah.storage import exporting

    fit, options = tm.load(model), {"level": level, "weights": weights, "unseen": unseen}
    with flags.connected(scheduler) as client:
        tables = fit.predict_batches(data, keep=keep, kind=interval, client=client, **options)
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
                f"{model}: only least squares can be extended. A robust or quantile fit depends on "
                "every row's residual, so fit all the rows together."
            )
        refuse_to_overwrite(save or model, data.paths)
        with flags.connected(scheduler) as client:
            fit = old.extend(data, client=client)
        # Saving comes last, so that a run that failed can be repeated without counting rows twice.
        show_fit(fit, as_json, None)
        sys.stdout.flush()
        fit.save(save or model)
