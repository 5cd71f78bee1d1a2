"""Where each term's entries lie in a row of the design, once the factors' levels are known.

There are two numberings. *Columns* are R's: one per coefficient, then the response. *Places* are
what rows are added into: 0 is nowhere, and a factor with a contrast matrix has a place per level.
Treatment contrasts send their baseline nowhere, so with only those, column j is place j + 1.
A *slot* is one entry of a row: a numeric column, and the place that it goes to.

For y ~ x * g, where g has the levels a, b and c:

    column   (Intercept)   x   gb   gc   x:gb   x:gc
    place         1        2    3    4     5      6

The slot of `g` takes the column of ones to place 3, and that of `x:g` takes x to place 5. Level b
shifts both by 0, level c by 1, and level a, the baseline, sends both nowhere.
"""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, listing, shorten, suggest
from timsah.design.layout import Layout, Piece
from timsah.design.levels import Levels
from timsah.design.schema import LOGICAL
from timsah.expressions import contrasts
from timsah.formula.terms import Term, is_indicators
from timsah.sources.columns import Style

NOWHERE = -(1 << 29)
INTERCEPT = "(Intercept)"


@dataclass(frozen=True, eq=False)
class Slots:
    """Numeric columns that move together among places as the levels of some factors change."""

    moves: dict[str, Integers]  # for each factor, how far each level moves them
    columns: list[int] = field(default_factory=list)
    places: list[int] = field(default_factory=list)

    def shift(self, codes: Mapping[str, Integers]) -> Integers:
        """How far each row moves them; far below 0 at a baseline."""
        each = [moves.take(codes[factor]) for factor, moves in self.moves.items()]
        return functools.reduce(lambda a, b: np.maximum(a + b, NOWHERE), each)


@dataclass(frozen=True, eq=False)
class Axis:
    """One variable of a term."""

    suffixes: list[str]  # one per column
    size: int  # places
    steps: tuple[int, ...] | None = None  # a factor's place for each level; -1 is nowhere
    matrix: Floats | None = None

    @property
    def by_level(self) -> Floats:
        """A factor's contrast matrix: a row for each level, and a column for each of its own."""
        if self.matrix is not None:
            return self.matrix
        return np.equal.outer(self.steps or (), np.arange(self.size)).astype(float)


def _indicators(name: str, names: list[str], style: Style) -> Axis:
    """Those that `i()` asks for."""
    for level in (
        *(style.references or ()),
        *(() if set(style.kept or ()) & set(names) else style.kept or ()),
    ):
        if level not in names:
            raise _no_level(name, level, names)
    wanted = set(names if style.kept is None else style.kept) - set(style.references or ())
    if not (taken := {level: k for k, level in enumerate(n for n in names if n in wanted)}):
        raise TimsahError(f"{shorten(name)} leaves out every level. Keep at least one.")
    return Axis(list(taken), len(taken), tuple(taken.get(level, -1) for level in names))


def _no_level(name: str, level: str, names: list[str]) -> TimsahError:
    advice = suggest(level, names, "levels")
    return TimsahError(
        f"{shorten(name)} names the level {level!r}, which no row used has. {advice}"
    )


def _factor_axis(name: str, levels: Levels, reduced: bool) -> Axis:
    count, style, names = len(levels), levels.style, levels.shown()
    if count < 2:
        raise TimsahError(
            f"The factor {shorten(name)} has only one level, {listing(names)}, in the rows used, "
            "so there is nothing to compare it with. Remove it from the formula, or add rows."
        )
    if style.baseline is not None and style.baseline not in (*levels.names, *names):
        raise _no_level(name, style.baseline, names)
    if style.references is not None or style.kept is not None:
        return _indicators(name, names, style)
    if not reduced:
        return Axis(names, count, tuple(range(count)))
    width = min(count - 1, style.columns or count)
    if style.contrast in contrasts.MATRICES:
        if style.contrast == "poly" and count > contrasts.MOST_ORDERED_LEVELS:
            raise TimsahError(
                f"{shorten(name)} has {count:,} levels, and polynomial contrasts allow "
                f"{contrasts.MOST_ORDERED_LEVELS}. Use factor(), or poly() on the numbers."
            )
        matrix = contrasts.MATRICES[style.contrast](count)[:, :width]
        return Axis(contrasts.suffixes(style.contrast, width), count, tuple(range(count)), matrix)
    base = count if style.contrast == "SAS" else style.base
    if base > count:
        raise TimsahError(f"{shorten(name)} has {count} levels, so base cannot be {base}.")
    taken = {level: k for k, level in enumerate([j for j in range(count) if j != base - 1][:width])}
    suffixes = [str(j + 1) if style.numbered else names[j] for j in taken]
    return Axis(suffixes, width, tuple(taken.get(j, -1) for j in range(count)))


def _fixest_names(variable: str, axis: Axis, layout: Layout) -> list[str]:
    """Of a variable in a term of `i()`, as in `year::2001:treat`."""
    node, shape = layout.schema.formula.variables[variable], layout.schema.all_shapes[variable]
    if shape is not None:
        return [variable + suffix * (shape != LOGICAL) for suffix in axis.suffixes]
    name = node.children[0].text if is_indicators(variable) else variable
    return [f"{name}::{suffix}" for suffix in axis.suffixes]


@dataclass(eq=False)
class Coding:
    """The columns and places of a design."""

    names: list[str] = field(default_factory=list)
    spans: dict[Term, range] = field(default_factory=dict)  # the columns of each term
    axes: dict[Term, dict[str, Axis]] = field(default_factory=dict)
    numeric: list[int] = field(default_factory=list)  # each column's numeric column
    slots: dict[object, Slots] = field(default_factory=lambda: {(): Slots({})})
    matrices: list[tuple[int, int, Floats | int]] = field(default_factory=list)
    size: int = 1  # places before the response's

    @property
    def width(self) -> int:
        """The number of columns before the response's."""
        return len(self.names)

    def add(self, piece: Piece, axes: list[Axis], layout: Layout) -> range:
        """Append a term. As in R, its first variable varies fastest."""
        first, self.axes[piece.term] = self.width, dict(zip(piece.term, axes, strict=True))
        parts = [[v + s for s in axis.suffixes] for v, axis in zip(piece.term, axes, strict=True)]
        if piece.term and is_indicators(piece.term[0]):
            parts = [_fixest_names(v, axis, layout) for v, axis in self.axes[piece.term].items()]
        self.names += [":".join(n[::-1]) or INTERCEPT for n in itertools.product(*parts[::-1])]
        sizes = [axis.size for axis in axes]
        strides = {v: math.prod(sizes[:k]) for k, v in enumerate(piece.term)}
        steps = {v: a.steps for v, a in zip(piece.term, axes, strict=True) if a.steps is not None}
        key = tuple((v, strides[v], s) for v, s in steps.items())
        if key not in self.slots:
            moves = {v: np.array(s, np.int32) * strides[v] for v, s in steps.items()}
            self.slots[key] = Slots({v: np.where(m < 0, NOWHERE, m) for v, m in moves.items()})
        columns = [layout.products[product] for product in piece.products]
        offsets = ([k * strides[v] for k in range(len(t))] for v, t in piece.numeric.items())
        self.slots[key].columns.extend(columns)
        self.slots[key].places.extend(self.size + sum(o) for o in itertools.product(*offsets))
        if len(columns) == 1:
            self.numeric += columns * (self.width - first)
        else:
            shape = [len(piece.numeric.get(v, [0])) for v in piece.term]
            grid = np.broadcast_to(np.reshape(columns, shape), [len(p) for p in parts])
            self.numeric += grid.ravel(order="F").tolist()
        matrix: Floats | int = math.prod(sizes)
        if any(axis.matrix is not None for axis in axes):
            each = [np.eye(a.size) if a.matrix is None else a.matrix for a in axes]
            matrix = functools.reduce(lambda inner, outer: np.asarray(np.kron(outer, inner)), each)
        self.matrices.append((self.size, first, matrix))
        self.size += math.prod(sizes)
        return range(first, self.width)

    def places_in(self, wider: "Coding") -> Integers:
        """Where each of its columns lies in a coding that has all its terms."""
        return np.array([j for term in self.spans for j in wider.spans[term]], int)

    def all_slots(self, trailing: list[int]) -> list[Slots]:
        """The slots, with these numeric columns in the places after the design's."""
        plain, *others = self.slots.values()
        places = [*plain.places, *range(self.size, self.size + len(trailing))]
        return [Slots({}, plain.columns + trailing, places), *others]

    def contrast_matrix(self, trailing: int) -> Floats | None:
        """Places by columns, or None where column j is place j + 1."""
        if all(isinstance(matrix, int) for _, _, matrix in self.matrices):
            return None
        whole = np.zeros((self.size + trailing, self.width + trailing))
        for place, column, matrix in [*self.matrices, (self.size, self.width, trailing)]:
            block = np.eye(matrix) if isinstance(matrix, int) else matrix
            whole[place : place + block.shape[0], column : column + block.shape[1]] = block
        return whole


def _code(layout: Layout, levels: Mapping[str, Levels], is_wide: bool = False) -> Coding:
    coding = Coding()
    for piece in layout.wide if is_wide else layout.pieces:
        axes = []
        for variable in piece.term:
            if shape := layout.schema.all_shapes[variable]:
                taken = piece.numeric[variable]
                axes.append(Axis([shape[k] for k in taken], len(taken)))
            else:
                reduced = variable in piece.contrasted
                axes.append(_factor_axis(variable, levels[variable], reduced))
        coding.spans[piece.term] = coding.add(piece, axes, layout)
    return coding


@functools.lru_cache(maxsize=64)
def _code_numbers(layout: Layout) -> Coding:
    return _code(layout, {})


def code(layout: Layout, levels: Mapping[str, Levels], is_wide: bool = False) -> Coding:
    """The coding of a layout whose factors have these levels, in this order."""
    return _code(layout, levels, is_wide) if levels or is_wide else _code_numbers(layout)
