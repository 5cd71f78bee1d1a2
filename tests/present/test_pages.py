"""The two pages, in a real browser where there is one."""

import shlex
import string

import nbclient
import nbformat
import numpy as np
import polars as pl
import pytest
from support import FARM, REFERENCE, ROOT, timsah

import timsah as tm
from timsah.present.sentences import Target, sentences
from timsah.present.wording import LANGUAGES, words_in

ODD = ["<img src=x>", "</script>"]


@pytest.mark.parametrize("make", [tm.lm, tm.descend])
def test_odd_names_show_as_typed(visit, make):
    data = FARM.select(
        "crop", pl.col("rain").alias("<b>$x$"), g=pl.col("soil").replace(["clay", "sand"], ODD)
    )
    page = visit(make("crop ~ 0 + .", data), title=ODD[0])
    text = page.inner_text("main")
    assert all(name in text for name in [*ODD, "<b>$x$"])
    assert page.locator("img").count() == 0
    if make is tm.lm:
        assert {*ODD, "<b>$x$"} <= set(page.locator("svg text").all_text_contents())
        assert all(f.get_attribute("aria-label") for f in page.locator("figure").all())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("crop ~ 1", {}),
        ("crop ~ rain + I(2 * rain) + offset(sun)", {"vcov": "HC3"}),
        ("crop ~ rain | plot", {"cluster": "plot"}),
        ("I(2 * dose) ~ dose", {}),
    ],
)
def test_unusual_fits_have_a_report(formula, options, tmp_path):
    fit = tm.lm(formula, FARM, **options)
    fit.save(tmp_path / "fit.json")
    for each in (fit, tm.load(tmp_path / "fit.json")):
        each.report(tmp_path / "page.html", lang="tr")
        text = (tmp_path / "page.html").read_text("utf-8")
        assert "Uyum iyiliği" in text
        assert ">nan<" not in text.lower()


def test_the_command_on_the_page_reproduces_the_fit(visit):
    fit = tm.lm(
        "crop ~ rain", tm.read(REFERENCE / "farm.csv", sep=","), subset="soil != 'clay'", vcov="HC1"
    )
    command = shlex.split(visit(fit).inner_text("#command"))
    assert timsah(*command[1:]).stdout == f"{fit.summary()}\n"


def said(formula, data=FARM):
    fit = tm.lm(formula, data)
    return sentences(fit._model, np.array([*fit.coef.values()]), Target(), words_in("en"), fit.coef)


def test_sentences_are_right_for_logs_factors_and_interactions():
    x, g = np.arange(1.0, 9), np.arange(8) % 2
    data = {"y": x**2 * 1.5**g, "z": 3 * x - 2 * x * g + g, "x": x, "g": np.array(["a", "b"])[g]}
    assert list(said("log10(y) ~ log2(x) + g", data).values())[1:] == [
        "In rows where x is 10% higher, y is typically 21% higher.",
        "In rows where g is b rather than a, y is typically 50% higher.",
    ]
    assert list(said("z ~ x * g", data).values())[1:] == [
        "In rows where x is 1 higher, z is on average 3 higher, when g is a.",
        "In rows where g is b rather than a, z is on average 1 higher, when x is 0.",
        "In rows where x is 1 higher, z is on average 3 higher when g is a, and on average 1 "
        "higher when g is b.",
    ]


@pytest.mark.parametrize(
    "right",
    ["rain + I(rain^2)", "poly(rain, 2)", "C(soil, contr.sum) * rain", "0 + soil", "rain:soil"],
)
def test_what_cannot_be_put_simply_is_left_out(right):
    assert said(f"crop ~ {right}") == {}


def test_the_languages_have_the_same_phrases_and_blanks():
    def blanks(lang):
        parse = string.Formatter().parse
        phrases = {k: v for k, v in words_in(lang).table.items() if not k.startswith("warning_")}
        return {k: {f[1] for f in parse(v)} - {None} for k, v in phrases.items()}

    assert all(blanks(lang) == blanks("en") for lang in LANGUAGES)


def test_the_example_notebook_runs_and_shows_html_and_figures(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    shown = [cell.outputs[-1].data for cell in notebook.cells if cell.cell_type == "code"]
    assert all({"text/html", "image/png"} & set(data) for data in shown)
    assert sum("image/png" in data for data in shown) == 3
