"""`lasso` and `ridge`, and the `PenalisedFit` that they give."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import polars as pl

from timsah.api.arguments import with_arrays
from timsah.api.calls import public
from timsah.api.result import Presented
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.base.writing import PathLike
from timsah.design.folding import NO_LOO
from timsah.design.spec import ModelSpec
from timsah.estimators.penalised.fit import Options, Penalised, penalised
from timsah.estimators.penalised.tuning import checked_grid, held_out_errors
from timsah.inference.coefficients import table_of
from timsah.inference.validation import Score
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor
from timsah.matrix.splits import Splits
from timsah.present.text import penalised as text
from timsah.present.text.comparison import Compared
from timsah.present.text.printout import Grid, Printout
from timsah.present.text.table import readable
from timsah.sources.opening import open_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.present.figures.canvas import Look
    from timsah.present.pages.findings import Findings

Choice = float | Literal["min", "1se"]


@public
@dataclass(frozen=True, eq=False, repr=False)
class PenalisedFit(Presented):
    """A linear model whose coefficients are shrunk. `lasso` and `ridge` make one.

    It has no standard errors: those of least squares would not hold for shrunk, chosen terms.
    """

    _fit: Penalised
    _reads_again = False

    @property
    def _model(self) -> Model:
        return self._fit.path.model

    @functools.cached_property
    def _predictor(self) -> LinearPredictor:
        return LinearPredictor.of(self._model, self._fit.coefficients)

    def _nonzero(self, coefficients: Floats) -> Any:
        return np.count_nonzero(coefficients[..., self._model.slopes], axis=-1)

    @property
    def path(self) -> pl.DataFrame:
        """`penalty nonzero cv_mse cv_se` and each coefficient, from the largest penalty."""
        path, curve = self._fit.path, self._fit.path.curve
        errors = curve.values if curve else np.full((2, len(path.penalties)), np.nan)
        first = {"penalty": path.penalties, "nonzero": self._nonzero(path.coefficients)}
        first |= zip(("cv_mse", "cv_se"), errors, strict=True)
        names = [f"`{name}`" if name in first else name for name in self._model.names]
        return pl.DataFrame(first | dict(zip(names, path.coefficients.T.copy(), strict=True)))

    def update(self, penalty: Choice) -> "PenalisedFit":
        """The fit at another penalty. A number reads no rows, nor does a saved fit need any."""
        if isinstance(penalty, str) and "~" in penalty:
            raise TimsahError("Only the penalty can be updated. Fit another formula afresh.")
        return PenalisedFit(Penalised.on(self._fit.path, penalty))

    def tidy(self) -> pl.DataFrame:
        """`term estimate`, in the data's own units."""
        return readable(table_of({"estimate": self._coef}, self._model.names))

    def _statistics(self) -> dict[str, Any]:
        fit, gram, path = self._fit, self._model.gram, self._fit.path
        centred = self._model.formula.intercept
        total = gram.response_squares(centred=centred) * gram.response_varies(centred=centred)
        found = {"penalty": fit.penalty, "mix": path.options.mix}
        found["nonzero"] = self._nonzero(fit.coefficients.values)
        found["r_squared"] = (
            1 - gram.residual_squares(fit.coefficients)[0] / total if total else np.nan
        )
        found |= {"cv_mse": np.nan, "cv_se": np.nan}
        if (
            (curve := path.known_curve)
            and len(at := np.flatnonzero(path.penalties == fit.penalty))
            and fit.rule
        ):
            found |= zip(("cv_mse", "cv_se"), curve.values[:, at[0]], strict=True)
        return found | {"nobs": self._model.stats.nobs}

    def glance(self) -> pl.DataFrame:
        """One row: `penalty mix nonzero r_squared cv_mse cv_se nobs`.

        R-squared is on the fitted rows. The errors are NaN unless they chose the penalty.
        """
        return table_of(self._statistics())

    def summary(self) -> Printout:
        """The penalty and how it was chosen, the coefficients, and how well they fit."""
        return Printout(self.tidy(), text.penalised_summary(self._fit, self._statistics()))

    def plot_path(self, *, ax: "Axes | None" = None, **look: "Unpack[Look]") -> "Figure":
        """Each coefficient against the penalty, per standard deviation of its column."""
        from timsah.present.figures.penalties import draw_path, one_panel

        return one_panel(draw_path, self._fit, ax, look)

    def plot_validation(self, *, ax: "Axes | None" = None, **look: "Unpack[Look]") -> "Figure":
        """The error on held-out rows against the penalty, with the choices of both rules."""
        from timsah.present.figures.penalties import draw_validation, one_panel

        Penalised.on(self._fit.path, "min")  # which refuses if there is no curve
        return one_panel(draw_validation, self._fit, ax, look)

    def _validate(self) -> None:
        """While the rows are at hand; should they be gone by now, the rest still stands."""
        with contextlib.suppress(TimsahError):
            _ = self._fit.path.curve

    def save(self, path: PathLike) -> None:
        """Write the fit and its path as JSON, exactly and without its rows. `load` reads it."""
        from timsah.storage import document
        from timsah.storage.penalised import penalised_json

        self._validate()
        document.save(path, "lasso", penalised_json(self._fit), self.coef, self._model.paths)

    def _score(self, splits: Splits) -> Score:
        penalty = self._fit.path.options.penalty_of(splits.model)
        return Score.of(held_out_errors(splits, penalty, np.array([self._fit.penalty])))

    @property
    def _title(self) -> str:
        return f"{text.method(self._fit).lower()} {self._fit.penalty:.3g}: {self.formula}"

    def _compared(self) -> list[Compared]:
        found = self._statistics()
        rows = {"R²": f"{found['r_squared']:.3f}", "Fit": text.method(self._fit)}
        rows |= {"Penalty": f"{found['penalty']:.4g}", "Not 0": str(found["nonzero"])}
        return [Compared(self._model, None, self.tidy(), rows)]

    def _findings(self) -> "Findings":
        from timsah.present.pages.penalised import own_findings

        self._validate()
        return self._found(**own_findings(self._fit, self._statistics()))

    def _brief(self) -> list[str | Grid]:
        return text.penalised_brief(self._fit, self._statistics())


@public
def lasso(
    formula: str,
    data: Any,
    *,
    penalty: Choice = "min",
    mix: float = 1,
    grid: Sequence[float] | Floats | None = None,
    folds: Any = 10,
    seed: int = 0,
    free: str | Sequence[str] | None = None,
    weights: Any = None,
    subset: Any = None,
    time: str | None = None,
    unit: str | None = None,
    client: Any = None,
) -> PenalisedFit:
    """Fit the lasso, as `glmnet` does; with a `mix` below 1, the elastic net. It takes one pass.

    `penalty` is a number, or `"min"` or `"1se"` to choose among `grid` by cross-validation. `folds`
    is a count, or a column that names them. `free` lists terms that are not penalised. Columns
    are standardised for the penalty, and coefficients come in the data's own units.
    """
    if not 0 <= mix <= 1:
        raise TimsahError(
            f"mix must lie from 0, which is ridge, to 1, which is the lasso, not {mix!r}."
        )
    source, given = with_arrays(
        open_source(data, client), weights=weights, subset=subset, folds=folds
    )
    if given["folds"] == "loo" and "loo" not in source.names:
        raise TimsahError(NO_LOO)
    terms = (free,) if isinstance(free, str) else tuple(free if free is not None else ())
    options = Options(
        float(mix), terms, None if grid is None else checked_grid(grid), given.pop("folds"), seed
    )
    return PenalisedFit(
        penalised(ModelSpec(formula, **given, time=time, unit=unit), source, penalty, options)
    )


@public
def ridge(
    formula: str,
    data: Any,
    *,
    penalty: Choice = "min",
    grid: Sequence[float] | Floats | None = None,
    folds: Any = 10,
    seed: int = 0,
    free: str | Sequence[str] | None = None,
    weights: Any = None,
    subset: Any = None,
    time: str | None = None,
    unit: str | None = None,
    client: Any = None,
) -> PenalisedFit:
    """Fit ridge regression, which is `lasso` with a `mix` of 0."""
    tuning: dict[str, Any] = {
        "penalty": penalty,
        "grid": grid,
        "folds": folds,
        "seed": seed,
        "free": free,
        "time": time,
        "unit": unit,
    }
    return lasso(formula, data, mix=0, weights=weights, subset=subset, client=client, **tuning)
