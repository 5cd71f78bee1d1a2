"""The formula functions that make factors, reorder them or turn them back into numbers."""

import functools
import itertools
from dataclasses import replace

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.cells import number_cells
from timsah.base.errors import listing
from timsah.expressions import contrasts, learners, values
from timsah.expressions.learners import Learn
from timsah.expressions.ordering import JOINT, in_order
from timsah.expressions.values import BadArgumentError, Constants, Value
from timsah.sources.columns import Labels, Numbers, Style, as_labels, positions, strings, united


def _labels(x: Value | None) -> Labels:
    return as_labels(values.column(x))


def _declared(codes: np.ndarray, names: list[str]) -> Labels:
    """A factor with these levels in this order. Levels of one name merge."""
    distinct = strings(list(dict.fromkeys(names)))
    listed = Labels(codes, strings(names))
    return Labels(listed.lookup(positions(listed.levels, distinct), -1), distinct, Style(True))


def _contrasted(x: Labels, contrast: str) -> Labels:
    return replace(x, style=replace(x.style, contrast=contrast))


def factor(
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value | None = None,
    *,
    learn: Learn,
) -> Labels:
    """Values as levels; any that `levels` does not list, or that `exclude` does, are missing."""
    found = replace(_labels(x), confirmed=True)
    if levels is not None or labels is not None or exclude is not None:
        listed = (
            learners.levels(found, learn, x) if levels is None else values.words(levels, "levels")
        )
        left_out = set() if exclude is None else set(values.words(exclude, "exclude"))
        listed = [level for level in listed if level not in left_out]
        if len(set(listed)) < len(listed):
            raise BadArgumentError("levels must not repeat")
        names = listed if labels is None else values.words(labels, "labels")
        if len(names) == 1 < len(listed):
            names = [f"{names[0]}{k + 1}" for k in range(len(listed))]
        if len(names) != len(listed):
            raise BadArgumentError(f"it has {len(names)} labels for {len(listed)} levels")
        found = _declared(found.lookup(positions(found.levels, strings(listed)), -1), names)
    return _contrasted(found, "poly") if values.flag(ordered, "ordered") else found


def ordered(
    x: Value, levels: Value | None = None, labels: Value | None = None, *, learn: Learn
) -> Labels:
    """A factor with polynomial contrasts."""
    return _contrasted(factor(x, levels, labels, learn=learn), "poly")


def relevel(x: Value, ref: Value, *, learn: Learn) -> Labels:
    """Put a level first, which makes it the baseline. A number gives its position, as in R."""
    found = _labels(x)
    if isinstance(ref, Numbers) and ref.kind == "number":
        listed = learners.levels(found, learn, x)
        what = "a number given as ref counts the levels (quote it to name one), so it"
        first = listed[values.whole(ref, what, 1, len(listed)) - 1]
    else:
        first = values.word(ref, "ref")
    style = replace(found.style, first=(first, *found.style.first), baseline=first)
    return replace(found, style=style)


def indicators(x: Value, *, ref: Value | None = None, keep: Value | None = None) -> Labels:
    """fixest's `i`: an indicator for each level but those of `ref`. A second variable is a term."""
    found = replace(_labels(x), confirmed=True)
    references, kept = (
        None if given is None else tuple(values.words(given, what))
        for given, what in ((ref, "ref"), (keep, "keep"))
    )
    return replace(found, style=replace(found.style, references=references, kept=kept))


def contrast(name: str, n: Value | None = None, base: Value | None = None) -> Constants:
    """`contr.sum(3)` and the like. The number of levels comes from the data, not from `n`."""
    return Constants((name, 1.0 if base is None else values.scalar(base, "base")))


def with_contrasts(
    object: Value,  # noqa: A002  (R's name for it)
    contr: Value | None = None,
    how_many: Value | None = None,
    base: Value | None = None,
) -> Labels:
    """R's `C`."""
    found = _labels(object)
    name, *given = (
        (found.style.contrast,) if contr is None else values.items(contr, "contr") or [""]
    )
    name = str(name).removeprefix("contr.")
    if name not in contrasts.NAMES:
        known = listing(f"contr.{choice}" for choice in contrasts.NAMES)
        raise BadArgumentError(f"the contrasts are {known}")
    base = Constants(tuple(given)) if given else base
    first = 1 if base is None else values.whole(base, "base", 1, limits.COLUMNS)
    kept = None if how_many is None else values.whole(how_many, "how.many", 1, limits.COLUMNS)
    numbered = bool(given)  # a matrix made by contr.treatment(3) knows no names
    style = replace(found.style, contrast=name, base=first, columns=kept, numbered=numbered)
    return replace(found, style=style)


def _interval_names(breaks: Floats, digits: int, right: bool, closed: bool) -> list[str]:
    for places in range(digits, max(13, digits + 1)):
        ends = [f"{end + 0.0:.{places}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    if ends[0] == "-Inf" and ends[-1] == "Inf":
        ends[-1] = " Inf"  # R pads the two alike
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(ends)]
    if closed:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


def _breaks(x: Value, breaks: Value, learn: Learn) -> Floats:
    given = np.sort(values.numbers(breaks, "breaks"))
    if len(given) == 1:
        count = values.whole(breaks, "the number of intervals", 2, limits.COLUMNS)
        seen = learners.moments(x, learn)
        margin = (seen.most - seen.least or abs(seen.least) or 1) / 1000
        ends = seen.least - margin, seen.most + margin
        given = np.linspace(*(ends if seen.least == seen.most else seen[-2:]), count + 1)
        given[[0, -1]] = ends
    if len(given) < 2 or (given[1:] == given[:-1]).any():
        raise BadArgumentError("it needs two or more breaks, all different")
    return given


def cut(
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | None = None,
    right: Value | None = None,
    dig_lab: Value | None = None,
    ordered_result: Value | None = None,
    *,
    learn: Learn,
) -> Value:
    """The interval that each number falls in; missing outside them all."""
    points, ends = values.floats(x), _breaks(x, breaks, learn)
    to_right, closed = (
        values.flag(right, "right", True),
        values.flag(include_lowest, "include.lowest"),
    )
    codes = np.searchsorted(ends, points, side="left" if to_right else "right") - 1
    codes = np.where(codes < len(ends) - 1, codes, -1)
    if closed:
        outer, code = (ends[0], 0) if to_right else (ends[-1], len(ends) - 2)
        codes = np.where(points == outer, code, codes)
    if isinstance(labels, Numbers) and labels.kind == "logical":
        return Numbers(np.where(codes < 0, np.nan, codes + 1.0))
    digits = 3 if dig_lab is None else values.whole(dig_lab, "dig.lab", 1, 15)
    names = _interval_names(ends, digits, to_right, closed)
    if labels is not None and len(names := values.words(labels, "labels")) != len(ends) - 1:
        raise BadArgumentError(f"it has {len(names)} labels for {len(ends) - 1} intervals")
    found = _declared(codes, names)
    return _contrasted(found, "poly") if values.flag(ordered_result, "ordered_result") else found


def as_text(x: Value) -> Labels:
    """R's `as.character`."""
    found = _labels(x)
    if found.style.parts:
        return found.renamed(found.levels.str.replace_all(JOINT, found.style.separator), Style())
    return Labels(found.codes, found.levels)


def _pinned(part: Labels) -> Style:
    """A style that holds the order by itself."""
    if not part.style.declared:
        return part.style
    return Style(first=tuple(in_order(part.levels.to_list(), part.style)))


def interaction(*xs: Value, sep: Value | None = None, drop: Value | None = None) -> Labels:
    """A level for each combination. Unused ones are always dropped, as `lm` drops them."""
    if not xs:
        raise BadArgumentError("it needs at least one factor")
    parts = [as_text(part) if part.style.parts else part for part in map(_labels, xs)]
    codes = np.broadcast_arrays(*(np.atleast_1d(part.codes) + 1 for part in parts))
    numbers, cells = number_cells(codes, [len(part.levels) + 1 for part in parts], compact=True)
    names = [
        part.levels.extend_constant(None, 1).gather(row - 1)
        for part, row in zip(parts, cells, strict=True)
    ]
    joined = functools.reduce(lambda a, b: a + JOINT + b, names)
    separator = "." if sep is None else "".join(values.words(sep, "sep"))
    style = Style(parts=tuple(map(_pinned, parts)), separator=separator)
    return Labels(numbers, joined).renamed(joined, style)


def paste(*xs: Value, sep: Value | None = None) -> Labels:
    """The values joined as text."""
    return as_text(interaction(*xs, sep=values.string(" ") if sep is None else sep))


def recased(upper: bool, x: Value) -> Labels:
    """R's `toupper` and `tolower`."""
    found = as_text(x)
    text = found.levels.str
    return found.renamed(text.to_uppercase() if upper else text.to_lowercase(), Style())


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    """`yes` where the test holds, `no` where it fails, and missing where it is."""
    truth, a, b = values.floats(test), values.column(yes), values.column(no)
    if isinstance(a, Numbers) and isinstance(b, Numbers):
        chosen = np.where(np.isnan(truth), np.nan, np.where(truth != 0, a.values, b.values))
        return Numbers(chosen, "logical" if a.kind == b.kind == "logical" else "number")
    first, second = as_text(a), as_text(b)
    levels, places = united(first.levels, second.levels)
    codes = np.where(truth != 0, first.codes, second.lookup(places, -1))
    return Labels(np.where(np.isnan(truth), -1, codes), levels)
