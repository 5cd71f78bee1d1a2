"""Stepwise choice of terms, as R's `step` makes it, all on one summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.errors import TimsahError, listing, require_choice, warn
from timsah.design.layout import pieces_of
from timsah.estimators.least_squares.refitting import on_the_same_rows
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.formula.terms import Formula, Term, outermost
from timsah.formula.update import tidied, updated
from timsah.inference.anova import information
from timsah.inference.submodels import Submodel

DIRECTIONS = ("backward", "forward", "both")
_TIE = 1e-7  # R's own allowance, in comparing one step's criterion with the last


def _within(term: Term, terms: Sequence[Term]) -> bool:
    return set(term) in map(set, terms)


@dataclass(frozen=True, eq=False)
class _Search:
    widest: LeastSquares
    lower: Sequence[Term]
    direction: str
    penalty: float

    def _holder(self, terms: Sequence[Term]) -> LeastSquares:
        """A model that codes these terms as they would be coded alone: nearly always the widest."""
        usual = {
            frozenset(piece.term): piece.contrasted for piece in self.widest.model.layout.pieces
        }
        if (
            any(usual.values())
            or self.widest.model.layout.factors
            or not self.widest.model.formula.intercept
        ):
            pieces = pieces_of(self.widest.model.schema, terms)
            if any(piece.contrasted != usual[frozenset(piece.term)] for piece in pieces):
                return on_the_same_rows(self.widest, self.widest.model.formula.spelt_out(terms))
        return self.widest

    def _addable(self, terms: list[Term]) -> list[Term]:
        """Those that contain no term that is still left out."""
        present = set(map(frozenset, terms))
        absent = {
            frozenset(t): t for t in self.widest.model.formula.terms if frozenset(t) not in present
        }
        return [
            term
            for key, term in absent.items()
            if len(key) == 1 or not any(map(key.__gt__, absent))
        ]

    def _scores(
        self, current: Submodel, changes: list[tuple[int, float]], sign: int
    ) -> list[float]:
        df, sumsq = np.array(changes, float).reshape(-1, 2).T
        rss = np.maximum(current.regression.rss - sign * sumsq, 0.0)
        scores = information(current.fit, rss, current.regression.rank + sign * df, self.penalty)
        return list(np.where(df > 0, scores, np.inf))

    def step(self, terms: list[Term]) -> tuple[float, list[Term] | None]:
        """The score of these terms, and the best change to them if one is an improvement."""
        current = Submodel(self._holder(terms), terms)
        score = information(
            current.fit, current.regression.rss, current.regression.rank, self.penalty
        )
        if not math.isfinite(score) or current.regression.is_perfect:
            raise TimsahError("The model fits perfectly, so AIC cannot rank it. Use fewer terms.")
        changes: list[Term] = []
        scores: list[float] = []
        if self.direction != "forward":
            changes = [term for term in outermost(terms) if not _within(term, self.lower)]
            losses = current.losses(changes)
            if idle := [term for term, (df, _) in zip(changes, losses, strict=True) if not df]:
                return score, [term for term in terms if term != idle[-1]]
            scores = self._scores(current, losses, -1)
        if self.direction != "backward" and (more := self._addable(terms)):
            wider = Submodel(self._holder(tidied(terms + more)), terms)
            changes, scores = changes + more, scores + self._scores(wider, wider.gains(more), 1)
        if not scores or min(scores) >= score:
            return score, None
        best = changes[scores.index(min(scores))]
        return score, [t for t in terms if t != best] if best in terms else [*terms, best]


def _scope(formula: Formula, text: str) -> Formula:
    return updated(formula, text if not isinstance(text, str) or "~" in text else f"~ {text}")


def _widest(fit: LeastSquares, scope: str | None) -> LeastSquares:
    if scope is None:
        return fit
    upper = _scope(fit.model.formula, scope)
    if outside := [":".join(t) for t in fit.model.formula.terms if not _within(t, upper.terms)]:
        raise TimsahError(f"The scope lacks the model's {listing(outside)}. Write '~ . + more'.")
    formula = replace(fit.model.formula, variables=upper.variables).spelt_out(upper.terms)
    widest = on_the_same_rows(fit, formula)
    if lost := fit.nobs - widest.nobs:
        warn(f"{lost:,} rows lack a variable in the scope, and are left out of every model tried.")
    return widest


def stepwise(
    fit: LeastSquares, scope: str | None, lower: str | None, direction: str | None, criterion: str
) -> LeastSquares:
    """The model at which no single allowed change lowers the criterion."""
    direction = direction or ("both" if scope else "backward")
    require_choice("direction", direction, DIRECTIONS)
    require_choice("criterion", str(criterion).upper(), ("AIC", "BIC"))
    if direction == "forward" and scope is None:
        raise TimsahError("Forward steps need terms to add. Give a scope, such as '~ . + x + z'.")
    terms = list(fit.model.formula.terms)
    kept = _scope(fit.model.formula, lower).terms if lower else ()
    if outside := [":".join(term) for term in kept if not _within(term, terms)]:
        raise TimsahError(f"lower has {listing(outside)}, which the model lacks. Add it first.")
    widest = _widest(fit, None if direction == "backward" else scope)
    penalty = 2.0 if criterion.upper() == "AIC" else math.log(widest.nobs)
    search, before = _Search(widest, kept, direction, penalty), math.inf
    while True:
        score, changed = search.step(terms)
        if changed is None and widest is fit and before == math.inf:
            return fit
        if changed is None or score >= before + _TIE:
            return on_the_same_rows(widest, widest.model.formula.spelt_out(terms))
        terms, before = tidied(changed), score
