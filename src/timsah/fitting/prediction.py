"""Predictions for new rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from timsah.arrays import Floats, Integers, Mask
from timsah.design.frame import Frame
from timsah.design.layout import ONES_COLUMN, RESPONSE_COLUMN, Layout
from timsah.design.ordering import shown
from timsah.design.recipe import like_the_fit
from timsah.errors import TimsahError, require_choice, shorten, suggest, warn
from timsah.fitting.model import Model
from timsah.fitting.placing import Placed, Placer
from timsah.fitting.solution import Solution, levels_by_group
from timsah.formula.syntax import Node
from timsah.numerics.doubled import Doubled
from timsah.sources.source import Request, Result, Source


def _null_direction(solution: Solution) -> Doubled | None:
    """A combination of columns that is within ±1 in the rows that the fit can estimate.

    Each aliased column gives one that was 0 in every fitted row. A random mix of them, each scaled
    by its rounding error, tests them all at the cost of one.
    """
    if solution.kept.all():
        return None
    elimination, aliased = (
        solution.elimination,
        np.append(~solution.kept, 0 * solution.kept[..., :1], -1),
    )
    directions = elimination.combinations
    reach = np.einsum("...jk,...k->...j", np.abs(directions.hi), elimination.lengths)
    typical = reach / np.sqrt(np.maximum(solution.gram.hi[..., -1:, -1], 1e-300))
    slack = np.maximum(typical * np.maximum(1e-10, 100 * elimination.gaps), 1e-100)
    mix = aliased * np.random.default_rng(0).uniform(1, 2, aliased.shape[-1]) / slack
    mix /= np.maximum(1, 2 * aliased.sum(axis=-1, keepdims=True))
    return Doubled.of(np.einsum("...j,...jk->...k", mix, directions.hi))


def _refuse_infinities(frame: Frame, rows: Integers) -> None:
    """An infinite predictor makes a NaN, which must not pass for a missing value."""
    for position, column in enumerate(frame.columns):
        if len(infinite := rows[np.isinf(column[rows])]):
            raise frame.infinity(position, int(infinite[0]), "or make those values missing")


@dataclass(frozen=True, eq=False)
class Predictor:
    """Predicts a batch."""

    placer: Placer
    weights: Doubled
    null: Doubled | None
    weightless: Mask | None  # absorbed levels whose rows all weighed nothing
    present: dict[str, Mask]  # which levels each group had
    unseen: str

    @classmethod
    def of(cls, model: Model, unseen: str = "error", coef: Floats | None = None) -> "Predictor":
        """For a model, or its design with other coefficients. `unseen` is "error" or "nan"."""
        require_choice("unseen", unseen, ("error", "nan"))
        placer, solution = model.placer, model.solution
        null = _null_direction(solution)
        weightless = solution.absorbed.weights.hi == 0 if solution.absorbed else None
        scaled = -solution.residual_weights
        if coef is not None:
            scaled = Doubled.of(np.append(np.ldexp(coef, -solution.units), 0))
        weights = placer.weights(scaled)
        return cls(
            placer,
            weights,
            null and placer.weights(null),
            weightless,
            levels_by_group(model.layout, model.summary),
            unseen,
        )

    def __call__(self, frame: Frame) -> tuple[Placed, Floats, int]:
        """The rows, their predictions, and how many of them the fit cannot estimate."""
        rows = self.placer.place(frame)
        values = self.placer.combine(rows, self.weights, response=False)
        if exponent := self.placer.exponents[RESPONSE_COLUMN]:
            values = np.ldexp(values, exponent)
        if self.placer.layout.recipe.formula.offsets:
            values += frame.offset
        if self.unseen == "error":
            self._refuse_unseen(rows)
        if (unknown := np.isnan(values)).any():
            _refuse_infinities(frame, np.flatnonzero(unknown & frame.keep))
            frame.keep &= ~unknown
        beyond = np.zeros(frame.size, bool)
        if self.null is not None:
            distance = np.abs(self.placer.combine(rows, self.null, response=False))
            beyond |= distance > np.ldexp(1.0, -self.placer.exponents[ONES_COLUMN])
        if self.weightless is not None:
            beyond |= self.weightless[rows.design.cells[-1]]
        for factor, present in self.present.items():
            beyond |= ~present[rows.codes[self.placer.layout.by[0]], rows.codes[factor]]
        count = int(np.count_nonzero(beyond & frame.keep))
        frame.keep &= ~beyond
        values[~frame.keep] = np.nan
        return rows, values, count

    def _refuse_unseen(self, rows: Placed) -> None:
        for factor, unseen in rows.unseen.items():
            if unseen.any():
                labels, known = rows.frame.factors[factor], self.placer.levels[factor]
                level = shown(labels.levels[int(labels.codes[unseen.argmax()])], labels.style)
                names = [shown(name, known.style) for name in known.names.head(2000)]
                raise TimsahError(
                    f"{shorten(factor)} has the level {shorten(level)!r}, which the fit never saw. "
                    f"{suggest(level, names, 'levels')} To get NaN for such rows, "
                    "pass unseen='nan'."
                )


def new_rows(layout: Layout, source: Source, more: Sequence[Node] = ()) -> tuple[Source, Request]:
    """What to read from new data: the predictors, in the kinds that they had in the fit."""
    request = layout.recipe.request(
        [*layout.recipe.parsed.inputs, *more], layout.request.derived + 2
    )
    return like_the_fit(source, request)


def warn_inestimable(count: int) -> None:
    """Explain the NaN given for rows that an aliased fit cannot estimate."""
    if count:
        warn(
            f"The prediction is NaN in {count:,} of the rows. The fit has aliased columns, and its "
            "data had no rows like these to tell their effects apart."
        )


def warning_of_inestimable(batches: Iterable[tuple[Result, int]]) -> Iterator[Result]:
    """Each batch's result, and at the end one warning for all the rows that they count."""
    total = 0
    for result, inestimable in batches:
        total += inestimable
        yield result
    warn_inestimable(total)
