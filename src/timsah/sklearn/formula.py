"""Any of timsah's estimators, by its formula, for `cross_val_score` and `GridSearchCV`."""

# scikit-learn has no types to subclass, and calls its matrices X.
# mypy: allow-subclassing-any
# ruff: noqa: N803

import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from timsah.api.descents import descend
from timsah.api.fit import lm
from timsah.api.penalised import lasso, ridge
from timsah.api.quantile import rq
from timsah.api.robust import rlm
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing, require_choice
from timsah.design.frame import numbers_of
from timsah.design.schema import having
from timsah.expressions.evaluate import Scope
from timsah.formula import syntax
from timsah.formula.parser import parse_sides
from timsah.formula.syntax import names_in
from timsah.sources.added import Added
from timsah.sources.opening import open_source
from timsah.sources.source import Request, Source
from timsah.sources.tables import cells_of

METHODS: dict[str, Any] = {f.__name__: f for f in (lm, lasso, ridge, rlm, rq, descend)}


def _source(X: Any) -> Source:
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return open_source({f"x{j}": column for j, column in enumerate(X.T)})
    return open_source(X)


def _one_column(y: Any) -> Floats:
    if (values := np.asarray(y, float)).shape[1:] not in ((), (1,)):
        raise TimsahError(f"y has the shape {values.shape}. Give one column.")
    return values.ravel()


def _column(source: Source, name: str) -> Floats:
    source = having(source, [name], "X")
    node, request = syntax.name(name), Request(source.survey([name], ()))
    parts = source.map(lambda batch: numbers_of(Scope(batch, {}), node, "The response"), request)
    return np.concatenate(list(parts))


def _with_response(source: Source, name: str, y: Floats) -> Source:
    if name not in source.names:
        return Added(source, {name: cells_of(name, y)})
    own = _column(source, name)
    if len(own) != len(y) or not np.allclose(own, y, atol=0, equal_nan=True):
        raise TimsahError(
            f"X has a column {name!r} that differs from y. Give y that column untouched, since "
            "the formula does the transforming."
        )
    return source


class FormulaRegressor(RegressorMixin, BaseEstimator):
    """`method` names the estimator, and `options` are its own, which a search can set.

    X is a table, or an array whose columns are x0, x1 and so on. y, if given, is the column that
    the response is made of, and predictions are on its scale: for `log(price) ~ area`, both are
    prices. After fitting, `fit_` is timsah's own result.
    """

    def __init__(self, formula: str, method: str = "lm", **options: Any) -> None:
        self.formula, self.method, self.options = formula, method, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options that were given, beside the formula and the method."""
        return {"formula": self.formula, "method": self.method, **self.options}

    def set_params(self, **params: Any) -> Self:
        """Any option may be set, given before or not. `fit` checks it against the method."""
        self.formula, self.method = (
            params.pop("formula", self.formula),
            params.pop("method", self.method),
        )
        self.options = self.options | params
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({given})"

    def _response(self) -> tuple[str, str]:
        """The formula, and the column that its response is made of."""
        if (left := parse_sides(self.formula)[0]) is None:
            return f"`(y)` {self.formula}", "(y)"
        if len(names := names_in(left)) != 1:
            raise TimsahError(
                f"The response is made of {listing(names)}, and y is one column. Make it one."
            )
        return self.formula, names[0]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Without y, X must have the response's column."""
        require_choice("method", self.method, METHODS)
        function, source, (formula, name) = METHODS[self.method], _source(X), self._response()
        options = {key: value for key, value in self.options.items() if key != "unseen"}
        for option in options:
            known = [*list(inspect.signature(function).parameters)[2:], "unseen"]
            require_choice(f"An option of {self.method}", option, known)
        if np.ndim(options.get("tau", 0.5)):
            raise TimsahError("scikit-learn scores one prediction for each row. Give one tau.")
        self.feature_names_in_ = np.array(source.names, object)
        self.n_features_in_ = len(source.names)
        if y is not None:
            source = _with_response(source, name, _one_column(y))
        if sample_weight is not None:
            if options.get("weights") is not None:
                raise TimsahError("Give either sample_weight or the option weights, not both.")
            options["weights"] = np.asarray(sample_weight)  # by position, as y is
        self.fit_ = function(formula, source, **options)
        return self

    def predict(self, X: Any) -> Floats:
        """On the scale of y."""
        check_is_fitted(self)
        if isinstance(X, np.ndarray) and X.shape[1:] != (self.n_features_in_,):
            raise TimsahError(f"X has the shape {X.shape}. Give {self.n_features_in_} columns.")
        unseen = self.options.get("unseen", "error")
        return np.asarray(self.fit_.predict(_source(X), scale="response", unseen=unseen))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R-squared, over the rows that have a prediction if `unseen="nan"` allows others.

        Without y, X must have the response's column.
        """
        truth = _column(_source(X), self._response()[1]) if y is None else _one_column(y)
        found = self.predict(X)
        if self.options.get("unseen") == "nan":
            known = ~np.isnan(found)
            sample_weight = None if sample_weight is None else np.asarray(sample_weight)[known]
            truth, found = truth[known], found[known]
        return float(r2_score(truth, found, sample_weight=sample_weight))
