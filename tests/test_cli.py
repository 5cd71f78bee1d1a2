import json
import os
import subprocess
import sys

import pytest
from support import REFERENCE, ROOT

import timsah as tm

ALLIGATORS = str(ROOT / "examples" / "timsah.csv")
FARM = str(REFERENCE / "farm.csv")


def timsah(*arguments, stdin=None, **environment):
    command = [sys.executable, "-m", "timsah", *map(str, arguments)]
    return subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONIOENCODING": "utf-8"} | environment,
    )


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
    assert run.stderr == "timsah: The data has no column 'uzunlk'. Did you mean 'uzunluk'?\n"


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
