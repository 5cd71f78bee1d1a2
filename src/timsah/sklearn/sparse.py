"""A sparse matrix as a source. Only a second pass, or added rows, writes a batch of it out."""

import functools
import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from timsah.base.arrays import Floats
from timsah.design.layout import Layout
from timsah.matrix.sufficient import SufficientStats, summarise, summarise_sparse
from timsah.sources.memory import MemorySource, batch_bounds
from timsah.sources.reading import Reading
from timsah.sources.source import Batch, Part, Request

_SAFE = 2.0**40  # values and weights within this factor of 1 need no scaling


class SparseSource(MemorySource):
    """The features are the matrix's columns; the targets and the weights are dense."""

    def __init__(self, matrix: Any, features: list[str], dense: Mapping[str, Floats]) -> None:
        super().__init__([*features, *dense], dense.__getitem__, matrix.shape[0])
        self.matrix, self.features, self.dense = matrix, features, dense

    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """All are numbers."""
        return Reading(dict.fromkeys(names, "number"))

    def batch(self, start: int, stop: int, request: Request) -> Batch:
        """Some rows, written out."""
        cells = dict(zip(self.features, self.matrix[start:stop].toarray(order="F").T, strict=True))
        cells |= {name: values[start:stop] for name, values in self.dense.items()}
        return Batch.of(stop - start, cells.__getitem__, request)

    def parts(self, request: Request) -> Iterator[Part]:
        """Of a size that can be written out."""
        bounds = batch_bounds(self.size, len(self.names), len(self.names))
        return (
            functools.partial(self.batch, *ends, request) for ends in itertools.pairwise(bounds)
        )

    def summarise(self, layout: Layout, targets: list[str], weights: str) -> SufficientStats:
        """The first pass, of the first target on the features and then the other targets."""
        first, *others = (self.dense[name][:, None] for name in targets)
        parts = [np.ones_like(first), first, self.matrix, *others]
        rows = scipy.sparse.hstack(list(map(scipy.sparse.csr_array, parts)), "csr", np.float64)
        rows.sum_duplicates()
        sizes = np.append(np.abs(rows.data), self.dense[weights])
        if ((sizes == 0) | ((sizes > 1 / _SAFE) & (sizes < _SAFE))).all():
            return summarise_sparse(layout, rows, self.dense[weights])
        return summarise(layout, self)
