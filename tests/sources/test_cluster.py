import functools
import os
import pickle

import dask.dataframe as dd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from support import FARM, REFERENCE, close, same_fit, timsah

import timsah as tm
from timsah.sources import cluster

FORMULA = "crop ~ poly(rain, 2) * soil + ns(sun, 3) + factor(dose) + I(area + 1e9) + pests"


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as workers, Client(workers) as client:
        yield client


def partitioned(table=FARM):
    return dd.from_pandas(table.to_pandas(), npartitions=7)


@pytest.mark.parametrize("options", [{"vcov": "HC3", "weights": "area"}, {"cluster": "plot"}])
def test_a_dask_table(client, options):
    fit, expected = tm.lm(FORMULA, partitioned(), **options), tm.lm(FORMULA, FARM, **options)
    same_fit(fit, expected, 1e-9)
    assert str(fit.summary()) == str(expected.summary())
    close(fit.augment(partitioned()).collect()["hat"], expected.augment()["hat"])
    close(fit.diagnose().table["statistic"], expected.diagnose().table["statistic"], 1e-6)


def test_groups_absorbing_and_descent(client):
    same_fit(tm.lm("crop ~ rain | plot", partitioned()), tm.lm("crop ~ rain | plot", FARM))
    same_fit(tm.lm("crop ~ rain", partitioned().persist()), tm.lm("crop ~ rain", FARM))
    assert tm.descend("crop ~ rain", partitioned(), method="sgd").converged
    assert tm.lm("crop ~ rain", partitioned()).plot().axes


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_are_split_among_the_workers(client, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SHARD_BYTES", 997)
    getattr(FARM, f"write_{suffix}")(path := tmp_path / f"farm.{suffix}")
    fit, expected = (
        tm.lm(FORMULA, [path, path], client=client),
        tm.lm(FORMULA, pl.concat([FARM] * 2)),
    )
    same_fit(fit, expected, 1e-9)
    close(fit.residuals(), expected.residuals(), atol=1e-9)
    same_fit(pickle.loads(pickle.dumps(fit)), fit)
    with pytest.raises(tm.TimsahError, match="infinite"):
        tm.lm("crop ~ log(dose - 5)", path, client=client)


def test_the_command_line_finds_the_scheduler(client):
    arguments = "fit", "crop ~ rain * soil", REFERENCE / "farm.csv"
    run = timsah(*arguments, "--scheduler", client.scheduler.address)
    assert run.stdout == timsah(*arguments).stdout != "", run.stderr


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    mark = tmp_path / "died"

    def die_once(part, partition_info=None):
        if partition_info["number"] == 4 and not mark.exists():
            mark.touch()
            os._exit(1)
        return part

    table = partitioned()
    fit = tm.lm("crop ~ rain * soil", table.map_partitions(die_once, meta=table._meta))
    assert mark.exists()
    same_fit(fit, tm.lm("crop ~ rain * soil", FARM))


def test_a_fit_of_files_outlives_its_client(client):
    with Client(client.scheduler.address, set_as_default=False) as second:
        fit = tm.lm("crop ~ rain", REFERENCE / "farm.csv", client=second)
    close(fit.residuals(), tm.lm("crop ~ rain", FARM).residuals())


def test_a_pass_computes_its_input_once(client, tmp_path):
    table = FARM["crop", "rain"].to_pandas()

    def read(k):
        with open(tmp_path / "log", "a") as log:
            log.write(".")
        return table[6 * k : 6 * k + 6]

    frame = dd.from_map(read, range(20), meta=table[:0])
    fit = tm.lm("crop ~ rain", frame.assign(rain=frame.rain - frame.rain.mean()))
    (tmp_path / "log").unlink()
    close(fit.residuals(), tm.lm("crop ~ rain", FARM).residuals(), atol=1e-9)
    assert (tmp_path / "log").stat().st_size <= 40


@pytest.mark.parametrize("estimator", [tm.rlm, functools.partial(tm.rq, tau=0.3001)])
def test_robust_and_quantile_fits(client, estimator):
    data = pl.concat([FARM] * 400).with_columns(pl.col("crop") + pl.int_range(pl.len()).sin())
    fit, expected = (estimator("crop ~ rain + sun + soil", d) for d in (partitioned(data), data))
    close(fit.tidy()[:, 1:3], expected.tidy()[:, 1:3], 1e-7)
