"""`timsah fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import timsah as tm
from timsah.cli import flags
from timsah.cli.output import draw, show, show_json


def show_fit(
    fit: "tm.Fit", json: bool, level: float | None, more: dict[str, "tm.Printout"]
) -> None:
    """The summary and any further printouts, as text or as JSON."""
    tidy = fit.tidy() if level is None else fit.tidy(level)
    if json:
        document: dict[str, Any] = {"formula": fit.formula, "coefficients": tidy}
        document["glance"] = fit.glance().row(0, named=True)
        return show_json(document | {name: printout.table for name, printout in more.items()})
    from timsah.present.summary import intervals_printout

    limits = [] if level is None else [intervals_printout(tidy, level)]
    return show(fit.summary(), *limits, *more.values())


def fit(
    formula: flags.Formula,
    data: flags.Data,
    weights: flags.Weights = None,
    subset: flags.Subset = None,
    vcov: Annotated[str, Option(help="classical, or robust: HC0 to HC3.")] = "classical",
    cluster: Annotated[str | None, Option(help="Cluster the errors.", metavar="EXPR")] = None,
    tol: Annotated[float | None, Option(help="1e-7 drops columns by R's rule.")] = None,
    level: Annotated[float | None, Option(help="Add confidence intervals, as in 0.95.")] = None,
    anova: Annotated[bool, Option("--anova", help="Add the analysis of variance.")] = False,
    diagnose: Annotated[bool, Option("--diagnose", help="Add tests of the assumptions.")] = False,
    json: flags.Json = False,
    save: Annotated[Path | None, Option(help="Save the model.", metavar="MODEL.json")] = None,
    plot: flags.Plot = None,
    scheduler: flags.Scheduler = None,
    sep: flags.Sep = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    names: flags.Names = None,
    dates: flags.Dates = None,
) -> None:
    """Fit a model and print R's summary.

    \b
    Examples:
      timsah fit "agirlik ~ uzunluk" examples/timsah.csv
      timsah fit "log(y) ~ poly(x, 2) * group" "logs/*.parquet" --subset "x > 0" --json
      timsah fit "wage ~ age | firm" wages.csv --cluster firm --save model.json
    """
    table = flags.table(data, sep, decimal, encoding, sheet, names, dates)
    with flags.connected(scheduler) as client:
        options: dict[str, Any] = {
            "weights": weights,
            "subset": subset,
            "tol": tol,
            "client": client,
        }
        model = tm.lm(formula, table, vcov=vcov, cluster=cluster, **options)
        if save:
            model.save(save)
        if plot:
            draw(model.plot(), plot, model._model)
        more = {"anova": model.anova()} if anova else {}
        show_fit(model, json, level, more | ({"diagnostics": model.diagnose()} if diagnose else {}))
