"""How R spells numbers: the fewest digits that show them, in the narrower of two notations."""

import math
from collections.abc import Iterable, Sequence


def significant(value: float, digits: int) -> tuple[int, int]:
    """The decimal exponent of a finite value, and how many of `digits` digits it needs."""
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    return int(exponent), max(1, len(mantissa.replace(".", "").rstrip("0")))


def _special(value: float) -> str:
    return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def _common_format(values: Sequence[float], digits: int) -> str:
    parts = [(*significant(value, digits), value < 0) for value in values]
    decimals = max(max(0, needed - exponent - 1) for exponent, needed, _ in parts)
    whole = max(max(1, exponent + 1) + negative for exponent, _, negative in parts)
    mantissa = max(needed for _, needed, _ in parts) - 1
    exponent_width = 5 if any(abs(exponent) >= 100 for exponent, _, _ in parts) else 4
    sign = any(negative for _, _, negative in parts)
    scientific = sign + 1 + (mantissa > 0) + mantissa + exponent_width
    return f".{decimals}f" if whole + (decimals > 0) + decimals <= scientific else f".{mantissa}e"


def format_together(values: Iterable[float], digits: int = 7) -> list[str]:
    """R's `format` of a vector, without its padding."""
    numbers = [float(value) + 0.0 for value in values]
    finite = [value for value in numbers if math.isfinite(value)]
    spec = _common_format(finite, digits) if finite else ""
    return [format(value, spec) if math.isfinite(value) else _special(value) for value in numbers]


def spell(value: float, digits: int = 15) -> str:
    """R's `as.character` of one number."""
    return format_together([value], digits)[0]
