"""`Fits`, which `lm` gives for several responses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from timsah.api.calls import public
from timsah.api.result import Printed, Unseen
from timsah.base.arrays import Floats
from timsah.matrix.model import Model
from timsah.present.text.comparison import Compared
from timsah.present.text.printout import Grid, Printout, printable
from timsah.present.text.table import readable

if TYPE_CHECKING:
    from timsah.api.fit import Fit


@public
@dataclass(frozen=True, eq=False, repr=False)
class Fits(Printed, Mapping[str, "Fit"]):
    """A `Fit` for each response of a `cbind`. Tables start with a `response` column."""

    _formula: str
    _fits: dict[str, "Fit"]

    def __getitem__(self, response: str) -> "Fit":
        return self._fits[response]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @property
    def _model(self) -> Model:
        return next(iter(self.values()))._model

    @property
    def formula(self) -> str:
        """The formula, as R prints it."""
        return self._formula

    @property
    def coef(self) -> Mapping[str, Mapping[str, float]]:
        """For each response, its coefficients."""
        return {name: fit.coef for name, fit in self.items()}

    def _stacked(self, tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
        each = zip(self, tables, strict=True)
        return pl.concat([t.select(pl.lit(name).alias("response"), pl.all()) for name, t in each])

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each response and coefficient."""
        return readable(self._stacked([fit.tidy(level) for fit in self.values()]))

    def glance(self) -> pl.DataFrame:
        """A row for each response."""
        return self._stacked([fit.glance() for fit in self.values()])

    def summary(self) -> Printout:
        """R's summary of each."""
        each = ([printable(f"Response {n} :"), *fit.summary()._blocks] for n, fit in self.items())
        return Printout(self.tidy(), [block for blocks in each for block in blocks])

    def predict(self, new: Any, *, unseen: Unseen = "error") -> Floats:
        """A row for each row of `new`, and a column for each response."""
        return np.column_stack([fit.predict(new, unseen=unseen) for fit in self.values()])

    def _compared(self) -> list[Compared]:
        return [column for fit in self.values() for column in fit._compared()]

    def _brief(self) -> list[str | Grid]:
        return [block for fit in self.values() for block in ("", *fit._brief())][1:]
