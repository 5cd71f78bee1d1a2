"""A least-squares fit as JSON: its model, and its robust covariance if it has one."""

from typing import Any

import numpy as np

from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance import clustered, heteroskedastic
from timsah.inference.covariance.choice import check_choice, choice_of
from timsah.inference.covariance.classical import CLASSICAL, classical
from timsah.inference.covariance.covariance import Covariance
from timsah.matrix.variance import VarianceMatrix
from timsah.storage.arrays import check, pair_json, read_pair
from timsah.storage.models import least_squares_json, read_least_squares


def read_variance(saved: dict[str, Any], fit: LeastSquares) -> VarianceMatrix:
    """A matrix over the fit's columns."""
    table = read_pair(saved, fit.model.coding.width, fit.model.coding.width, finite=False)
    return VarianceMatrix(table, fit.scaling, fit.regression.independent)


def fit_json(fit: LeastSquares, covariance: Covariance) -> dict[str, Any]:
    """The classical covariance follows from the model, and is not written."""
    robust = None
    if covariance.label != CLASSICAL:
        (kind, cluster), count = choice_of(covariance), covariance.label.details.get("count", 0)
        matrix = pair_json(covariance.matrix.table)
        robust = {"kind": kind, "cluster": cluster, "clusters": count, "matrix": matrix}
    return least_squares_json(fit) | {"robust": robust}


def read_fit(saved: dict[str, Any]) -> tuple[LeastSquares, Covariance]:
    """What `fit_json` wrote."""
    fit, robust = read_least_squares(saved), saved["robust"]
    if not robust:
        return fit, classical(fit)
    kind, cluster, matrix = robust["kind"], robust["cluster"], read_variance(robust["matrix"], fit)
    check_choice(kind, cluster)
    if cluster is None:
        return fit, heteroskedastic.with_matrix(fit, matrix, kind)
    check(isinstance(cluster, str))
    return fit, clustered.with_matrix(
        fit, matrix, kind, cluster, np.int32(robust["clusters"]).item()
    )
