"""Each predictor's effect, with the others held at typical values."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats, Integers
from timsah.base.errors import TimsahError, suggest
from timsah.design.frame import predictors
from timsah.design.levels import Levels
from timsah.formula.syntax import names_in
from timsah.inference.sampling import SAMPLE_ROWS, Sample, sample_rows
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor, Predictions
from timsah.sources.columns import Column, Labels, Numbers, as_labels, is_missing, rows_of
from timsah.sources.source import Batch

MOST_LINES = 8
MOST_LEVELS = 30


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
    is_guess: bool = False  # the predictor is the user's, and its companion is the fit

    @classmethod
    def of(cls, model: Model, predictor: LinearPredictor, size: int = SAMPLE_ROWS) -> "Effects":
        """From one pass."""
        return cls(model, predictor, sample_rows(model, predictor, size))

    @functools.cached_property
    def inputs(self) -> dict[str, Column]:
        """The sampled columns that prediction reads."""
        names = names_in(*self.model.schema.parsed.inputs)
        return {name: self.sample.columns[name] for name in names if name in self.sample.columns}

    @property
    def columns(self) -> list[str]:
        """Those that some term uses."""
        return [name for name in names_in(*self.model.formula.predictors) if name in self.inputs]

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
        return isinstance(column, Numbers) and column.kind != "logical"

    def numbers(self, name: str) -> Numbers:
        """A numeric column."""
        column = self.inputs[name]
        assert isinstance(column, Numbers)
        return column

    def categories(self, name: str) -> Categories:
        """A column that has levels."""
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

    def batch(self, size: int, varying: Mapping[str, Column]) -> Batch:
        """Rows that are typical but for the given columns."""
        columns = self.sample.columns
        held = {name: rows_of(columns[name], np.full(size, k)) for name, k in self.typical.items()}
        return Batch(size, held | dict(varying))

    def predict(
        self, size: int, varying: Mapping[str, Column], by: LinearPredictor | None = None
    ) -> Predictions:
        """The fit at such rows; NaN where it cannot say. An axis may reach log(0)."""
        frame = predictors(self.model.layout, self.batch(size, varying))
        return (by or self.predictor).predict(frame.finite(), "nan")

    def points(self, *names: str) -> Floats:
        """The sampled responses, moved to where they would be were the other inputs typical."""
        fit = self.predict(len(self.sample.rows), {name: self.inputs[name] for name in names})
        return fit.values + self.sample.values["resid"]

    def grid(self, name: str, ends: tuple[float, float] | None = None, count: int = 120) -> Numbers:
        """Values along a numeric column. Some are its own, in case it also serves as a factor."""
        column = self.numbers(name)
        own = np.unique(column.values[np.isfinite(column.values)])
        least, most = ends or (own[0], own[-1])
        own = own[(own >= least) & (own <= most)]
        even = np.linspace(least, most, count)
        return Numbers(np.union1d(even, own if len(own) <= MOST_LEVELS else []), column.kind)

    @property
    def is_fan(self) -> bool:
        """Whether several quantiles are drawn."""
        return any(other.tau for other in self.companions)

    def splitter(self) -> str | None:
        """The first factor whose levels are few enough for a line each, unless in a fan."""
        if self.is_fan:
            return None
        factors = (name for name in self.columns if not self.is_numeric(name))
        return next((f for f in factors if len(self.categories(f).names) <= MOST_LINES), None)

    def level(self, name: str, row: int, size: int) -> Numbers | Labels:
        """A sampled row's value of a column, repeated."""
        return rows_of(self.inputs[name], np.full(size, row))
