"""Arrays as JSON: base64 of little-endian numbers, with their shape."""

import base64
from typing import Any

import numpy as np

from timsah.numerics.double_double import DoubleDouble


def array_json(values: np.ndarray, kind: str = "<f8") -> dict[str, Any]:
    """Exactly."""
    data = base64.b64encode(np.ascontiguousarray(values, kind).tobytes()).decode()
    return {"shape": list(values.shape), "data": data}


def pair_json(values: DoubleDouble) -> dict[str, Any]:
    """Double-doubles, as two arrays."""
    return {"hi": array_json(values.hi), "lo": array_json(values.lo)}


def check(condition: object) -> None:
    """A saved model must hang together."""
    if not condition:
        raise ValueError("its parts do not agree")


def read_array(saved: dict[str, Any], kind: str = "<f8") -> np.ndarray:
    """What `array_json` wrote."""
    return (
        np.frombuffer(base64.b64decode(saved["data"]), kind)
        .reshape(saved["shape"])
        .astype(kind[1:])
    )


def read_pair(saved: dict[str, Any], *shape: int, finite: bool = True) -> DoubleDouble:
    """What `pair_json` wrote, which must have this shape."""
    hi, lo = (read_array(saved[part]) for part in ("hi", "lo"))
    check(hi.shape == lo.shape == shape and (not finite or np.isfinite([hi, lo]).all()))
    return DoubleDouble(hi, lo)
