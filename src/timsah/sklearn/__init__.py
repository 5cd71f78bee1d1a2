"""Estimators for scikit-learn: a drop-in `LinearRegression`, and any of ours by its formula."""

from timsah.sklearn.formula import FormulaRegressor
from timsah.sklearn.linear import LinearRegression

__all__ = ["FormulaRegressor", "LinearRegression"]
