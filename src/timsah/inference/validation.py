"""Cross-validation: how well models predict rows that they were not fitted to."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from timsah.base import limits
from timsah.base.arrays import Floats, Mask
from timsah.base.errors import TimsahError, listing, warn
from timsah.base.folds import Fold, together
from timsah.design.folding import Folding, SingleRows
from timsah.design.spec import ModelSpec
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
from timsah.matrix.sufficient import are_alike
from timsah.sources.added import TRAINING, Added
from timsah.sources.columns import Numbers
from timsah.sources.source import Batch


@dataclass(frozen=True)
class Score:
    """A root mean squared error over held-out rows, with its standard error."""

    rmse: float
    se: float
    is_guessed: bool = False  # some rows had a level that no other fold had

    @classmethod
    def of_squares(cls, mse: float, se: float, unit: float, is_guessed: bool) -> "Score":
        """From a mean square and its standard error, each over the square of `unit`."""
        root = math.sqrt(mse)
        return cls(root * unit, se / (2 * root) * unit if root else math.nan, is_guessed)

    @classmethod
    def of(cls, errors: Errors, is_guessed: bool = False) -> "Score":
        """Of one fit, from the folds'."""
        mse, se = errors.mean.item(), errors.standard_error.item()
        return cls.of_squares(mse, se, errors.unit, is_guessed)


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
        training, held = split.grams()
        regression = Regression.of(training, allowed=whole.independent, tol=tol)
        guess = at_average_effects(regression, held, splits.model.coding, whole)
        is_guessed |= bool(regression.rank < whole.rank)
        weights.append(held.scaled_weight)
        squares.append([squared_error(held, guess or regression.coefficients())])
    return Errors(np.array(weights), np.array(squares), whole.gram.scaling.mean_unit), is_guessed


def least_squares_score(splits: Splits, tol: float) -> Score:
    """It reads no rows."""
    return Score.of(*_least_squares_errors(splits, tol, Regression.of(splits.model.gram, tol=tol)))


def _left_out(leverage: Leverage, residuals: Residuals) -> tuple[Moments, list[int]]:
    room = 1 - leverage(residuals)
    pinned = np.flatnonzero(room == 0) + residuals.frame.scope.batch.first_row
    errors = residuals.scaled * np.sqrt(residuals.weights)
    errors /= np.where(residuals.counted & (room > 0), room, np.nan)
    return Moments.of(Numbers(errors * errors)), pinned[: limits.FOLDS + 1].tolist()


def leave_one_out(fit: LeastSquares) -> Score:
    """A row's error is its residual over 1 - h. One of leverage 1 has to be really left out."""
    model = fit.model
    fold: Fold[Residuals, tuple[Moments, list[int]]] = Fold(
        functools.partial(_left_out, Leverage.of(fit))
    )
    squares, pinned = scan(
        model, fit.predictor, fold, "folds='loo'", replace(model.request, first_row=0)
    )
    if len(pinned) > limits.FOLDS or fit.nobs < 2:
        raise TimsahError(
            "Too many rows each determine a coefficient alone, so each would need a fit of its "
            "own. Give folds= a number, or merge the rare levels."
        )
    if pinned:
        splits = splits_of(
            model.spec, model.rows("Folds"), SingleRows(np.array(pinned)), model.schema.learnt
        )
        errors, _ = _least_squares_errors(splits, fit.tol, fit.regression)
        squares = squares.merge(Moments.of(Numbers(errors.squares[:, 0])))
    unit = fit.scaling.mean_unit * math.sqrt(fit.nobs / model.gram.scaled_weight)
    return Score.of_squares(squares.mean, np.sqrt(squares.variance / squares.n), unit, bool(pinned))


def _in_fold(folding: Folding, name: str, batch: Batch) -> Mask:
    labels = folding.labels(batch)
    return labels.lookup((labels.levels == name).to_numpy(), False)


def _training(folding: Folding, name: str, batch: Batch) -> Numbers:
    return Numbers(np.where(_in_fold(folding, name, batch), np.nan, 1.0))


def _missed(
    folding: Folding, name: str, unit: float, predictor: LinearPredictor, residuals: Residuals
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
    return np.array([weights.sum(), weights @ np.square(errors / unit)])


def refitted_score(
    splits: Splits, tol: float, refit: Callable[[LeastSquares], Coefficients]
) -> Score:
    """For an estimator that needs the rows: a fit without each fold, and one pass to score them."""
    model, folds = splits.model, []
    unit = model.gram.response_spread(centred=False) or 1.0
    spec = replace(model.spec, required=(*model.spec.required, quote(TRAINING)))
    for name in splits.names:
        hidden = {TRAINING: functools.partial(_training, splits.folding, name)}
        source = Added.computing(model.rows("Folds"), hidden, splits.request)
        start = solve(unwarned_model(spec, source, model.schema.learnt), tol)
        predictor = start.predictor.moved_to(refit(start))
        folds.append(Fold(functools.partial(_missed, splits.folding, name, unit, predictor)))
    whole = LeastSquares.of(model, tol).predictor
    found = np.array(scan(model, whole, together(*folds), "Folds", splits.request))
    return Score.of(Errors(found[:, 0], found[:, 1:], unit))


def _response_spread(model: Model) -> float:
    """A model's own sums are of the response less its offsets."""
    if model.formula.offsets:
        formula, required = model.formula, (*model.spec.required, *model.formula.variables)
        spec = replace(model.spec, formula=f"{formula.response.text} ~ 1", contrasts=())
        required += tuple(node.text for node in model.schema.parsed.groupings.values())
        source, learnt = model.rows("Cross-validation"), model.schema.learnt
        model = unwarned_model(replace(spec, required=required), source, learnt)
    return model.gram.response_spread(centred=True)


def require_same_folds(first: Splits, other: Splits) -> None:
    """Folds go by the rows' positions, so tables that are sorted differently cannot share them."""
    if first.model.formula.offsets == other.model.formula.offsets:
        a, b = (replace(s.model.stats, sums=next(iter(s)).sums) for s in (first, other))
        if not are_alike(a.response_moments(), b.response_moments()):
            raise TimsahError(
                "The models' tables have the same rows in different orders, so they cannot share "
                "folds. Fit them all on one table."
            )


def validation_table(
    names: Sequence[str], models: Sequence[Model], scores: Sequence[Score]
) -> pl.DataFrame:
    """R² is against the response's own variance, so a fit worse than the mean is negative."""
    if guessed := [name for name, score in zip(names, scores, strict=True) if score.is_guessed]:
        warn(
            f"In {listing(guessed, 3)}, the rows outside some fold leave a coefficient unknown, as "
            "when only that fold has a level. Its rows were given the term's average effect."
        )
    rmse, se = np.array([(score.rmse, score.se) for score in scores]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        share = 1 - (rmse / _response_spread(models[0])) ** 2
    return pl.DataFrame({"model": list(names), "rmse": rmse, "rmse_se": se, "r_squared": share})
