"""`timsah fit`."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.output import show, show_json, write_files
from timsah.cli.wording import as_flags

_SHARED = ("weights", "subset", "time", "unit", "tol")
_ONE_MODEL_ONLY = (
    "cluster",
    "contrasts",
    "anova",
    "kind",
    "means",
    "pairs",
    "diagnose",
    "save",
    "plot",
    "report",
)


def show_fit(fit: Any, as_json: bool, level: float | None, **more: "tm.Printout") -> None:
    """The summary and any further printouts, as text or as JSON."""
    from timsah.present.text.summary import intervals_printout

    tidy = fit.tidy() if level is None else fit.tidy(level)
    if as_json:
        tables = {name: printout.table for name, printout in more.items()}
        glance = fit.glance() if tidy.columns[0] != "term" else fit.glance().row(0, named=True)
        show_json(formula=fit.formula, coefficients=tidy, glance=glance, **tables)
    else:
        limits = [] if level is None else [intervals_printout(tidy, level)]
        # Only the diagnosis gives advice.
        rest = (
            as_flags(str(each)) if name == "diagnostics" else each for name, each in more.items()
        )
        show(fit.summary(), *limits, *rest)


def run_estimator(
    function: Any, formula: str, data: "tm.Table", given: dict[str, Any], **own: Any
) -> None:
    """Fit, write the files that were asked for, and print."""
    with flags.connected(given["scheduler"]) as client:
        options = {name: given[name] for name in _SHARED if name in given}
        model = function(formula, data, client=client, **options, **own)
        write_files(model, data, given)
        show_fit(model, given["as_json"], given.get("level"))


def _refuse(given: dict[str, Any], names: Sequence[str], remedy: str) -> None:
    if refused := [name.replace("kind", "type") for name in names if given[name]]:
        raise tm.TimsahError(f"--{refused[0]} is for one model. {remedy}")


def _columns(text: str) -> dict[str, list[str]]:
    """`a,b|c` means a and b, by c."""
    of, by = map(flags.listed, text.partition("|")[::2])
    return {"of": of, "by": by}


def _analyses(model: Any, given: dict[str, Any]) -> dict[str, "tm.Printout"]:
    found = {"anova": model.anova(given["kind"] or "I")} if given["anova"] or given["kind"] else {}
    level = {} if given["level"] is None else {"level": given["level"]}
    options = {"means": level, "pairs": level | {k: given[k] for k in ("against", "adjust")}}
    for verb, own in options.items():
        for text in given[verb]:
            name = verb if len(given[verb]) == 1 else f"{verb} {text}"
            found[name] = getattr(model, verb)(**_columns(text), **own)
    return found | ({"diagnostics": model.diagnose()} if given["diagnose"] else {})


def _by_group(
    formula: str, data: "tm.Table", options: dict[str, Any], given: dict[str, Any]
) -> None:
    given |= {"vcov": given["vcov"] != "classical"}
    _refuse(given, ("vcov", "lags", *_ONE_MODEL_ONLY), "Use --subset in place of --by.")
    fits = tm.lm_by(formula, data, given["by"], **options)
    if given["as_json"]:
        tidy = fits.tidy() if given["level"] is None else fits.tidy(given["level"])
        show_json(formula=fits.formula, coefficients=tidy, glance=fits.glance())
    else:
        show(fits.summary())


@click.command()
@click.argument("formula")
@click.option(
    "--vcov", default="classical", metavar="KIND", help="Robust errors: HC0 to HC3, NW, DK."
)
@click.option("--cluster", multiple=True, metavar="EXPR", help="Cluster the errors; may repeat.")
@click.option("--lags", type=int, metavar="N", help="For NW and DK errors.")
@click.option("--by", multiple=True, metavar="COLUMN", help="A model for each group; may repeat.")
@click.option("--anova", is_flag=True, help="Add the analysis of variance.")
@click.option(
    "--type",
    "kind",
    type=click.Choice(["I", "II", "III"]),
    help="Add the analysis of variance, of this type.",
)
@click.option(
    "--means", multiple=True, metavar="A[,B][|BY]", help="Add marginal means; may repeat."
)
@click.option("--pairs", multiple=True, metavar="A[,B][|BY]", help="Add their differences.")
@click.option("--against", metavar="LEVEL", help="Compare each level with this control only.")
@click.option(
    "--adjust",
    default="tukey",
    metavar="NAME",
    help="For the pairs: tukey (the default), holm, bonferroni, sidak or none.",
)
@click.option(
    "--contrasts", multiple=True, metavar="[FACTOR=]NAME", help="Such as sum; may repeat."
)
@click.option("--diagnose", is_flag=True, help="Add tests of the assumptions.")
@flags.estimator
def fit(formula: str, data: "tm.Table", **given: Any) -> None:
    """Fit a model and print R's summary.

    \b
    Examples:
      timsah fit "agirlik ~ uzunluk" examples/timsah.csv
      timsah fit "log(y) ~ poly(x, 2) * group" "logs/*.parquet" --subset "x > 0" --json
      timsah fit "growth ~ light * soil" trial.csv --type III --means "light|soil" --pairs light
      timsah fit "wage ~ age | firm + year | school ~ distance" wages.csv --cluster firm
      timsah fit "sales ~ lag(price)" months.csv --time month --vcov NW --save model.json
    """
    with flags.connected(given["scheduler"]) as client:
        options = {name: given[name] for name in _SHARED} | {"client": client}
        if given["by"]:
            _by_group(formula, data, options, given)
            return
        contrasts = {
            key.strip(): name for key, _, name in (c.rpartition("=") for c in given["contrasts"])
        }
        model = tm.lm(
            formula,
            data,
            vcov=given["vcov"],
            cluster=" + ".join(given["cluster"]) or None,
            lags=given["lags"],
            contrasts=contrasts,
            **options,
        )
        if isinstance(model, Mapping):
            _refuse(given, _ONE_MODEL_ONLY[2:], "Fit each response by itself.")
        more = _analyses(model, given)
        write_files(model, data, given)
        show_fit(model, given["as_json"], given["level"], **more)
