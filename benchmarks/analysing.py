"""What follows the fit."""

import numpy as np
import statsmodels.api as sm
from harness import Contest, contest, table

import timsah as tm


def arrays(data):
    return sm.add_constant(data[:, :-1].to_numpy()), data["y"].to_numpy()


@contest("hc3")
def robust():
    data = table(1_000_000, 10)
    x, y = arrays(data)
    peer = {"statsmodels": lambda: sm.OLS(y, x).fit(cov_type="HC3").bse}
    return Contest(lambda: tm.lm("y ~ .", data, vcov="HC3").tidy()["std_error"], peer)


@contest("intervals")
def intervals():
    data = table(1_000_000, 10)
    x, y = arrays(data)
    fit, theirs = tm.lm("y ~ .", data), sm.OLS(y, x).fit()
    peer = {
        "statsmodels": lambda: theirs.get_prediction(x).summary_frame()["obs_ci_lower"],
        "statsmodels, bounds alone": lambda: theirs.get_prediction(x).conf_int(obs=True)[:, 0],
    }
    return Contest(lambda: fit.interval(data, "prediction")["lwr"], peer)


@contest("step")
def stepwise():
    data = table(1_000_000, 40)
    data = data.with_columns(y=data["x0"] + np.random.default_rng(1).normal(size=len(data)))

    def one_fit():
        tm.lm("y ~ .", data).tidy()

    fit = tm.lm("y ~ .", data)
    return Contest(lambda: tm.step(fit).tidy(), {"one timsah fit": one_fit})
