"""Limits, and unusual processes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import FARM, REFERENCE, ROOT, close, timsah

import timsah as tm
from timsah.base import cache

ALLIGATORS = ROOT / "examples" / "timsah.csv"
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    run = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=200
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


@posix
def test_refusals_are_short_under_a_cap_on_memory_and_time(tmp_path):
    (tmp_path / "line.csv").write_bytes(b"y,x0\n1," + b"9" * (17 << 20))
    script = """
import resource, sys, numpy as np, timsah as tm
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30,) * 2)
column = np.random.default_rng(0).normal(size=1_000_000)
table = {"y": column, **{f"x{k}": column for k in range(60)}}
for right, data in [
    *((right, table) for right in [
        "(" * 20_000 + "x0" + ")" * 20_000, "-" * 20_000 + "x0", "x0" + " + x1" * 100_000, ".^40",
        "poly(x0, 1e9)", "bs(x0, df = 1e9)", "cut(x0, 1e9)", "I(x0 %in% 1:1e12)", "factor(x0)",
        "poly(x0, 50):poly(x1, 50):poly(x2, 50)", "0" + " + .^2 - .^2" * 9000,
    ]),
    ("x0", sys.argv[1]),
]:
    try:
        tm.lm("y ~ " + right, data)
    except tm.TimsahError as error:
        print(len(str(error)))
"""
    lengths = list(map(int, python(script, tmp_path / "line.csv", POLARS_MAX_THREADS="2").split()))
    assert len(lengths) == 12
    assert max(lengths) < 400


def test_three_thousand_terms():
    x = np.random.default_rng(0).normal(size=(3000, 3010))
    data = {f"x{k}": column for k, column in enumerate(x)}
    fit = tm.lm(
        "y ~ " + " + ".join(data), data | {"y": x[7] - 2 * x[2999] + np.arange(3010) % 2 / 1e5}
    )
    close([fit.coef[name] for name in ("x0", "x7", "x2999")], [0, 1, -2], atol=1e-3)


def test_fits_from_several_threads():
    formulas = ["crop ~ poly(rain, 2) * soil", "crop ~ sun | plot", "crop ~ pests"] * 8
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda f: str(tm.lm(f, REFERENCE / "farm.csv").summary()), formulas))
    assert found == [str(tm.lm(f, REFERENCE / "farm.csv").summary()) for f in formulas[:3]] * 8


@posix
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_fits_in_child_processes(method, tmp_path):
    FARM.write_parquet(tmp_path / "farm.parquet")
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, polars as pl, timsah as tm
def fit(data):
    return tm.lm("crop ~ rain + soil + pests", data).tidy().rows()
if __name__ == "__main__":
    small = pl.read_parquet({str(tmp_path / "farm.parquet")!r})
    files = {list(map(str, [tmp_path / "farm.parquet", REFERENCE / "farm.csv"]))}
    each = [pl.concat([small] * 3000), *files]
    here = list(map(fit, each))
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        print(pool.map(fit, each) == here)
""")
    run = subprocess.run(
        [sys.executable, tmp_path / "job.py"], capture_output=True, text=True, timeout=200
    )
    assert run.stdout == "True\n", run.stderr


@posix
def test_an_install_with_nowhere_to_cache(tmp_path):
    """A file in each cache folder's place stops even root from writing there."""
    package = tmp_path / "timsah"
    shutil.copytree(Path(tm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := tmp_path / "cache").touch()
    script = """
import numpy as np, sys, timsah as tm
x = np.arange(1e6)
slope = tm.lm("y ~ x", {"x": x, "y": 2 * x + x % 2}).coef["x"]
print(tm.__file__, round(slope), "numba" in sys.modules)
"""
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert python(script, PYTHONPATH=str(tmp_path), **places).split() == [
        str(package / "__init__.py"),
        "2",
        "True",
    ]


def test_small_work_loads_nothing_heavy():
    script = """
import atexit, sys, timsah.cli
heavy = {"numpy", "polars", "scipy", "numba", "matplotlib", "pandas", "pyarrow", "dask"}
atexit.register(lambda: print("loaded", *sorted(heavy & set(sys.modules))))
timsah.cli.main()
"""
    assert python(script, "fit", "--help").endswith("loaded\n")
    assert python(script, "fit", "agirlik ~ uzunluk", ALLIGATORS).endswith(
        "loaded numpy polars scipy\n"
    )


def test_a_terminal_that_is_not_utf8():
    run = timsah("fit", "y ~ .", "-", stdin="y,ş\n1,1\n2,2.1\n3,3\n4,4\n", PYTHONIOENCODING="ascii")
    assert (run.returncode, run.stderr) == (0, "")
    assert "0 '***' 0.001" in run.stdout


@posix
def test_a_closed_pipe(tmp_path):
    tm.lm("agirlik ~ uzunluk", ALLIGATORS).save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text("uzunluk\n" + "4\n" * 100_000)
    pipeline = f"'{sys.executable}' -m timsah predict model.json new.csv | head -n 1"
    run = subprocess.run(pipeline, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("fit\n", "")


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_leaves_no_temporary_file(stop, tmp_path):
    command = [sys.executable, "-m", "timsah", "fit", "y ~ x", "-"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes, **restore
    ) as run:
        while run.poll() is None and not list(tmp_path.glob("timsah-*")):
            time.sleep(0.05)
        time.sleep(0.2)
        run.send_signal(stop)
        assert run.wait(30) != 0
        assert b"Traceback" not in run.stderr.read()
    assert not list(tmp_path.iterdir())


@posix
def test_nothing_hangs_in_a_fork(tmp_path):
    script = """
import multiprocessing, sys, polars as pl, timsah as tm
table = pl.read_csv(sys.argv[1], null_values="NA")
fit = tm.lm("crop ~ rain + soil", sys.argv[1])
def work(_):
    fit.report(sys.argv[2])
    return str(fit.summary()), tm.lm_by("crop ~ rain", table, "soil").tidy().rows()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [0]) == [work(0)])
"""
    assert python(script, REFERENCE / "farm.csv", tmp_path / "r.html") == "True\n"


@pytest.mark.parametrize("trouble", ["damaged", "disabled"])
def test_the_compile_cache_costs_only_time(trouble, tmp_path):
    script = """
import numpy as np, timsah as tm
x = np.arange(1e6)
print(round(tm.lm("y ~ x", {"x": x, "y": 2 * x + x % 7 * 1e3}).coef["x"]))
"""
    settings = {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NUMBA_DISABLE_JIT": str(int(trouble != "damaged")),
    }
    if trouble == "damaged":
        python(script, **settings)
        assert [os.truncate(path, 50) for path in tmp_path.glob("*/*")]
    assert python(script, **settings) == "2\n"


@posix
def test_the_cache_is_private_and_spares_loading_numba(tmp_path):
    script = """
import numpy as np, sys, timsah as tm
x = np.arange(1e6)
p = tm.lm("y ~ x", {"x": x, "y": x % 7}).tidy()["p_value"][1]
import scipy.special, scipy.stats
scipy.special.seterr(all="ignore")
print("numba" in sys.modules, 0 < p < 1, scipy.stats.t.cdf(0, 3))
"""
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)) == "True True 0.5\n"
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)) == "False True 0.5\n"
    for path in tmp_path.rglob("*"):
        assert not path.stat().st_mode & 0o077
        path.chmod(0o777)
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)) == "True True 0.5\n"


LARGE_FIT = """
import numpy as np, sys, timsah as tm
{}
x = np.arange(1e6)
print(round(tm.lm("y ~ x", {{"x": x, "y": 2 * x + x % 2}}).coef["x"]))
"""


def test_a_fit_finishes_where_numba_cannot_be_imported(tmp_path):
    script = LARGE_FIT.format("sys.modules['numba'] = None")
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)) == "2\n"


def test_code_that_was_upgraded_while_it_ran_is_not_cached(tmp_path):
    shutil.copytree(Path(tm.__file__).parent, tmp_path / "timsah")
    upgrade = "from timsah.numerics import products; open(products.__file__, 'a').write('#')"
    places = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python(LARGE_FIT.format(upgrade), **places) == "2\n"
    assert [path.name.split("-")[0] for path in tmp_path.glob("cache/*/*")] == ["grammar"]


def test_the_cache_needs_a_home_and_keeps_only_its_newest_entries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "~")
    cache.write("a", b"")
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_ENTRIES", 2)
    for age, name in enumerate("abc"):
        cache.write(name, b"")
        os.utime(next(tmp_path.glob(f"*/{name}")), (age, age))
    assert sorted(cache.names()) == ["b", "c"]


@posix
def test_a_closed_standard_error_spoils_nothing():
    script = '"$0" -m timsah fit "agirlik ~ uzunluk" "$1" --json 2>&-'
    output = subprocess.check_output(["sh", "-c", script, sys.executable, ALLIGATORS])
    assert output.startswith(b"{")


def test_extensions_at_once_lose_no_rows(tmp_path):
    tm.lm("agirlik ~ uzunluk", ALLIGATORS).save(model := tmp_path / "m.json")
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: timsah("extend", model, ALLIGATORS), range(3)))
    assert [run.returncode for run in runs] == [0] * 3
    assert tm.load(model).glance()["nobs"][0] == 60
    assert list(tmp_path.iterdir()) == [model]


def test_reports_on_threads_agree_and_hold_no_absolute_path(tmp_path):
    fit, pages = tm.lm("agirlik ~ uzunluk", ALLIGATORS), [tmp_path / f"{k}.html" for k in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fit.report, pages))
    assert len({page.read_text("utf-8").count("<text") for page in pages}) == 1
    assert str(ROOT) not in pages[0].read_text("utf-8")


def test_reading_changes_no_global_setting():
    script = "import csv, sys, timsah as tm; a = csv.field_size_limit(); "
    script += "tm.read(sys.argv[1]).collect(); print(a == csv.field_size_limit())"
    assert python(script, ALLIGATORS) == "True\n"
