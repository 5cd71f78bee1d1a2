"""What the report says of a penalised fit in particular."""

from collections.abc import Mapping
from typing import Any

from timsah.estimators.penalised.fit import USUAL_FOLDS, Penalised
from timsah.present.figures.penalties import draw_path, draw_validation
from timsah.present.pages.findings import Measure, Phrase
from timsah.present.sentences import Target


def own_findings(fit: Penalised, glance: Mapping[str, Any]) -> dict[str, Any]:
    """Its command, its lead, its measures, and the figures of its path."""
    options, curve, slopes = fit.path.options, fit.path.known_curve, fit.path.model.slopes
    given = {
        "penalty": fit.rule or fit.penalty,
        "mix": options.mix if 0 < options.mix < 1 else None,
        "grid": None if options.grid is None else options.grid.tolist(),
        "folds": None if options.folds == USUAL_FOLDS else options.folds,
        "seed": options.seed or None,
        "free": options.free or None,
    }
    measures = [Measure(Phrase(key), glance[key]) for key in ("penalty", "mix", "r_squared")]
    measures.append(Measure(Phrase("held_out_mse"), glance["cv_mse"]))
    verb, counts = (
        "lasso" if options.mix else "ridge",
        {"kept": int(glance["nonzero"]), "count": slopes.stop - slopes.start},
    )
    draws = [draw_path, draw_validation] if curve else [draw_path]
    return {
        "call": (verb, verb, given),
        "lead": Phrase("lead_penalised", counts),
        "measures": measures,
        "target": Target("penalised"),
        "cautions": [],
        "tuning": [lambda axes, words, draw=draw: draw(axes, fit, {}, words) for draw in draws],
        "choice": Phrase(f"rule_{fit.rule}", {"folds": curve.folds})
        if fit.rule and curve
        else None,
    }
