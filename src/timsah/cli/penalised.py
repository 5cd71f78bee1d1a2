"""`timsah lasso` and `timsah ridge`."""

import functools
from typing import Any

import click

import timsah as tm
from timsah.cli import flags
from timsah.cli.fit import run_estimator


def _number_or_word(kind: type, context: click.Context, option: click.Parameter, text: str) -> Any:
    try:
        return kind(text)
    except ValueError:
        return text


_tuning = flags.together(
    click.option(
        "--penalty",
        default="min",
        callback=functools.partial(_number_or_word, float),
        metavar="NUMBER",
        help="A number; or min (the default) or 1se, which cross-validation chooses.",
    ),
    click.option(
        "--grid",
        multiple=True,
        callback=flags.numbers,
        metavar="A,B,C",
        help="The penalties to choose among.",
    ),
    click.option(
        "--folds",
        default="10",
        callback=functools.partial(_number_or_word, int),
        metavar="N|COLUMN",
        help="How many folds, or the column that names them.",
    ),
    click.option("--seed", type=int, default=0, help="For random folds."),
    click.option("--free", multiple=True, metavar="TERM", help="Do not penalise it; may repeat."),
    flags.fitting,
)


def _run(function: Any, formula: str, data: "tm.Table", given: dict[str, Any], **own: Any) -> None:
    own |= {name: given[name] for name in ("penalty", "folds", "seed")}
    own["free"] = [term for text in given["free"] for term in flags.listed(text)]
    run_estimator(function, formula, data, given, grid=given["grid"] or None, **own)


@click.command()
@click.argument("formula")
@click.option("--mix", type=float, default=1.0, help="Below 1, the elastic net.")
@_tuning
def lasso(formula: str, data: "tm.Table", mix: float, **given: Any) -> None:
    """Shrink the coefficients, and drop some, to predict better.

    \b
    Examples:
      timsah lasso "height ~ (light + soil + start)^2" examples/seedlings.csv --penalty 1se
      timsah lasso "price ~ . - id" "sales/*.parquet" --mix 0.5 --save model.json
    """
    _run(tm.lasso, formula, data, given, mix=mix)


@click.command()
@click.argument("formula")
@_tuning
def ridge(formula: str, data: "tm.Table", **given: Any) -> None:
    """Shrink all the coefficients, to predict better.

    \b
    Example:
      timsah ridge "height ~ (light + soil + start)^2" examples/seedlings.csv --report fit.html
    """
    _run(tm.ridge, formula, data, given)
