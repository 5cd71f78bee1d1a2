import polars as pl
import pytest
from support import FARM, R, close, formula_of, options, values

import timsah as tm

NEW = FARM.head(8).with_columns(pl.col("rain") * 1.3 - 15)


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("case", R["models"], ids=formula_of)
def test_a_model_is_the_one_that_r_fits(case):
    fit = tm.lm(case["formula"], FARM, **options(case))
    assert list(fit.coef) == case["terms"]
    close(values(fit), case["coef"], 1e-8)
    close(fit.tidy()["std_error"], case["errors"], 1e-8)
    close(fit.vcov().diagonal() ** 0.5, case["errors"], 1e-8)
    close(fit.glance()["aic"], [case["aic"]])
    assert str(fit.summary()).split("\n\n", 1)[1] == case["summary"]
    if case["interval"]:
        close(fit.interval(NEW, "prediction", weights=1)[:, :3], case["interval"], 1e-8)
        close(fit.predict(NEW), [row[0] for row in case["interval"]], 1e-8)
