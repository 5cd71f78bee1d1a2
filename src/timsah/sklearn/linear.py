"""A drop-in for scikit-learn's `LinearRegression`."""

# scikit-learn has no types to subclass, and calls its matrices X.
# mypy: allow-subclassing-any
# ruff: noqa: N803, N806

import re
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from timsah.api.fit import tolerance, with_errors
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, require_count
from timsah.design.layout import RESPONSE, Layout, lay_out
from timsah.design.schema import bind
from timsah.design.spec import ModelSpec
from timsah.estimators.least_squares.refitting import extended
from timsah.estimators.least_squares.solution import LeastSquares, solve
from timsah.formula.syntax import quote
from timsah.matrix.model import Model
from timsah.matrix.sufficient import summarise
from timsah.present.text.printout import Printout
from timsah.sklearn.sparse import SparseSource
from timsah.sources.memory import MemorySource


def _shortest(fit: LeastSquares) -> Floats:
    """Of all the coefficients that fit equally well, those whose slopes are least in norm."""
    coef, first = np.nan_to_num(fit.coefficients.values), int(fit.model.formula.intercept)
    if fit.regression.independent.all():
        return coef
    idle = fit.regression.null_space
    idle /= np.abs(idle[first:]).max(axis=0)
    return np.asarray(coef - idle @ np.linalg.lstsq(idle[first:], coef[first:])[0])


class LinearRegression(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Least squares with scikit-learn's interface, `partial_fit`, and R's summary.

    After fitting, it has `coef_`, `intercept_`, `rank_`, and in `fits_` a `timsah.Fit` for each
    target. `tol` is that of `timsah.lm`. `copy_X` and `n_jobs` are accepted and have no effect,
    and `positive=True` is refused.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.copy_X, self.tol = fit_intercept, copy_X, tol
        self.n_jobs, self.positive = n_jobs, positive

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _table(
        self, X: Any, y: Any, weights: Any, *, reset: bool
    ) -> tuple[MemorySource, list[str], list[str], str]:
        """Views of the columns, and the names of the features, the targets and the weights."""
        if self.positive:
            raise TimsahError(
                "positive=True is not supported. Use scikit-learn's own estimator for it."
            )
        # The fit itself finds what is not finite, which spares a pass over X.
        X, y = validate_data(
            self,
            X,
            y,
            reset=reset,
            multi_output=True,
            y_numeric=True,
            accept_sparse="csr",
            ensure_all_finite=False,
        )
        X = X.astype(np.uint8) if X.dtype == bool else X  # one column each, as in scikit-learn
        if reset:  # shares that add up to 1 do so only to their own type's precision
            self._rounding = 8 * float(np.finfo(X.dtype).eps) if X.dtype in ("f2", "f4") else 0.0
        features = list(getattr(self, "feature_names_in_", (f"x{j}" for j in range(X.shape[1]))))
        features = [f"x{j}_" if name in ("", ".") else name for j, name in enumerate(features)]
        mark = ""  # keeps our own names apart from the features'
        while any(re.fullmatch(f"(w|y[0-9]*){mark}", name) for name in features):
            mark += "_"
        targets = [f"y{k if y.ndim > 1 else ''}{mark}" for k in range(y.size // len(y))]
        columns = dict(zip(targets, y.reshape(len(y), -1).T, strict=True))
        if weights is None or np.isscalar(weights):
            weights = np.broadcast_to(1.0 if weights is None else weights, len(y))
        else:
            weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
        if weights.shape != (len(y),):
            raise TimsahError(
                f"sample_weight has shape {weights.shape}. Give one for each of {len(y)} rows."
            )
        columns[f"w{mark}"], self._flat = weights, y.ndim == 1
        source: MemorySource
        if issparse(X):
            source = SparseSource(X, features, columns)
        else:
            columns |= zip(features, X.T, strict=True)
            source = MemorySource(columns, columns.__getitem__, len(y))
        source.steady = True  # it is not read after this call
        return source, features, targets, f"w{mark}"

    def _keep(self, fits: list[LeastSquares]) -> Self:
        self.fits_ = [with_errors(fit.on(None)) for fit in fits]
        coef, first = np.array([_shortest(fit) for fit in fits]), int(self.fit_intercept)
        self.coef_ = coef[0, first:] if self._flat else coef[:, first:]
        self.intercept_ = 0.0 if not first else coef[0, 0] if self._flat else coef[:, 0]
        self.rank_ = int(fits[0].rank) - first
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit every target, in one pass over X."""
        source, features, targets, weights = self._table(X, y, sample_weight, reset=True)
        start = "" if self.fit_intercept else "0 + "

        def layout_of(target: str, columns: list[str]) -> Layout:
            formula = f"{target} ~ {start}{' + '.join(map(quote, columns))}"
            spec = ModelSpec(formula, None if sample_weight is None else weights)
            return lay_out(bind(spec, source)[0])

        joint = layout_of(targets[0], features + targets[1:])
        stats = (
            source.summarise(joint, targets, weights)
            if isinstance(source, SparseSource)
            else summarise(joint, source)
        )
        if stats.missing:
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
        if not stats.nobs:
            raise TimsahError("Every sample weight is zero. At least one must be positive.")
        fits, tol = [], self._rounding if self.tol is None else tolerance(self.tol)
        for k, target in enumerate(targets):
            layout, response = layout_of(target, features), ((target, 0),) if k else RESPONSE
            fits.append(
                solve(Model.of(layout, stats.restricted(joint, layout, response), source), tol)
            )
        return self._keep(fits)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is the fit of all the rows so far."""
        if not hasattr(self, "fits_"):
            return self.fit(X, y, sample_weight)
        source, _, targets, weights = self._table(X, y, sample_weight, reset=False)
        assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
        if len(targets) != len(self.fits_):
            raise TimsahError(
                f"y has {len(targets)} targets, but earlier rows had {len(self.fits_)}."
            )
        fits = []
        for fit in self.fits_:
            old = fit._fit
            if sample_weight is not None:  # the earlier rows weighed 1 if they had no weights
                layout = lay_out(bind(replace(old.model.spec, weights=weights), source)[0])
                old = replace(old, model=Model.of(layout, old.model.stats))
            fits.append(extended(old, source))
        return self._keep(fits)

    def predict(self, X: Any) -> Floats:
        """The predictions."""
        check_is_fitted(self)
        return np.asarray(
            validate_data(self, X, reset=False, accept_sparse=["csr", "csc", "coo"]) @ self.coef_.T
            + self.intercept_
        )

    def summary(self, target: int = 0) -> Printout:
        """R's summary for a target, without the residuals, since no rows are kept."""
        check_is_fitted(self)
        require_count("target", target, 0)
        if target >= len(self.fits_):
            raise TimsahError(f"target counts from 0, and there are {len(self.fits_)}.")
        return self.fits_[target].summary()
