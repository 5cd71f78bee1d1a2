"""What to type here, for those who come with the names of statsmodels or scikit-learn."""

from timsah.base.errors import suggest

_ATTRIBUTES = {
    "params coef_ coefficients coefs intercept_": "coef",
    "bse": 'tidy()["std_error"]',
    "pvalues": 'tidy()["p_value"]',
    "tvalues": 'tidy()["statistic"]',
    "conf_int confint": "tidy(level=0.95)",
    "rsquared r_squared r2": 'glance()["r_squared"]',
    "rsquared_adj": 'glance()["adj_r_squared"]',
    "aic": 'glance()["aic"]',
    "bic": 'glance()["bic"]',
    "llf": 'glance()["log_lik"]',
    "nobs": 'glance()["nobs"]',
    "df_resid": 'glance()["df_residual"]',
    "fvalue": 'glance()["statistic"]',
    "f_pvalue": 'glance()["p_value"]',
    "ssr": 'glance()["deviance"]',
    "scale mse_resid sigma": 'glance()["sigma"]',
    "resid": "residuals()",
    "fittedvalues": "fitted()",
    "cov_params": "vcov()",
    "get_prediction": "interval(new)",
    "get_influence": "augment()",
    "get_robustcov_results": 'update(vcov="HC3")',
    "f_test wald_test": 'test("a = b")',
    "t_test": 'estimate("a - b")',
    "score": "evaluate(new)",
    "alpha_ lambda_ penalty": 'glance()["penalty"]',
    "alphas_ mse_path_": "path",
}
_INSTEAD = {name: ours for theirs, ours in _ATTRIBUTES.items() for name in theirs.split()}
OPTIONS = {
    "alpha": "penalty= for scikit-learn's alpha, or mix= for glmnet's",
    "alphas": "grid=",
    "l1_ratio": "mix=",
    "cv": "folds=",
    "nfolds": "folds=",
    "foldid": "folds=",
    "random_state": "seed=",
    "sample_weight": "weights=",
    "cov_type": "vcov= or cluster=",
    "q": "tau=",
    "penalty": "fit.update(penalty=…) first",
    "s": "fit.update(penalty=…) first",
}


def no_attribute(result: object, name: str) -> AttributeError:
    """The error for an attribute that a result lacks."""
    known, kind = [each for each in dir(type(result)) if each[0] != "_"], type(result).__name__
    advice = suggest(name, known, "attributes")
    if name == "fit":
        advice = "It is fitted already, so leave out .fit()."
    elif (ours := _INSTEAD.get(name, "")).partition("(")[0] in known:
        advice = f"Write .{ours}."
    return AttributeError(f"{kind} has no attribute {name!r}. {advice}")
