"""`cross_validate`, and the table that it gives."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from timsah.api.arguments import with_arrays
from timsah.api.calls import public
from timsah.api.fit import Fit
from timsah.api.result import Presented
from timsah.base.errors import TimsahError
from timsah.design.folding import NO_LOO, folding_of
from timsah.design.spec import ModelSpec
from timsah.estimators.least_squares.refitting import refitted
from timsah.inference.anova import require_comparable
from timsah.inference.validation import (
    Score,
    leave_one_out,
    on_shared_rows,
    require_same_folds,
    validation_table,
)
from timsah.matrix.model import Model
from timsah.matrix.splits import Splits, splits_of
from timsah.present.text.table import Readable
from timsah.sources.source import data_changed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from timsah.present.figures.canvas import Look


@public
class Validation(Readable):
    """A Polars table of `model rmse rmse_se r_squared`, which can also be drawn."""

    def plot(self, *, ax: "Axes | None" = None, **look: "Unpack[Look]") -> "Figure":  # type: ignore[override]
        """Each model's error on held-out rows, with one standard error on each side."""
        from timsah.present.figures.penalties import models_figure

        return models_figure(self, ax, look)


def _scored(
    fit: Presented, spec: ModelSpec, folds: Any, seed: int, earlier: list[Splits]
) -> tuple[Model, Score]:
    """`earlier` is given the first model's folds, against which the others' are checked."""
    source, given = with_arrays(fit._model.rows("Cross-validation"), folds=folds)
    if given["folds"] == "loo" and "loo" not in source.names:
        if not isinstance(fit, Fit):
            raise TimsahError(NO_LOO)
        shared = refitted(fit._fit, spec, fit._fit.tol)
        return shared.model, leave_one_out(shared)
    with source.keeping() if fit._reads_again else contextlib.nullcontext(source) as kept:
        splits = splits_of(spec, kept, folding_of(given["folds"], seed), fit._model.schema.learnt)
        if spec == fit._model.spec and not splits.model.stats.has_the_rows_of(fit._model.stats):
            raise data_changed()
        splits.require_two()
        model = replace(splits.model, source=source)
        if earlier:
            require_comparable(earlier[0].model, model)
            require_same_folds(earlier[0], splits)
        else:
            earlier.append(replace(splits, model=model))
        return model, fit._score(splits)


@public
def cross_validate(
    *fits: Presented, folds: Any = 10, seed: int = 0, names: Sequence[Any] | None = None
) -> Validation:
    """How well each model predicts rows that it was not fitted to, on the same folds and rows.

    `folds` is a count, a column that names them, or `"loo"` to leave out each row in turn. A
    penalised fit keeps its penalty. `names` replace the formulas in the table.
    """
    fits = tuple(fits[0]) if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits
    if not fits or not all(isinstance(fit, Presented) for fit in fits):
        raise TimsahError(
            "cross_validate takes results of lm(), lasso(), ridge(), rlm() or rq() at one tau."
        )
    if names is not None and len(names) != len(fits):
        raise TimsahError(f"There are {len(fits)} models. Give one name for each.")
    specs = on_shared_rows([fit._model for fit in fits])
    first: list[Splits] = []
    each = (_scored(fit, spec, folds, seed, first) for fit, spec in zip(fits, specs, strict=True))
    models, scores = zip(*each, strict=True)
    for model in models[1:]:
        require_comparable(models[0], model)
    titles = [fit._title for fit in fits] if names is None else list(map(str, names))
    return Validation(validation_table(titles, models, scores))
