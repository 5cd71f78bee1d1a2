"""The clustered sandwich. Its meat is Σ s s', where s sums w r x over one cluster's rows.

In two or three ways, the meats of each are added, and those of their combinations taken away again
(Cameron, Gelbach and Miller). The small-sample correction is fixest's:
G / (G - 1) × (n - 1) / (n - k), where G is the least number of clusters in any way.
"""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from timsah.base.arrays import Integers, Mask
from timsah.base.errors import TimsahError, shorten
from timsah.base.folds import Fold, Pile
from timsah.design.grouping import Grouping, ways_of
from timsah.design.levels import Levels
from timsah.inference.covariance.cluster_counts import Tally
from timsah.inference.covariance.covariance import Label, Sandwiches
from timsah.inference.covariance.equations import PURPOSE, Equations
from timsah.matrix.passes import scan
from timsah.matrix.predictor import Residuals
from timsah.matrix.scores import Scorer, Scores
from timsah.sources.source import Source


def _clusters(ways: Sequence[Grouping], residuals: Residuals) -> list[tuple[Integers, Levels]]:
    matrix, found = residuals.matrix, []
    for way in ways:
        if (text := way.given.text) in matrix.codes:
            found.append((matrix.codes[text], matrix.design.levels[text]))
            continue
        labels = way.labels(residuals.frame.scope.batch)
        if (codes := labels.codes).min(initial=0) < 0:
            way.require(residuals.counted & (codes < 0), "cluster")
            codes = np.maximum(codes, 0)
        found.append((codes, Levels(labels.levels, labels.style)))
    return found


def _tally(ways: Sequence[Grouping], gone: Mapping[str, Mask], rows: Residuals) -> Pile[Tally]:
    return Pile((Tally.of(rows, _clusters(ways, rows), gone),))


def _scores(
    ways: Sequence[Grouping], scorer: Scorer, tallies: bool, residuals: Residuals
) -> tuple[Pile[Scores], Pile[Tally] | None]:
    by = _clusters(ways, residuals)
    tally = Pile((Tally.of(residuals, by, {}),)) if tallies else None
    return Pile((Scores.of(scorer, residuals, by),)), tally


def _summed(equations: Equations, cluster: str, source: Source) -> tuple[list[Scores], Tally]:
    model, ways = equations.model, []
    reading = model.schema.reading
    for text in ways_of(cluster, source.names):
        way, source, reading = Grouping.of(text, "cluster", source, reading)
        ways.append(way)
    model, request = replace(model, source=source), replace(model.request, reading=reading)
    scorer = Scorer.of(model.gram.absorbed)
    folds: list[Fold[Residuals, Any]] = [
        Fold(functools.partial(_scores, ways, scorer, k == 0)) for k in range(len(equations.each))
    ]
    results = replace(equations, model=model).scan(folds, replace(request, by_level=True))
    tally = results[0][1].whole
    if gone := tally.peeled(model.design):
        fold: Fold[Residuals, Pile[Tally]] = Fold(functools.partial(_tally, ways, gone))
        tally = scan(model, equations.predictor, fold, PURPOSE, request).whole
    return [scores.whole for scores, _ in results], tally


def cluster_label(kind: str, cluster: str, counts: Sequence[int], mended: bool) -> Label:
    """`mended` says that the matrix was not positive semi-definite."""
    details = {"kind": kind, "name": cluster, "counts": tuple(counts), "mended": mended}
    return Label("clustered", details | {"count": " × ".join(map(str, counts))})


def clustered(equations: Equations, kind: str, cluster: str) -> Sandwiches:
    """With the kind HC0, only G / (G - 1) corrects it."""
    model = equations.model
    every, tally = model.rows(PURPOSE).attempt(functools.partial(_summed, equations, cluster))
    counts, found, mended = [len(seen) for seen in tally.seen], [], []
    if (least := min(counts)) < 2:
        raise TimsahError(
            f"The cluster {shorten(cluster)!r} has a single value in the fitted rows, and "
            "clustered errors need at least two clusters. Use vcov='HC1' without cluster."
        )
    ways = range(len(counts))
    subsets = [chosen for size in ways for chosen in itertools.combinations(ways, size + 1)]
    for equation, scores in zip(equations.each, every, strict=True):
        adjustment = least / (least - 1) if equation.df_residual > 0 else np.nan
        if kind != "HC0":
            parameters = equation.slopes + tally.absorbed_parameters(model.design)
            adjustment *= (tally.rows - 1) / max(tally.rows - parameters, 1)
        meats = (scores.meat(each) if len(each) % 2 else -scores.meat(each) for each in subsets)
        matrix = equation.bread.around(functools.reduce(operator.add, meats), adjustment)
        found.append(matrix.semidefinite() if len(counts) > 1 else matrix)
        mended.append(found[-1] is not matrix)
    return found, cluster_label(kind, cluster, counts, mended[0])
