"""What to tell the user when a fit stands but may not be the one that was meant, or has no rows."""

import functools
import unicodedata
from collections import defaultdict

import numpy as np

from timsah.design.coding import Coding
from timsah.design.evaluate import Scope
from timsah.design.layout import Layout
from timsah.design.levels import Levels
from timsah.design.recipe import Recipe
from timsah.design.values import Basis
from timsah.errors import TimsahError, listing, shorten, warn
from timsah.fitting.accidents import bare_text
from timsah.fitting.solution import Solution
from timsah.fitting.summary import Summary
from timsah.formula.syntax import label
from timsah.sources.columns import Numbers, is_missing
from timsah.sources.source import Batch, Source

R_TOLERANCE = 1e-7


def _count_missing(recipe: Recipe, batch: Batch) -> np.ndarray:
    found = map(Scope(batch, recipe.learnt).variable, recipe.parsed.nodes)
    columns = (Numbers(v.columns[0]) if isinstance(v, Basis) else v for v in found)
    return np.array([np.count_nonzero(is_missing(column)) for column in columns])


def no_rows(layout: Layout, summary: Summary, source: Source) -> TimsahError:
    """Why nothing is left to fit."""
    question = layout.recipe.parsed.question
    if not summary.rows:
        cause = f"{source.title} has no rows{' below its header' * bool(source.paths)}. Check it."
    elif summary.kept:
        cause = f"The weights {shorten(str(question.weights))!r} are all 0. Some must be positive."
    elif not summary.missing:
        cause = f"The subset {shorten(str(question.subset))!r} is false in every row. Widen it."
    else:
        each = functools.partial(_count_missing, layout.recipe)
        counts = source.reduce(each, lambda a, b: a + b, layout.request)
        worst = layout.recipe.parsed.nodes[counts.argmax()]
        cause = (
            f"Each has a missing value: {shorten(label(worst))!r} is missing in {counts.max():,} "
            f"of {summary.rows:,} rows. Remove it from the model, or fill it in."
        )
    return TimsahError(f"There are no usable rows. {cause}")


def _about_text(column: str, levels: Levels) -> None:
    names = levels.names.to_list()
    spellings = defaultdict(list)
    for name in names:
        spellings[unicodedata.normalize("NFKC", name).strip().rstrip(".").casefold()].append(name)
    if alike := [name for group in spellings.values() if len(group) > 1 for name in group]:
        warn(
            f"Column {column!r} has levels that differ only in letter case or in typing: "
            f"{listing(alike)}. As in R, they stay separate. tolower() merges letter cases."
        )
    several = len(names) > 3 - any("." in name for name in names)
    if several and not levels.names.cast(float, strict=False).has_nulls():
        warn(
            f"Column {column!r} holds numbers as text, so each of its {len(names)} values "
            "gets a coefficient. Write as.numeric() for a slope, or factor() to confirm."
        )


def _near_dependent(coding: Coding, solution: Solution) -> list[str]:
    """The columns kept here that R would drop, unless only a large offset makes it do so."""
    pivots, lengths = solution.elimination.pivots, solution.elimination.lengths
    near = solution.elimination.kept & (pivots < (R_TOLERANCE * lengths) ** 2)
    if not near[..., :-1].any():
        return []
    near &= pivots < R_TOLERANCE**2 * solution.centred.hi
    flagged = near.reshape(-1, near.shape[-1])[:, :-1].any(axis=0)
    return [coding.names[j] for j in np.flatnonzero(flagged)]


def give(layout: Layout, summary: Summary, coding: Coding, solution: Solution) -> None:
    """Issue the warnings that a new fit deserves."""
    formula = layout.recipe.formula
    for caution in formula.cautions:
        warn(caution)
    if summary.undefined and summary.missing:
        warn(
            f"{listing(sorted(summary.undefined))} is undefined in some rows (NaN), "
            "which are left out as missing."
        )
    for factor, levels in summary.levels.items():
        if node := bare_text(layout, factor, levels.style):
            _about_text(node.name, levels)
    if near := _near_dependent(coding, solution):
        warn(
            f"{listing(near)} is very nearly a combination of the columns before it. It is kept, "
            "so the coefficients are sensitive to the data's last digits. R would drop it: "
            "pass tol=1e-7 to do the same."
        )
