"""Refuses text that would become a factor by accident: notes, ids, dates or spoilt numbers.

The rule looks only at the levels, so it is the same for a file and for a table in memory.
"""

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing, shorten
from timsah.design.layout import Layout
from timsah.expressions.ordering import shown
from timsah.formula.syntax import Name, Node
from timsah.sources.columns import Style
from timsah.sources.reading import LateEvidenceError
from timsah.sources.text import numbers
from timsah.sources.text.evidence import FEW_LABELS, MOST

LEAST_LEVELS = 8  # with fewer, a level for each row is a small example and not an accident
NEARLY_ALL = 0.98  # of the rows; a few siblings among many people are still worth absorbing
MOST_NUMERIC_LEVELS = 0.6  # as in 1, 2, 3 and "4 or more"


def bare_text(layout: Layout, factor: str, style: Style) -> Name | None:
    """The column, if this factor is one only because it holds text."""
    node, schema = layout.schema.formula.variables.get(factor), layout.schema
    if not isinstance(node, Name) or style.declared or factor in schema.parsed.groupings:
        return None
    return node if schema.kinds[node.name] == "text" else None


def _with_unit(names: pl.Series, rows: Floats, count: int) -> str | None:
    """An example, if the cells are measurements such as `64 kg` and not a few that repeat."""
    measured = names.str.contains(numbers.WITH_UNIT)
    units = names.filter(measured).str.replace(r"[+-]?[0-9][0-9., ]*", "")
    marked, units = names.filter(measured).filter(units != ""), units.filter(units != "")
    if not len(marked) or measured.sum() <= min(FEW_LABELS, count / 2):
        return None
    alike = 2 * int(units.unique_counts().to_numpy().max()) > len(units)
    return marked[0] if alike and rows[measured.to_numpy()].sum() > MOST * rows.sum() else None


def _stray_words(names: pl.Series, rows: Floats) -> pl.Series | None:
    """The levels that are not numbers, if nearly all the rest are. 007 is a name."""
    plain = names.str.contains("|".join(numbers.PATTERNS.values()))
    numeric = (plain & ~names.str.contains("^0[0-9]")).to_numpy()
    many = numeric.sum() > 2 and numeric.mean() > MOST_NUMERIC_LEVELS
    mostly = many or (numeric.sum() > 1 and rows[numeric].sum() > MOST * rows.sum())
    return names.filter(~plain) if mostly and not plain.all() else None


def refuse_accident(column: Name, names: pl.Series, rows: Floats, count: int, where: str) -> None:
    """`rows` is each level's share of the `count` rows, in any unit."""
    names = names.str.strip_chars()
    start, spelt = f"{where}: column {shorten(column.name)!r} holds", shorten(column.text)
    confirm = f"write factor({spelt}) if they are labels."
    if np.count_nonzero(digits := names.str.contains("[0-9]").to_numpy()) > 1 or digits.all():
        if example := _with_unit(names, rows, count):
            is_amount = numbers.is_number(pl.Series([example]))[0]
            remedy = f"Write as.numeric({spelt})" if is_amount else "Remove the unit from the cells"
            # A file whose first rows had only a few amounts is read as numbers on a second look.
            raise (LateEvidenceError if is_amount else TimsahError)(
                f"{start} numbers with a unit, such as {shorten(example)!r}. {remedy}, or {confirm}"
            )
        if (strays := _stray_words(names, rows)) is not None:
            raise TimsahError(
                f"{start} numbers as text, with {listing(strays, 3)} among them. Correct those "
                f"cells, write as.numeric({spelt}) to leave them out, or {confirm}"
            )
    if len(names) >= LEAST_LEVELS and len(names) > MOST * count:
        raise TimsahError(
            f"{start} text with {len(names):,} different values in {count:,} rows, such as "
            f"{shorten(names[0])!r}, and each would get a coefficient. Leave it out (after '.', "
            f"write - {spelt}), convert it to numbers or dates, absorb it with "
            f"'| {spelt}', or {confirm}"
        )


def refuse_instrument(factor: Node, names: pl.Series, count: int) -> None:
    """`y ~ x | z` means instruments to ivreg.

    Here it would fit each row by an effect of its own.
    """
    if len(names) < LEAST_LEVELS or len(names) <= MOST * count:
        return
    measured = (names.head(1000).cast(float, strict=False) % 1 != 0).any()
    if measured or len(names) > NEARLY_ALL * count:
        spelt, example = shorten(factor.text), shorten(shown(names[0], Style()))
        raise TimsahError(
            f"What follows '|' is absorbed as a factor, and {spelt} has {len(names):,} different "
            f"values in {count:,} rows, such as {example!r}, which leaves "
            f"nothing to compare. If it is an instrument for d, write 'y ~ x | d ~ {spelt}'."
        )
