"""Which coefficients and predictors matter most, where there is room for only some."""

from collections.abc import Sequence

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, shorten, suggest
from timsah.expressions.times import inputs_in
from timsah.inference.hypotheses import coefficients_named
from timsah.matrix.model import Model

MOST_NAMED = 100  # coefficients in one figure, where the user names them


def importance(model: Model, coef: Floats, errors: Floats | None) -> Floats:
    """For each listed coefficient, its |t|; or without errors, how far its column moves the fit."""
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = np.abs(coef) * model.gram.spreads(centred=True)
        if errors is not None and (errors[~np.isnan(coef)] > 0).all():
            sizes = np.abs(coef / errors)
    sizes[: () in model.coding.spans] = np.inf
    return np.nan_to_num(sizes, nan=-1.0, posinf=np.inf)


def strongest(names: Sequence[str], sizes: Sequence[float] | Floats, most: int) -> list[str]:
    """Up to `most` of them, in their own order."""
    return [names[k] for k in np.sort(np.argsort(np.negative(sizes), kind="stable")[:most])]


def by_column(model: Model, sizes: Floats) -> dict[str, float]:
    """For each column, that of the most important coefficient that it has a part in."""
    found: dict[str, float] = {}
    for term, span in model.coding.spans.items():
        size = sizes[span.start : span.stop].max(initial=-1)
        for name in inputs_in(*(model.formula.variables[variable] for variable in term)):
            found[name] = max(found.get(name, -1), size)
    return found


def chosen_coefficients(
    model: Model, coef: Floats, errors: Floats | None, terms: Sequence[str], most: int
) -> tuple[list[str], list[str]]:
    """Those of the named terms, or else the most important slopes; and those with no room."""
    sizes = dict(zip(model.names, importance(model, coef, errors), strict=True))
    named = [coefficients_named(model, term) for term in terms]
    if [] in named:
        stray = terms[named.index([])]
        advice = suggest(stray, [*model.formula.labels, *model.names], "terms")
        raise TimsahError(f"The model has no term {shorten(stray)!r}. {advice}")
    names = (
        [name for each in named for name in each] or model.coding.names[model.slopes] or model.names
    )
    if not (names := [name for name in dict.fromkeys(names) if sizes[name] >= 0]):
        raise TimsahError(
            "There is no estimated coefficient to draw. Name a term that is not aliased."
        )
    chosen = strongest(names, [sizes[name] for name in names], MOST_NAMED if terms else most)
    return chosen, [name for name in names if name not in chosen]
