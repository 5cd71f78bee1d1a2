from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import R, batches_of, close

import timsah as tm
from timsah.design.schema import bind
from timsah.design.spec import ModelSpec
from timsah.expressions import quantiles
from timsah.expressions.ordering import dictionary_key
from timsah.expressions.vocabulary import round_to
from timsah.sources.opening import open_source

numbers = st.floats(-1e300, 1e300) | st.sampled_from([0.0, 1.0, 1 + 2**-52, 1 + 2**-40])


@given(st.lists(numbers, min_size=1, max_size=40), st.integers(0, 50))
def test_quantiles_are_exact_in_any_memory(values, room):
    with mock.patch.object(quantiles, "MOST_KEPT", room), batches_of(7):
        schema, _ = bind(ModelSpec("x ~ quantile(x)"), open_source({"x": values}))
    [found] = schema.learnt.values()
    close(found, np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), 1e-14, 1e-300)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_poly_is_orthonormal_on_many_batches(offset):
    rng = np.random.default_rng(0)
    data = {"x": offset + np.sort(rng.exponential(size=50_000)), "y": rng.normal(size=50_000)}
    with batches_of(5000):
        fit = tm.lm("y ~ poly(x, 8)", data)
    close(fit.vcov()[1:, 1:] / fit.glance()["sigma"][0] ** 2, np.eye(8), atol=1e-9)


def test_poly_refuses_a_degree_that_an_outlier_would_spoil():
    x = np.append(np.random.default_rng(1).normal(size=999), 1e6)
    data = {"x": x, "y": np.sin(x)}
    close(tm.lm("y ~ poly(x, 3)", data).coef["(Intercept)"], np.sin(x).mean(), atol=1e-6)
    with pytest.raises(tm.TimsahError, match="too unevenly for a degree above 3"):
        tm.lm("y ~ poly(x, 4)", data)


def test_levels_sort_as_in_english_r():
    assert sorted(sorted(R["sorted"]), key=dictionary_key) == R["sorted"]


def test_rounding_is_that_of_r():
    assert round_to(np.array([0.15, 0.25, 0.35, 2.675]), 1).tolist() == [0.1, 0.2, 0.3, 2.7]
