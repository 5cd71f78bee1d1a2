"""What one panel shows: marginal means along a predictor, for each group of another."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.cells import number_cells
from timsah.expressions.times import inputs_in
from timsah.inference.effects import Categories, Effects
from timsah.inference.marginal.averages import Averager, Averages
from timsah.inference.marginal.grid import Dimension
from timsah.sources.columns import Column, as_labels, rows_of

MOST_LINES = 8


def splitter(effects: Effects, name: str, preferred: Sequence[str] = ()) -> str | None:
    """The predictor whose groups get a line each: one that interacts, or else a factor."""
    if effects.is_fan:
        return None
    formula = effects.model.formula
    terms = (inputs_in(*(formula.variables[v] for v in term)) for term in formula.terms)
    crossed = {other for names in terms if name in names for other in names}
    ranks = {}
    for other in effects.columns:
        is_numeric, is_crossed = effects.is_numeric(other), other in crossed
        is_wanted = is_crossed or (effects.is_numeric(name) and not is_numeric)
        if other != name and is_wanted and len(effects.groups(other).names) <= MOST_LINES:
            ranks[other] = (not is_crossed, other not in preferred, is_numeric)
    return min(ranks, key=ranks.__getitem__, default=None)


@dataclass(frozen=True, eq=False)
class View:
    """A *cell* is one group, and for a factor's panel one of its levels too.

    Where an empty combination leaves the average over some factors unknown, those are `pinned`
    instead, at their values in a typical row of each cell.
    """

    effects: Effects
    name: str | None
    split: str | None
    pinned: Sequence[str] = ()

    @classmethod
    def of(cls, effects: Effects, name: str | None, split: str | None = None) -> "View":
        """Averaged, unless pinning lets more of the rows be drawn."""
        view = cls(effects, name, split)
        if not view.unknown:
            return view
        others = [
            c for c in effects.columns if c not in (name, split) and not effects.is_numeric(c)
        ]
        return min(view, cls(effects, name, split, others), key=lambda each: each.unknown)

    @functools.cached_property
    def groups(self) -> Categories:
        """Those of `split`, or one of all the rows."""
        rows = np.zeros(len(self.effects.sample.rows), int)
        return (
            self.effects.groups(self.split)
            if self.split
            else Categories([""], rows[:1], rows, True)
        )

    @functools.cached_property
    def levels(self) -> Categories | None:
        """Along the axis, if it is a factor's."""
        is_factor = self.name is not None and not self.effects.is_numeric(self.name)
        return self.effects.groups(str(self.name)) if is_factor else None

    @functools.cached_property
    def _typical_rows(self) -> Integers:
        """By level and group, a row that has the commonest combination of the pinned factors."""
        labels = [as_labels(self.effects.inputs[name]) for name in self.pinned]
        cells, _ = number_cells([f.codes + 1 for f in labels], [len(f.levels) + 1 for f in labels])
        order = np.lexsort((cells, np.bincount(cells)[cells]))
        table = np.full(
            (len(self.levels.names) + 1 if self.levels else 1, len(self.groups.names)), order[-1]
        )
        table[self.levels.codes[order] if self.levels else 0, self.groups.codes[order]] = order
        return table

    @functools.cached_property
    def _averager(self) -> Averager:
        return self.effects.averager([*filter(None, [self.name, self.split]), *self.pinned])

    def columns(
        self, x: Column | None, group: Integers, level: Integers | int = 0
    ) -> dict[str, Column]:
        """The inputs that differ among some places in the panel."""
        inputs, found = self.effects.inputs, {self.name: x} if self.name and x else {}
        if self.split:
            found[self.split] = rows_of(inputs[self.split], self.groups.examples[group])
        return found | {
            n: rows_of(inputs[n], self._typical_rows[level, group]) for n in self.pinned
        }

    def at(self, x: Column | None, group: Integers, level: Integers | int = 0) -> Averages:
        """The marginal means there."""
        return self._averager(len(group), self.effects.keyed(self.columns(x, group, level)))

    @functools.cached_property
    def points(self) -> Floats:
        """The sampled responses, moved to where they would be were the other inputs as held."""
        x = self.effects.inputs[self.name] if self.name else None
        found = self.at(x, self.groups.codes, self.levels.codes if self.levels else 0)
        return found.values(self.effects.predictor) + self.effects.sample.values["resid"]

    @property
    def unknown(self) -> int:
        """How many of the sampled rows have no place in the panel."""
        return int(np.count_nonzero(np.isnan(self.points)))

    @property
    def others(self) -> list[Dimension]:
        """What is held, or averaged over."""
        return [
            each for key, each in self._averager.grid.items() if key not in self._averager.varying
        ]
