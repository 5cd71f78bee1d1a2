"""What each test of the assumptions found, in words that claim no more than it tested."""

import math
import textwrap
from typing import Any

import polars as pl

from timsah.formula.numerals import spell
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.diagnostics import INFLUENCE, KEYS, LEVERAGE
from timsah.inference.estimates import Estimates
from timsah.inference.instruments import HAUSMAN, LEAST_STRENGTH, SARGAN
from timsah.inference.residual_tests import levene_groups
from timsah.matrix.model import Model
from timsah.present.text import numbers
from timsah.present.text.analysis import DIGITS, classical_note, echo
from timsah.present.text.printout import LINE_WIDTH, Grid, Printout, printable
from timsah.present.wording import Words, bare, words_in

SIGNIFICANT = 0.05


def _advice(model: Model, covariance: Covariance, key: str) -> str | None:
    """It must suit the errors that the fit already has."""
    errors = covariance.label.phrase
    if key in ("spread", "bowtie", "groups"):
        return (
            "advice_allowed"
            if errors != "classical"
            else "advice_weighted"
            if model.spec.weights
            else "advice_spread"
        )
    if key == "order":
        known = {"clustered": "advice_clustered", "nw": "advice_serial", "dk": "advice_serial"}
        return known.get(errors, "advice_order")
    return None


def _of_instruments(row: dict[str, Any], words: Words) -> tuple[str, bool]:
    key = {HAUSMAN: "hausman", SARGAN: "sargan"}.get(row["test"], "strength")
    if math.isnan(row["p_value"]):
        return words("no_spare" if key == "sargan" and not row["df"] else "untestable"), False
    found = row["statistic"] < LEAST_STRENGTH if key == "strength" else row["p_value"] < SIGNIFICANT
    return words(f"{key}_{'fault' if found else 'fine'}"), found


def _meaning(
    model: Model, covariance: Covariance, row: dict[str, Any], swayed: bool, words: Words
) -> tuple[str, bool]:
    if model.formula.instruments:
        return _of_instruments(row, words)
    key, name = KEYS[row["test"]], row.get("row_name")
    blanks = {
        "row": f"{row['row']:.0f}" + f' ("{name}")' * bool(name),
        "groups": " × ".join(bare(model.formula.variables[v]) for v in levene_groups(model)),
    }
    if row["test"] in (INFLUENCE, LEVERAGE):
        return words(key, **blanks), True
    if math.isnan(row["p_value"]):
        return words("untestable"), False
    if row["p_value"] >= SIGNIFICANT:
        return words("swayed" if swayed else f"{key}_fine", **blanks), False
    said = [f"{key}_fault", _advice(model, covariance, key)]
    return " ".join(words(each, **blanks) for each in said if each), True


def meanings(
    model: Model, covariance: Covariance, table: pl.DataFrame, words: Words
) -> list[tuple[str, bool]]:
    """For each row of `diagnose`, a sentence, and whether it tells of a fault."""
    swayed = INFLUENCE in table["test"]
    return [_meaning(model, covariance, row, swayed, words) for row in table.iter_rows(named=True)]


def diagnosis_printout(estimates: Estimates, table: pl.DataFrame) -> Printout:
    """The tests, each with a plain line on what it means."""
    statistic, df, p_value = (table[name].to_list() for name in ("statistic", "df", "p_value"))
    columns = [
        ("Statistic", ["" if math.isnan(v) else spell(v, DIGITS) for v in statistic]),
        ("Df", [f"{v:.0f}" if v > 0 else "" for v in df]),
        ("p-value", [numbers.p_values([v], DIGITS - 1, "")[0] for v in p_value]),
    ]
    said = meanings(estimates.model, estimates.covariance, table, words_in())
    lines = [
        textwrap.fill(printable(f"{test}: {meaning}"), LINE_WIDTH, subsequent_indent="  ")
        for test, (meaning, _) in zip(table["test"], said, strict=True)
    ]
    heading, grid = (
        f"Diagnostic tests: {echo(estimates.model)}",
        Grid(table["test"].to_list(), columns),
    )
    note = list(classical_note(estimates))
    if note and estimates.model.formula.instruments:
        note = [
            "",
            "Wu-Hausman and Sargan assume classical errors; the first stages use the fit's.",
        ]
    return Printout(table, [heading, "", grid, "", *lines, *note])
