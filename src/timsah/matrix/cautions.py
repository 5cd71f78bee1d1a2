"""What to tell the user when a fit stands but may not be the one that was meant, or has no rows."""

import functools
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from timsah.base.errors import Caution, TimsahError, listing, shorten
from timsah.base.folds import merged
from timsah.design.accidents import bare_text
from timsah.design.lags import lag_cautions
from timsah.design.layout import Layout
from timsah.design.levels import Levels
from timsah.design.schema import Schema
from timsah.expressions.evaluate import Scope
from timsah.expressions.values import Basis
from timsah.formula.syntax import label
from timsah.matrix.sufficient import SufficientStats
from timsah.sources.columns import Numbers, is_missing
from timsah.sources.source import Batch, Source


def _count_missing(schema: Schema, batch: Batch) -> np.ndarray:
    found = map(Scope(batch, schema.learnt).variable, schema.parsed.nodes)
    columns = (Numbers(v.columns[0]) if isinstance(v, Basis) else v for v in found)
    return np.array([np.count_nonzero(is_missing(column)) for column in columns])


def no_rows(layout: Layout, stats: SufficientStats, source: Source) -> TimsahError:
    """Why nothing is left to fit."""
    spec = layout.schema.parsed.spec
    if not stats.rows:
        cause = f"{source.title} has no rows{' below its header' * bool(source.paths)}. Check it."
    elif stats.kept:
        cause = f"The weights {shorten(str(spec.weights))!r} are all 0. Some must be positive."
    elif not stats.missing:
        cause = f"The subset {shorten(str(spec.subset))!r} is false in every row. Widen it."
    else:
        each = functools.partial(_count_missing, layout.schema)
        counts = source.reduce(each, merged, layout.request)
        worst = layout.schema.parsed.nodes[counts.argmax()]
        cause = (
            f"Each has a missing value: {shorten(label(worst))!r} is missing in {counts.max():,} "
            f"of {stats.rows:,} rows. Remove it from the model, or fill it in."
        )
    return TimsahError(f"There are no usable rows. {cause}")


def _about_text(column: str, levels: Levels) -> Iterator[Caution]:
    names = levels.names.to_list()
    spellings = defaultdict(list)
    for name in names:
        spellings[unicodedata.normalize("NFKC", name).strip().rstrip(".").casefold()].append(name)
    if alike := [name for group in spellings.values() if len(group) > 1 for name in group]:
        message = (
            f"Column {column!r} has levels that differ only in letter case or in typing: "
            f"{listing(alike)}. As in R, they stay separate. tolower() merges letter cases."
        )
        yield Caution("alike_levels", message, {"name": column, "levels": listing(alike)})
    several = len(names) > 3 - any("." in name for name in names)
    if several and not levels.names.cast(float, strict=False).has_nulls():
        message = (
            f"Column {column!r} holds numbers as text, so each of its {len(names)} values "
            "gets a coefficient. Write as.numeric() for a slope, or factor() to confirm."
        )
        yield Caution("numbers_as_text", message, {"name": column})


def cautions_of(layout: Layout, stats: SufficientStats) -> Iterator[Caution]:
    """Those that a model deserves, whatever its estimator."""
    yield from layout.schema.formula.cautions
    yield from lag_cautions(layout.schema.parsed, layout.schema.learnt)
    if stats.undefined and stats.missing:
        names = listing(sorted(stats.undefined))
        message = f"{names} is undefined in some rows (NaN), which are left out as missing."
        yield Caution("undefined", message, {"name": names})
    for factor, levels in stats.levels.items():
        if node := bare_text(layout, factor, levels.style):
            yield from _about_text(node.name, levels)
