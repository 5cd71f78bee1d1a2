"""Least squares on some of a model's columns, from its Gram matrix. Sums of squares are scaled."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Mask
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.formula.terms import Term
from timsah.matrix.regression import Regression


@dataclass(frozen=True, eq=False)
class Submodel:
    """Some of a fit's terms, with its intercept and absorbed factors."""

    fit: LeastSquares
    terms: Sequence[Term]

    @functools.cached_property
    def _spans(self) -> dict[frozenset[str], range]:
        return {frozenset(term): span for term, span in self.fit.model.coding.spans.items()}

    def _columns(self, terms: Sequence[Term]) -> list[int]:
        return [j for term in terms for j in self._spans[frozenset(term)]]

    @functools.cached_property
    def columns(self) -> list[int]:
        """Its columns in the whole design."""
        coding = self.fit.model.coding
        return [*coding.spans.get((), ()), *self._columns(self.terms)]

    def _on(self, columns: list[int], allowed: Mask | None = None) -> Regression:
        return Regression.of(self.fit.model.gram.select(columns), allowed=allowed, tol=self.fit.tol)

    @functools.cached_property
    def regression(self) -> Regression:
        """On its own columns."""
        is_whole = self.columns == list(range(self.fit.model.coding.width))
        return self.fit.regression if is_whole else self._on(self.columns)

    def _last(self, others: list[int], own: list[int]) -> tuple[int, float]:
        found = self._on(others + own)
        return int(found.independent[len(others) :].sum()), float(
            found.explained[len(others) :].sum()
        )

    def losses(self, terms: Sequence[Term]) -> list[tuple[int, float]]:
        """The degrees of freedom and sum of squares lost by dropping each of these terms."""
        each = [self._columns([term]) for term in terms]
        if not self.regression.independent.all():  # another column may step in for those dropped
            return [self._last([j for j in self.columns if j not in own], own) for own in each]
        place = {column: k for k, column in enumerate(self.columns)}
        lost = self.regression.losses([[place[j] for j in own] for own in each])
        return list(zip(map(len, each), lost, strict=True))

    def gains(self, terms: Sequence[Term]) -> list[tuple[int, float]]:
        """The degrees of freedom and sum of squares gained by adding each of these terms."""
        each, count = [self._columns([term]) for term in terms], len(self.columns)
        singles = [own[0] for own in each if len(own) == 1]
        # Left out as pivots, the single columns are all regressed on this model in one go.
        rest = self._on(self.columns + singles, np.arange(count + len(singles)) < count)
        new, gained = rest.gains(self.fit.tol)
        singly = {j: (int(new[k]), float(gained[k])) for k, j in enumerate(singles, count)}
        return [singly[own[0]] if len(own) == 1 else self._last(self.columns, own) for own in each]
