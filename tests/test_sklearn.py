import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from support import FARM, close

import timsah as tm
from timsah.sklearn import FormulaRegressor, LinearRegression

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(2, 1, (60, 4)), RNG.normal(size=(60, 3)), RNG.uniform(0, 2, 60)


@parametrize_with_checks([LinearRegression()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "x", [X, np.column_stack([X, X[:, 0] - X[:, 1]]), np.tile(X, 2).round().astype(int)]
)
@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :1], Y])
@pytest.mark.parametrize(("intercept", "weights"), [(True, None), (False, W), (True, W)])
def test_it_is_a_drop_in(x, y, intercept, weights):
    ours = LinearRegression(fit_intercept=intercept).fit(x, y, weights)
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(x, y, weights)
    close(ours.coef_, theirs.coef_)
    close(ours.intercept_, theirs.intercept_)
    close(ours.predict(x), theirs.predict(x))
    assert ours.rank_ == theirs.rank_


def test_partial_fit_equals_one_fit():
    model = LinearRegression().partial_fit(X[:2], Y[:2]).partial_fit(X[2:30], Y[2:30], W[2:30])
    whole = LinearRegression().fit(X, Y, np.r_[1, 1, W[2:30], np.ones(30)])
    close(model.partial_fit(X[30:], Y[30:]).coef_, whole.coef_, 1e-14)


def test_the_summary_has_the_features_names():
    table = FARM.select("rain", y="sun").to_pandas()
    summary = LinearRegression().fit(table, FARM["crop"]).summary()
    assert summary.table["term"].to_list() == ["(Intercept)", "rain", "y"]


def test_in_a_pipeline_in_a_parallel_search():
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    search = GridSearchCV(pipeline, {"linearregression__fit_intercept": [False, True]}, n_jobs=2)
    assert search.fit(X, X.sum(axis=1)).best_score_ == pytest.approx(1)


def test_a_row_major_array_is_not_copied():
    x, y = RNG.normal(size=(400_000, 10)), RNG.normal(size=400_000)
    LinearRegression().fit(x, y)
    tracemalloc.start()
    LinearRegression().fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_the_check_of_column_names():
    check_dataframe_column_names_consistency("LinearRegression", LinearRegression())


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("unit", [1, 1e100])
def test_a_sparse_pipeline_gives_the_fit_of_the_formula(unit):
    table = FARM.with_columns(FARM["rain"] * unit).to_pandas()
    columns = (OneHotEncoder(), ["soil", "plot"]), ("passthrough", ["rain"])
    pipeline = make_pipeline(
        make_column_transformer(*columns, sparse_threshold=1), LinearRegression()
    )
    pipeline.fit(table, table["crop"], linearregression__sample_weight=table["area"])
    close(
        pipeline.predict(table), tm.lm("crop ~ soil + plot + rain", table, weights="area").fitted()
    )


def test_a_formula_clones_pickles_and_is_searched():
    table = FARM.to_pandas()
    x, y = table.drop(columns="crop"), table["crop"]
    model = FormulaRegressor("log(crop) ~ rain + soil", "lasso", mix=0.5)
    search = GridSearchCV(clone(model), {"penalty": [1e-4, 10]}).fit(x, y)
    expected = tm.lasso(model.formula, FARM, mix=0.5, penalty=1e-4).predict(FARM, scale="response")
    close(pickle.loads(pickle.dumps(search.best_estimator_)).predict(x), expected)
    scores = cross_val_score(
        FormulaRegressor("~ rain"), x, y, cv=KFold(4), scoring="neg_mean_squared_error"
    )
    ours = tm.cross_validate(tm.lm("crop ~ rain", FARM), folds=np.arange(len(y)) * 4 // len(y))
    close(ours["rmse"] ** 2, [-scores.mean()])
