"""Models side by side, as a table for a paper."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from timsah.base.errors import TimsahError, listing, shorten, suggest
from timsah.formula.syntax import label
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.covariance.covariance import Label
from timsah.inference.hypotheses import coefficients_named
from timsah.matrix.model import Model
from timsah.present.text.markup import Tabular
from timsah.present.text.printout import Printout, left, printable, right, width
from timsah.present.wording import words_in

_R_MARKS = {"***": 0.001, "**": 0.01, "*": 0.05, ".": 0.1}


class Comparison(Printout):
    """Models side by side. `table` has each model's `tidy` rows, after a `model` column."""


@dataclass(frozen=True, eq=False)
class Compared:
    """One column of a comparison. An estimator that has no standard errors has no `errors`."""

    model: Model
    errors: Label | None
    tidy: pl.DataFrame
    statistics: Mapping[str, str]  # by the name of their row


@dataclass(frozen=True)
class Choices:
    """The options of `compare`."""

    digits: int
    keep: Sequence[str] | None = None
    drop: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    stars: Sequence[float] | None = None
    caption: str = ""

    @property
    def marks(self) -> dict[str, float]:
        """Each mark's level, the strictest first."""
        if self.stars is None:
            return _R_MARKS
        levels = sorted(set(self.stars))
        return {"*" * (len(levels) - k): level for k, level in enumerate(levels)}


def _number(value: float, digits: int) -> str:
    if not math.isfinite(value):
        return "NA"
    fixed = value == 0 or 10.0 ** (1 - digits) <= abs(value) < 1e9
    return f"{value:.{digits}f}" if fixed else f"{value:#.{digits}g}"


def _named(each: Sequence[Compared], names: Sequence[str], option: str) -> Iterator[str]:
    """The coefficients that some names of coefficients or of terms stand for."""
    for name in names:
        if not (found := [c for column in each for c in coefficients_named(column.model, name)]):
            known = dict.fromkeys(
                n for c in each for n in (*c.model.formula.labels, *c.model.names)
            )
            advice = suggest(name, known, "terms")
            raise TimsahError(f"{option} names {shorten(name)!r}, which no model has. {advice}")
        yield from found


def _statistics(each: Sequence[Compared]) -> dict[str, list[str]]:
    rows = {"N": [str(column.model.stats.nobs) for column in each]}
    rows |= {
        name: [c.statistics.get(name, "") for c in each] for c in each for name in c.statistics
    }
    absorbed = [column.model.formula.absorbed_labels for column in each]
    for name in (name for names in absorbed for name in names):
        rows[f"Absorbed: {name}"] = ["yes" if name in names else "no" for names in absorbed]
    codings = [", ".join(sorted(set(column.model.design.contrasts.values()))) for column in each]
    if len(set(codings) - {""}) > 1 or any(
        column.model.coding.contrast_matrix(0) is not None for column in each
    ):
        rows["Contrasts"] = codings
    labels = [column.errors for column in each]
    if any(errors not in (CLASSICAL, None) for errors in labels):
        rows["Errors"] = [
            words_in()(f"errors_{e.phrase}_short", **e.details) if e else "" for e in labels
        ]
    if any(counts := [str(e.details.get("count", "")) if e else "" for e in labels]):
        rows["Clusters"] = counts
    return rows


def _coefficients(each: Sequence[Compared], choices: Choices, room: int) -> list[list[str]]:
    terms = [term for column in each for term in column.model.names]
    terms = terms if choices.keep is None else list(_named(each, choices.keep, "keep"))
    dropped, digits = set(_named(each, choices.drop, "drop")), choices.digits
    renamed = {}
    for name, new in choices.rename.items():
        if len(found := set(_named(each, [name], "rename"))) > 1:
            raise TimsahError(
                f"rename takes coefficients, and {shorten(name)!r} has {listing(sorted(found))}."
            )
        renamed[found.pop()] = new
    # Coefficients of different models share a row if they are given one name.
    names = {term: str(renamed.get(term, term)) for term in terms if term not in dropped}
    cells = {name: [[n, *[""] * len(each)] for n in (name, "")] for name in names.values()}
    for k, column in enumerate(each, 1):
        for row in column.tidy.filter(pl.col("term").is_in(list(names))).iter_rows(named=True):
            above, below = cells[names[row["term"]]]
            if above[k]:
                raise TimsahError(
                    f"Two coefficients of one model are called {above[0]!r}. Rename one."
                )
            marks = (mark for mark, level in choices.marks.items() if row.get("p_value", 1) < level)
            above[k] = _number(row["estimate"], digits) + next(marks, "").ljust(room)
            if math.isfinite(row["estimate"]) and "std_error" in row:
                below[k] = f"({_number(row['std_error'], digits)})" + " " * (room - 1)
    return [row for pair in cells.values() for row in pair if any(row)]


def _lines(table: Tabular) -> Iterator[str]:
    rows = (row for part in table.sections for row in part)
    margin, *rooms = (max(map(width, column)) for column in zip(*rows, strict=True))
    yield from [table.caption, ""] if table.caption else ()
    for part in table.sections:
        for name, *cells in part:
            padded = (right(cell, room + 1) for cell, room in zip(cells, rooms, strict=True))
            yield (left(name, margin) + "".join(padded)).rstrip()
        yield "-" * (margin + sum(rooms) + len(rooms))
    yield from table.note.splitlines()


def comparison(each: Sequence[Compared], names: Sequence[str], choices: Choices) -> Comparison:
    """Each model's coefficients, errors and stars, in a column."""
    pad = " " * max(map(len, [" ", *choices.marks]))
    responses = [label(column.model.formula.response) for column in each]
    heading = [["", *(cell + pad for cell in row)] for row in (names, responses)]
    statistics = [[name, *(c + pad for c in cells)] for name, cells in _statistics(each).items()]
    parts = heading, _coefficients(each, choices, len(pad)), statistics
    legend = ", ".join(f"{mark} p < {level:g}" for mark, level in choices.marks.items())
    note = f"Standard errors in brackets. {legend}".strip() * any(c.errors for c in each)
    sections = [[list(map(printable, row)) for row in part] for part in parts if part]
    table = Tabular(sections, note, printable(choices.caption), align="c")
    labelled = [
        c.tidy.select(pl.lit(n).alias("model"), pl.all()) for c, n in zip(each, names, strict=True)
    ]
    return Comparison(pl.concat(labelled, how="diagonal"), list(_lines(table)), table)
