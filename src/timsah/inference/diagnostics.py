"""Tests of least squares' assumptions, from one pass over its weighted residuals r.

Two of them are regressions, whose further columns are summed beside the design's in that pass.
For y ~ x:

    Breusch-Pagan (Koenker's)   r²  on  [1 x | 1], unweighted    n R²
    RESET                       r   on  [1 x | ŷ² ŷ³]            the F test of the last two
    Durbin-Watson               Σ (rᵢ - rᵢ₋₁)² / Σ r², for which batches merge with their ends
    Bonferroni outlier          the largest studentised residual, against n tests

`residual_tests` has the rest.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.base.folds import Fold
from timsah.design.layout import ONES_COLUMN
from timsah.design.timeline import Stamps, Timeline
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference import distributions
from timsah.inference.autocorrelation import Differences, durbin_watson_p
from timsah.inference.coefficients import table_of
from timsah.inference.influence import Influence
from timsah.inference.residual_tests import SHAPIRO_ROWS, Shapes, levene_groups
from timsah.matrix.gram import Gram
from timsah.matrix.model import Model
from timsah.matrix.passes import scan
from timsah.matrix.predictor import Residuals
from timsah.matrix.regression import Regression
from timsah.numerics.sums import CrossProducts
from timsah.sources.columns import strings

TESTS = ("Breusch-Pagan", "Durbin-Watson", "RESET", "Bonferroni outlier")
INFLUENCE, LEVERAGE = "Cook's distance", "Leverage"
# What the language files call each row's phrases.
KEYS = dict(zip(TESTS, ("spread", "order", "shape", "outlier"), strict=True))
KEYS |= {"White": "bowtie", "Shapiro-Wilk": "normal", "Jarque-Bera": "normal", "Levene": "groups"}
KEYS |= {INFLUENCE: "influential", LEVERAGE: "pinned"}
NAMED_ROWS = 5  # of each of those two kinds
_POWER_ROUNDING = 1e-10  # a power with a smaller gap differs from the design only by its rounding
DESIGN_ENTRIES = 1 << 22  # up to this, the design is held for Durbin-Watson's distribution


def _greatest(distances: list[tuple[float, int]]) -> list[tuple[float, int]]:
    return sorted(distances, key=lambda found: -found[0])[:NAMED_ROWS]


@dataclass(frozen=True, eq=False)
class _Evidence:
    rows: int
    squares: CrossProducts  # unweighted, with the squared residual
    powers: CrossProducts  # with the fitted value's square and cube, and the residual
    differences: Differences
    outlier: tuple[float, int]  # its studentised residual and its row
    testable: int  # rows that have a studentised residual
    design: tuple[Floats, ...]
    influential: list[tuple[float, int]]  # the greatest Cook's distances, and their rows
    pinned: list[int]  # the first rows of leverage 1
    shapes: Shapes
    timed: list[tuple[Stamps, Floats]]  # the residuals, if the rows' own order is not their time's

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
            self.shapes.merge(other.shapes),
            self.timed + other.timed,
        )


@dataclass(frozen=True, eq=False)
class _Gatherer:
    influence: Influence
    centre: float
    spread: float
    holds_design: bool
    groups: dict[str, int]
    nobs: int

    def __call__(self, residuals: Residuals) -> _Evidence:
        frame, counted = residuals.frame, residuals.counted
        matrix = residuals.matrix.without(~counted)
        measures, standard = self.influence(residuals), residuals.weighted / self.influence.sigma
        fitted = (residuals.fitted - self.centre) / self.spread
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
            design = ((matrix.toarray().T * np.sqrt(residuals.weights))[:, counted],)
        return _Evidence(
            frame.size,
            matrix.cross_products(None, [standard * standard]),
            matrix.cross_products(frame.weights, powers),
            Differences.of(standard[counted]),
            (measures["student_resid"][worst] if testable else 0.0, worst),
            testable,
            design,
            _greatest(list(zip(measures["cooksd"][far].tolist(), far.tolist(), strict=True))),
            np.flatnonzero(measures["hat"] == 1)[:NAMED_ROWS].tolist(),
            Shapes.of(residuals, standard, fitted, self.groups, self.nobs),
            [(Stamps.of(frame, counted), standard[counted])]
            if frame.layout.schema.parsed.stamps
            else [],
        )


def _breusch_pagan(model: Model, sums: CrossProducts) -> tuple[float, float, float]:
    squares = len(model.layout.products)
    gram = Gram.of(model.design, sums, extra=[ONES_COLUMN], response=squares)
    regression = Regression.of(gram)
    r_squared, df = 1 - regression.rss / gram.response_squares(centred=True), regression.rank - 1
    statistic = model.stats.nobs * max(0, r_squared) if df else np.nan
    return statistic, df, distributions.chi_square_upper(statistic, df)


def _reset(fit: LeastSquares, sums: CrossProducts) -> tuple[float, float, float]:
    model = fit.model
    square, cube, residual = range(len(model.layout.products), len(model.layout.products) + 3)
    regression = Regression.of(Gram.of(model.design, sums, extra=[square, cube], response=residual))
    powers = slice(model.coding.width, None)
    new = regression.independent[powers] & (regression.gaps[powers] > _POWER_ROUNDING)
    new &= bool(fit.rank > model.formula.intercept or model.formula.offsets)
    df, left = new.sum(), fit.df_residual - new.sum()
    explained = regression.explained[powers][new].sum()
    statistic = explained / df / (regression.rss / left) if left > 0 else np.nan
    return statistic, df, distributions.f_upper(statistic, df, left)


def _durbin_watson(fit: LeastSquares, found: _Evidence) -> tuple[float, float, float]:
    """In a panel it is the mean squared step within units, over σ², which is near 2 as well."""
    basis = (
        fit.regression.orthonormalising.T @ np.concatenate(found.design, 1)
        if found.design
        else None
    )
    squares, parsed = found.differences.squares, fit.model.schema.parsed
    if found.timed:
        try:
            timeline = Timeline.of([stamps for stamps, _ in found.timed], parsed)
        except TimsahError:  # a time repeats, so the rows have no order
            return np.nan, np.nan, np.nan
        steps = np.diff(np.concatenate([each for _, each in found.timed])[timeline.order])
        steps = np.square(steps[timeline.follows[1:]])
        squares, basis = steps.sum(), None if basis is None else basis[:, timeline.order]
        if len(steps) < fit.nobs - 1:
            ratio = squares / np.float64(len(steps))
            return ratio, np.nan, durbin_watson_p(ratio, len(steps), None)
    ratio = squares / fit.df_residual
    return ratio, np.nan, durbin_watson_p(ratio, fit.nobs, basis)


def has_residuals(fit: LeastSquares) -> bool:
    """Whether there is anything to test."""
    return bool(fit.df_residual >= 2 and not fit.is_perfect)


def diagnose(fit: LeastSquares) -> pl.DataFrame:
    """A row for each test, then for each row that stands out. `row` numbers them from 1."""
    model, gram = fit.model, fit.model.gram
    if not has_residuals(fit):
        raise TimsahError("The fit leaves no residuals to test. Use more rows, or fewer terms.")
    # With an intercept, powers of the centred fitted values test the same, and keep their digits.
    centred = model.formula.intercept and not model.formula.offsets
    centre, spread = gram.response_mean if centred else 0.0, gram.response_spread(centred=centred)
    holds = gram.absorbed is None and fit.nobs * model.coding.size <= DESIGN_ENTRIES
    gather = _Gatherer(Influence.of(fit), centre, spread, holds, levene_groups(model), fit.nobs)
    found = scan(model, fit.predictor, Fold(gather), "diagnose()")
    student, row = found.outlier
    outlier_p = found.testable * distributions.t_two_sided(student, fit.df_residual - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        results = [
            _breusch_pagan(model, found.squares),
            _durbin_watson(fit, found),
            _reset(fit, found.powers),
            (student, fit.df_residual - 1, min(1.0, outlier_p)),
        ]
        has_shape = fit.rank > model.formula.intercept or model.formula.offsets
        more = {"White": found.shapes.white() if has_shape else (np.nan, np.nan, np.nan)}
        more["Shapiro-Wilk" if fit.nobs <= SHAPIRO_ROWS else "Jarque-Bera"] = (
            found.shapes.normality()
        )
        more |= {"Levene": found.shapes.levene()} if gather.groups else {}
    named = [(INFLUENCE, *each) for each in found.influential]
    named += [(LEVERAGE, 1.0, pinned) for pinned in found.pinned]
    results += [*more.values(), *((value, np.nan, np.nan) for _, value, _ in named)]
    statistic, df, p_value = np.array(results, float).T.copy()
    rows = np.array([np.nan] * 3 + [row] + [np.nan] * len(more) + [k for _, _, k in named])
    columns = {"statistic": statistic, "df": df, "p_value": p_value, "row": rows + 1}
    table = table_of(columns, [*TESTS, *more, *(name for name, _, _ in named)]).rename(
        {"term": "test"}
    )
    places = np.flatnonzero(~np.isnan(rows))
    if names := model.rows("diagnose()").row_names(rows[places].astype(int).tolist()):
        table = table.with_columns(
            row_name=strings([]).extend_constant(None, len(table)).scatter(places, names)
        )
    return table
