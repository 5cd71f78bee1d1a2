"""`timsah rolling`."""

from typing import Any

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.output import show, show_json, write_pictures


@click.command()
@click.argument("formula")
@click.option("--window", type=int, metavar="ROWS", help="If left out, all the rows so far.")
@click.option("--min-rows", type=int, metavar="ROWS", help="Fit every window that has so many.")
@flags.time
@click.option("--by", multiple=True, metavar="COLUMN", help="A series for each group; may repeat.")
@flags.rows
@click.option("--level", type=float, default=0.95, help="Of the intervals; 0.95 if left out.")
@flags.as_json
@click.option("--output", "-o", metavar="FILE", help="Write every window to CSV, TSV or Parquet.")
@flags.plot
@flags.scheduler
@flags.data
def rolling(formula: str, data: "tm.Table", level: float, **given: Any) -> None:
    """Fit a model to each window of rows.

    \b
    Example:
      timsah rolling "visitors ~ warmth" examples/visitors.csv --window 36 --time month -o fits.csv
    """
    options = {k: given[k] for k in ("window", "min_rows", "time", "weights", "subset")}
    with flags.connected(given["scheduler"]) as client:
        fits = tm.rolling(formula, data, by=given["by"] or None, client=client, **options)
    if given["output"]:
        from timsah.storage import exporting

        exporting.export(iter([fits.tidy(level)]), given["output"], data.paths)
    write_pictures(fits, data, given["plot"], None, "en")
    if given["as_json"]:
        show_json(formula=fits.formula, coefficients=fits.tidy(level), glance=fits.glance())
    else:
        show(fits.summary())
