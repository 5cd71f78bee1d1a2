"""What some cells of a column show about its kind and its notation. Evidence adds up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from timsah.base.arrays import Integers, Mask
from timsah.sources.columns import Kind, encode
from timsah.sources.text import dates, numbers
from timsah.sources.text.notation import PLAIN, Notation

MOST = 0.8  # a column is of a kind when more than this share of its filled cells are
FEW_LABELS = 20  # amounts such as 10% and 20% are labels while they are this few, and repeat
ORDER = "order"  # the key of a date that either order of day and month fits

_INTEGERS = {
    "whole": "^(?:0|-?[1-9][0-9]{0,17})$",
    "zero": "^0$",
    "identifier": "^(?:0[0-9]+|[0-9]{19,})$",  # a number would lose its zeros or its last digits
}


@dataclass(frozen=True, eq=False)
class Evidence:
    """`counts` has the cells that are filled, that are of each kind, and that prove something.

    A cell proves the mark "." or "," or the order "dmy" or "mdy" when only that one fits it.
    """

    counts: Counter[str] = field(default_factory=Counter)
    doubtful: Mapping[str, str] = field(default_factory=dict)  # cells that two readings fit
    signs: Counter[str] = field(default_factory=Counter)
    amounts: frozenset[str] = frozenset()  # distinct cells with a sign, until they are many
    short_years: frozenset[int] = frozenset()
    zone: str | None = None
    short_starts: frozenset[int] = frozenset()  # the first numbers of dates such as 24-01-31

    def __add__(self, later: "Evidence") -> "Evidence":
        return Evidence(
            self.counts + later.counts,
            {**later.doubtful, **self.doubtful},
            self.signs + later.signs,
            self.amounts if len(self.amounts) > FEW_LABELS else self.amounts | later.amounts,
            self.short_years | later.short_years,
            later.zone or self.zone,
            self.short_starts | later.short_starts,
        )

    @classmethod
    def of_type(cls, kind: Kind | None, zone: str | None = None) -> "Evidence":
        """A stored type counts as much as many cells."""
        keys = {None: [], "datetime": ["filled", "date", "timed"]}.get(kind, ["filled", str(kind)])
        return cls(Counter(dict.fromkeys(keys, 1000)), zone=zone)

    def share(self, key: str) -> float:
        """Of the filled cells."""
        return self.counts[key] / max(self.counts["filled"], 1)

    def proved(self, choices: tuple[str, ...]) -> str | None:
        """The choice that most cells prove, if any does."""
        best = max(choices, key=self.counts.__getitem__)
        return best if self.counts[best] else None

    @property
    def sign(self) -> str:
        """The commonest currency sign or %, if most cells have one."""
        signed = self.signs.total() > self.counts["filled"] / 2
        return self.signs.most_common(1)[0][0] if signed else ""

    @property
    def kind(self) -> Kind | None:
        """The verdict; None for a column with no filled cell."""
        if not self.counts["filled"]:
            return None
        if self.counts["number"] > MOST * max(self.counts["filled"] - self.counts["note"], 0):
            repeating = len(self.amounts) <= min(FEW_LABELS, self.signs.total() / 2)
            return "text" if self.sign and repeating else "number"
        # F alone is more often female than false, and beside M it surely is.
        lettered = self.counts["letter"] or self.counts["F"] == self.counts["filled"]
        if self.share("logical") > MOST and not lettered:
            return "logical"
        if self.share("date") > MOST:
            return "datetime" if self.counts["timed"] else "date"
        return "text"


def _mask(truths: pl.Series) -> Mask:
    return np.asarray(truths.fill_null(False).to_numpy(), bool)


def _about_plain_numbers(cells: pl.Series) -> dict[str, Mask]:
    """Of cells that a program could have written."""
    pointed = _mask(cells.str.contains(".", literal=True))
    doubtful = _mask(cells.str.contains(numbers.DOUBTFUL["."]))
    found = dict.fromkeys(("filled", "number", "plain"), np.ones(len(cells), bool))
    found |= {".": pointed & ~doubtful, "doubtful .": doubtful}
    if not pointed.all():
        found |= {key: _mask(cells.str.contains(pattern)) for key, pattern in _INTEGERS.items()}
    return found


def _about_numbers(cells: pl.Series) -> dict[str, Mask]:
    bare, signs = numbers.apart_from_signs(cells)
    point, comma = (_mask(bare.str.contains(numbers.PATTERNS[mark])) for mark in numbers.MARKS)
    return {
        "number": point | comma,
        "signed": (point | comma) & _mask(signs.is_not_null()),
        "plain": _mask(cells.str.contains(r"^[+-]?[0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?$")),
        ".": point & ~comma,
        ",": comma & ~point,
        **{f"doubtful {m}": _mask(bare.str.contains(numbers.DOUBTFUL[m])) for m in numbers.MARKS},
        **{key: _mask(cells.str.contains(pattern)) for key, pattern in _INTEGERS.items()},
    }


def _about_dates(cells: pl.Series, order: str | None) -> dict[str, np.ndarray]:
    day_first = month_first = dates.read(cells, "ymd" if order == "ymd" else "dmy")
    if order != "ymd" and cells.str.contains(dates.NEEDS_ORDER).any():
        month_first = dates.read(cells, "mdy")
    fits = np.isfinite(day_first.clock), np.isfinite(month_first.clock)
    return {
        "date": fits[0] | fits[1],
        "timed": (fits[0] | fits[1]) & _mask(cells.str.contains(":", literal=True)),
        "dmy": fits[0] & ~fits[1],
        "mdy": fits[1] & ~fits[0],
        f"doubtful {ORDER}": fits[0] & fits[1] & (day_first.clock != month_first.clock),
        "short year": np.fmax(day_first.short_year, month_first.short_year),
        "start": cells.str.extract(r"^([0-9]{2})[-/.][0-9]{2}[-/.][0-9]{2}\b")
        .cast(float)
        .to_numpy(),
        "offset": np.fmax(day_first.offset, month_first.offset),
    }


class _Facts(dict[str, np.ndarray]):
    """What is true of each of some cells, or a number that it has."""

    def __init__(self, size: int) -> None:
        self.size = size

    def add(self, where: Integers, facts: Mapping[str, np.ndarray]) -> None:
        for key, values in facts.items():
            nothing = False if values.dtype == bool else np.nan
            if key not in self:
                self[key] = np.full(self.size, nothing)
            self[key][where] = values


def _about_others(cells: pl.Series, told: Notation) -> _Facts:
    stripped, found = cells.str.strip_chars(), _Facts(len(cells))
    gap = _mask(numbers.is_gap(stripped, told.missing))
    found.update(
        gap=gap,
        filled=~gap,
        padded=_mask(stripped.str.len_bytes() < cells.str.len_bytes()),
        logical=_mask(stripped.str.contains("^(?:(?i:true|false)|T|F)$")),
        letter=_mask(stripped.str.contains(r"^[\pL--[TF]]$")) & ~gap,
        F=_mask(stripped == "F"),
    )
    figures = np.flatnonzero(_mask(stripped.str.contains(r"[0-9\p{Sc}]|^[+-]?(?i:inf)")) & ~gap)
    if len(figures):
        found.add(figures, _about_numbers(stripped.gather(figures)))
        figures = figures[~found["number"][figures]]
    if len(figures):
        found.add(figures, _about_dates(stripped.gather(figures), told.order))
    return found


def _facts(cells: pl.Series, told: Notation) -> _Facts:
    found, values = _Facts(len(cells)), cells.cast(pl.Float64, strict=False)
    plain = ~np.isnan(values.to_numpy())
    if told.missing:
        plain &= ~_mask(cells.is_in(told.missing))
    found.add(where := np.flatnonzero(plain), _about_plain_numbers(cells.gather(where)))
    if len(where := np.flatnonzero(~plain & _mask(cells.is_not_null()))):
        labels = encode(cells.gather(where))  # text repeats, and each spelling is judged once
        about = _about_others(labels.levels, told)
        found.add(where, {key: values[labels.codes] for key, values in about.items()})
    return found


def _of_column(cells: pl.Series, facts: Mapping[str, np.ndarray], counts: Counter[str]) -> Evidence:
    """`facts` are of these cells alone."""
    doubtful = {
        key.removeprefix("doubtful "): cells[int(facts[key].argmax())].strip()
        for key in counts
        if key.startswith("doubtful ")
    }
    found = Evidence(counts, doubtful)
    if counts["signed"]:
        amounts = cells.filter(facts["signed"]).str.strip_chars()
        signs = Counter(numbers.apart_from_signs(amounts)[1].to_list())
        found = replace(found, signs=signs, amounts=frozenset(amounts.unique()[: FEW_LABELS + 1]))
    if counts["date"]:
        years, starts, offsets = (
            facts[key][np.isfinite(facts[key])] for key in ("short year", "start", "offset")
        )
        found = replace(
            found,
            short_years=frozenset(map(int, np.unique(years))),
            short_starts=frozenset(map(int, np.unique(starts))),
            zone=dates.zone_named(offsets[-1]) if len(offsets) else None,
        )
    return found


def evidence_in(table: pl.DataFrame, told: Notation = PLAIN) -> dict[str, Evidence]:
    """What each column of text shows. They are judged end to end, since a table may be wide."""
    columns = table.get_columns()
    if not columns:
        return {}
    facts = _facts(pl.concat(columns, rechunk=True), told)
    grids = {key: values.reshape(table.width, table.height) for key, values in facts.items()}
    totals = {key: grid.sum(axis=1).tolist() for key, grid in grids.items() if grid.dtype == bool}
    return {
        cells.name: _of_column(
            cells,
            {key: grid[k] for key, grid in grids.items()},
            Counter({key: counts[k] for key, counts in totals.items() if counts[k]}),
        )
        for k, cells in enumerate(columns)
    }


def evidence_of(cells: pl.Series) -> Evidence:
    """What one column of text shows."""
    return evidence_in(cells.to_frame())[cells.name]
