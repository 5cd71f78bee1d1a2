import datetime as dt
import io

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from PIL import Image
from support import FARM, close

import timsah as tm

ALLIGATORS, LINE = tm.datasets.timsah(), "agirlik ~ uzunluk"


def svg_of(figure):
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg")
    return buffer.getvalue()


def test_the_line_the_points_and_the_marked_prediction():
    fit, before = tm.lm(LINE, ALLIGATORS), dict(matplotlib.rcParams)
    figure = fit.plot(at=4, band="prediction")
    [axes] = figure.axes
    close(axes.collections[0].get_offsets(), ALLIGATORS)
    x, y = axes.lines[0].get_data()
    close(y, fit.predict({"uzunluk": x}))
    close(axes.lines[1].get_xydata()[1], [4, 5.248326], 1e-6)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams) == before


def test_a_line_for_each_level_and_a_panel_for_each_predictor():
    figure = tm.lm("crop ~ poly(rain, 2) * soil + sun + plot", FARM).plot(band="confidence")
    assert [axes.get_xlabel() for axes in figure.axes] == ["rain", "sun", "plot"]
    assert [t.get_text() for t in figure.axes[0].get_legend().texts] == ["clay", "Loam", "sand"]
    assert len(figure.axes[0].lines) == 3


@pytest.mark.parametrize(
    "formula",
    ["crop ~ 1", "crop ~ soil * fenced", "crop ~ day", "crop ~ factor(dose) + log(dose + sun)"],
)
def test_other_models_can_be_drawn(formula):
    data = FARM.with_columns(day=pl.lit(dt.date(2024, 1, 1)) + pl.duration(days=pl.col("dose")))
    assert ">crop<" in svg_of(tm.lm(formula, data).plot(band="confidence"))
    assert "Cost J" in svg_of(tm.descend(formula, data).plot()) or formula == "crop ~ day"


def test_labels_come_out_as_typed():
    data = {"$ağırlık$": [1, 2, 4, 3, 6], "$x_1$": [1, 2, 3, 4, 5], "g": ["_$a$", "b"] * 2 + ["b"]}
    text = svg_of(tm.lm("`$ağırlık$` ~ .", data).plot(title="$5 or $6"))
    assert all(f">{words}<" in text for words in ("$ağırlık$", "$x_1$", "_$a$", "$5 or $6"))


def test_many_rows_are_sampled_and_it_says_so():
    x = np.random.default_rng(0).normal(size=(2, 50_000))
    figure = tm.lm("y ~ x", {"x": x[0], "y": x[1]}).plot()
    assert 3000 < len(figure.axes[0].collections[0].get_offsets()) < 5000
    assert "of the 50,000 rows" in figure.get_supxlabel()


def test_the_cost_curve_on_the_users_axes():
    fit, axes, held = tm.lm(LINE, ALLIGATORS), Figure().subplots(), {"(Intercept)": -8.4761}
    assert fit.plot_cost(fixed=held, xlim=(0, 7), ax=axes) is axes.figure
    x, cost = axes.lines[0].get_data()
    close([x[0], x[-1], cost[0]], [0, 7, 83.470908738])
    assert fit.plot_cost(surface=True).axes[0].name == "3d"


def test_steps_have_one_colour_in_both_panels():
    descent = tm.descend(LINE, ALLIGATORS, rate=0.043, steps=6, fixed={"(Intercept)": -8.4761})
    left, right, _ = descent.plot(xlim=(-1, 5)).axes
    dots = [line for line in right.lines if line.get_marker() == "o"]
    close([dot.get_xydata()[0] for dot in dots], descent.path["uzunluk", "cost"])
    close([dot.get_color() for dot in dots], [line.get_color() for line in left.lines])
    close([np.interp(0, *line.get_data()) for line in left.lines], [-8.4761] * 7)


@pytest.mark.filterwarnings("ignore:.*diverges")
def test_a_diverging_descent_can_be_drawn(tmp_path):
    descent = tm.descend(LINE, ALLIGATORS, rate=0.5, steps=1000)
    for figure in (descent.plot(), descent.plot(surface=True), tm.plot_descents(descent)):
        assert "<svg" in svg_of(figure)


def test_the_animation_has_a_frame_for_each_step(tmp_path):
    tm.descend(LINE, ALLIGATORS, steps=4).animate(tmp_path / "steps.gif")
    with Image.open(tmp_path / "steps.gif") as image:
        assert image.n_frames == 5
