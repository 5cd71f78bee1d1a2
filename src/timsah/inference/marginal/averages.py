"""Rows of the model matrix, averaged over a grid with equal weights, and the fit at such rows.

The grid is never written out whole. Each term is averaged over its own factors only, so the work
grows with the sum of the terms' sizes and not with the product of the factors'.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.design.frame import predictors
from timsah.formula.syntax import Node
from timsah.inference.covariance.classical import CLASSICAL
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.marginal.grid import Dimension
from timsah.matrix.level_averages import LevelAverages
from timsah.matrix.model import Model
from timsah.matrix.model_matrix import ModelMatrix
from timsah.matrix.predictor import LinearPredictor
from timsah.sources.columns import Column, Labels, Numbers, repeated, rows_of, size_of
from timsah.sources.source import Batch

_ROWS_AT_ONCE, _MOST_RUN = 1 << 17, 1 << 22
_OFFSET = range(0)  # stands for the offsets among the terms' spans


@dataclass(frozen=True, eq=False)
class Averages:
    """For each cell, weights @ (basis @ β + constants) + offset. An undefined cell is NaN."""

    basis: Floats
    constants: Floats  # the absorbed levels' mean responses
    level_variance: Floats | None  # of those, as a multiple of σ²
    weights: Floats
    offset: Floats

    def moved(self, weights: Floats, offset: Floats) -> "Averages":
        """Other combinations of the same basis."""
        return replace(self, weights=weights, offset=offset)

    def values(self, predictor: LinearPredictor) -> Floats:
        """In plain doubles, which do for a figure; NaN where the fit cannot say."""
        at_basis = self.basis @ np.nan_to_num(predictor.coefficients.values) + self.constants
        return np.asarray(self.weights @ at_basis + self.offset + self._unknown(predictor))

    def _unknown(self, predictor: LinearPredictor) -> Floats:
        known = predictor.can_estimate(self.basis, self.weights) & np.isfinite(self.offset)
        return np.where(known, 0.0, np.nan)

    def estimates(
        self, predictor: LinearPredictor, covariance: Covariance
    ) -> tuple[Floats, Floats]:
        """The values and their standard errors."""
        given = predictor.coefficients, self.basis, self.constants
        weights, unknown = np.nan_to_num(self.weights), self._unknown(predictor)
        values, errors = covariance.matrix.of_rows(*given).combined(weights)
        if covariance.floor is not None:
            errors[errors < covariance.floor.of_rows(*given).combined(weights)[1]] = np.nan
        if self.level_variance is not None:
            share = np.maximum(((weights @ self.level_variance) * weights).sum(axis=1), 0.0)
            sigma = covariance.matrix.unit if covariance.label == CLASSICAL else np.nan
            errors = np.where(share > 0, np.hypot(errors, sigma * np.sqrt(share)), errors)
        return values + self.offset + unknown, errors + unknown


def _keys(node: Node, known: Collection[str]) -> Iterator[str]:
    if node.text in known:
        yield node.text
    else:
        yield from (key for child in node.children for key in _keys(child, known))


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages over all of a grid but its `varying` dimensions, whose values each cell gives.

    A cell takes the absorbed levels that are like it in the `followed` columns, as the chicks on
    one diet are. That suits a mean; a test between diets would count rows as if they were chicks.
    """

    model: Model
    grid: Mapping[str, Dimension]
    varying: Collection[str]
    followed: Sequence[int] = ()

    @functools.cached_property
    def _inputs(self) -> dict[str, Column]:
        """With a stand-in for each absorbed factor, whose effects are averaged apart."""
        model, found = self.model, {key: each.values for key, each in self.grid.items()}
        for name, node in model.schema.parsed.groupings.items():
            levels = model.design.levels[name]
            found.setdefault(
                node.text, Labels(np.zeros(1, np.int32), levels.names[:1], levels.style)
            )
            found |= {
                slope.text: Numbers(np.zeros(1)) for slope in model.formula.slopes.get(name, ())
            }
        return found

    @functools.cached_property
    def _groups(self) -> dict[tuple[tuple[str, ...], bool], list[range]]:
        """The terms' columns, by what they are averaged over and whether they vary by cell."""
        model, groups = self.model, defaultdict(list)
        formula = model.formula
        terms = [([formula.variables[v] for v in t], s) for t, s in model.coding.spans.items()]
        terms = [(nodes, span) for nodes, span in terms if span] + [([*formula.offsets], _OFFSET)]
        for nodes, span in terms:
            keys = {key for node in nodes for key in _keys(node, self._inputs)}
            averaged = (k for k in keys if k not in self.varying and size_of(self._inputs[k]) > 1)
            groups[tuple(sorted(averaged)), not keys.isdisjoint(self.varying)].append(span)
        return groups

    def _means(
        self, averaged: tuple[str, ...], spans: list[range], size: int, cells: Mapping[str, Column]
    ) -> Floats:
        """A row for each cell, with these terms' columns and then the offset."""
        shape = [size_of(self._inputs[key]) for key in averaged]
        if (run := math.prod(shape)) > _MOST_RUN:
            raise TimsahError("A term has too many combinations to average. Hold some with at=.")
        parts = []
        for start in range(0, size, step := max(1, _ROWS_AT_ONCE // run)):
            cell, *levels = np.indices([min(step, size - start), *shape]).reshape(
                len(shape) + 1, -1
            )
            given = {key: repeated(values, len(cell)) for key, values in self._inputs.items()}
            given |= {key: rows_of(values, start + cell) for key, values in cells.items()}
            given |= {
                k: rows_of(self._inputs[k], at) for k, at in zip(averaged, levels, strict=True)
            }
            frame = predictors(self.model.layout, Batch(len(cell), {}, given=given))
            matrix = ModelMatrix.of(self.model.design, frame)
            offset = np.where(matrix.frame.keep, frame.offset if _OFFSET in spans else 0.0, np.nan)
            with np.errstate(invalid="ignore"):
                means = [matrix.term_means(span, run) for span in spans if span]
                parts.append(np.column_stack([*means, offset.reshape(-1, run).mean(axis=1)]))
        found = np.concatenate(parts)
        found[~np.isfinite(found).all(axis=1)] = np.nan
        return found

    @functools.cached_property
    def _constant(self) -> tuple[Floats, float]:
        """The part that is the same in every cell."""
        row, offset = np.zeros(self.model.coding.width), 0.0
        for (averaged, varies), spans in self._groups.items():
            if not varies:
                [means] = self._means(averaged, spans, 1, {})
                row[[j for span in spans for j in span]] = np.nan_to_num(means[:-1])
                offset += means[-1]
        return row, offset

    @functools.cached_property
    def _levels(self) -> LevelAverages | None:
        model = self.model
        return LevelAverages.of(model.gram, self.followed) if model.gram.absorbed else None

    def __call__(self, size: int, cells: Mapping[str, Column]) -> Averages:
        """For `size` cells, given each one's value of each varying dimension."""
        row, constant = self._constant
        blocks, columns, offset = [np.ones((size, 1))], list[int](), np.full(size, constant)
        for (averaged, varies), spans in self._groups.items():
            if varies:
                means = self._means(averaged, spans, size, cells)
                blocks.append(means[:, :-1])
                columns += [j for span in spans for j in span]
                offset += means[:, -1]
        basis = np.zeros((len(columns) + 1, len(row)))
        basis[0], basis[np.arange(len(columns)) + 1, columns] = row, 1.0
        if self._levels is None:
            return Averages(basis, np.zeros(len(basis)), None, np.hstack(blocks), offset)
        return Averages(*self._levels.taken_from(basis), np.hstack(blocks), offset)
