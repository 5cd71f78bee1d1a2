"""What some cells of a column show about its kind and its notation. Evidence adds up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from timsah.sources.columns import Kind
from timsah.sources.text import dates, numbers

MOST = 0.8  # a column is of a kind when more than this share of its filled cells are
FEW_LABELS = 20  # amounts such as 10% and 20% are labels while they are this few, and repeat
ORDER = "order"  # the key of a date that either order of day and month fits

_WHOLE = "^(?:0|-?[1-9][0-9]{0,17})$"
_IDENTIFIER = "^(?:0[0-9]+|[0-9]{19,})$"  # a number would lose its zeros or its last digits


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

    def __add__(self, later: "Evidence") -> "Evidence":
        return Evidence(
            self.counts + later.counts,
            {**later.doubtful, **self.doubtful},
            self.signs + later.signs,
            self.amounts if len(self.amounts) > FEW_LABELS else self.amounts | later.amounts,
            self.short_years | later.short_years,
            later.zone or self.zone,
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


def _tally(**masks: pl.Series) -> Counter[str]:
    return +Counter({key: int(mask.sum()) for key, mask in masks.items()})


def _of_plain_numbers(cells: pl.Series) -> Evidence:
    pointed = cells.filter(cells.str.contains(".", literal=True))
    doubtful = pointed.filter(pointed.str.contains(numbers.DOUBTFUL["."]))
    counts = Counter(dict.fromkeys(("filled", "number", "plain"), len(cells)))
    counts += {".": len(pointed) - len(doubtful)}
    counts += _tally(whole=cells.str.contains(_WHOLE), identifier=cells.str.contains(_IDENTIFIER))
    return Evidence(counts, {".": doubtful[0]} if len(doubtful) else {})


def _of_numbers(cells: pl.Series) -> Evidence:
    bare, signs = numbers.apart_from_signs(cells)
    point, comma = (bare.str.contains(numbers.PATTERNS[mark]) for mark in numbers.MARKS)
    counts = _tally(
        number=point | comma,
        zero=cells == "0",
        plain=cells.str.contains(r"^[+-]?[0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?$"),
        whole=cells.str.contains(_WHOLE),
        identifier=cells.str.contains(_IDENTIFIER),
        **{".": point & ~comma, ",": comma & ~point},
    )
    both = {mark: cells.filter(bare.str.contains(numbers.DOUBTFUL[mark])) for mark in numbers.MARKS}
    signed = (point | comma) & signs.is_not_null()
    return Evidence(
        counts,
        {mark: found[0] for mark, found in both.items() if len(found)},
        Counter(dict(signs.filter(signed).rename("sign").value_counts().iter_rows())),
        frozenset(cells.filter(signed).unique().head(FEW_LABELS + 1)),
    )


def _of_dates(cells: pl.Series) -> Evidence:
    day_first = month_first = dates.read(cells, "dmy")
    if cells.str.contains(r"^\D*[0-9]{1,2}[-/.][0-9]").any():
        month_first = dates.read(cells, "mdy")
    fits = np.isfinite(day_first.clock), np.isfinite(month_first.clock)
    counts = {
        "date": np.sum(fits[0] | fits[1]),
        "timed": cells.filter(fits[0] | fits[1]).str.contains(":", literal=True).sum(),
        "dmy": np.sum(fits[0] & ~fits[1]),
        "mdy": np.sum(fits[1] & ~fits[0]),
    }
    doubtful = np.flatnonzero(fits[0] & fits[1] & (day_first.clock != month_first.clock))
    years = np.unique(np.fmax(day_first.short_year, month_first.short_year))
    offsets = np.fmax(day_first.offset, month_first.offset)
    offsets = offsets[np.isfinite(offsets)]
    return Evidence(
        +Counter({key: int(count) for key, count in counts.items()}),
        {ORDER: cells[int(doubtful[0])]} if len(doubtful) else {},
        short_years=frozenset(int(year) for year in years if year == year),
        zone=dates.zone_named(offsets[-1]) if len(offsets) else None,
    )


def evidence_of(cells: pl.Series, missing: tuple[str, ...] | None = None) -> Evidence:
    """What some text cells show."""
    cells = cells.drop_nulls()
    values = cells.cast(pl.Float64, strict=False)
    if not missing and not values.has_nulls() and not values.is_nan().any():
        return _of_plain_numbers(cells)
    stripped = cells.str.strip_chars()
    filled = stripped.filter(~numbers.is_gap(stripped, missing))
    padded = int((stripped.str.len_bytes() < cells.str.len_bytes()).sum())
    found = Evidence(+Counter(filled=len(filled), gap=len(cells) - len(filled), padded=padded))
    with_digits = int(filled.str.contains("[0-9]|^[+-]?(?i:inf)").sum())
    if with_digits:
        found += _of_numbers(filled)
    if found.share("number") <= MOST:
        found += Evidence(
            _tally(
                logical=filled.str.contains("^(?:(?i:true|false)|T|F)$"),
                letter=filled.str.contains(r"^[\pL--[TF]]$"),
                F=filled == "F",
            )
        )
        if with_digits > len(filled) / 2:
            found += _of_dates(filled)
    return found
