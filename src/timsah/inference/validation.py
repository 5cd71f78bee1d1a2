"""Cross-validation: how well models predict rows that they were not fitted to."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from timsah.base import limits
from timsah.base.arrays import Floats, Mask
from timsah.base.errors import TimsahError, listing, warn
from timsah.base.folds import Fold, together
from timsah.design.folding import Folding, SingleRows
from timsah.design.schema import ModelSpec
from timsah.estimators.least_squares.solution import LeastSquares, solve
from timsah.estimators.penalised.tuning import Errors
from timsah.expressions.learners import Moments
from timsah.formula.syntax import quote
from timsah.inference.influence import Leverage
from timsah.matrix.held_out import at_average_effects, squared_error
from timsah.matrix.model import Model, unwarned_model
from timsah.matrix.passes import scan
from timsah.matrix.predictor import LinearPredictor, Residuals
from timsah.matrix.regression import Regression
from timsah.matrix.scaling import Coefficients
from timsah.matrix.splits import Splits, splits_of
from timsah.sources.added import TRAINING, Added
from timsah.sources.columns import Numbers
from timsah.sources.source import Batch


@dataclass(frozen=True)
class Score:
    """A mean squared error over held-out rows, with its standard error."""

    mse: float
    se: float
    is_guessed: bool = False  # some rows had a level that no other fold had

    @classmethod
    def of(cls, errors: Errors, is_guessed: bool = False) -> "Score":
        """Of one fit, from the folds'."""
        return cls(errors.mean.item(), errors.standard_error.item(), is_guessed)


def on_shared_rows(models: Sequence[Model]) -> list[ModelSpec]:
    """Specs that each leave out the rows that any of the models lacks a variable in."""
    if len(responses := dict.fromkeys(model.formula.response.text for model in models)) > 1:
        raise TimsahError(
            f"The models have different responses, {listing(responses)}, so their errors are in "
            "different units. Cross-validate each response by itself."
        )
    if len({(m.stats.rows, m.schema.parsed.weights, m.schema.parsed.subset) for m in models}) > 1:
        raise TimsahError(
            "The models differ in their data, subset or weights, so they cannot share folds. Fit "
            "them with the same."
        )
    needs = [{n.text for n in m.schema.parsed.nodes if n != m.schema.parsed.subset} for m in models]
    lacked = set[str]().union(
        *(own for own, m in zip(needs, models, strict=True) if m.stats.missing)
    )
    return [
        replace(model.spec, required=(*model.spec.required, *sorted(lacked - own)))
        for model, own in zip(models, needs, strict=True)
    ]


def _least_squares_errors(splits: Splits, tol: float, whole: Regression) -> tuple[Errors, bool]:
    weights, squares, is_guessed = [], [], False
    for split in splits:
        training, held = split.training, split.held_out
        regression = Regression.of(training, allowed=whole.independent, tol=tol)
        guess = at_average_effects(regression, held, splits.model.coding, whole)
        is_guessed |= bool(regression.rank < whole.rank)
        weights.append(held.weight)
        squares.append([squared_error(held, training, guess or regression.coefficients())])
    return Errors(np.array(weights), np.array(squares)), is_guessed


def least_squares_score(splits: Splits, tol: float) -> Score:
    """It reads no rows."""
    return Score.of(*_least_squares_errors(splits, tol, Regression.of(splits.model.gram, tol=tol)))


def _left_out(leverage: Leverage, unit: float, residuals: Residuals) -> tuple[Moments, list[int]]:
    room = 1 - leverage(residuals)
    pinned = np.flatnonzero(room == 0) + residuals.frame.scope.batch.first_row
    errors = residuals.weighted / np.where(residuals.counted & (room > 0), room * unit, np.nan)
    return Moments.of(Numbers(errors * errors)), pinned[: limits.FOLDS + 1].tolist()


def leave_one_out(fit: LeastSquares) -> Score:
    """A row's error is its residual over 1 - h. One of leverage 1 has to be really left out."""
    model, unit = fit.model, fit.model.gram.response_spread(centred=False) or 1.0
    fold: Fold[Residuals, tuple[Moments, list[int]]] = Fold(
        functools.partial(_left_out, Leverage.of(fit), unit)
    )
    squares, pinned = scan(
        model, fit.predictor, fold, "folds='loo'", replace(model.request, first_row=0)
    )
    if len(pinned) > limits.FOLDS or fit.nobs < 2:
        raise TimsahError(
            "Too many rows each determine a coefficient alone, so each would need a fit of its "
            "own. Give folds a number, or merge the rare levels."
        )
    if pinned:
        splits = splits_of(
            model.spec, model.rows("Folds"), SingleRows(np.array(pinned)), model.schema.learnt
        )
        errors, _ = _least_squares_errors(splits, fit.tol, fit.regression)
        squares = squares.merge(Moments.of(Numbers(errors.squares[:, 0] / unit**2)))
    scale = unit**2 / model.mean_weight
    return Score(squares.mean * scale, np.sqrt(squares.variance / squares.n) * scale, bool(pinned))


def _in_fold(folding: Folding, name: str, batch: Batch) -> Mask:
    labels = folding.labels(batch)
    return labels.lookup((labels.levels == name).to_numpy(), False)


def _training(folding: Folding, name: str, batch: Batch) -> Numbers:
    return Numbers(np.where(_in_fold(folding, name, batch), np.nan, 1.0))


def _missed(
    folding: Folding, name: str, predictor: LinearPredictor, residuals: Residuals
) -> Floats:
    frame = residuals.frame
    frame = frame.without(~residuals.counted | ~_in_fold(folding, name, frame.scope.batch))
    errors = (frame.response + frame.offset - predictor.predict(frame, "nan").values)[frame.keep]
    if np.isnan(errors).any():
        raise TimsahError(
            f"Only fold {name} has some level, so a robust or quantile fit to the other folds "
            "cannot predict its rows. Merge the rare levels."
        )
    weights = np.broadcast_to(residuals.weights, frame.size)[frame.keep]
    return np.array([weights.sum(), weights @ np.square(errors)])


def refitted_score(
    splits: Splits, tol: float, refit: Callable[[LeastSquares], Coefficients]
) -> Score:
    """For an estimator that needs the rows: a fit without each fold, and one pass to score them."""
    model, folds = splits.model, []
    spec = replace(model.spec, required=(*model.spec.required, quote(TRAINING)))
    for name in splits.names:
        hidden = {TRAINING: functools.partial(_training, splits.folding, name)}
        source = Added.computing(model.rows("Folds"), hidden, splits.request)
        start = solve(unwarned_model(spec, source, model.schema.learnt), tol)
        predictor = start.predictor.moved_to(refit(start))
        folds.append(Fold(functools.partial(_missed, splits.folding, name, predictor)))
    whole = LeastSquares.of(model, tol).predictor
    found = np.array(scan(model, whole, together(*folds), "Folds", splits.request))
    return Score.of(Errors(found[:, 0], found[:, 1:]))


def validation_table(
    names: Sequence[str], models: Sequence[Model], scores: Sequence[Score]
) -> pl.DataFrame:
    """R² is against the response's own variance, so a fit worse than the mean is negative."""
    if guessed := [name for name, score in zip(names, scores, strict=True) if score.is_guessed]:
        warn(
            f"In {listing(guessed, 3)}, the rows outside some fold leave a coefficient unknown, as "
            "when only that fold has a level. Its rows were given the term's average effect."
        )
    mse, se = np.array([(score.mse, score.se) for score in scores]).T
    spreads = np.array([model.gram.response_spread(centred=True) for model in models])
    with np.errstate(divide="ignore", invalid="ignore"):
        rmse = np.sqrt(mse)
        columns = {"rmse": rmse, "rmse_se": se / (2 * rmse), "r_squared": 1 - (rmse / spreads) ** 2}
    return pl.DataFrame({"model": list(names), **columns})
