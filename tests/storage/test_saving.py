import json
import pickle

import numpy as np
import polars as pl
import pytest
from support import FARM, REFERENCE, Counted, close, same_fit, values

import timsah as tm

MODELS = [
    ("crop ~ . - plot - region", {}),
    ("log(crop) ~ poly(rain, 2) * soil + ns(sun, 3) + as.numeric(seed)", {"weights": "pests"}),
    ("crop ~ I(rain + 1e10) + C(interaction(soil, seed), contr.sum)", {"subset": "year > 2019"}),
    ("crop ~ rain + cut(sun, 3) | plot + year", {"cluster": "region"}),
]


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_a_saved_fit_is_the_same_to_the_bit(formula, options, tmp_path):
    fit = tm.lm(formula, FARM, **options)
    fit.save(tmp_path / "a.json")
    for copy in (tm.load(tmp_path / "a.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.tidy().equals(fit.tidy())
        assert copy.glance().equals(fit.glance())
        assert copy.predict(FARM).tobytes() == fit.predict(FARM).tobytes()
        copy.save(tmp_path / "b.json")
        assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


@pytest.mark.parametrize("number", range(len(MODELS)))
def test_files_of_format_version_1_still_open(number):
    """These files are permanent: never write them again."""
    formula, options = MODELS[number]
    loaded, fit = tm.load(REFERENCE / f"version-1/{number}.json"), tm.lm(formula, FARM, **options)
    same_fit(loaded, fit)
    close(loaded.predict(FARM), fit.predict(FARM))


@pytest.mark.parametrize(
    ("number", "formula", "options"),
    [
        (5, "crop ~ rain + seed | plot + year + soil", {"cluster": "plot", "weights": "area"}),
        (6, "crop ~ I(rain + 1e9) + sun | plot + year", {"vcov": "HC3"}),
    ],
)
def test_version_1_gave_columns_to_the_smaller_absorbed_factors(number, formula, options):
    loaded, fit = tm.load(REFERENCE / f"version-1/{number}.json"), tm.lm(formula, FARM, **options)
    same_fit(loaded, fit)
    close(loaded.predict(FARM), fit.predict(FARM))
    close(loaded.effects()["effect"], fit.effects()["effect"], 1e-7)


def test_what_a_loaded_fit_can_do(tmp_path):
    fit = tm.lm("crop ~ rain + soil + noise", FARM)
    fit.save(tmp_path / "fit.json")
    loaded = tm.load(tmp_path / "fit.json")
    assert "Residuals:" not in str(loaded.summary())
    same_fit(tm.step(loaded), tm.step(fit))
    close(loaded.augment(FARM)["cooksd"], fit.augment()["cooksd"])
    with pytest.raises(tm.TimsahError, match="needs the rows"):
        loaded.residuals()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: text.replace('"nobs": 120', '"nobs": 119'), "damaged.*checksum"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer.*Upgrade"),
        (lambda text: json.dumps([1]), "not a saved model"),
    ],
)
def test_a_damaged_file(damage, words, tmp_path):
    path = tmp_path / "fit.json"
    tm.lm("crop ~ rain", FARM).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(tm.TimsahError, match=rf"fit\.json: .*{words}"):
        tm.load(path)


def test_a_fit_is_not_saved_over_its_data(tmp_path):
    FARM.write_csv(path := tmp_path / "farm.csv")
    with pytest.raises(tm.TimsahError, match="is an input"):
        tm.lm("crop ~ rain", path).save(path)
    with pytest.raises(tm.TimsahError, match="could not be written"):
        tm.lm("crop ~ rain", path).save(tmp_path / "absent" / "fit.json")


@pytest.mark.parametrize(
    "formula",
    [
        "crop ~ ordered(dose) + plot * rain + pests",
        "crop ~ I(rain + 1e12)",
        "crop ~ sun | plot + soil",
    ],
)
def test_extending_equals_fitting_it_all(formula, tmp_path):
    data = FARM.sort("plot", descending=True)  # so the baseline comes last
    old = Counted.of(data[:20])
    fit = tm.lm(formula, old, weights="area")
    passes = old.passes
    fit.extend(data[20:70]).save(tmp_path / "fit.json")
    whole = tm.load(tmp_path / "fit.json").extend(data[70:]).extend(data[:0])
    same_fit(whole, tm.lm(formula, data, weights="area"))
    assert old.passes == passes


def test_extending_keeps_the_first_basis_and_a_declared_order():
    data = FARM.cast({"soil": pl.Enum(["sand", "clay", "Loam"])}).sort("soil", descending=True)
    formula = "crop ~ poly(rain, 2) + soil"
    whole, direct = tm.lm(formula, data[:60]).extend(data[60:]), tm.lm(formula, data)
    assert list(whole.coef) == list(direct.coef)
    assert not np.allclose(values(whole), values(direct))
    close(whole.interval(data), direct.interval(data))


def test_robust_errors_are_not_extended():
    with pytest.raises(tm.TimsahError, match="residual"):
        tm.lm("crop ~ rain", FARM, vcov="HC1").extend(FARM)


def test_version_1_keeps_its_own_meaning_of_as_numeric():
    """It gave amounts such as 5% their positions, and its coefficients rest on those."""
    loaded = tm.load(REFERENCE / "version-1/4.json")
    new = {"share": ["5%", "10%", "20%"], "size": ["1", "2", "4"]}
    close(loaded.predict(new), np.array([[1, 3, 1], [1, 1, 2], [1, 2, 4]]) @ values(loaded))
