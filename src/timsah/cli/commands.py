"""The command `timsah`, made of its subcommands."""

from typing import Annotated

import typer

import timsah as tm
from timsah.cli.descend import descend
from timsah.cli.fit import fit
from timsah.cli.saved import extend, predict

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"timsah {tm.__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")


@app.callback()
def _root(version: Annotated[bool, _VERSION] = False) -> None:
    """Linear regression with R's formulas, answers and printout.

    \b
    Examples:
      timsah fit "agirlik ~ uzunluk" examples/timsah.csv
      timsah descend "agirlik ~ uzunluk" examples/timsah.csv --plot steps.png
    """


for _command in (fit, predict, extend, descend):
    app.command()(_command)
