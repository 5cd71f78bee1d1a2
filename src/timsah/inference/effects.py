"""A sample of the fitted rows beside the fit, from which its figures are made."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, suggest
from timsah.design.frame import predictors
from timsah.design.levels import Levels
from timsah.expressions.evaluate import Scope
from timsah.expressions.times import DATE_PARTS, inputs_in
from timsah.formula.numerals import spell
from timsah.formula.syntax import Node
from timsah.inference.importance import by_column, importance
from timsah.inference.marginal.averages import Averager
from timsah.inference.marginal.grid import Dimension, reference_grid
from timsah.inference.sampling import SAMPLE_ROWS, Sample, sample_rows
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor, Predictions
from timsah.sources.columns import Column, Numbers, as_labels, is_missing, rows_of
from timsah.sources.source import Batch

MOST_LEVELS = 30
_SHARES = (0.1, 0.5, 0.9)  # the quantiles at which a number's groups are taken


@dataclass(frozen=True, eq=False)
class Categories:
    """The levels of a sampled column: the commonest, in their order."""

    names: list[str]
    examples: Integers  # a sampled row of each
    codes: Integers  # of each sampled row; -1 for a level not listed
    complete: bool


@dataclass(frozen=True, eq=False)
class Companion:
    """Another fit of the same model to draw: one of a fan of quantiles, or else least squares."""

    predictor: LinearPredictor
    tau: float | None


@dataclass(frozen=True, eq=False)
class Effects:
    """Predictions around a sample of the fitted rows."""

    model: Model
    predictor: LinearPredictor
    sample: Sample
    companions: Sequence[Companion] = ()
    weights: Floats | None = None  # that a robust fit gave the sampled rows
    phrase: str = "the_fit"  # that names its line beside a companion's
    errors: Floats | None = None  # of the listed coefficients, by which predictors are ranked

    @classmethod
    def of(cls, model: Model, predictor: LinearPredictor, size: int = SAMPLE_ROWS) -> "Effects":
        """From one pass."""
        return cls(model, predictor, sample_rows(model, predictor, size))

    @property
    def is_guess(self) -> bool:
        """Whether the predictor is the user's, and its companion is the fit."""
        return self.phrase == "guess"

    @functools.cached_property
    def importance(self) -> dict[str, float]:
        """Of each column."""
        coef = self.predictor.coefficients.values
        return by_column(self.model, importance(self.model, coef, self.errors))

    @functools.cached_property
    def relative_weights(self) -> Floats | None:
        """The sampled rows' own weights over their mean, if they vary."""
        weights = self.sample.values.get("weight")
        return weights / weights.mean() if weights is not None and np.ptp(weights) else None

    @functools.cached_property
    def inputs(self) -> dict[str, Column]:
        """The sampled columns that prediction reads."""
        return {
            name: self.sample.columns[name] for name in self._nodes if name in self.sample.columns
        }

    @functools.cached_property
    def _nodes(self) -> dict[str, Node]:
        return inputs_in(*self.model.schema.parsed.inputs)

    def _batch(self, size: int, columns: Mapping[str, Column]) -> Batch:
        lags = (call.text for call in self.model.schema.parsed.lags)
        return Batch(size, columns, given={text: columns[text] for text in lags if text in columns})

    @functools.cached_property
    def columns(self) -> list[str]:
        """Those that some term uses. Along one that is absorbed too, a line would lack a part."""
        formula = self.model.formula
        shown = self.inputs.keys() - inputs_in(*formula.absorbed)
        return [name for name in inputs_in(*formula.predictors) if name in shown]

    def chosen(self, names: Sequence[str]) -> list[str]:
        """The columns that the user named, checked."""
        for name in names:
            if name not in self.columns:
                advice = suggest(str(name), self.columns, "predictors")
                raise TimsahError(f"The model has no predictor {name!r}. {advice}")
        return list(names)

    def is_numeric(self, name: str) -> bool:
        """Whether the column has an axis rather than levels."""
        column = self.inputs[name]
        has_levels = name in self.model.schema.factor_columns
        return isinstance(column, Numbers) and column.kind != "logical" and not has_levels

    def numbers(self, name: str) -> Numbers:
        """A numeric column."""
        column = self.inputs[name]
        assert isinstance(column, Numbers)
        return column

    @functools.cached_property
    def groups(self) -> Callable[[str], Categories]:
        """A column's levels; for a number, the rows nearest a low, a middle and a high value."""
        return functools.cache(lambda n: self._ranges(n) if self.is_numeric(n) else self._levels(n))

    def _ranges(self, name: str) -> Categories:
        column = self.numbers(name)
        values = np.nan_to_num(column.values, nan=float(np.nanmedian(column.values)))
        if len(chosen := np.unique(values)) > len(_SHARES):
            spread = np.unique(np.quantile(values, _SHARES, method="nearest"))
            chosen = spread if len(spread) > 1 else chosen[[0, -1]]
        distances = np.abs(values[:, None] - chosen)
        examples = distances.argmin(axis=0)
        names = [spell(value, 4) for value in chosen]
        if column.kind != "number" or len(set(names)) < len(names):
            names = Dimension(self._nodes[name], rows_of(column, examples), False).texts
        return Categories(names, examples, distances.argmin(axis=1), True)

    def _levels(self, name: str) -> Categories:
        labels = as_labels(self.inputs[name])
        counts = np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)[1:]
        common = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, (counts > 0).sum())])
        ordered = Levels(labels.levels, labels.style).order(common)
        place = np.full(len(counts), -1)
        place[ordered] = np.arange(len(ordered))
        examples = np.array([(labels.codes == code).argmax() for code in ordered], int)
        names = labels.levels.gather(ordered).to_list()
        return Categories(
            names, examples, labels.lookup(place, -1), len(names) == (counts > 0).sum()
        )

    @functools.cached_property
    def typical(self) -> dict[str, int]:
        """For each column, a sampled row that has its median or its commonest level."""
        found = {}
        for name, column in self.sample.columns.items():
            if isinstance(column, Numbers) and column.kind != "logical":
                filled = int(np.count_nonzero(~is_missing(column)))
                found[name] = int(np.argsort(column.values)[max(filled - 1, 0) // 2])
            else:
                codes = as_labels(column).codes + 1
                found[name] = int((codes == np.bincount(codes).argmax()).argmax())
        return found

    def scope(self, size: int, varying: Mapping[str, Column]) -> Scope:
        """Rows that are typical but for the given columns."""
        columns = self.sample.columns
        held = {name: rows_of(columns[name], np.full(size, k)) for name, k in self.typical.items()}
        return Scope(self._batch(size, held | dict(varying)), self.model.schema.learnt)

    def predict(self, size: int, columns: Mapping[str, Column]) -> Predictions:
        """The fit at rows that have every input; NaN where it cannot say, as at log(0)."""
        frame = predictors(self.model.layout, self._batch(size, columns))
        return self.predictor.predict(frame.finite(), "nan")

    def keyed(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """As a grid names them."""
        return {self._nodes[name].text: column for name, column in columns.items()}

    def averager(self, names: Sequence[str]) -> Averager:
        """Of the marginal means in which these columns vary."""
        given: dict[Node, Column] = {self._nodes[name]: self.inputs[name] for name in names}
        typical = {n: rows_of(c, np.array([self.typical[n]])) for n, c in self.inputs.items()}
        grid = reference_grid(self.model, given, typical)
        return Averager(
            self.model,
            grid,
            {node.text for node in given},
            range(self.model.coding.width),
        )

    @functools.cached_property
    def responses(self) -> Floats:
        """Of the sampled rows."""
        return self.predict(len(self.sample.rows), self.inputs).values + self.sample.values["resid"]

    def grid(self, name: str, ends: tuple[float, float] | None = None, count: int = 120) -> Numbers:
        """Values along a numeric column. Some are its own, in case it also serves as a factor."""
        column = self.numbers(name)
        own = np.unique(column.values[np.isfinite(column.values)])
        least, most = ends or (own[0], own[-1])
        own = own[(own >= least) & (own <= most)]
        calls = (part for node in self.model.formula.predictors for part in node.walk())
        if any(
            getattr(call, "function", "") in DATE_PARTS and name in inputs_in(call)
            for call in calls
        ):
            return Numbers(
                np.union1d(own, (least, most)), column.kind
            )  # even steps would miss seasons
        even = np.linspace(least, most, count)
        return Numbers(np.union1d(even, own if len(own) <= MOST_LEVELS else []), column.kind)

    @property
    def is_fan(self) -> bool:
        """Whether several quantiles are drawn."""
        return any(other.tau for other in self.companions)
