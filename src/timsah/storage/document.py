"""A saved result as one JSON file, with its kind, version and checksum. See docs/saving.md."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from timsah.base.errors import TimsahError
from timsah.base.folds import Result
from timsah.base.writing import PathLike, as_path, replacing
from timsah.sources.lazy import first_line

FORMAT, VERSION = "timsah-fit", 2


def _checksum(content: object) -> str:
    return hashlib.sha256(
        json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def _finite(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {name: _finite(value) for name, value in values.items()}
    return values if math.isfinite(values) else None


def save(
    path: PathLike,
    kind: str,
    content: dict[str, Any],
    coef: Mapping[Any, Any],
    inputs: Iterable[PathLike],
) -> None:
    """Write a result. Its coefficients are there for other readers, and are not read back."""
    content = {"kind": kind, **content}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "coefficients": _finite(coef),
        "model": content,
        "sha256": _checksum(content),
    }
    with replacing(path, inputs) as file:
        lines = (
            f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}"
            for key, value in document.items()
        )
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def load(path: PathLike, readers: Mapping[str, Callable[[dict[str, Any]], Result]]) -> Result:
    """Read a result, by the reader for its kind. Nothing in the file is run as code."""
    file = as_path(path)
    try:
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise TimsahError(f"{path}: {error.strerror}. Check the path of the saved model.") from None
    except (ValueError, RecursionError):
        raise TimsahError(
            f"{path}: it is damaged, or is not a saved model. Save the fit again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TimsahError(f"{path}: it is not a saved model. Make one with fit.save() or --save.")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise TimsahError(
            f"{path}: its format version, {version}, is newer than this timsah's. Upgrade timsah."
        )
    try:
        if version not in range(1, VERSION + 1) or document["sha256"] != _checksum(
            document["model"]
        ):
            raise ValueError("it does not match its checksum or version")
        if (kind := document["model"].get("kind", "lm")) not in readers:
            raise ValueError(f"its kind, {kind!r}, is unknown to this release")
        with np.errstate(all="ignore"):
            return readers[kind](document["model"])
    except Exception as error:  # whatever a damaged part trips over
        cause = first_line(error) if isinstance(error, ValueError) else "a part is missing or wrong"
        raise TimsahError(
            f"{path}: the saved model is damaged ({cause}). Save the fit again."
        ) from None
