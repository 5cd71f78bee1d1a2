"""Tests of a fit's assumptions, from one pass over its weighted residuals."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

from timsah.arrays import Floats
from timsah.design.coding import TRAILING
from timsah.design.layout import Tables
from timsah.errors import TimsahError
from timsah.fitting.model import Model
from timsah.fitting.placing import Placer
from timsah.fitting.residuals import Residuals, reduce_rows
from timsah.fitting.solution import grams
from timsah.inference import distributions
from timsah.inference.autocorrelation import Differences, durbin_watson_p
from timsah.inference.coefficients import table_of
from timsah.inference.influence import Influence
from timsah.numerics.doubled import Doubled
from timsah.numerics.elimination import DOUBTFUL_GAP, Elimination, eliminate
from timsah.numerics.sums import Sums

TESTS = ("Breusch-Pagan", "Durbin-Watson", "RESET", "Bonferroni outlier")
INFLUENCE, LEVERAGE = "Cook's distance", "Leverage"
NAMED_ROWS = 5  # of each of those two kinds
DESIGN_CELLS = 1 << 22  # up to this, the design is held for Durbin-Watson's distribution


def _greatest(distances: list[tuple[float, int]]) -> list[tuple[float, int]]:
    return sorted(distances, key=lambda found: -found[0])[:NAMED_ROWS]


@dataclass(frozen=True, eq=False)
class _Evidence:
    rows: int
    squares: Sums  # unweighted, with the squared residual
    powers: Sums  # with the fitted value's square and cube, and the residual
    differences: Differences
    outlier: tuple[float, int]  # its studentised residual and its row
    testable: int  # rows that have a studentised residual
    design: tuple[Floats, ...]
    influential: list[tuple[float, int]]  # the greatest Cook's distances, and their rows
    pinned: list[int]  # the first rows of leverage 1

    def merge(self, other: "_Evidence") -> "_Evidence":
        later = other.outlier[0], self.rows + other.outlier[1]
        return _Evidence(
            self.rows + other.rows,
            self.squares.merge(other.squares),
            self.powers.merge(other.powers),
            self.differences.merge(other.differences),
            max(self.outlier, later, key=lambda found: abs(found[0])),
            self.testable + other.testable,
            self.design + other.design,
            _greatest([*self.influential, *((d, self.rows + k) for d, k in other.influential)]),
            [*self.pinned, *(self.rows + row for row in other.pinned)][:NAMED_ROWS],
        )


@dataclass(frozen=True, eq=False)
class _Gatherer:
    placer: Placer
    influence: Influence
    centre: float
    spread: float
    holds_design: bool

    @functools.cached_property
    def wanted(self) -> tuple[Tables, Tables]:
        return self.placer.layout.tables(1), self.placer.layout.tables(3)

    def __call__(self, residuals: Residuals) -> _Evidence:
        frame, counted = residuals.rows.frame, residuals.counted
        measures, standard = self.influence(residuals), residuals.weighted / self.influence.sigma
        fitted = (measures["fitted"] - self.centre) / self.spread
        powers = [
            fitted * fitted,
            fitted * fitted * fitted,
            residuals.values / self.influence.sigma,
        ]
        sizes = np.nan_to_num(np.abs(measures["student_resid"]), nan=-1.0, posinf=np.inf)
        testable, worst = (
            int(np.count_nonzero(sizes >= 0)),
            int(sizes.argmax()) if len(sizes) else 0,
        )
        far = np.flatnonzero(measures["cooksd"] > self.influence.great)
        design: tuple[Floats, ...] = ()
        if self.holds_design:
            design = (
                (self.placer.expanded(residuals.rows) * np.sqrt(residuals.weights))[:, counted],
            )
        return _Evidence(
            frame.size,
            residuals.sums(self.placer, [standard * standard], None, self.wanted[0]),
            residuals.sums(self.placer, powers, frame.weights, self.wanted[1]),
            Differences.of(standard[counted]),
            (measures["student_resid"][worst] if testable else 0.0, worst),
            testable,
            design,
            _greatest(list(zip(measures["cooksd"][far].tolist(), far.tolist(), strict=True))),
            np.flatnonzero(measures["hat"] == 1)[:NAMED_ROWS].tolist(),
        )


def _regression(model: Model, sums: Sums, extra: int, ones: bool) -> tuple[Doubled, Elimination]:
    """The last extra column regressed on the design, perhaps ones, and the other extra columns."""
    first, width = len(model.layout.products), model.coding.width
    trailing = [*TRAILING, *range(first, first + extra)]
    gram, within, _ = grams(model.layout, model.summary, model.coding, sums, trailing)
    chosen = np.array([*range(width), *range(width + 2 - ones, width + 2 + extra)])
    lengths = np.sqrt(gram.hi.diagonal()[chosen])
    return gram, eliminate(within[chosen[:, None], chosen], lengths, least_gap=DOUBTFUL_GAP)


def _breusch_pagan(model: Model, sums: Sums) -> tuple[float, float, float]:
    gram, found = _regression(model, sums, 1, ones=True)
    total = (gram[-1, -1] - gram[-2, -1] * gram[-2, -1].over(gram[-2, -2])).hi
    absorbed = model.solution.absorbed
    df = found.kept[:-1].sum() + (absorbed.count if absorbed else 0) - 1
    statistic = model.summary.nobs * max(0, 1 - found.pivots[-1] / total) if df else np.nan
    return statistic, df, distributions.chi_square_upper(statistic, df)


def _reset(model: Model, sums: Sums) -> tuple[float, float, float]:
    _, found = _regression(model, sums, 3, ones=False)
    # Powers that the design explains but for their own rounding add nothing.
    new = found.kept[-3:-1] & (found.gaps[-3:-1] > 1e-10)
    new &= bool(model.solution.rank > model.formula.intercept or model.formula.offsets)
    df, left = new.sum(), model.solution.df_residual - new.sum()
    statistic = (
        found.explained[-2:][new].sum() / df / (found.pivots[-1] / left) if left > 0 else np.nan
    )
    return statistic, df, distributions.f_upper(statistic, df, left)


def _orthonormal(model: Model, design: tuple[Floats, ...]) -> Floats | None:
    if not design:
        return None
    solution = model.solution
    rows = solution.elimination.combinations.hi[:-1, :-1]
    root = rows * np.sqrt(solution.elimination.inverse_pivots[:-1, None])
    whole = np.ldexp(np.concatenate(design, axis=1), -solution.exponents[:-1, None])
    return np.asarray(root[solution.kept] @ whole)


def diagnose(model: Model) -> pl.DataFrame:
    """A row for each of TESTS, then for each row that stands out. `row` numbers them from 1."""
    solution, nobs = model.solution, model.summary.nobs
    if solution.df_residual < 2 or solution.is_perfect:
        raise TimsahError("The fit leaves no residuals to test. Use more rows, or fewer terms.")
    # With an intercept, powers of the centred fitted values test the same, and keep their digits.
    centred = model.formula.intercept and not model.formula.offsets
    scale = np.ldexp(1.0, solution.exponents[-1] - model.summary.sums.exponents[0])
    centre = scale * solution.gram.hi[-2, -1] / solution.gram.hi[-1, -1] if centred else 0.0
    squares = solution.centred.hi[-1] if centred else solution.gram.hi[-2, -2]
    spread = scale * np.sqrt(squares / solution.gram.hi[-1, -1])
    holds = solution.absorbed is None and nobs * model.coding.size <= DESIGN_CELLS
    gather = _Gatherer(model.placer, Influence.of(model), centre, spread, holds)
    found = reduce_rows(model, "diagnose()", gather, _Evidence.merge)
    ratio = found.differences.squares / solution.df_residual
    student, row = found.outlier
    outlier_p = found.testable * distributions.t_two_sided(student, solution.df_residual - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        results = [
            _breusch_pagan(model, found.squares),
            (ratio, np.nan, durbin_watson_p(ratio, nobs, _orthonormal(model, found.design))),
            _reset(model, found.powers),
            (student, solution.df_residual - 1, min(1.0, outlier_p)),
        ]
    named = [(INFLUENCE, *each) for each in found.influential]
    named += [(LEVERAGE, 1.0, pinned) for pinned in found.pinned]
    results += [(value, np.nan, np.nan) for _, value, _ in named]
    statistic, df, p_value = np.array(results, float).T.copy()
    rows = np.array([np.nan] * 3 + [row, *(k for _, _, k in named)]) + 1
    columns = {"statistic": statistic, "df": df, "p_value": p_value, "row": rows}
    return table_of(columns, [*TESTS, *(name for name, _, _ in named)]).rename({"term": "test"})
