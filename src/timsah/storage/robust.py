"""Robust and quantile fits as JSON: the least-squares model that they start from, and their own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from timsah.estimators.least_squares.solution import LeastSquares
from timsah.estimators.quantile.solution import Minimum
from timsah.estimators.robust.psi import psi_of
from timsah.estimators.robust.reweighting import MEstimate
from timsah.inference.covariance import quantile
from timsah.inference.covariance.covariance import Covariance
from timsah.matrix.scaling import Coefficients
from timsah.storage.arrays import check, pair_json, read_pair
from timsah.storage.fits import read_variance
from timsah.storage.models import least_squares_json, read_least_squares


def _coefficients_json(coefficients: Coefficients) -> dict[str, Any]:
    known = coefficients.independent.tolist()
    return {"beta": pair_json(coefficients.scaled), "known": known, "exact": coefficients.are_exact}


def _read_coefficients(saved: dict[str, Any], start: LeastSquares) -> Coefficients:
    scaled = read_pair(saved["beta"], start.model.coding.width)
    known = np.array(saved["known"], bool).reshape(scaled.hi.shape)
    return Coefficients(scaled, start.scaling, known, bool(saved["exact"]))


def robust_json(fit: MEstimate, error_scale: float) -> dict[str, Any]:
    """The covariance follows from `error_scale`."""
    own = _coefficients_json(fit.coefficients) | {
        "psi": fit.psi.name,
        "k": fit.psi.k,
        "scale": fit.scale,
        "error_scale": None if math.isnan(error_scale) else error_scale,
        "steps": fit.steps,
        "converged": bool(fit.converged),
    }
    return least_squares_json(fit.start) | {"rlm": own}


def read_robust(saved: dict[str, Any]) -> tuple[MEstimate, float]:
    """What `robust_json` wrote."""
    start, own = read_least_squares(saved), saved["rlm"]
    check(own["scale"] >= 0 and own["psi"] in ("huber", "bisquare") and own["k"] > 0)
    fit = MEstimate(
        start,
        psi_of(own["psi"], own["k"]),
        _read_coefficients(own, start),
        float(own["scale"]),
        int(own["steps"]),
        bool(own["converged"]),
    )
    return fit, math.nan if own["error_scale"] is None else float(own["error_scale"])


def quantiles_json(
    start: LeastSquares, fits: Sequence[tuple[Minimum, Covariance]], is_list: bool
) -> dict[str, Any]:
    """`is_list` says that τ was given as a list, even of one."""
    each = [
        _coefficients_json(fit.coefficients)
        | {"tau": fit.tau, "loss": fit.loss, "unique": bool(fit.is_unique)}
        | {"se": covariance.label.phrase, "matrix": pair_json(covariance.matrix.table)}
        for fit, covariance in fits
    ]
    return least_squares_json(start) | {"rq": each, "is_list": is_list}


def read_quantiles(
    saved: dict[str, Any],
) -> tuple[LeastSquares, list[tuple[Minimum, Covariance]], bool]:
    """What `quantiles_json` wrote."""
    start, fits = read_least_squares(saved), []
    for own in saved["rq"]:
        check(0 < own["tau"] < 1 and own["se"] in quantile.KINDS)
        coefficients, matrix = _read_coefficients(own, start), read_variance(own["matrix"], start)
        fit = Minimum(own["tau"], coefficients, float(own["loss"]), bool(own["unique"]))
        fits.append((fit, quantile.with_matrix(start, matrix, own["se"])))
    check(fits)
    return start, fits, bool(saved["is_list"])
