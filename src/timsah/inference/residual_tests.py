"""Tests that need the residuals and not the design: White's, Levene's, and of normality."""

import math
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.design.frame import numbers_of
from timsah.design.schema import LOGICAL
from timsah.inference import distributions
from timsah.matrix.model import Model
from timsah.matrix.passes import drawn
from timsah.matrix.predictor import Residuals

SHAPIRO_ROWS = 5000  # as in R; beyond it, Jarque and Bera's test is near enough its limit
HELD_ROWS = 1 << 20  # Levene's test needs medians, and takes a sample of more rows than this
_ROWS_PER_GROUP = 3  # with two, the distances from the median are equal by construction
Result = tuple[float, float, float]  # the statistic, its degrees of freedom, and the p-value


def levene_groups(model: Model) -> dict[str, int]:
    """The factors whose combinations it compares, and their sizes. The largest give way first."""
    sizes = {
        variable: len(LOGICAL if shape else model.design.levels[variable])
        for variable, shape in model.schema.shapes.items()
        if shape in (None, LOGICAL)
    }
    while sizes and _ROWS_PER_GROUP * math.prod(sizes.values()) > min(model.stats.nobs, HELD_ROWS):
        del sizes[max(reversed(sizes), key=sizes.__getitem__)]
    return sizes


def _group_of(residuals: Residuals, sizes: dict[str, int], rows: Integers) -> Integers:
    frame, codes, group = residuals.frame, residuals.matrix.codes, np.zeros(len(rows), np.int64)
    for variable, size in sizes.items():
        node = frame.layout.schema.formula.variables[variable]
        levels = codes[variable] if variable in codes else numbers_of(frame.scope, node, "A factor")
        group = group * size + levels[rows].astype(np.int64)
    return group


@dataclass(frozen=True, eq=False)
class Shapes:
    """What those tests need of some standardised residuals r, and their fitted values f."""

    powers: Floats  # Σ rᵏ, from k = 0 to 4
    products: Floats  # the cross-products of 1, f, f² and r²
    held: list[tuple[Floats, Integers]]  # some residuals, and their groups

    @classmethod
    def of(
        cls, residuals: Residuals, r: Floats, f: Floats, groups: dict[str, int], nobs: int
    ) -> "Shapes":
        """For a batch of a fit of `nobs` rows."""
        rows = drawn(residuals, HELD_ROWS / nobs if groups or nobs <= SHAPIRO_ROWS else 0.0)
        held = [(r[rows], _group_of(residuals, groups, rows))]
        r, f = r[residuals.counted], f[residuals.counted]
        columns = np.array([np.ones(len(r)), f, f * f, r * r])
        products = np.einsum("ji,ki", columns, columns)
        powers = [
            len(r),
            r.sum(),
            products[0, -1],
            np.einsum("i,i", r, columns[-1]),
            products[-1, -1],
        ]
        return cls(np.array(powers), products, held)

    def merge(self, other: "Shapes") -> "Shapes":
        """Of the rows of both."""
        return Shapes(
            self.powers + other.powers, self.products + other.products, self.held + other.held
        )

    def white(self) -> Result:
        """n R² of r² on f and f², which a bow-tie fails though its spread has no trend."""
        count, totals = self.powers[0], self.products[0, 1:]
        centred = self.products[1:, 1:] - np.outer(totals, totals) / count
        varies = centred.diagonal() > 1e-10 * self.products.diagonal()[1:]
        sizes = np.sqrt(np.where(varies, centred.diagonal(), np.inf))
        alike = centred / np.outer(sizes, sizes)
        slopes, _, df, _ = np.linalg.lstsq(alike[:2, :2], alike[:2, 2], rcond=1e-9)
        statistic = count * float(slopes @ alike[:2, 2]) if df and varies[-1] else np.nan
        return statistic, float(df), distributions.chi_square_upper(statistic, df)

    def normality(self) -> Result:
        """Shapiro and Wilk's test, or for many rows Jarque and Bera's."""
        if (count := self.powers[0]) <= SHAPIRO_ROWS:
            from scipy.stats import shapiro

            values = np.concatenate([r for r, _ in self.held])
            statistic, p_value = (
                shapiro(values) if count > 2 and np.ptp(values) else (np.nan, np.nan)
            )
            return statistic, np.nan, p_value
        _, mean, second, third, fourth = self.powers / count
        variance = second - mean**2
        skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        statistic = count / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
        return statistic, 2, distributions.chi_square_upper(statistic, 2)

    def levene(self) -> Result:
        """The F test of the distances from each group's median, as car makes it."""
        values, groups = map(np.concatenate, zip(*self.held, strict=True))
        order = np.lexsort((values, groups))
        values, (_, starts, counts) = values[order], np.unique(groups[order], True, False, True)
        medians = (values[starts + (counts - 1) // 2] + values[starts + counts // 2]) / 2
        distances = np.abs(values - medians.repeat(counts))
        means = np.add.reduceat(distances, starts) / counts
        df, left = len(counts) - 1, len(values) - len(counts)
        between = counts @ np.square(means - distances.mean())
        within = np.square(distances - means.repeat(counts)).sum()
        statistic = between / df / (within / left) if df and within > 1e-20 * left else np.nan
        return statistic, df, distributions.f_upper(statistic, df, left)
