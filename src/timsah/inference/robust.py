"""Sandwich covariances, from one more pass over the rows."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from timsah.arrays import Floats, Integers
from timsah.design.coding import TRAILING
from timsah.design.evaluate import Scope
from timsah.design.layout import Factors, Tables, joint
from timsah.design.learning import learn
from timsah.design.levels import Levels
from timsah.design.recipe import Uses, columns_among, grouping, having, option, require_meaning
from timsah.errors import TimsahError, require_choice, shorten, warn
from timsah.fitting.gram import by_level, chunks
from timsah.fitting.model import Model
from timsah.fitting.placing import Placer
from timsah.fitting.residuals import Residuals, reduce_rows
from timsah.fitting.solution import grams
from timsah.fitting.summary import Summary
from timsah.formula.syntax import Call, Chain, Node, label, names_in
from timsah.inference.covariance import Estimates, Robust
from timsah.inference.influence import Leverage
from timsah.numerics.doubled import Doubled
from timsah.numerics.products import Rows
from timsah.numerics.sums import CellSums, Sums, sum_rows
from timsah.sources.columns import as_labels
from timsah.sources.source import Source

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3")
_PURPOSE = "A robust covariance"
_CLUSTER = "~cluster"  # no variable has this name
_COUNT = np.zeros((1, 2), np.int64)


def _squared_scores(
    placer: Placer, leverage: Leverage | None, power: int, residuals: Residuals
) -> tuple[Sums, int]:
    weights, undefined = np.square(residuals.scaled * residuals.weights), 0
    if leverage is not None:
        room = 1 - leverage(residuals)
        undefined = int(np.count_nonzero(room == 0))
        weights /= np.where(room > 0, room if power == 1 else room * room, 1.0)
    weights[~residuals.counted] = 0.0
    return residuals.sums(placer, [], weights, placer.layout.wanted), undefined


def _unclustered_meat(model: Model, kind: str) -> Doubled:
    power = {"HC2": 1, "HC3": 2}.get(kind, 0)
    each = functools.partial(
        _squared_scores, model.placer, Leverage.of(model) if power else None, power
    )
    sums, undefined = reduce_rows(
        model, _PURPOSE, each, lambda a, b: (a[0].merge(b[0]), a[1] + b[1])
    )
    _, meat, absorbed = grams(model.layout, model.summary, model.coding, sums, TRAILING)
    if absorbed is not None and model.solution.absorbed is not None:
        # That centred each level under the scores' weights, rather than under the fit's.
        for rows in chunks(absorbed.means):
            gaps = (absorbed.means[rows] - model.solution.absorbed.means[rows]).hi
            meat = meat + Doubled.of(gaps.T @ (gaps * absorbed.weights.hi[rows, None]))
    if undefined:
        warn(f"{undefined:,} of the rows have leverage 1, so {kind} errors are NaN. Use HC1.")
    solution = model.solution
    adjustment = solution.nobs / max(solution.df_residual, 1) if kind == "HC1" else 1.0
    return meat[:-2, :-2] * Doubled.of(np.nan if undefined else adjustment)


@dataclass(frozen=True, eq=False)
class _ClusterScores:
    """Sums each design column times the residual by cluster, and counts the rows."""

    placer: Placer
    node: Node
    name: str
    learnt: dict[str, tuple[object, ...]]

    @property
    def counted_by(self) -> Factors:
        return joint((_CLUSTER,), tuple(a.text for a in self.placer.layout.recipe.formula.absorbed))

    @functools.cached_property
    def wanted(self) -> Tables:
        residual = len(self.placer.layout.products)
        return {
            joint((_CLUSTER,), factors): np.array(
                [(0, 0), *((j, residual) for j in sorted(columns))]
            )
            for factors, columns in self.placer.layout.blocks.items()
        }

    def __call__(self, residuals: Residuals) -> Summary:
        frame, counted = residuals.rows.frame, residuals.counted
        labels = as_labels(Scope(frame.scope.batch, self.learnt).column(self.node))
        if (counted & (labels.codes < 0)).any():
            rule = f"!is.na({self.node.children[0].text})"
            raise TimsahError(
                f"The cluster {shorten(self.name)!r} is missing in some fitted rows. Fill it in, "
                f"or leave those rows out with subset {shorten(rule)!r}."
            )
        codes = residuals.rows.codes | {_CLUSTER: np.maximum(labels.codes, 0)}
        rows = replace(residuals.rows, codes=codes)
        sums = self.placer.sums(rows, [residuals.scaled], frame.weights, counted, self.wanted)
        ones = Rows(frame.columns[:1], np.zeros(1, np.int32), None, counted)
        sized = {factor: (codes[factor], int(codes[factor].max(initial=0)) + 1) for factor in codes}
        counts = sum_rows(ones, sized, {self.counted_by: _COUNT})
        return Summary(
            sums, {_CLUSTER: Levels(labels.levels, labels.style)}, 0, 0, 0, 0, 0.0, counts
        )


def _fixest_counts(table: CellSums, cluster: int, slopes: int) -> tuple[float, int, int]:
    """The rows, parameters and clusters in fixest's small-sample correction.

    Rows alone in an absorbed level tell nothing, and do not count. Nor do the levels of a factor
    that lies within the clusters.
    """
    cells, counts = table.cells, table.sums.hi[:, 0]
    factors = [k for k in range(len(cells)) if k != cluster]
    while factors:
        alone = np.any([np.bincount(cells[k], counts)[cells[k]] == 1 for k in factors], axis=0)
        if not np.any(alone) or np.all(alone):
            break
        cells, counts = cells[:, ~alone], counts[~alone]
    parameters = slopes + bool(factors)
    for k in factors:
        home = np.zeros(cells[k].max() + 1, cells.dtype)
        home[cells[k]] = cells[cluster]
        if (home[cells[k]] != cells[cluster]).any():
            parameters += _distinct(cells[k]) - 1
    return counts.sum(), parameters, _distinct(cells[cluster])


def _distinct(codes: Integers) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _level_means_by_cluster(model: Model, sums: Sums, count: int) -> Floats:
    """The part of each cluster's score that absorbing takes away."""
    assert model.coding.absorbed is not None
    assert model.solution.absorbed is not None
    key = joint((_CLUSTER, model.coding.absorbed))
    table, means = sums.by_cell[key], model.solution.absorbed.means.hi
    clusters, levels = table.cells[key.index(_CLUSTER)], table.cells[1 - key.index(_CLUSTER)]
    totals = table.sums.hi[:, 1]
    parts = [
        np.bincount(clusters, totals * means[levels, j], count) for j in range(model.coding.width)
    ]
    return np.array(parts, np.float64).reshape(-1, count).T


def _refuse_arithmetic(node: Node) -> None:
    """In a formula these operators cross and nest, so they are never taken as arithmetic here."""
    if isinstance(node, Chain) and not {"+", "-", "*", "/"}.isdisjoint(node.operators):
        combined = shorten(":".join(child.text for child in node.children))
        raise TimsahError(
            f"cluster takes one grouping. Write {combined!r} for a cluster per combination, "
            f"or I({shorten(node.text)}) for arithmetic."
        )
    bracketed = isinstance(node, Call) and node.function == "("
    if bracketed or (isinstance(node, Chain) and set(node.operators) <= {":", "^"}):
        for child in node.children:
            _refuse_arithmetic(child)


def _clustered_meat(model: Model, kind: str, cluster: str, source: Source) -> tuple[Doubled, int]:
    given = option(cluster, "cluster", source.names)
    assert given is not None
    _refuse_arithmetic(given)
    require_meaning([given])
    node, fitted = grouping(given), model.recipe.reading
    uses, names = Uses.of([node]), columns_among(names_in(node), [given], source)
    source = having(source, names)
    more = source.survey([name for name in names if name not in fitted.kinds], uses.labels)
    reading = fitted.widened(replace(more, labelled=uses.labels | uses.both))
    scores = _ClusterScores(model.placer, node, label(given), learn([node], source, reading, {}))
    model = replace(model, source=source)
    found = reduce_rows(model, _PURPOSE, scores, Summary.merge, reading=reading)
    assert found.tallies is not None
    slopes = int(model.solution.kept[model.shown].sum())
    key = scores.counted_by
    rows, parameters, clusters = _fixest_counts(
        found.tallies.by_cell[key], key.index(_CLUSTER), slopes
    )
    if clusters < 2:
        raise TimsahError(
            f"The cluster {shorten(cluster)!r} has a single value in the fitted rows, and "
            "clustered errors need at least two clusters. Use vcov='HC1' without cluster."
        )
    count, residual = len(found.levels[_CLUSTER]), len(model.layout.products)
    totals = by_level(model.coding, found.sums, [], _CLUSTER, count, residual)
    if model.coding.absorbed is not None:
        totals = totals - Doubled.of(_level_means_by_cluster(model, found.sums, count))
    adjustment = clusters / (clusters - 1)
    if kind != "HC0":
        adjustment *= (rows - 1) / max(rows - parameters, 1)
    return (totals.T @ totals) * Doubled.of(adjustment), clusters


def check_choice(kind: str, cluster: str | None) -> None:
    """Refuse a covariance that does not exist, before any row is read."""
    require_choice("vcov", kind, KINDS)
    if cluster is not None and kind in ("HC2", "HC3"):
        raise TimsahError(f"vcov={kind!r} cannot be clustered. Give cluster alone, or with 'HC0'.")


def robust_covariance(model: Model, kind: str, cluster: str | None) -> Robust | None:
    """The covariance asked for; None for the classical one."""
    if cluster is not None:
        work = functools.partial(_clustered_meat, model, kind, cluster)
        meat, clusters = model.rows(_PURPOSE).attempt(work)
    elif kind != "classical":
        meat, clusters = _unclustered_meat(model, kind), 0
    else:
        return None
    bread = model.solution.inverse
    matrix = bread @ (bread @ meat).T
    # Later steps read one triangle, and rely on the rounding errors of both cancelling.
    matrix = (matrix + matrix.T) * Doubled.of(0.5)
    if model.solution.df_residual <= 0:
        matrix = matrix * Doubled.of(np.nan)
    robust = Robust(kind, matrix, cluster, clusters)
    if note := Estimates(model, robust).rounding_note():
        warn(note)
    return robust
