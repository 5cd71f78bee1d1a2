"""`rolling`, and the `RollingFits` that it gives."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import polars as pl

from timsah.api.arguments import column_names, with_arrays
from timsah.api.calls import public
from timsah.api.result import Printed
from timsah.base.errors import TimsahError, require_count
from timsah.design.schema import having
from timsah.design.spec import ModelSpec, parse
from timsah.estimators.rolling import Rolling, rolled
from timsah.formula.syntax import label, quote
from timsah.inference.coefficients import t_tests
from timsah.inference.levels import keyed, level_values, time_series
from timsah.matrix.model import Model, build_model, refuse_instruments
from timsah.present.text.groups import windows_printout
from timsah.present.text.printout import Grid, Printout
from timsah.present.text.table import readable
from timsah.sources.columns import rows_of
from timsah.sources.opening import open_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.present.figures.canvas import Look


@public
@dataclass(frozen=True, eq=False, repr=False)
class RollingFits(Printed):
    """A linear model for each window of rows. `rolling` makes one."""

    _fits: Rolling
    _by: tuple[str, ...]

    @property
    def _model(self) -> Model:
        return self._fits.model

    @functools.cached_property
    def _keys(self) -> pl.DataFrame:
        timeline, ends, schema = self._fits.timeline, self._fits.ends, self._model.schema
        last = pl.Series("row", timeline.rows.take(ends) + 1)
        if timeline.time is not None and schema.parsed.time is not None:
            name = label(schema.parsed.time)
            last = time_series(
                name, rows_of(timeline.time, ends), schema.reading.notation(name).zone
            )
        if timeline.levels is None:
            return last.to_frame()
        groups = level_values(timeline.levels.names, self._by, schema.kinds)
        return groups[timeline.units.take(ends)].hstack([last])

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """The group and the time of each window's last row, then `Fit.tidy`'s columns."""
        fits = self._fits
        estimates, errors = map(np.ascontiguousarray, (fits.estimates.T, fits.standard_errors.T))
        columns = t_tests(estimates, errors, fits.df_residual[:, None], level)
        return readable(keyed(self._keys, columns, self._model.names))

    def glance(self) -> pl.DataFrame:
        """The group and the time, then `r_squared adj_r_squared sigma df_residual nobs`."""
        fits, model = self._fits, self._model
        share, df = fits.r_squared, fits.df_residual
        adjusted = 1 - (1 - share) * (fits.nobs - model.formula.intercept) / np.where(
            df > 0, df, np.nan
        )
        sigma = model.gram.scaling.values(np.sqrt(fits.variance))
        columns = {"r_squared": share, "adj_r_squared": adjusted, "sigma": sigma}
        return keyed(self._keys, columns | {"df_residual": df, "nobs": fits.nobs})

    def summary(self, rows: int = 20) -> Printout:
        """A line for each of the first and last few windows: its coefficients and R-squared."""
        require_count("rows", rows, 1)
        return windows_printout(self._fits, self._keys, rows)

    def plot(
        self, *terms: str, level: float = 0.95, ax: "Axes | None" = None, **look: "Unpack[Look]"
    ) -> "Figure":
        """Each slope against time, or those of the named terms, with its band; a line per group."""
        from timsah.present.figures.rolling import rolling_figure

        return rolling_figure(self._fits, self._keys, terms, level, ax, look)

    def _brief(self) -> Sequence[str | Grid]:
        return self.summary(6)._blocks


@public
def rolling(
    formula: str,
    data: Any,
    window: int | None = None,
    *,
    time: str | None = None,
    by: str | Sequence[str] | None = None,
    min_rows: int | None = None,
    weights: Any = None,
    subset: Any = None,
    client: Any = None,
) -> RollingFits:
    """Fit a model to each run of `window` rows, or with no `window` to all the rows so far.

    Rows go in the order of `time`, within each group of `by`. A row with a missing value takes
    its place in a window, and is left out of the fit. `min_rows` gives a fit to every window that
    has so many usable rows, and to no other.
    """
    for name, count in (("window", window), ("min_rows", min_rows)):
        if count is not None:
            require_count(name, count, 1)
    names = () if by is None else column_names(by)
    source, given = with_arrays(open_source(data, client), weights=weights, subset=subset)
    unit = ":".join(map(quote, reversed(names))) or None
    spec, source = ModelSpec(formula, **given, time=time, unit=unit), having(source, names)
    refuse_instruments(parsed := parse(spec, source.names).formula, "rolling()")
    if parsed.absorbed:
        raise TimsahError("A rolling fit cannot absorb a factor. Make it a term, or give it as by.")
    with source.keeping() as source:
        return RollingFits(rolled(build_model(spec, source), window, min_rows), names)
