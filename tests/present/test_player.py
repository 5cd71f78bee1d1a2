"""The player, in a real browser: what it draws and writes is compared with the run."""

import math
import re
import shlex

import numpy as np
import pytest
from playwright.sync_api import expect
from support import FARM, ROOT, close

import timsah as tm
from timsah.cli.commands import app

LESSON = {"rate": 0.043, "steps": 6, "fixed": {"(Intercept)": -8.4761}}
ALLIGATORS = ROOT / "examples" / "timsah.csv"
METHODS = ["batch", "momentum", "nesterov", "adam", "conjugate", "sgd", "minibatch"]


def test_the_slider_shows_the_numbers_of_the_lesson(visit):
    page = visit(tm.descend("agirlik ~ uzunluk", tm.datasets.timsah(), **LESSON))
    page.focus("#slider")
    for slope, cost in [("2.092017", "12.719662"), ("2.908488", "1.942984")]:
        page.keyboard.press("ArrowRight")
        assert page.locator("#values td:first-of-type").all_inner_texts()[1:] == [slope, cost]
    expect(page.locator("#update")).to_contain_text("2.092017 − 0.043 × (−18.987694) = 2.908488")
    page.get_by_label("diverges").check()
    assert float(page.locator("#values td:first-of-type").last.inner_text()) > 83.5


def test_play_advances_and_pause_holds(visit):
    page = visit(tm.descend("agirlik ~ uzunluk", tm.datasets.timsah(), **LESSON), lang="tr")
    line = page.get_attribute("#line .now", "d")
    page.get_by_role("button", name="Oynat").press("Enter")
    expect(page.locator("#step")).not_to_have_text("Adım 0")
    page.get_by_role("button", name="Duraklat").press("Space")
    held = page.inner_text("#step")
    page.wait_for_timeout(800)
    assert page.inner_text("#step") == held
    assert page.get_attribute("#line .now", "d") != line


def lesson():
    return tm.descend("agirlik ~ uzunluk", ALLIGATORS, **LESSON)


def raw():
    return tm.descend("weight ~ height", tm.datasets.women(), rate=0.0001, steps=500)


def typed(text):
    return float(text.replace("\u2212", "-"))


def to_the_end(page):
    page.press("#next", "End")


def pixels(page, selector):
    found = re.findall(r"[ML](-?[\d.]+),(-?[\d.]+)", page.get_attribute(selector, "d"))
    return np.array(found, float).reshape(-1, 2)


def to_pixels(page, panel, points):
    """By the ticks, as a reader would."""
    columns = []
    for axis, values in zip("xy", np.transpose(points), strict=True):
        ticks = page.locator(f"#{panel} text.{axis}").all()
        marks = [typed(tick.text_content()) for tick in ticks]
        places = [float(tick.get_attribute(axis)) for tick in ticks]
        columns.append(np.polyval(np.polyfit(marks, places, 1), values))
    return np.column_stack(columns)


def distances(points, path):
    """Of each point from the nearest leg of a path."""
    start, move = path[:-1], np.diff(path, axis=0)
    offsets = points[:, None] - start
    shares = np.clip((offsets * move).sum(-1) / ((move**2).sum(-1) + 1e-30), 0, 1)
    return np.linalg.norm(offsets - shares[..., None] * move, axis=-1).min(axis=1)


def rerun(page, monkeypatch):
    """The descent that the command at the foot makes."""
    made, descend = [], tm.descend
    with monkeypatch.context() as patch:
        patch.setattr(tm, "descend", lambda **given: made.append(descend(**given)) or made[-1])
        app(shlex.split(page.inner_text("#command"))[1:], standalone_mode=False)
    return made[0]


def calculated(text):
    for theirs, ours in {"\u2212": "-", "×": "*", "²": "**2", "√": "sqrt"}.items():
        text = text.replace(theirs, ours)
    *_, sum_, result = text.split(" = ")
    return eval(sum_, {"sqrt": math.sqrt}), float(result)


@pytest.mark.filterwarnings("ignore::timsah.TimsahWarning")
@pytest.mark.parametrize(
    "given",
    [
        *({"method": method} for method in METHODS),
        {"rate": 0.01, "steps": 400},
        {"method": "sgd", "every_update": True, "steps": 3},
        {"cost": "absolute"},
        {"cost": "trimmed", "method": "genetic"},
        {"cost": "median", "method": "annealing"},
    ],
    ids=str,
)
def test_each_choice_draws_and_writes_the_run_of_its_command(visit, monkeypatch, given):
    page = visit(tm.descend("agirlik ~ uzunluk", ALLIGATORS, **given))
    for choice in page.locator("[name=rate]").all():
        choice.evaluate("radio => radio.click()")
        to_the_end(page)
        descent = rerun(page, monkeypatch)
        table = [typed(text) for text in page.locator("#values td:first-of-type").all_inner_texts()]
        close(table, [*descent.coef.values(), descent.path["cost"][-1]], 1e-5, 1e-6)
        path = to_pixels(page, "bowl", descent._run.positions)
        path, drawn = path[np.abs(path).max(axis=1) < 1e13], pixels(page, "#bowl .trail")
        assert distances(drawn, path).max(initial=0) < 0.5
        inside = ((path > 0) & (path < [310, 230])).all(axis=1)
        if len(drawn):
            assert distances(path[inside], drawn).max() < 0.5
        if page.is_visible("#bowl .away"):
            assert not inside[-1]
        else:
            close(pixels(page, "#bowl .now")[0], path[-1], 0, 0.3)
        if not page.is_visible("#line .away"):
            ends = np.array([[x, descent.predict({"uzunluk": [x]})[0]] for x in (3.0, 5.0)])
            assert distances(pixels(page, "#line .now"), to_pixels(page, "line", ends)).max() < 0.5
        if descent.population is not None:
            members = to_pixels(page, "bowl", descent._run.workings[-1]["members"])
            gaps = pixels(page, "#bowl .members")[:, None] - members
            assert np.abs(gaps).max(axis=-1).min(axis=1).max() < 0.3
        sums = page.locator("#update dd").all_inner_texts()
        assert sums or descent.population is not None
        for text in sums:
            close(*calculated(text), 1e-6, 1e-6)
        if sums:
            close(calculated(sums[-1])[1], table[1], 0)


def test_a_diverging_lesson_stays_in_its_figures(visit):
    page = visit(lesson())
    page.get_by_label("diverges").check()
    places = []
    for _ in range(6):
        page.click("#next")
        assert page.locator(".outside").count() == 0
        places.append(pixels(page, "#curve .now")[0, 0] - 155)
    assert (np.divide(places[1:], places[:-1]) < -1).all()


def test_labels_come_from_how_each_run_behaved(visit):
    def labels(descent):
        return visit(descent).locator("#rates .note").all_inner_texts()

    assert labels(lesson()) == ["slow", "this run, steady", "zigzag", "diverges"]
    assert "steady" not in labels(tm.descend("crop ~ rain + sun", FARM, method="momentum"))[1:]


def test_a_run_that_looks_settled_says_that_it_is_not(visit):
    assert re.match("Not converged.*badly scaled", visit(raw()).inner_text("#outcome"))


def test_a_standardised_bowl_is_round(visit):
    descent = tm.descend("weight ~ height", tm.datasets.women())
    close(*np.ptp(pixels(visit(descent), "#bowl .ring >> nth=2"), axis=0), 0.01)
    assert descent.plot().axes[1].get_aspect() == 1


def test_switching_rate_keeps_the_step_and_back_keeps_them_together(visit):
    page = visit(tm.descend("weight ~ height", tm.datasets.women(), rate=0.0001, steps=5000))
    page.fill("#slider", "190")
    step = page.inner_text("#step")
    for choice in (0, -1, 1):
        page.locator("[name=rate]").nth(choice).check()
    assert page.inner_text("#step") == step
    page.goto("about:blank")
    page.go_back()
    rate = page.inner_text("#rates label:has(:checked)").split()[0]
    expect(page.locator("#command")).to_contain_text(f"rate={float(rate)}")


def test_many_coefficients_show_fitted_against_observed(visit):
    descent = tm.descend("crop ~ rain + soil", FARM[:60])
    to_the_end(page := visit(descent))
    expected = to_pixels(page, "fitted", np.column_stack([FARM["crop"][:60], descent.fitted()]))
    close(pixels(page, "#fitted .now"), expected, 0, 0.3)


def test_on_a_phone_in_turkish(visit):
    page = visit(lesson(), lang="tr")
    box = page.locator("#line > svg").bounding_box()
    assert box["y"] + box["height"] < 640
    assert page.locator("#slider").bounding_box()["width"] > 300
    page.click("#play")
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    assert (page.inner_text("#step"), page.inner_text("#play")) == ("Adım 5", "Oynat")
    text = page.inner_text("main").replace(page.inner_text("#command"), "")
    assert not re.search("batch|Intercept", text)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_orange_text_can_be_read(visit, scheme):
    def luminance(selector, part):
        colour = page.eval_on_selector(selector, f"e => getComputedStyle(e).{part}")
        shares = np.array(re.findall(r"\d+", colour), float) / 255
        return ((shares + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05

    (page := visit(lesson())).emulate_media(color_scheme=scheme)
    ratio = luminance("#values td", "color") / luminance("body", "backgroundColor")
    assert max(ratio, 1 / ratio) > 4.5
