"""Under default settings, an answer is right or is refused."""

import inspect

import numpy as np
import polars as pl
import pytest
from support import FARM, close, same_fit

import timsah as tm

RNG = np.random.default_rng(0)
GROUPS = pl.DataFrame({"g": np.repeat(np.arange(4), 25), "y": RNG.normal(size=100)})
GROUPS = GROUPS.with_columns(x=RNG.normal(size=100), w=RNG.uniform(1, 9, 100))


def test_a_sandwich_that_is_only_rounding_is_nan_everywhere():
    with pytest.warns(tm.TimsahWarning, match="cancel within"):
        fit = tm.lm("y ~ factor(g)", GROUPS, cluster="g")
    found = [fit.tidy()["std_error"], fit.vcov().ravel(), fit.glance()["p_value"]]
    found += [fit.estimate("factor(g)1 - factor(g)2")["p_value"], fit.interval(GROUPS)["lwr"]]
    found.append(fit.test("factor(g)1 = 0").table["p_value"])
    assert np.isnan(np.concatenate(found)).all()
    assert "cancel within" in str(fit.summary())


def test_only_the_variance_of_a_lone_row_is_nan():
    with pytest.warns(tm.TimsahWarning, match="fitted exactly"):
        fit = tm.lm("y ~ 0 + factor(g)", GROUPS[:26], vcov="HC1")
    assert fit.tidy()["std_error"].is_nan().to_list() == [False, True]


def test_a_prediction_interval_uses_the_new_rows_weights():
    fit, new = tm.lm("y ~ x", GROUPS, weights="1/w"), GROUPS[:5]
    mean, sigma = fit.interval(new), fit.glance()["sigma"][0]
    t = (mean["upr"] - mean["fit"]) / mean["se_fit"]
    for weights, noise in [(None, new["w"]), ("w^2", 1 / new["w"] ** 2), (4, 0.25)]:
        expected = mean["fit"] + t * (mean["se_fit"] ** 2 + sigma**2 * noise).sqrt()
        close(fit.interval(new, "prediction", weights=weights)["upr"], expected)
    with pytest.raises(tm.TimsahError, match=r"no column 'w'.*weights="):
        fit.interval(new.drop("w"), "prediction")
    assert fit.plot(band="prediction").axes


def clock_table():
    t = 1.7e9 + RNG.integers(0, 3000, 400)
    levels = np.r_[RNG.choice(["b", "d"], 300), ["c"] * 50, ["a"] * 50]
    return pl.DataFrame({"t": t, "g": levels, "y": 1e-4 * (t - 1.7e9) ** 2 + RNG.normal(size=400)})


def test_extend_keeps_its_digits_across_a_new_level_or_refuses():
    table, formula = clock_table(), "y ~ t + I(t^2) + g"
    old = tm.lm(formula, table[:300])
    for end in (350, 400):  # a new level, and then a new baseline
        same_fit(old.extend(table[300:end]), tm.lm(formula, table[:end]), 1e-9)
    with pytest.raises(tm.TimsahError, match=r"most of the digits of 'I\(t\^2\)'"):
        tm.lm("y ~ t + I(t^2) | g", table[:300]).extend(table[300:])


def test_rows_that_stand_out_are_named():
    x, y = [8] * 7 + [19] + [8] * 3, [6.6, 5.8, 7.7, 8.8, 8.5, 7.0, 5.3, 12.5, 5.6, 7.9, 6.9]
    fit = tm.lm("y ~ x", {"x": x, "y": y})
    assert fit.diagnose().table["test", "row"].row(-1) == ("Leverage", 8)
    legend = fit.plot_diagnostics().axes[3].get_legend()
    assert legend.get_texts()[0].get_text() == "Leverage 1: row 8"
    near = tm.lm("y ~ x", {"x": np.add(x, np.arange(11) % 3), "y": np.subtract(y, x)})
    worst = near.augment()["cooksd"]
    assert near.diagnose().table["statistic", "row"].row(-1) == (worst.max(), worst.arg_max() + 1)


@pytest.mark.parametrize("options", [{}, {"vcov": "HC1"}, {"cluster": "I(x > 0):g"}])
def test_only_a_classical_fit_is_advised_to_use_robust_errors(options):
    uneven = GROUPS.with_columns(y=pl.col("y") * pl.col("w") ** 2)
    assert ("HC3" in str(tm.lm("y ~ w", uneven, **options).diagnose())) == (not options)


@pytest.mark.parametrize(
    ("formula", "cluster", "words"),
    [
        ("y ~ x + (1 | g)", None, r"'\| g'"),
        ("y ~ (x || g)", None, "random effect"),
        ("y ~ x", "g*w", "'g:w'"),
        ("y ~ x", "(g/w)", "'g:w'"),
        ("y ~ x", "g:(x - w)", "'x:w'"),
        ("y ~ cumsum(absent)", None, r"cumsum\(\) is not a function that formulas know. Compute"),
        ("y ~ log(sqr(absent))", None, "Did you mean 'sqrt'"),
    ],
)
def test_what_would_fit_some_other_model_is_refused(formula, cluster, words):
    with pytest.raises(tm.TimsahError, match=words):
        tm.lm(formula, GROUPS, cluster=cluster)


def test_a_number_may_be_absorbed_too(tmp_path):
    fit = tm.lm("y ~ x:g | g", GROUPS)
    close(fit.residuals(), tm.lm("y ~ x:g + factor(g)", GROUPS).residuals())
    assert "Absorbed: g (4 levels)" in str(fit)
    fit.save(tmp_path / "m.json")
    close(tm.load(tmp_path / "m.json").predict(GROUPS), fit.fitted())


def test_rows_that_moved_are_noticed():
    x, y = GROUPS["x"].to_numpy().copy(), GROUPS["y"].to_numpy().copy()
    fit = tm.lm("y ~ x", {"x": x, "y": y})
    x[[3, 70]], y[[3, 70]] = x[[70, 3]], y[[70, 3]]
    with pytest.raises(tm.TimsahError, match="another order"):
        fit.residuals()


def test_many_levels_are_found_by_name():
    ids = pl.Series(RNG.permutation(6000) // 2).cast(str) + "a"
    table = pl.DataFrame({"id": ids, "y": ids.str.head(-1).cast(float), "x": RNG.normal(size=6000)})
    new = pl.DataFrame({"id": ["17a", "x", "2999a"], "x": 0.0})
    close(tm.lm("y ~ x | id", table).predict(new, unseen="nan"), [17, None, 2999])


def public_calls(folder):
    fit, descent = tm.lm("crop ~ rain + sun", FARM), tm.descend("crop ~ rain", FARM, steps=3)
    given = {"formula": "crop ~ rain", "data": FARM, "new": FARM, "more": FARM, "by": "soil"}
    given |= {"fit": fit, "fits": [fit], "descents": [descent], "equations": ["rain = 0"]}
    given |= {"combinations": ["rain"]}
    functions = [getattr(tm, name) for name in tm.__all__]
    for result in (fit, descent, tm.lm_by("crop ~ rain", FARM, "soil")):
        functions += [getattr(result, name) for name in dir(result) if name[0] != "_"]
    for function in filter(inspect.isroutine, functions):
        suffix = {"animate": "gif", "report": "html"}.get(function.__name__, "json")
        yield function, given | {"of": "rain", "column": "rain", "path": folder / f"out.{suffix}"}


@pytest.mark.parametrize("wrong", [object(), [[{}]]], ids=["object", "list"])
def test_every_argument_of_the_wrong_type_is_refused(wrong, tmp_path):
    tried = 0
    for function, given in public_calls(tmp_path):
        parameters = inspect.signature(function).parameters
        for name, parameter in parameters.items():
            arguments, named = [], {}
            for other, p in parameters.items():
                if p.kind == p.VAR_POSITIONAL:
                    arguments += [wrong] if other == name else given.get(other, [])
                elif p.kind == p.VAR_KEYWORD:
                    named |= {"xlim": wrong} if other == name else {}
                elif other == name or p.default is p.empty:
                    named[other] = wrong if other == name else given[other]
            is_text = name == "title" or (
                name in ("names", "labels", "missing") and wrong == [[{}]]
            )
            if not is_text or parameter.kind == parameter.VAR_POSITIONAL:
                with pytest.raises(tm.TimsahError):
                    function(*arguments, **named)
                tried += 1
    assert tried > 90
