"""Any of timsah's estimators, by its formula, for `cross_val_score` and `GridSearchCV`."""

# scikit-learn has no types to subclass, and calls its matrices X.
# mypy: allow-subclassing-any
# ruff: noqa: N803

import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from timsah.api.descents import descend
from timsah.api.fit import lm
from timsah.api.penalised import lasso, ridge
from timsah.api.quantile import rq
from timsah.api.robust import rlm
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing, require_choice
from timsah.formula.parser import parse_sides
from timsah.formula.syntax import names_in
from timsah.sources.added import Added
from timsah.sources.opening import open_source
from timsah.sources.source import Source
from timsah.sources.tables import cells_of

METHODS: dict[str, Any] = {f.__name__: f for f in (lm, lasso, ridge, rlm, rq, descend)}


def _source(X: Any) -> Source:
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return open_source({f"x{j}": column for j, column in enumerate(X.T)})
    return open_source(X)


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
        for option in self.options:
            require_choice(
                f"An option of {self.method}",
                option,
                list(inspect.signature(function).parameters)[2:],
            )
        self.feature_names_in_, self.n_features_in_ = (
            np.array(source.names, object),
            len(source.names),
        )
        if y is not None:
            values = np.asarray(y, float).reshape(len(y))
            if name in source.names and not np.allclose(self._own(X, name), values, equal_nan=True):
                raise TimsahError(
                    f"X has a column {name!r} that differs from y. Give y that column untouched, "
                    "since the formula does the transforming."
                )
            source = (
                source if name in source.names else Added(source, {name: cells_of(name, values)})
            )
        if sample_weight is not None and "weights" in self.options:
            raise TimsahError("Give either sample_weight or the option weights, not both.")
        self.fit_ = function(formula, source, **{"weights": sample_weight} | self.options)
        return self

    @staticmethod
    def _own(X: Any, name: str) -> Floats:
        return np.asarray(X[:, int(name[1:])] if isinstance(X, np.ndarray) else X[name], float)

    def predict(self, X: Any) -> Floats:
        """On the scale of y."""
        check_is_fitted(self)
        return np.asarray(self.fit_.predict(_source(X), scale="response"))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R-squared. Without y, X must have the response's column."""
        y = self._own(X, self._response()[1]) if y is None else y
        return float(super().score(X, y, sample_weight))
