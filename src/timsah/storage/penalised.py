"""A penalised fit as JSON: its model, its options, and its path."""

from typing import Any

import numpy as np

from timsah.estimators.penalised.fit import Options, Path, Penalised
from timsah.estimators.penalised.tuning import RULES, Curve, checked_grid, checked_penalty
from timsah.matrix.scaling import Coefficients
from timsah.storage.arrays import array_json, check, read_array
from timsah.storage.models import model_json, read_model


def penalised_json(fit: Penalised) -> dict[str, Any]:
    """The path's coefficients follow from the model and its penalties."""
    path, options, curve = fit.path, fit.path.options, fit.path.known_curve
    own = {
        "penalty": fit.penalty,
        "rule": fit.rule,
        "beta": array_json(fit.coefficients.values),
        "mix": options.mix,
        "free": options.free,
        "folds": options.folds if isinstance(options.folds, str) else int(options.folds),
        "seed": int(options.seed),
        "grid_is_given": options.grid is not None,
        "penalties": array_json(path.penalties),
        "curve": curve and {"errors": array_json(curve.scaled), "folds": curve.folds},
    }
    return model_json(path.model) | {"lasso": own}


def read_penalised(saved: dict[str, Any]) -> Penalised:
    """What `penalised_json` wrote."""
    model, own = read_model(saved), saved["lasso"]
    penalties, beta = checked_grid(read_array(own["penalties"])), read_array(own["beta"])
    check(
        0 <= own["mix"] <= 1
        and own["rule"] in (*RULES, None)
        and isinstance(own["folds"], int | str)
    )
    check(beta.shape == (model.coding.width,) and np.isfinite(beta).all())
    grid, free = penalties if own["grid_is_given"] else None, tuple(map(str, own["free"]))
    path = Path(model, Options(float(own["mix"]), free, grid, own["folds"], int(own["seed"])))
    path.penalties = penalties
    path.options.penalty_of(model)
    if curve := own["curve"]:
        errors = read_array(curve["errors"]).reshape(2, len(penalties))
        path.known_curve = Curve(errors, model.gram.scaling.mean_unit, int(curve["folds"]))
    return Penalised(
        path,
        checked_penalty(own["penalty"]),
        own["rule"],
        Coefficients.of(beta, model.gram.scaling),
    )
