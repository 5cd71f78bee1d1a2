"""`descend`, and the `Descent` that it gives. Its methods only delegate."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack

import polars as pl

from timsah.api.calls import public
from timsah.api.result import Predicting
from timsah.base.errors import TimsahError
from timsah.base.writing import PathLike
from timsah.design.schema import ModelSpec
from timsah.estimators.descent.loop import Run, Settings, at_other_rates, complain, run
from timsah.estimators.least_squares.solution import least_squares
from timsah.inference.effects import Effects
from timsah.inference.sampling import SAMPLE_ROWS
from timsah.matrix.model import Model
from timsah.matrix.predictor import LinearPredictor
from timsah.present.text.descent import descent_blocks
from timsah.present.text.printout import Grid
from timsah.present.wording import words_in
from timsah.sources.opening import open_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.present.figures.canvas import Look


@public
@dataclass(frozen=True, eq=False, repr=False)
class Descent(Predicting):
    """A run of gradient descent. `descend` makes one."""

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
    def converged(self) -> bool:
        """Whether it stopped near the exact minimum."""
        return self._run.converged

    @property
    def rate(self) -> float | None:
        """The learning rate that it began with; None for a method that has none."""
        return self._run.rate

    @property
    def path(self) -> pl.DataFrame:
        """`step`, `cost` and each coefficient, from step 0. A very long path is thinned."""
        done = self._run
        names = [f"`{name}`" if name in ("step", "cost") else name for name in done.model.names]
        coefs = dict(zip(names, done.coefs.T.copy(), strict=True))
        return pl.DataFrame({"step": done.steps, "cost": done.costs, **coefs})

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
        others = at_other_rates(self._run, player.SHARES_OF_STABLE, player.OTHER_STEPS)
        player.write_player(self._run, others, self._effects(player.POINTS), path, words, title)

    def _effects(self, size: int = SAMPLE_ROWS) -> Effects:
        """The exact fit draws the data, since a descent may have diverged."""
        return Effects.of(self._model, self._run.problem.cost.fit.predictor, size)

    def _brief(self) -> list[str | Grid]:
        return descent_blocks(self._run)


@public
def descend(
    formula: str,
    data: Any,
    *,
    method: str = "batch",
    rate: float | None = None,
    steps: int | None = None,
    start: float | Mapping[str, float] | Literal["random"] = 0,
    fixed: Mapping[str, float] | None = None,
    scale: bool | None = None,
    weights: str | None = None,
    subset: str | None = None,
    batch_size: int | None = None,
    seed: int | None = 0,
) -> Descent:
    """Find a linear model's coefficients by gradient descent.

    `method` is batch, momentum, nesterov, adam, conjugate, sgd or minibatch. With a `rate`, the
    update is the textbook one on the raw columns, unless `scale=True`. Without, the columns are
    standardised and the rate is chosen. `steps` takes exactly that many steps (or epochs); without
    it, descent runs until it converges. `fixed` holds the named coefficients still. `seed` settles
    the shuffling of rows and a random start.
    """
    settings = Settings(method, rate, steps, start, fixed, scale, batch_size, seed or 0)
    done = run(least_squares(ModelSpec(formula, weights, subset), open_source(data)), settings)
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
