"""An approximate factorisation of a graph's Laplacian, by Kyng and Sachdeva's random elimination.

Eliminating a node joins all its neighbours to one another, which can fill the matrix. Here they are
joined by a random tree that has the same expected value. So the factor stays about as sparse as the
graph, whatever its shape, and yet conjugate gradients need only a few dozen steps with it.
"""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.numerics.dispatch import Kernel, helper
from timsah.numerics.double_double import DoubleDouble
from timsah.numerics.links import Links, components
from timsah.numerics.primitives import add_to, load, spread, strips

NEXT, OTHER = 0, 1  # of an edge, which is listed under the end that is eliminated first
HEAD, SEEN_BY, SLOT, GATHERED = range(4)  # of a node
_RANDOM_NUMBERS = 65_521


@helper
def _gather(node: int, nodes: Integers, edges: Integers, weights: Floats) -> int:
    """List one edge for each neighbour, the lightest first. Gives their number."""
    found, count, edge = nodes[GATHERED], 0, nodes[HEAD, node]
    while edge >= 0:
        other = edges[edge, OTHER]
        if nodes[SEEN_BY, other] == node:
            weights[nodes[SLOT, other]] += weights[edge]
        else:
            nodes[SEEN_BY, other], nodes[SLOT, other], found[count] = node, edge, edge
            count += 1
        edge = edges[edge, NEXT]
    gap = count // 2
    while gap:  # Shell's sort, since a kernel may not allocate
        for k in range(gap, count):
            edge, place = found[k], k
            while place >= gap and weights[found[place - gap]] > weights[edge]:
                found[place] = found[place - gap]
                place -= gap
            found[place] = edge
        gap = 1 if gap == 2 else gap * 5 // 11
    return count


@helper
def _join(edge: int, a: int, b: int, nodes: Integers, edges: Integers) -> None:
    first = min(a, b)
    edges[edge, NEXT], edges[edge, OTHER], nodes[HEAD, first] = nodes[HEAD, first], max(a, b), edge


@Kernel
def _eliminate(
    nodes: Integers,
    edges: Integers,
    weights: Floats,
    random: Floats,
    running: Floats,
    entries: Integers,
    shares: Floats,
    pivots: Floats,
) -> int:
    """Only the last nodes, which have `pivots`, are recorded. -1 if `entries` is too short."""
    for edge in range(len(edges)):
        _join(edge, edges[edge, 0], edges[edge, 1], nodes, edges)
    found, first, size, drawn = nodes[GATHERED], nodes.shape[1] - len(pivots), 0, 0
    for node in range(nodes.shape[1]):
        count, total = _gather(node, nodes, edges, weights), 0.0
        for k in range(count):
            running[k] = total = total + weights[found[k]]
        if node >= first:
            if size + count > len(shares):
                return -1
            pivots[node - first] = total
            for k in range(count):
                entries[0, size], entries[1, size] = node - first, edges[found[k], OTHER] - first
                shares[size] = weights[found[k]] / total
                size += 1
        for k in range(count - 1):
            rest, drawn = total - running[k], (drawn + 1) % len(random)
            aim, low, high = running[k] + random[drawn] * rest, k + 1, count - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if running[middle] < aim else (low, middle)
            weights[found[k]] *= rest / total
            _join(found[k], edges[found[k], OTHER], edges[found[low], OTHER], nodes, edges)
    return size


@Kernel
def _substitute(entries: Integers, shares: Floats, backwards: bool, x: Floats) -> None:
    for s in strips(x.shape[1]):
        for step in range(len(shares)):
            k = len(shares) - 1 - step if backwards else step
            to, of = np.int64(entries[1 - backwards, k]), np.int64(entries[int(backwards), k])
            add_to(x, to, s, load(x, of, s) * spread(shares[k]))


@dataclass(frozen=True, eq=False)
class Elimination:
    """Of a graph between rows and columns: what is left for the columns, once the rows are gone."""

    order: Integers
    entries: Integers
    shares: Floats
    inverse_pivots: Floats
    sets: tuple[Links, Links]  # sum each connected set; and take a sum from its columns, by weight

    @classmethod
    def of(cls, links: Links, rows: int, columns: int) -> "Elimination":
        """Columns are taken from the least linked."""
        real, random = links.values.hi > 0, np.random.default_rng(0)
        degrees = np.bincount(links.columns[real], minlength=columns)
        order = np.argsort(degrees + random.random(columns))
        ends = links.rows[real], rows + np.argsort(order)[links.columns[real]]
        room, size, pivots = int(degrees.sum()) + 1, -1, np.zeros(columns)
        while size < 0:
            entries, shares = np.empty((2, room := 2 * room), np.int32), np.empty(room)
            size = _eliminate(
                2e-5 * len(real),
                np.full((4, rows + columns), -1, np.int32),
                np.column_stack(ends).astype(np.int32),
                links.values.hi[real],
                random.random(_RANDOM_NUMBERS),
                np.empty(columns),
                entries,
                shares,
                pivots,
            )
        inverse = 1 / np.where(pivots > 0, pivots, np.inf)
        own, places = components(links, rows, columns)[1][order], np.arange(columns)
        weights = np.bincount(links.columns, links.values.hi, columns)[order]
        parts = weights / np.maximum(np.bincount(own, weights)[own], np.finfo(float).tiny)
        sets = (
            Links.of(own, places, DoubleDouble.of(np.ones(columns)), (0, 0)),
            Links.of(places, own, DoubleDouble.of(-parts), (0, 0)),
        )
        return cls(order, entries[:, :size].copy(), shares[:size].copy(), inverse[:, None], sets)

    @staticmethod
    def _centre(x: Floats, gather: Links, scatter: Links) -> None:
        gather.add_product(x, totals := np.zeros_like(x))
        scatter.add_product(totals, x)

    def solve(self, right: Floats, out: Floats) -> None:
        """Roughly, for columns that are in strips."""
        x, seconds = right.take(self.order, axis=0), 3e-6 * len(self.shares)
        # Each set's right sides must sum to 0. The factor would magnify the rounding of that sum.
        self._centre(x, *self.sets)
        _substitute(seconds, self.entries, self.shares, False, x)
        x *= self.inverse_pivots
        _substitute(seconds, self.entries, self.shares, True, x)
        self._centre(x, self.sets[1].T, self.sets[0].T)
        out[self.order] = x
