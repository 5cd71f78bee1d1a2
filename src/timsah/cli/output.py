"""Where results go: standard output, or files."""

import json
import math
import sys
from pathlib import Path
from typing import Any

# As R does, use plain quotes where the terminal has no others.
_PLAIN_QUOTES = str.maketrans("\u2018\u2019", "''")


def show(result: object) -> None:
    """Print a printout."""
    unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    print(str(result) if unicode else str(result).translate(_PLAIN_QUOTES))


def _finite(value: Any) -> Any:
    if hasattr(value, "to_dicts"):
        return _finite(value.to_dicts())
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_json(document: dict[str, Any]) -> None:
    """Print strict JSON. A table becomes a list of rows, and NaN becomes null."""
    print(json.dumps(_finite(document), indent=2, default=str))


def draw(figure: Any, path: Path) -> None:
    """Write a figure to a file."""
    from timsah.present.figures.canvas import save

    save(figure, path)
