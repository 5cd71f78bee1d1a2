"""The clustered sandwich. Its meat is Σ s s', where s sums w r x over one cluster's rows.

The small-sample correction is fixest's: G / (G - 1) × (n - 1) / (n - k), for G clusters.
"""

import functools
from dataclasses import replace

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, shorten
from timsah.base.folds import Fold
from timsah.design.grouping import Grouping
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.classical import robust
from timsah.inference.covariance.covariance import Covariance, Label
from timsah.matrix.passes import scan
from timsah.matrix.predictor import Residuals
from timsah.matrix.scores import Scores
from timsah.matrix.variance import VarianceMatrix
from timsah.sources.source import Source

_PURPOSE = "A robust covariance"


def _scores(grouping: Grouping, residuals: Residuals) -> Scores:
    clusters = grouping.labels(residuals.frame.scope.batch)
    grouping.require(residuals.counted & (clusters.codes < 0), "cluster")
    return Scores.of(residuals, clusters)


def _scores_by_cluster(fit: LeastSquares, cluster: str, source: Source) -> Scores:
    grouping, source, reading = Grouping.of(cluster, "cluster", source, fit.model.schema.reading)
    fold: Fold[Residuals, Scores] = Fold(functools.partial(_scores, grouping))
    request = replace(fit.model.request, reading=reading)
    return scan(fit.on(source).model, fit.predictor, fold, _PURPOSE, request)


def _distinct(codes: Integers) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _fixest_counts(
    clusters: Integers, absorbed: Integers, rows: Floats, slopes: int
) -> tuple[float, int, int]:
    """n, k and G.

    Rows alone in an absorbed level tell nothing, and do not count. Nor do the levels of a factor
    that lies within the clusters.
    """
    while len(absorbed):
        alone = np.any([np.bincount(levels, rows)[levels] == 1 for levels in absorbed], axis=0)
        if not np.any(alone) or np.all(alone):
            break
        clusters, absorbed, rows = clusters[~alone], absorbed[:, ~alone], rows[~alone]
    parameters = slopes + bool(len(absorbed))
    for levels in absorbed:
        home = np.zeros(levels.max() + 1, clusters.dtype)
        home[levels] = clusters
        if (home[levels] != clusters).any():
            parameters += _distinct(levels) - 1
    return rows.sum(), parameters, _distinct(clusters)


def with_matrix(
    fit: LeastSquares, sandwich: VarianceMatrix, kind: str, cluster: str, count: int
) -> Covariance:
    """From a sandwich that is already made. Its tests have G - 1 degrees of freedom."""
    details = {"kind": kind, "name": cluster, "count": count}
    return robust(fit, sandwich, count - 1, Label("clustered", details))


def clustered(fit: LeastSquares, kind: str, cluster: str) -> Covariance:
    """With the kind HC0, only G / (G - 1) corrects it."""
    model = fit.model
    scores = model.rows(_PURPOSE).attempt(functools.partial(_scores_by_cluster, fit, cluster))
    slopes = int(fit.regression.independent[model.shown].sum())
    rows, parameters, count = _fixest_counts(*scores.tally(model.design), slopes)
    if count < 2:
        raise TimsahError(
            f"The cluster {shorten(cluster)!r} has a single value in the fitted rows, and "
            "clustered errors need at least two clusters. Use vcov='HC1' without cluster."
        )
    adjustment = count / (count - 1) if fit.df_residual > 0 else np.nan
    if kind != "HC0":
        adjustment *= (rows - 1) / max(rows - parameters, 1)
    meat = scores.outer_products(model.design, model.gram.absorbed)
    return with_matrix(fit, fit.regression.inverse.sandwich(meat, adjustment), kind, cluster, count)
