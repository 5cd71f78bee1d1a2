"""A least-squares fit as JSON: its model, and its robust covariance if it has one."""

from dataclasses import replace
from typing import Any

import numpy as np

from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.choice import Choice
from timsah.inference.covariance.classical import CLASSICAL, classical, robust
from timsah.inference.covariance.clustered import cluster_label
from timsah.inference.covariance.covariance import Covariance, Label
from timsah.inference.covariance.serial import serial_label
from timsah.inference.instruments import strengths
from timsah.matrix.variance import VarianceMatrix
from timsah.storage.arrays import array_json, check, pair_json, read_array, read_pair
from timsah.storage.models import indicators, least_squares_json, read_least_squares


def read_variance(saved: dict[str, Any], fit: LeastSquares) -> VarianceMatrix:
    """A matrix over the fit's columns."""
    size = (skipped := indicators(saved, fit.model)) + fit.model.coding.width
    table = read_pair(saved, size, size, finite=False)[skipped:, skipped:]
    return VarianceMatrix(table, fit.scaling, fit.regression.independent)


def fit_json(fit: LeastSquares, covariance: Covariance) -> dict[str, Any]:
    """The classical covariance follows from the model, and is not written."""
    own = None
    if covariance.label != CLASSICAL:
        details, stages = covariance.label.details, covariance.strengths
        own = {
            "kind": details["kind"],
            "cluster": details.get("name"),
            "clusters": details.get("counts", ()),
            "mended": details.get("mended", False),
            "lags": details.get("lags"),
            "lags_are_default": details.get("is_default", False),
            "first_stages": array_json(np.array([(s.statistic, s.df_residual) for s in stages])),
            "matrix": pair_json(covariance.matrix.table),
        }
    return least_squares_json(fit) | {"robust": own}


def _label(saved: dict[str, Any]) -> Label:
    kind, cluster = saved["kind"], saved["cluster"]
    if (lags := Choice(kind, cluster, saved.get("lags")).lags) is not None:
        return serial_label(kind, lags, bool(saved["lags_are_default"]))
    if cluster is None:
        return Label("robust", {"kind": kind})
    counts = np.array(saved["clusters"], np.int32, ndmin=1).tolist()  # version 1 has one number
    check(isinstance(cluster, str) and min(counts) > 1)
    return cluster_label(kind, cluster, counts, bool(saved.get("mended")))


def read_fit(saved: dict[str, Any]) -> tuple[LeastSquares, Covariance]:
    """What `fit_json` wrote."""
    fit, own = read_least_squares(saved), saved["robust"]
    if not own:
        return fit, classical(fit)
    found = robust(fit, read_variance(own["matrix"], fit), _label(own))
    tests = read_array(own["first_stages"]) if fit.instrumented else ()
    stages = zip(strengths(fit), tests, strict=True)
    each = (s._replace(statistic=float(f), df_residual=int(df)) for s, (f, df) in stages)
    return fit, replace(found, strengths=tuple(each))
