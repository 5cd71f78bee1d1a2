"""What a column of text cells holds."""

from collections import Counter

import numpy as np
import polars as pl

from timsah.errors import TimsahError, shorten
from timsah.formula.syntax import quote
from timsah.sources.columns import Kind
from timsah.sources.files import dates, numbers

MOST = 0.8  # a column is of a kind when more than this share of its filled cells are
TRUTHS = {"true": 1.0, "false": 0.0, "t": 1.0, "f": 0.0}
_WITH_UNIT = r"^[+-]?[$€£₺¥]?\s*[+-]?[0-9][0-9., ]*(?:[^0-9\s:./_-][^0-9]{0,11}[23]?)?$"
_FEW_LABELS = 20
UNIT = "with a unit: "  # followed by an example

_CELL = pl.col("cell")


def _units(cells: pl.Series) -> Counter[str]:
    """Counts measurements such as `64 kg`, unless they are a few labels that repeat."""
    measured = cells.filter(cells.str.contains(_WITH_UNIT))
    units = measured.str.replace(r"[+-]?[0-9][0-9., ]*", "")
    marked, units = measured.filter(units != ""), units.filter(units != "")
    if not len(marked) or measured.n_unique() <= min(_FEW_LABELS, len(measured) / 2):
        return Counter()
    alike = 2 * int(units.unique_counts().to_numpy().max()) > len(units)
    return Counter({UNIT + marked[0]: len(measured)} if alike else {})


def evidence(cells: pl.Series) -> Counter[str]:
    """How many cells are filled, and how many of those look like each kind."""
    if cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
        return Counter(dict.fromkeys(("filled", "number"), int(cells.count())))
    table = cells.to_frame("cell").select(numbers.stripped(_CELL)).filter(~numbers.is_gap(_CELL))
    cells, filled = table.to_series(), len(table)
    found = Counter(filled=filled, number=table.select(numbers.is_number(_CELL).sum()).item())
    if found["number"] <= MOST * filled:
        if not cells.is_in(["F", "f", "t"]).all():  # F alone is more often female than false
            found["logical"] = int(cells.str.contains("^(?:(?i:true|false)|T|F)$").sum())
        if cells.str.contains("[0-9]").sum() > MOST * filled:
            dated = [np.isfinite(dates.seconds(cells, order)) for order in dates.ORDERS]
            found["date"] = int((dated[0] | dated[1]).sum())
            found["datetime"] = int(cells.str.contains(":", literal=True).any())
            found += _units(cells)
    return found


def in_doubt(found: Counter[str]) -> bool:
    """Whether more of the file should be seen before the column is judged."""
    return not found["filled"] or 1 - MOST < found["number"] / found["filled"] < 1


def kind_from(found: Counter[str]) -> Kind | None:
    """The verdict; None for a column with no filled cell."""
    if not found["filled"]:
        return None
    kinds: tuple[Kind, ...] = ("number", "logical", "date")
    kind = next((kind for kind in kinds if found[kind] > MOST * found["filled"]), None)
    return "datetime" if kind == "date" and found["datetime"] else kind or "text"


def refuse_units(name: str, found: Counter[str], file: str) -> None:
    """Measurements with their units must not pass for a factor with a level per row."""
    examples = [key.removeprefix(UNIT) for key in found if key.startswith(UNIT)]
    if sum(found[UNIT + example] for example in examples) > MOST * found["filled"] > 0:
        raise TimsahError(
            f"{file}: column {shorten(name)!r} holds numbers with a unit, such as "
            f"{shorten(examples[0])!r}. Remove the unit from the cells, or write "
            f"factor({shorten(quote(name))}) if they are labels."
        )
