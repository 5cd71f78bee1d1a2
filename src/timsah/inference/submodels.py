"""Least squares on some of a model's columns, from its summary. Sums of squares are scaled."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.arrays import Mask
from timsah.fitting.model import Model
from timsah.formula.terms import Term
from timsah.inference.covariance import wald
from timsah.numerics.doubled import Doubled
from timsah.numerics.elimination import DOUBTFUL_GAP, Elimination, eliminate


@dataclass(frozen=True, eq=False)
class Submodel:
    """Some of a model's terms, with its intercept and absorbed factors."""

    model: Model
    terms: Sequence[Term]

    @functools.cached_property
    def _spans(self) -> dict[frozenset[str], range]:
        return {frozenset(term): span for term, span in self.model.coding.spans.items()}

    def _columns(self, terms: Sequence[Term]) -> list[int]:
        return [j for term in terms for j in self._spans[frozenset(term)]]

    @functools.cached_property
    def columns(self) -> list[int]:
        """Its columns in the whole design."""
        coding = self.model.coding
        return [*range(coding.hidden), *coding.spans.get((), ()), *self._columns(self.terms)]

    def _eliminated(self, columns: list[int], allowed: Mask | None = None) -> Elimination:
        solution, chosen = self.model.solution, np.array([*columns, self.model.coding.width])
        gram, lengths = (
            solution.within[chosen[:, None], chosen],
            solution.elimination.lengths[chosen],
        )
        return eliminate(gram, lengths, allowed=allowed, least_gap=DOUBTFUL_GAP, tol=self.model.tol)

    @functools.cached_property
    def elimination(self) -> Elimination:
        """Its factorisation."""
        if self.columns == list(range(self.model.coding.width)):
            return self.model.solution.elimination
        return self._eliminated(self.columns)

    @property
    def rank(self) -> int:
        """The parameters that it estimates."""
        absorbed = self.model.solution.absorbed
        return int(self.elimination.kept[:-1].sum()) + (absorbed.count if absorbed else 0)

    @property
    def rss(self) -> float:
        """Its residual sum of squares."""
        return float(self.elimination.pivots[-1])

    @functools.cached_property
    def _inverse(self) -> Doubled:
        return self.elimination.inverse(len(self.columns))

    def _last(self, others: list[int], own: list[int]) -> tuple[int, float]:
        found = self._eliminated(others + own)
        return int(found.kept[len(others) : -1].sum()), float(found.explained[len(others) :].sum())

    def losses(self, terms: Sequence[Term]) -> list[tuple[int, float]]:
        """The degrees of freedom and sum of squares lost by dropping each of these terms."""
        table, full_rank = self.elimination.table, self.elimination.kept[:-1].all()
        with np.errstate(divide="ignore", invalid="ignore"):
            singly = table.hi[-1, :-1] ** 2 / self.elimination.inverse_diagonal()
        place = {column: k for k, column in enumerate(self.columns)}
        found = []
        for own in (self._columns([term]) for term in terms):
            if not full_rank:  # another column may step in for the dropped ones
                found.append(
                    self._last(sorted(set(self.columns) - set(own), key=place.__getitem__), own)
                )
            elif len(own) == 1:
                found.append((1, float(singly[place[own[0]]])))
            else:
                at = np.array([place[column] for column in own])
                found.append((len(own), wald(table[-1, at], self._inverse[at[:, None], at])))
        return found

    def gains(self, terms: Sequence[Term]) -> list[tuple[int, float]]:
        """The degrees of freedom and sum of squares gained by adding each of these terms."""
        each = [self._columns([term]) for term in terms]
        singles = [own[0] for own in each if len(own) == 1]
        count = len(self.columns)
        # Left out as pivots, the single columns are all regressed on this model in one go.
        rest = self._eliminated(self.columns + singles, np.arange(count + len(singles) + 1) < count)
        new = (rest.gaps > DOUBTFUL_GAP) & (rest.pivots > (self.model.tol * rest.lengths) ** 2)
        gained = rest.table.hi[:, -1] ** 2 * new / np.where(new, rest.pivots, 1.0)
        singly = {j: (int(new[k]), float(gained[k])) for k, j in enumerate(singles, count)}
        return [singly[own[0]] if len(own) == 1 else self._last(self.columns, own) for own in each]
