"""Two-stage least squares, as algebra on the Gram matrix of [X₁ Z X₂ y].

X₁ are the exogenous columns, Z the instruments and X₂ the endogenous columns. The first stage takes
X₂'s fit on [X₁ Z], and the second regresses y on X̂, in which that fit stands for X₂. Residuals are
y - Xβ, with X itself.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Integers, Mask
from timsah.base.errors import TimsahError, listing
from timsah.matrix.gram import X_AND_Y, Gram, Y
from timsah.matrix.model import Model
from timsah.matrix.regression import Regression
from timsah.matrix.scaling import Coefficients
from timsah.numerics.cholesky import ALIASED_GAP, HALF_DIGITS_GAP
from timsah.numerics.double_double import DoubleDouble


def _mirrored(table: DoubleDouble) -> DoubleDouble:
    return DoubleDouble(*(np.triu(part) + np.triu(part, 1).T for part in (table.hi, table.lo)))


def _squares(gram: DoubleDouble, combination: DoubleDouble) -> DoubleDouble:
    return ((gram * combination).total() * combination).total()


@dataclass(frozen=True, eq=False)
class Instrumented:
    """Columns are numbered as in the wide model, unless they are said to be X's."""

    model: Model
    first: Regression  # of everything on [X₁ Z]
    aliasing: Regression  # of y on X, which tells X's own aliased columns
    excluded: Integers  # Z's columns

    @classmethod
    def of(cls, model: Model, tol: float) -> "Instrumented":
        """Refuses instruments that cannot tell the endogenous columns apart."""
        wide, formula = model.wide, model.formula
        assert wide is not None
        start, end = (
            wide.coding.spans[t[0]].start for t in (formula.instruments, formula.endogenous)
        )
        first = Regression.of(wide.gram, allowed=np.arange(wide.gram.width) < end, tol=tol)
        found = cls(model, first, Regression.of(model.gram, tol=tol), np.arange(start, end))
        found._require_relevance()
        return found

    @property
    def wide(self) -> Model:
        """With the rows, if the model has them."""
        assert self.model.wide is not None
        return replace(self.model.wide, source=self.model.source, request=self.model.request)

    @functools.cached_property
    def places(self) -> Integers:
        """Of X's columns."""
        return self.model.coding.places_in(self.wide.coding)

    @functools.cached_property
    def endogenous(self) -> Integers:
        """The columns that are not aliased."""
        return self.places.compress((self.places > self.excluded[-1]) & self.aliasing.independent)

    @functools.cached_property
    def instruments(self) -> Integers:
        """Z's columns that are not aliased."""
        return self.excluded[self.first.independent[self.excluded]]

    def _named(self, columns: Integers) -> str:
        return listing(self.wide.names[j] for j in columns)

    def _require_relevance(self) -> None:
        wide, first, others = self.wide, self.first, "the other columns"
        others += " and the absorbed factors" * bool(wide.formula.absorbed)
        for term in wide.formula.instruments:
            if not first.independent[span := np.array(wide.coding.spans[term])].any():
                raise TimsahError(
                    f"The instrument {self._named(span)} is explained entirely by {others}, so it "
                    "tells nothing more. Remove it, or choose another."
                )
        if not len(self.endogenous):
            raise TimsahError(f"The endogenous terms are explained by {others}. Remove those.")
        if len(self.instruments) < len(self.endogenous):
            raise TimsahError(
                f"There are fewer instruments ({self._named(self.instruments)}) than endogenous "
                f"columns ({self._named(self.endogenous)}). Give at least one for each."
            )
        second = self.second
        if (self.aliasing.independent & ~second.independent).any():
            raise TimsahError(
                f"Given {others}, the instruments do not move {self._named(self.endogenous)}, or "
                "not each by itself, so there is no estimate. Choose other instruments."
            )
        if (lost := second.independent & (second.gaps < HALF_DIGITS_GAP)).any() or (
            first.independent & (first.gaps < HALF_DIGITS_GAP) & (first.gaps > ALIASED_GAP)
        ).any():
            raise TimsahError(
                f"{self._named(self.places[lost]) or 'An instrument'} is so nearly explained by "
                f"{others} that most of its digits are lost. Take any large offset out of it, as "
                "in I(t - 1.7e9)."
            )

    def residual_of(self, column: int) -> DoubleDouble:
        """The combination that is an endogenous column's residual in its first stage."""
        return self.first.factor.combinations[column]

    @functools.cached_property
    def projection(self) -> DoubleDouble:
        """A row for each of X̂'s columns: its combination of the wide ones."""
        found = DoubleDouble.of(np.eye(self.wide.gram.width)[self.places])
        own = self.places > self.excluded[-1]
        found[own] = found[own] - self.first.factor.combinations[self.places[own], :-1]
        return found

    def _projected(self) -> DoubleDouble:
        """[X̂ y 1]'s products, where y too is replaced by its fit on [X₁ Z]."""
        own = np.flatnonzero(np.append(self.places > self.excluded[-1], True))
        wide = np.append(self.places, self.wide.gram.width)[own]
        found = self.model.gram.within + DoubleDouble.zeros(1)
        block = own[:, None], own
        found[block] = found[block] - _mirrored(self.first.factor.table[wide[:, None], wide])
        return found

    def _regression(self, within: DoubleDouble) -> Regression:
        gram = replace(self.model.gram, within=within)
        return Regression.of(gram, allowed=self.aliasing.independent)

    @functools.cached_property
    def _plain(self) -> Regression:
        return self._regression(self._projected())

    @functools.cached_property
    def second(self) -> Regression:
        """Of y on X̂, with y's own entry set so that the residual sum of squares is y - Xβ's."""
        plain, within = self._plain, self._projected()
        combination = plain.coefficients().residual_combination
        squares = _squares(self.model.gram.within[X_AND_Y, X_AND_Y], combination)
        within[Y, Y] = within[Y, Y] - plain.factor.table[-1, -1] + squares
        return self._regression(within)

    def widened(self, coefficients: Coefficients) -> Coefficients:
        """With 0 for each instrument."""
        gram = self.wide.gram
        found, known = DoubleDouble.zeros(gram.width), np.ones(gram.width, bool)
        found[self.places] = coefficients.scaled
        return Coefficients(found, gram.scaling, known, coefficients.are_exact)

    def stages(self) -> Iterator[tuple[str, Coefficients, float]]:
        """Each first stage's response, coefficients and residual sum of squares, scaled."""
        first = self.first
        for j in self.endogenous:
            row = -self.residual_of(int(j))[:-1]
            coefficients = Coefficients(row, first.gram.scaling, first.independent)
            yield self.wide.names[j], coefficients, float(first.unexplained[j])

    @property
    def misfit(self) -> float:
        """What the instruments explain of y - Xβ, scaled: the numerator of Sargan's test."""
        return float(self._plain.rss)

    def with_stage_residuals(self) -> tuple[Regression, Mask]:
        """The regression of y on X and the first stages' residuals; and which columns those are."""
        gram, count, width = self.wide.gram, len(self.endogenous), len(self.places)
        rows = DoubleDouble.of(np.eye(gram.width + 2)[[*self.places, *self.endogenous, -2, -1]])
        rows[width : width + count, :-1] = self.first.factor.combinations[self.endogenous]
        chosen: Gram = gram.select([*self.places, *self.endogenous])
        within = rows @ (rows @ gram.within).T
        return Regression.of(replace(chosen, within=within)), np.arange(width + count) >= width
