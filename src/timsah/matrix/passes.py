"""`scan`: every pass over the fitted rows after the first.

It hands each batch's residuals to a fold, and checks that these are the rows that the model was
built on. The check holds for any coefficients, since the Gram matrix foretells their residual sum
of squares. Where a source might reorder its rows, their order is checked too.
"""

import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.folds import Fold, Result, merged
from timsah.design.frame import observations
from timsah.expressions.quantiles import quantiles
from timsah.matrix.model import Model
from timsah.matrix.model_matrix import ModelMatrix
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.sources.columns import Column, Numbers
from timsah.sources.fingerprint import Fingerprint
from timsah.sources.source import Batch, Request, data_changed

_SUM_ROUNDING = 1e-9  # of a sum of squares taken in plain doubles over a billion rows
_GRAM_ROUNDING = 1e-26  # of the one foretold, as a share of the terms that cancel in it
_WORKING_COLUMNS = 4  # about how many a fold makes of each batch


@dataclass(frozen=True, eq=False)
class _Witness:
    """What a pass saw."""

    rows: int
    kept: int
    squares: float
    order: Fingerprint | None

    @classmethod
    def of(cls, residuals: Residuals, notes_order: bool) -> "_Witness":
        frame, used = residuals.frame, residuals.scaled
        if (kept := int(np.count_nonzero(frame.keep))) < frame.size:
            used = np.where(frame.keep, used, 0.0)
        weighted = used if frame.weights is None else used * frame.weights
        order = Fingerprint.of(frame.response) if notes_order else None
        return cls(frame.size, kept, float(np.einsum("i,i", used, weighted)), order)

    def merge(self, later: "_Witness") -> "_Witness":
        return _Witness(*merged(tuple(vars(self).values()), tuple(vars(later).values())))

    def confirm(self, model: Model, predictor: LinearPredictor) -> None:
        stats, (squares, reach) = model.stats, model.gram.residual_squares(predictor.coefficients)
        same_rows = (self.rows, self.kept, self.order) == (stats.rows, stats.kept, stats.order)
        slack = _SUM_ROUNDING * abs(squares) + _GRAM_ROUNDING * reach
        if not (same_rows and abs(self.squares - squares) <= slack):
            raise data_changed()


def _visit(
    predictor: LinearPredictor,
    notes_order: bool,
    function: Callable[[Residuals], Result],
    batch: Batch,
) -> tuple[Result, _Witness]:
    design = predictor.design
    residuals = predictor.residuals(ModelMatrix.of(design, observations(design.layout, batch)))
    witness = _Witness.of(residuals, notes_order)
    if predictor.coefficients.are_exact:  # only a row of weight 0 can miss
        weights = residuals.frame.weights
        scaled = residuals.scaled * (0.0 if weights is None else weights == 0) + 0.0
        residuals = replace(residuals, scaled=scaled)
    return function(residuals), witness


def _merge(
    merge: Callable[[Any, Any], Any], a: tuple[Any, _Witness], b: tuple[Any, _Witness]
) -> Any:
    return merge(a[0], b[0]), a[1].merge(b[1])


def scan(
    model: Model,
    predictor: LinearPredictor,
    fold: Fold[Residuals, Result],
    purpose: str,
    request: Request | None = None,
) -> Result:
    """One pass. `purpose` names it if the rows are gone, and `request` may ask for more columns."""
    visit = functools.partial(_visit, predictor, model.stats.order is not None, fold.function)
    both: Callable[..., tuple[Result, _Witness]] = functools.partial(_merge, fold.merge)
    result: Result
    result, witness = model.rows(purpose).reduce(
        visit, both, (request or model.request).deriving(_WORKING_COLUMNS)
    )
    witness.confirm(model, predictor)
    return result


def stream(
    model: Model,
    predictor: LinearPredictor,
    function: Callable[[Residuals], Result],
    purpose: str,
    request: Request | None = None,
) -> Iterator[Result]:
    """The same pass, giving each batch's result in turn."""
    visit = functools.partial(_visit, predictor, model.stats.order is not None, function)
    seen = None
    for result, witness in model.rows(purpose).map(
        visit, (request or model.request).deriving(_WORKING_COLUMNS)
    ):
        seen = seen.merge(witness) if seen else witness
        if seen.rows > model.stats.rows:
            raise data_changed()
        yield result
    assert seen is not None
    seen.confirm(model, predictor)


def per_row(
    model: Model, predictor: LinearPredictor, function: Callable[[Residuals], Floats], purpose: str
) -> Floats:
    """One number for each input row."""
    out, start = np.empty(model.stats.rows), 0
    for part in stream(model, predictor, function, purpose):
        out[start : start + len(part)] = part
        start += len(part)
    return out


def _of_values(
    function: Callable[[Column], Any], values: Callable[[Residuals], Floats], residuals: Residuals
) -> Any:
    return function(Numbers(values(residuals)))


def row_quantiles(
    run: Callable[[Fold[Residuals, Any]], Any],
    values: Callable[[Residuals], Floats],
    probabilities: Sequence[float],
) -> Floats:
    """Exact quantiles of some value of the fitted rows. `run` makes each pass, as `scan` does."""
    learner = quantiles(probabilities)
    fold = next(learner)
    while True:
        result = run(Fold(functools.partial(_of_values, fold.function, values), fold.merge))
        try:
            fold = learner.send(result)
        except StopIteration as finished:
            return np.array(finished.value)


def drawn(residuals: Residuals, share: float) -> Integers:
    """About this share of a batch's fitted rows. The batch itself seeds the draw."""
    frame, used = residuals.frame, residuals.counted
    if share >= 1:
        return np.flatnonzero(used)
    random = np.random.default_rng(zlib.crc32(np.nan_to_num(residuals.scaled[:64]).tobytes()))
    chosen = np.sort(random.choice(frame.size, random.binomial(frame.size, share), replace=False))
    return chosen[used[chosen]]
