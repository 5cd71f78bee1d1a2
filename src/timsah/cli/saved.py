"""`timsah predict` and `timsah extend`, the commands that start from a saved model."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import timsah as tm
from timsah.cli import flags
from timsah.cli.fit import show_fit
from timsah.errors import listing


def predict(
    model: flags.Model,
    data: flags.Data,
    interval: Annotated[
        str | None, Option(help="confidence or prediction.", metavar="KIND")
    ] = None,
    level: flags.Level = 0.95,
    keep: Annotated[list[str] | None, Option(help="Copy a column over.", metavar="COLUMN")] = None,
    unseen: Annotated[str, Option(help="What a new level gives: error or nan.")] = "error",
    output: Annotated[Path | None, Option(help="A CSV or Parquet file.", metavar="FILE")] = None,
    scheduler: flags.Scheduler = None,
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    names: flags.Names = None,
    dates: flags.Dates = None,
) -> None:
    """Predict each row of some files, as CSV on standard output or to a file.

    \b
    Examples:
      timsah predict model.json new.csv --keep id --interval prediction
      timsah predict model.json "logs/*.parquet" --output scores.parquet
    """
    from timsah import exporting, storage
    from timsah.fitting.prediction import Predictor
    from timsah.inference.intervals import Band, predictions
    from timsah.sources.opening import open_source

    estimates, kept = storage.load(model), list(dict.fromkeys(keep or []))
    band = Band.of(estimates, interval, level) if interval else None
    if clashes := {"fit", *(("lwr", "upr", "se_fit") if band else ())} & set(kept):
        raise tm.TimsahError(
            f"The output has its own {listing(clashes)}. Rename the column to keep."
        )
    with flags.connected(scheduler) as client:
        source = open_source(flags.table(data, sep, decimal, encoding, sheet, names, dates), client)
        tables = predictions(Predictor.of(estimates.model, unseen), source, band, kept)
        if output:
            exporting.export(tables, output, [model, *source.paths])
        else:
            exporting.write_csv(tables, sys.stdout.buffer)


def extend(
    model: flags.Model,
    data: flags.Data,
    save: Annotated[
        Path | None, Option(help="Save here, not over MODEL.", metavar="NEW.json")
    ] = None,
    json: flags.Json = False,
    scheduler: flags.Scheduler = None,
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    names: flags.Names = None,
    dates: flags.Dates = None,
) -> None:
    """Add rows to a saved model, save it in place, and print its summary.

    \b
    Example:
      timsah extend model.json today.csv
    """
    from timsah.sources.opening import open_source
    from timsah.writing import refuse_to_overwrite

    old = tm.load(model)
    with flags.connected(scheduler) as client:
        source = open_source(flags.table(data, sep, decimal, encoding, sheet, names, dates), client)
        refuse_to_overwrite(save or model, source.paths)
        fit = old.extend(source)
    fit.save(save or model)
    show_fit(fit, json, None, {})
