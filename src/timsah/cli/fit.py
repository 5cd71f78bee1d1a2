"""`timsah fit`."""

from typing import Any

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.output import show, show_json, write_files

_ONE_MODEL_ONLY = ("cluster", "anova", "diagnose", "save", "plot", "report")


def show_fit(fit: Any, as_json: bool, level: float | None, **more: "tm.Printout") -> None:
    """The summary and any further printouts, as text or as JSON."""
    from timsah.present.text.summary import intervals_printout

    tidy = fit.tidy() if level is None else fit.tidy(level)
    if as_json:
        tables = {name: printout.table for name, printout in more.items()}
        glance = fit.glance() if "tau" in tidy else fit.glance().row(0, named=True)
        show_json(formula=fit.formula, coefficients=tidy, glance=glance, **tables)
    else:
        limits = [] if level is None else [intervals_printout(tidy, level)]
        show(fit.summary(), *limits, *more.values())


def _by_group(
    formula: str, data: "tm.Table", options: dict[str, Any], given: dict[str, Any]
) -> None:
    refused = [name for name in _ONE_MODEL_ONLY if given[name]] + ["vcov"] * (
        given["vcov"] != "classical"
    )
    if refused:
        raise tm.TimsahError(f"--{refused[0]} is for one model. Use --subset in place of --by.")
    fits = tm.lm_by(formula, data, given["by"], **options)
    if given["as_json"]:
        tidy = fits.tidy() if given["level"] is None else fits.tidy(given["level"])
        show_json(formula=fits.formula, coefficients=tidy, glance=fits.glance())
    else:
        show(fits.summary())


@click.command()
@click.argument("formula")
@click.option("--vcov", default="classical", metavar="KIND", help="Robust errors: HC0 to HC3.")
@click.option("--cluster", metavar="EXPR", help="Cluster the errors, as in 'firm'.")
@click.option("--by", multiple=True, metavar="COLUMN", help="A model for each group; may repeat.")
@click.option("--anova", is_flag=True, help="Add the analysis of variance.")
@click.option("--diagnose", is_flag=True, help="Add tests of the assumptions.")
@flags.estimator
def fit(formula: str, data: "tm.Table", **given: Any) -> None:
    """Fit a model and print R's summary.

    \b
    Examples:
      timsah fit "agirlik ~ uzunluk" examples/timsah.csv
      timsah fit "log(y) ~ poly(x, 2) * group" "logs/*.parquet" --subset "x > 0" --json
      timsah fit "wage ~ age | firm" wages.csv --cluster firm --save model.json
    """
    with flags.connected(given["scheduler"]) as client:
        options = {name: given[name] for name in ("weights", "subset", "tol")} | {"client": client}
        if given["by"]:
            _by_group(formula, data, options, given)
            return
        model = tm.lm(formula, data, vcov=given["vcov"], cluster=given["cluster"], **options)
        write_files(model, data, given)
        more = {"anova": model.anova()} if given["anova"] else {}
        more |= {"diagnostics": model.diagnose()} if given["diagnose"] else {}
        show_fit(model, given["as_json"], given["level"], **more)
