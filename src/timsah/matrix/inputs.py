"""The plain means of a model's numeric inputs, at which marginal means hold them.

The cross-products have the mean of `log(x)`, and a weighted one at that. This is the mean of `x`.
"""

from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Mask
from timsah.design.frame import ModelFrame, numbers_of
from timsah.design.layout import ONES_COLUMN, Layout
from timsah.numerics.sums import CrossProducts

_GLIMPSE = 512  # rows of a batch that a span is taken from


@dataclass(frozen=True, eq=False)
class Inputs:
    """By the text of each input. A total is NaN where an old saved model did not note it."""

    names: tuple[str, ...]
    counts: Floats
    totals: Floats
    spans: Floats  # roughly how far its values range, to size a derivative's step; 0 if linear

    @classmethod
    def from_sums(cls, layout: Layout, sums: CrossProducts, count: int) -> "Inputs":
        """Those that the cross-products already hold."""
        columns = layout.summed_inputs
        totals = np.ldexp(
            sums.overall.hi[ONES_COLUMN, columns],
            sums.exponents[columns] + sums.exponents[ONES_COLUMN],
        )
        totals[columns < 0] = np.nan
        counts = np.full(len(columns), float(count))
        return cls(tuple(layout.schema.numeric_inputs), counts, totals, np.zeros(len(columns)))

    @classmethod
    def of(cls, frame: ModelFrame, keep: Mask, count: int, sums: CrossProducts) -> "Inputs":
        """Of the `count` rows of a batch that count as observations."""
        layout = frame.layout
        found = cls.from_sums(layout, sums, count)
        for k, node in layout.unsummed_inputs:
            values = numbers_of(frame.scope, node, "The input")
            values = values if count == frame.size else values[keep]
            with np.errstate(all="ignore"):
                if not np.isfinite(total := np.einsum("i->", values)):
                    values = values[np.isfinite(values)]
                    total = values.sum()
                span = np.ptp(values[:: len(values) // _GLIMPSE + 1]) if len(values) else 0.0
            found.counts[k], found.totals[k], found.spans[k] = len(values), total, span
        return found

    def merge(self, other: "Inputs") -> "Inputs":
        """Of the rows of both."""
        spans = np.maximum(self.spans, other.spans)
        return Inputs(self.names, self.counts + other.counts, self.totals + other.totals, spans)

    def only(self, names: tuple[str, ...]) -> "Inputs":
        """These inputs, of which any that were not noted have a total of NaN."""
        places = {name: k for k, name in enumerate(self.names)}
        chosen = [places.get(name, -1) for name in names]
        parts = (self.counts, 1.0), (self.totals, np.nan), (self.spans, 0.0)
        return Inputs(names, *(np.append(known, other)[chosen] for known, other in parts))

    @property
    def means(self) -> dict[str, float]:
        """NaN where unknown."""
        with np.errstate(all="ignore"):
            return dict(zip(self.names, (self.totals / self.counts).tolist(), strict=True))
