"""The fit depends on the rows, and on nothing else."""

import os
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FARM, batches_of, close, same_fit, values

import timsah as tm
from timsah.design.layout import lay_out
from timsah.design.schema import bind
from timsah.design.spec import ModelSpec
from timsah.matrix.model import Model
from timsah.matrix.sufficient import summarise
from timsah.sources.opening import open_source
from timsah.sources.threads import SETTINGS, thread_count

formulas = st.sampled_from(
    [
        "crop ~ rain + sun + pests",
        "crop ~ soil * rain + factor(dose) + fenced",
        "crop ~ poly(rain, 3) + ns(sun, 3) + ordered(year)",
        "crop ~ interaction(soil, seed) + I(rain + 1e9)",
    ]
)
weights = st.sampled_from([None, "area", "pests"])


@given(formulas, weights, st.integers(0, 2**32 - 1), st.integers(3, 130), st.integers(1, 4))
def test_row_order_batch_size_and_threads(formula, weights, seed, rows, threads):
    expected = tm.lm(formula, FARM, weights=weights)
    order = np.random.default_rng(seed).permutation(len(FARM))
    with batches_of(rows), mock.patch.dict(os.environ, TIMSAH_NUM_THREADS=str(threads)):
        fit = tm.lm(formula, FARM[order], weights=weights)
        same_fit(fit, expected)
        close(fit.residuals(), expected.residuals()[order], atol=1e-11)


@given(formulas, st.sampled_from(["to_pandas", "to_arrow", "to_dict", "lazy"]))
def test_the_kind_of_table(formula, convert):
    same_fit(tm.lm(formula, getattr(FARM, convert)()), tm.lm(formula, FARM))


@given(*[st.integers(-480, 480)] * 3, st.integers(10, 200))
def test_units(x_power, y_power, weight_power, rows):
    x, y, w = 2.0**x_power, 2.0**y_power, 4.0 ** (weight_power // 2)
    scaled = FARM.with_columns(pl.col("rain") * x, pl.col("crop") * y, pl.col("area") * w)
    expected = tm.lm("crop ~ soil + rain", FARM, weights="area")
    with batches_of(rows):
        fit = tm.lm("crop ~ soil + rain", scaled, weights="area")
    units = np.array([y, y, y, y / x])
    close(values(fit), values(expected) * units, 1e-14)
    close(fit.tidy()["statistic"], expected.tidy()["statistic"], 1e-14)
    close(fit.interval(scaled), expected.interval(FARM).to_numpy() * y, 1e-13)


@given(formulas, weights, st.integers(0, len(FARM)))
def test_merging_summaries_equals_summarising_the_whole(formula, weights, cut):
    schema, whole = bind(ModelSpec(formula, weights), open_source(FARM))
    layout = lay_out(schema)
    head, tail = (summarise(layout, open_source(part)) for part in (FARM[:cut], FARM[cut:]))
    merged, direct = (
        Model.of(layout, summary.settled(layout))
        for summary in (head.joined([head, tail]), summarise(layout, whole))
    )
    assert (merged.names, merged.stats.missing) == (direct.names, direct.stats.missing)
    lengths = np.sqrt(direct.gram.total.hi.diagonal())
    error = (merged.gram.total - direct.gram.total).hi
    assert (np.abs(error) <= 1e-28 * np.outer(lengths, lengths)).all()


@pytest.mark.parametrize("setting", SETTINGS)
def test_thread_settings_are_respected(setting):
    with mock.patch.dict(os.environ, {setting: "3"}, clear=True):
        assert thread_count() == 3


@pytest.mark.parametrize("errors", [{"vcov": "HC1"}, {"cluster": "g"}])
def test_robust_tests_and_intervals_ignore_an_offset(errors):
    steps = np.arange(50.0)
    data = {"t": steps, "g": steps % 7, "y": steps / 10 + np.random.default_rng(0).normal(size=50)}
    plain, moved = (tm.lm(f"y ~ {t}", data, **errors) for t in ("t", "I(t + 1.7e12)"))
    close(moved.interval(data)["se_fit"], plain.interval(data)["se_fit"], 1e-7)
    both = [fit.test(*(f"`{name}` = 0" for name in fit.coef)).table for fit in (plain, moved)]
    close(*both, 1e-6)
    assert tm.lm("y ~ 0", data, **errors).interval(data)["fit"].sum() == 0
