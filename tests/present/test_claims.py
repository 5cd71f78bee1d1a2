"""Each kind of sentence in the report, worked out again from the rows by plain NumPy."""

import datetime as dt
import html
import re

import numpy as np
import polars as pl
import pytest
from support import FARM, close

import timsah as tm

RANDOM = np.random.default_rng(3)
X, Z, W = RANDOM.uniform(1, 5, (3, 80))
G, H = RANDOM.integers(0, 2, (2, 80))
Y = 900 * np.exp(-0.2 * X - 0.5 * G - 0.4 * G * H + 0.05 * X * Z + 0.1 * RANDOM.normal(size=80))
DATA = {"y": Y, "x": X, "z": Z, "w": W, "g": np.array(["a", "b"])[G], "h": H == 1}
NUMBER = r"[0-9][0-9,]*\.?[0-9]*(?:e[+-][0-9]+)?"


@pytest.fixture
def page_of(tmp_path):
    def text(fit, **options):
        fit.report(tmp_path / "page.html", **options)
        page = re.sub(
            r"<(style|svg).*?</\1>", "", (tmp_path / "page.html").read_text("utf-8"), flags=re.S
        )
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())

    return text


def solved(columns, y, weights):
    """A function from a row's columns to its fitted value."""
    root = np.sqrt(W) if weights else np.ones(80)
    coef = np.linalg.lstsq(np.column_stack(columns(X, Z, G, H)) * root[:, None], y * root)[0]
    return lambda x=1.0, z=0.0, g=0, h=0: coef @ np.array(np.broadcast_arrays(*columns(x, z, g, h)))


def signed(page, start):
    """The amounts in the sentence that starts so, with their directions as signs."""
    sentence = re.search(re.escape(start) + r".*?\.(?= |$)", page)[0].removeprefix(start)
    found = re.findall(rf"({NUMBER})%? (higher|lower)", sentence)
    return [
        float(amount.replace(",", "")) * (1 if way == "higher" else -1) for amount, way in found
    ]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("logged", [False, True])
def test_slopes_gaps_and_interactions(page_of, weights, logged):
    y = np.log2(Y) if logged else Y
    page = page_of(
        tm.lm(f"{'log2(y)' if logged else 'y'} ~ g * h + log(x) * z", DATA, weights=weights)
    )
    fit = solved(lambda x, z, g, h: [x**0, g, h, np.log(x), z, g * h, np.log(x) * z], y, weights)

    def change(after, before):
        return 100 * (2 ** (after - before) - 1) if logged else after - before

    gaps = [change(fit(g=1, h=h), fit(h=h)) for h in (0, 1)]
    close(signed(page, "gb In rows where g is b rather than a"), gaps[:1], 6e-3)
    close(signed(page, "gb:hTRUE In rows where g is b rather than a"), gaps, 6e-3)
    slopes = [change(fit(x=2.2, z=z), fit(x=2, z=z)) for z in (0, 1)]
    close(signed(page, "log(x):z In rows where x is 10% higher"), slopes, 6e-3)
    close(signed(page, " z In rows where z is 1 higher"), [change(fit(z=1), fit())], 6e-3)
    close(
        float(re.search(rf"the fitted \S+ is ({NUMBER})\.", page)[1].replace(",", "")), fit(), 1e-3
    )

    misses, w = y - fit(X, Z, G, H), W if weights else np.ones(80)
    share = 1 - w @ misses**2 / (w @ (y - np.average(y, weights=w)) ** 2)
    assert (
        f"for {100 * share:.1f}".removesuffix(".0") + "% of the " + "weighted " * bool(weights)
        in page
    )
    close(float(re.search(rf"by ({NUMBER}) or less", page)[1]), np.median(np.abs(misses)), 6e-3)


def test_the_mean_and_a_quantile(page_of):
    assert f"The mean of y is {Y.mean():.4g}." in page_of(tm.lm("y ~ 1", DATA))
    assert "The mean of" not in page_of(tm.lm("y ~ 1", DATA, weights="w"))
    page = page_of(tm.rq("log(y) ~ g", DATA, 0.31))
    low, high = (np.quantile(Y[g == G], 0.31, method="inverted_cdf") for g in (0, 1))
    close(signed(page, "gb In rows where g is b rather than a"), [100 * (high / low - 1)], 6e-3)


def test_the_equation_gives_the_fit(page_of):
    year = np.arange(1990.0, 2020)
    fit = tm.lm("y ~ year + I(year^2)", {"year": year, "y": 50 + (year - 2003) ** 2 / 7 + Z[:30]})
    text = re.search("≈(.*?)The fit", page_of(fit))[1].replace("−", "-").replace(" ", "")
    parts = map(float, re.findall(r"[+-]?[0-9.]+(?:e[+-][0-9]+)?(?!\))", text))
    close(np.polyval([*parts][::-1], year), fit.fitted(), atol=0.02)


def test_warnings_are_on_the_page_even_when_saved(page_of, tmp_path):
    data = {"y": Y, "x": X - 1.5, "g": ["a", "A", "b", "b"] * 20}
    with pytest.warns(tm.TimsahWarning) as given:
        tm.lm("y ~ log(x) + g + x^2", data).save(tmp_path / "fit.json")
    page = page_of(tm.load(tmp_path / "fit.json"))
    assert [str(warning.message) in page for warning in given] == [True] * 3
    assert "tanımsız" in page_of(tm.load(tmp_path / "fit.json"), lang="tr")
    page = page_of(tm.lm("y ~ x + z", pl.DataFrame(DATA)[:3]))
    assert "No degrees of freedom are left" in page
    assert "100%" not in page


def test_a_fit_made_by_one_row_is_not_reassured(page_of):
    page = page_of(tm.lm("y ~ x", {"x": [*X[:20], 90], "y": [*Z[:20], 25]}))
    assert page.index("Row 21 moves the fit") < page.index("The equation")
    assert "It finds no " not in page


def test_the_strongest_predictors_are_kept_and_the_rest_named(page_of):
    x = np.random.default_rng(0).normal(size=(25, 300))
    data = {f"x{k}": column for k, column in enumerate(x[1:], 1)} | {"y": x[0] + x[6:].sum(axis=0)}
    fit = tm.lm("y ~ .", data)
    assert "× x24 + 5 more terms Left out, as the least important: x1, x2, x3, x4, x5." in page_of(
        fit
    )
    assert {"x1", "x2"}.isdisjoint(axes.get_xlabel() for axes in fit.plot().axes)


def test_interactions_are_drawn_over_each_groups_own_rows():
    data = FARM.filter((pl.col("rain") > 30) | (pl.col("seed") == "new")).with_columns(
        diet=pl.col("plot") > "p07"
    )
    lines = tm.lm("crop ~ rain * seed", data).plot().axes[0].lines
    assert lines[0].get_xdata().min() < 30 < lines[1].get_xdata().min()
    fit = tm.lm("crop ~ rain * factor(diet) | plot", data)
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in fit.plot().axes[0].lines]
    close(slopes, fit.slopes("rain", by="diet").table["estimate"])


def test_a_factors_panel_shows_its_marginal_means():
    fit = tm.lm("crop ~ soil * seed + rain", FARM)
    figure, cells = fit.plot("soil"), fit.means("soil").table["estimate"]
    close([segment[0, 1] for segment in figure.axes[0].collections[-1].get_segments()], cells)
    assert f"rain = {FARM['rain'].mean():.4g}" in figure.get_supxlabel()


CLIPPED = """() => [...document.querySelectorAll("td, th, dd, b, svg text")].filter(node => {
    const box = node.getBoundingClientRect();
    const cut = !node.closest("svg") && node.clientWidth && node.scrollWidth > node.clientWidth + 1;
    return box.width && (box.left < 0 || box.right > 360 || cut);
}).map(node => node.textContent)"""
OVERPRINTED = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
    const ticks = [...svg.querySelectorAll("[id^=xtick] text")].map(t => t.getBoundingClientRect());
    return ticks.filter((a, k) => ticks.slice(0, k).some(
        b => Math.abs(a.top - b.top) < 1 && a.left < b.right && b.left < a.right));
}).length"""


@pytest.mark.parametrize("lang", ["en", "tr"])
def test_nothing_is_cut_or_lost_on_a_phone(visit, lang):
    names = [f"a very long question about the household, part {k}, as it was asked" for k in "12"]
    days = [dt.date(2024, 1, 1) + dt.timedelta(int(50 * z)) for z in Z]
    data = {"pay": -1e3 * Y, names[0]: X * 3e4 + 1e5, names[1]: W / 10, "h": H == 1, "day": days}
    fit = tm.lm("pay ~ .", data)
    page = visit(fit, lang=lang)
    assert (page.evaluate(CLIPPED), page.evaluate(OVERPRINTED)) == ([], 0)
    assert page.locator("td.interval:visible").count() == len(fit.coef)
    assert page.locator("figcaption:visible").count() == page.locator("figure").count()
    text = " ".join(page.locator("section:not(:has(pre))").all_inner_texts())
    drawn = " ".join(page.locator("svg text").all_text_contents())
    assert "`" not in text + drawn
    assert all(
        f"{k}," in " ".join(page.locator(".intervals text").all_text_contents()) for k in "12"
    )
    english = re.findall(r"TRUE|FALSE|Intercept|Apr|Jul|[0-9]\.[0-9]", text + drawn)
    assert bool(english) == (lang == "en")
