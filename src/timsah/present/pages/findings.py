"""All that a report says, as an estimator hands it over."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl
from matplotlib.axes import Axes

from timsah.base.arrays import Floats
from timsah.base.errors import Caution
from timsah.estimators.least_squares.solution import LeastSquares
from timsah.inference.covariance.covariance import Covariance
from timsah.inference.effects import Effects
from timsah.inference.importance import importance, strongest
from timsah.inference.intervals import Band
from timsah.inference.sampling import Sample
from timsah.matrix.model import Model
from timsah.matrix.scaling import Coefficients
from timsah.present.sentences import Target
from timsah.present.wording import Words


class Phrase(NamedTuple):
    """A key of the language files, and its blanks. Numbers among them are yet to be written."""

    key: str
    blanks: Mapping[str, Any] = {}


class Measure(NamedTuple):
    """One figure of how well a model fits."""

    name: Phrase
    value: float | str
    digits: int = 4


@dataclass(frozen=True, eq=False)
class Checks:
    """Least squares' tests of its assumptions, and the rows to draw beside them."""

    fit: LeastSquares
    tests: pl.DataFrame
    sample: Sample
    extreme: Sample


@dataclass(frozen=True, eq=False)
class Findings:
    """What needs the rows is None without them."""

    model: Model
    coefficients: Coefficients
    covariance: Covariance | None
    tidy: pl.DataFrame
    call: tuple[str, str, Mapping[str, Any]]  # the command, the function, and their options
    lead: Phrase  # beside its own blanks, it may use `response` and `rows`
    measures: Sequence[Measure]
    effects: Effects | None = None
    band: Band | None = None
    miss: float | None = None  # the median size of a residual
    target: Target = field(default_factory=Target)
    cautions: Sequence[Caution | Phrase] = ()
    anova: pl.DataFrame | None = None
    checks: Checks | None = None
    tuning: Sequence[
        Callable[[Axes, Words], str]
    ] = ()  # each draws a figure, and gives its caption
    choice: Phrase | None = None  # how the penalty was chosen

    @functools.cached_property
    def _importance(self) -> Floats:
        errors = self.tidy["std_error"].to_numpy() if self.covariance else None
        return importance(self.model, self.tidy["estimate"].to_numpy(), errors)

    def strongest(self, most: int) -> list[str]:
        """The coefficients that matter most."""
        return strongest(self.model.names, self._importance, most)
