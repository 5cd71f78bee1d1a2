"""Where results go: standard output, or files."""

import json
import math
from typing import Any

import timsah as tm


def show(*results: object) -> None:
    """Print some printouts, with a blank line between them."""
    *earlier, last = map(str, results)
    print(*(text.removesuffix("\n") for text in earlier), last, sep="\n\n")


def _finite(value: Any) -> Any:
    if hasattr(value, "to_dicts"):
        return _finite(value.to_dicts())
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_json(**document: Any) -> None:
    """Print strict JSON. A table becomes a list of rows, and NaN becomes null."""
    print(json.dumps(_finite(document), indent=2, default=str))


def write_pictures(
    result: Any, data: "tm.Table", plot: str | None, report: str | None, lang: str
) -> None:
    """The figure and the page, if they were asked for."""
    if plot:
        from timsah.present.figures.canvas import save

        save(result.plot(), plot, data.paths)
    if report:
        result.report(report, lang=lang)


def write_files(model: Any, data: "tm.Table", given: dict[str, Any]) -> None:
    """Whichever of the model, the figure and the page the flags of an estimator ask for."""
    if given["save"]:
        model.save(given["save"])
    write_pictures(model, data, given["plot"], given["report"], given["lang"])
