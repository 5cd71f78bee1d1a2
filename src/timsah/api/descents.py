"""`descend`, and the `Descent` that it gives. Its methods only delegate."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import polars as pl

from timsah.api.arguments import with_arrays
from timsah.api.calls import is_list, public
from timsah.api.result import Predicting
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError
from timsah.base.writing import PathLike
from timsah.design.spec import ModelSpec
from timsah.estimators.descent.advice import complain
from timsah.estimators.descent.alternatives import alternatives, behaviours
from timsah.estimators.descent.loop import Run, problem_of, run
from timsah.estimators.descent.row_costs import Choice, make_drawable
from timsah.estimators.descent.settings import Settings
from timsah.estimators.least_squares.solution import least_squares
from timsah.inference.effects import Effects
from timsah.inference.sampling import SAMPLE_ROWS
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor
from timsah.present.text.descent import descent_blocks
from timsah.present.text.printout import Grid
from timsah.present.wording import words_in
from timsah.sources.opening import open_source
from timsah.sources.tables import is_series

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.present.figures.canvas import Look


@public
@dataclass(frozen=True, eq=False, repr=False)
class Descent(Predicting):
    """A run of gradient descent, or of a search. `descend` makes one."""

    _run: Run

    @property
    def _model(self) -> Model:
        return self._run.model

    @functools.cached_property
    def _predictor(self) -> LinearPredictor:
        return self._run.problem.cost.fit.predictor.moved_to(self._run.coefs[-1])

    @property
    def coef(self) -> Mapping[str, float]:
        """The coefficients where it stopped, in the data's own units."""
        return dict(zip(self._run.model.names, self._run.coefs[-1].tolist(), strict=True))

    @property
    def converged(self) -> bool | None:
        """Whether it stopped near the exact minimum; None where that is not known."""
        return self._run.converged

    @property
    def rate(self) -> float | None:
        """The learning rate that it began with; None for a method that has none."""
        return self._run.rate

    @property
    def path(self) -> pl.DataFrame:
        """`step`, `cost` and each coefficient, from step 0. A very long path is thinned."""
        done = self._run
        return self._table(done.coefs, step=done.steps, cost=done.costs)

    @property
    def population(self) -> pl.DataFrame | None:
        """`step`, `member`, `cost` and each coefficient, for a search; otherwise None."""
        done = self._run
        if not done.settings.searches:
            return None
        members, costs = (np.array([w[key] for w in done.workings]) for key in ("members", "costs"))
        steps, which = np.meshgrid(done.steps, np.arange(costs.shape[1]), indexing="ij")
        coefs = done.problem.coef(np.concatenate(members))
        return self._table(coefs, step=steps.ravel(), member=which.ravel(), cost=costs.ravel())

    def _table(self, coefs: Floats, **first: Any) -> pl.DataFrame:
        names = [f"`{name}`" if name in first else name for name in self._model.names]
        return pl.DataFrame(first | dict(zip(names, coefs.T.copy(), strict=True)))

    def plot(self, *, surface: bool = False, **look: "Unpack[Look]") -> "Figure":
        """Each step's line over the data, beside its place on the cost's curve or contours.

        `surface=True` draws the cost of two free coefficients in three dimensions. Labels and
        limits apply to the first panel.
        """
        from timsah.present.figures.descent import descent_figure

        return descent_figure(self._run, self._effects(), surface, look)

    def animate(self, path: PathLike, *, frames: int = 30, **look: "Unpack[Look]") -> None:
        """Write the panels of `plot` as a GIF that takes up to `frames` of the steps in turn."""
        from timsah.present.figures.descent import write_animation

        write_animation(self._run, self._effects(), path, frames, look)

    def report(self, path: PathLike, *, lang: str = "en", title: str | None = None) -> None:
        """Write one HTML page that plays the descent, and works offline. `lang` is "en" or "tr"."""
        from timsah.present.pages import player

        words = words_in(lang)
        runs, effects = alternatives(self._run), self._effects(player.POINTS)
        player.write_player(self._run, runs, behaviours(runs), effects, path, words, title)

    def _effects(self, size: int = SAMPLE_ROWS) -> Effects:
        """The exact fit draws the data, since a descent may have diverged."""
        make_drawable(self._run.problem.cost)
        return Effects.of(self._model, self._run.problem.cost.fit.predictor, size)

    def _brief(self) -> list[str | Grid]:
        return descent_blocks(self._run)


@public
def descend(
    formula: str,
    data: Any,
    *,
    cost: Choice = "squared",
    method: str = "batch",
    rate: float | None = None,
    steps: int | None = None,
    start: float | Mapping[str, float] | Sequence[float] | Literal["random"] = 0,
    fixed: Mapping[str, float] | None = None,
    scale: bool | None = None,
    decorrelate: bool = False,
    weights: Any = None,
    subset: Any = None,
    batch_size: int | None = None,
    population: int | None = None,
    every_update: bool = False,
    seed: int | None = 0,
) -> Descent:
    """Find a linear model's coefficients by gradient descent, or by a search.

    `method` is batch, momentum, nesterov, adam, conjugate, sgd or minibatch; or genetic or
    annealing, which search with a `population` and need no derivative. `cost` is squared, absolute
    or huber; or, for a search, median, trimmed, or a function from the residuals to a number.

    With a `rate`, the update is the textbook one on the raw columns, unless `scale=True`. Without,
    the columns are standardised and the rate is chosen. `steps` takes exactly that many steps (or
    epochs); without it, descent runs until it converges. `fixed` holds the named coefficients
    still. `every_update` records within epochs too. `seed` settles all that is random.
    """
    options = scale, decorrelate, batch_size, population, every_update, seed or 0
    first: Any = start
    first = first.to_dict() if is_series(first) and first.index.dtype.kind != "i" else first
    settings = Settings(
        cost, method, rate, steps, tuple(first) if is_list(first) else first, fixed, *options
    )
    source, given = with_arrays(open_source(data), weights=weights, subset=subset)
    fit = least_squares(ModelSpec(formula, **given), source)
    done = run(problem_of(fit, settings), settings)
    complain(done)
    return Descent(done)


@public
def plot_descents(
    *descents: Descent,
    labels: Sequence[str] | None = None,
    ax: "Axes | None" = None,
    **look: "Unpack[Look]",
) -> "Figure":
    """The cost against the step, with a line for each descent."""
    from timsah.present.figures.descent import comparison_figure

    if not descents or not all(isinstance(descent, Descent) for descent in descents):
        raise TimsahError("plot_descents takes one or more results of descend(), not in a list.")
    if labels is not None and len(labels) != len(descents):
        raise TimsahError(f"There are {len(descents)} descents. Give one label for each.")
    return comparison_figure([descent._run for descent in descents], labels, ax, look)
