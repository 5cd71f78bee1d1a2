import functools

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

from timsah.base.folds import Fold
from timsah.design.spec import ModelSpec
from timsah.estimators.least_squares.solution import least_squares
from timsah.matrix.passes import row_quantiles, scan
from timsah.matrix.regression import Regression
from timsah.sources import keeping
from timsah.sources.files.file_set import FileSet
from timsah.sources.opening import open_source


def huber(formula, data, k=1.345):
    """An estimator written against the core's types alone."""

    def reweighted(scale, residuals):
        weights = np.minimum(1, k * scale / np.abs(residuals.values))
        return residuals.matrix.gram(weights)

    with open_source(data).keeping() as source:
        start = least_squares(ModelSpec(formula), source)
        model, predictor = start.model, start.predictor
        for _ in range(8):
            run = functools.partial(scan, model, predictor, purpose="A Huber fit")
            scale = row_quantiles(run, lambda rows: np.abs(rows.values), [0.5])[0] / 0.6745
            gram = run(Fold(functools.partial(reweighted, scale)))
            predictor = predictor.moved_to(Regression.of(gram).coefficients())
    return predictor.coefficients.values


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x, g = random.normal(size=500), random.integers(3, size=500)
    y = x + g + random.standard_t(2, 500)
    return pl.DataFrame({"x": x, "g": np.array(list("abc"))[g], "y": y})


@pytest.fixture(scope="module")
def by_hand(table):
    x = np.column_stack([np.ones(500), table["x"], table["g"] == "b", table["g"] == "c"])
    y = table["y"].to_numpy()
    beta = np.linalg.lstsq(x, y)[0]
    for _ in range(8):
        sizes = np.abs(y - x @ beta)
        roots = np.sqrt(np.minimum(1, 1.345 * np.median(sizes) / 0.6745 / sizes))
        beta = np.linalg.lstsq(x * roots[:, None], y * roots)[0]
    return beta


def test_a_huber_loop_runs_on_any_source(table, by_hand, tmp_path):
    table.write_csv(path := tmp_path / "d.csv")
    for data in (table, path, table.lazy(), dd.from_pandas(table.to_pandas(), npartitions=3)):
        np.testing.assert_allclose(huber("y ~ x + g", data), by_hand, rtol=1e-11)


@pytest.mark.parametrize("budget", [1 << 28, 0])
def test_an_iteration_parses_a_file_once(table, by_hand, tmp_path, monkeypatch, budget):
    table.write_csv(path := tmp_path / "d.csv")
    readings, parts = [], FileSet.parts
    monkeypatch.setattr(keeping, "MEMORY_BYTES", budget)
    monkeypatch.setattr(FileSet, "parts", lambda *given: readings.append(1) or parts(*given))
    np.testing.assert_allclose(huber("y ~ x + g", path), by_hand, rtol=1e-11)
    assert len(readings) == 1
