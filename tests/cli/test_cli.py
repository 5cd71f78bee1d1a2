import json

import polars as pl
import pytest
from support import REFERENCE, ROOT, close, timsah

import timsah as tm

ALLIGATORS = str(ROOT / "examples" / "timsah.csv")
FARM = str(REFERENCE / "farm.csv")


def test_fit_prints_the_summary():
    run = timsah("fit", "agirlik ~ uzunluk", ALLIGATORS)
    assert run.stdout == f"{tm.lm('agirlik ~ uzunluk', ALLIGATORS).summary()}\n"
    assert (run.returncode, run.stderr) == (0, "")


def test_json_has_null_for_nan():
    run = timsah("fit", "crop ~ rain + I(2*rain)", FARM, "--json", "--subset", "year > 2019")
    found = json.loads(run.stdout)
    assert found["formula"] == "crop ~ rain + I(2 * rain)"
    assert found["coefficients"][2]["estimate"] is None
    assert found["glance"]["nobs"] < 120


def test_bad_input_is_one_short_message():
    run = timsah("fit", "agirlik ~ uzunlk", ALLIGATORS)
    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr == f"timsah: {ALLIGATORS} has no column 'uzunlk'. Did you mean 'uzunluk'?\n"


@pytest.mark.parametrize(
    ("arguments", "words"), [(["--version"], tm.__version__), (["fit", "--help"], "Examples:")]
)
def test_help_and_version(arguments, words):
    assert words in timsah(*arguments).stdout


@pytest.mark.parametrize(("suffix", "mark"), [("png", b"PNG"), ("svg", b"<svg"), ("pdf", b"%PDF")])
def test_descend_with_a_plot(tmp_path, suffix, mark):
    options = ["--rate", 0.043, "--steps", 6, "--fixed", "(Intercept)=-8.4761", "--json"]
    plot = tmp_path / f"steps.{suffix}"
    run = timsah("descend", "agirlik ~ uzunluk", ALLIGATORS, *options, "--plot", plot)
    assert json.loads(run.stdout)["coefficients"][1]["estimate"] == pytest.approx(3.418982)
    assert mark in plot.read_bytes()


def test_analysis_flags():
    flags = "--cluster", "plot", "--level", 0.9, "--anova", "--diagnose"
    text = timsah("fit", "crop ~ rain", FARM, *flags).stdout
    assert all(w in text for w in ("clustered by plot", "95 %", "Analysis of Variance", "RESET"))
    assert list(json.loads(timsah("fit", "crop ~ rain", FARM, *flags, "--json").stdout))[3:] == [
        "anova",
        "diagnostics",
    ]


def test_a_column_is_not_taken_for_a_flag():
    run = timsah("fit", "y ~ time", "-", stdin="time,y\n1,2\ninf,3\n3,5\n")
    assert "timsah: time is infinite" in run.stderr


def test_two_outputs_need_two_names(tmp_path):
    path = tmp_path / "both.html"
    run = timsah("fit", "crop ~ rain", FARM, "--save", path, "--report", path)
    assert "--save and --report name one file" in run.stderr
    assert not path.exists()


def test_standard_input_with_reading_flags_leaves_no_file(tmp_path):
    flags = "--names", "x,y", "--decimal", ",", "--sep", "tab", "--json"
    run = timsah("fit", "y ~ x", "-", *flags, stdin="1\t2,000\n2\t4,500\n", TMPDIR=str(tmp_path))
    assert json.loads(run.stdout)["coefficients"][1]["estimate"] == 2.5
    assert not list(tmp_path.iterdir())


@pytest.fixture
def model(tmp_path):
    tm.lm("agirlik ~ uzunluk", ALLIGATORS).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_predict_keeps_ids_as_text(model, tmp_path):
    (new := tmp_path / "new.csv").write_text("id,uzunluk\n007,4\n=1+1,\n-5,3\n")
    run = timsah("predict", model, new, "--keep", "id")
    assert [line.split(",")[0] for line in run.stdout.split()] == ["id", "007", "'=1+1", "-5"]
    timsah("predict", model, new, "--interval", "prediction", "--output", tmp_path / "out.parquet")
    close(pl.read_parquet(tmp_path / "out.parquet"), tm.load(model).interval(new, "prediction"))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failed_write_leaves_the_old_output(model, tmp_path, name):
    (bad := tmp_path / "bad.csv").write_text("uzunluk\n4\nfour\n")
    (out := tmp_path / name).write_text("old")
    run = timsah("predict", model, ALLIGATORS, bad, "--output", out)
    assert run.stderr.startswith(f"timsah: {bad}, line 3")
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("old", 3)
    assert "is an input" in timsah("predict", model, bad, "--output", bad).stderr


def test_save_and_extend(tmp_path):
    timsah("fit", "agirlik ~ uzunluk", ALLIGATORS, "--save", tmp_path / "model.json")
    assert "on 28 degrees" in timsah("extend", tmp_path / "model.json", ALLIGATORS).stdout
    assert tm.load(tmp_path / "model.json").glance()["nobs"][0] == 30
