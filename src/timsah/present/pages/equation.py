"""A fit's equation, with digits enough that working it out gives the fitted values."""

from collections.abc import Collection

import numpy as np

from timsah.matrix.model import Model
from timsah.matrix.scaling import Coefficients
from timsah.present.wording import MINUS, Words, bare

# Rounding may move the fit by this share of the response's spread, or of 30 typical residuals.
_SLACK, _RESIDUALS = 1e-3, 30
_LEAST_SCALE = 1e-6  # of that spread, for a fit that is exact


def _allowance(model: Model, coefficients: Coefficients) -> float:
    gram = model.gram
    spread = gram.response_spread(centred=True) or gram.response_spread(centred=False)
    squares = abs(gram.residual_squares(coefficients)[0])
    residual = gram.scaling.values(np.sqrt(squares / gram.weight))
    return float(_SLACK * np.clip(_RESIDUALS * residual, _LEAST_SCALE * spread, spread))


def equation(
    model: Model, coefficients: Coefficients, shown: Collection[str], words: Words
) -> list[tuple[str, str, str]]:
    """Each part's sign, number and name. Coefficients that are aliased or 0 have none."""
    values, sizes = coefficients.values, model.gram.spreads(centred=False)
    known = [each for each in zip(model.names, values, sizes, strict=True) if abs(each[1]) > 0]
    names, allowed = words.terms(model), _allowance(model, coefficients) / max(len(known), 1)
    parts = []
    for name, value, size in (each for each in known if each[0] in shown):
        enough = (d for d in range(4, 17) if abs(float(f"{value:.{d}g}") - value) * size <= allowed)
        is_intercept = () in model.coding.spans and name == model.names[0]
        number = words.number(abs(value), next(enough, 17))
        parts.append((MINUS if value < 0 else "+", number, "" if is_intercept else names[name]))
    rest = [words("more_terms", count=words.count(len(known) - len(parts)))] * (
        len(known) > len(parts)
    )
    rest += [words("absorbed_term", name=bare(factor)) for factor in model.formula.absorbed]
    rest += [bare(offset.children[0]) for offset in model.formula.offsets]
    return parts + [("+", "", name) for name in rest] or [("+", "0", "")]
