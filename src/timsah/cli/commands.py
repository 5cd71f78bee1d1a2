"""The command `timsah`, made of its subcommands."""

import click

import timsah as tm
from timsah.cli.descend import descend
from timsah.cli.fit import fit
from timsah.cli.penalised import lasso, ridge
from timsah.cli.robust import rlm, rq
from timsah.cli.rolling import rolling
from timsah.cli.saved import evaluate, extend, predict, show


@click.group(
    commands=[fit, rlm, rq, lasso, ridge, rolling, show, predict, evaluate, extend, descend],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(tm.__version__, message="timsah %(version)s")
def app() -> None:
    """Linear regression with R's formulas, answers and printout.

    DATA is one or more files, globs or folders, or - for standard input.

    \b
    Examples:
      timsah fit "agirlik ~ uzunluk" examples/timsah.csv
      timsah descend "agirlik ~ uzunluk" examples/timsah.csv --plot steps.png
    """
