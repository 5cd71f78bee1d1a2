"""Fills a template. Jinja escapes everything that it is given, except what is marked as markup."""

import functools
import shlex
from collections.abc import Mapping
from typing import Any

import jinja2

from timsah.base.version import __version__
from timsah.base.writing import PathLike, replacing
from timsah.design.spec import EVERY_FACTOR
from timsah.matrix.model import Model
from timsah.present.wording import Words


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("timsah.present.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def command(model: Model, verb: str | None, function: str, options: Mapping[str, Any]) -> str:
    """What makes this result again: a shell command where the data is in files, or else Python."""
    spec, formula = model.spec, model.formula.text
    kept = [f"!is.na({text})" for text in spec.required if text not in model.formula.variables]
    conditions = [f"({spec.subset})", *kept] if spec.subset and kept else kept
    subset = " & ".join(conditions) or spec.subset
    contrasts: Any = dict(spec.contrasts)
    contrasts = contrasts[EVERY_FACTOR] if list(contrasts) == [EVERY_FACTOR] else contrasts
    given = {"weights": spec.weights, "subset": subset, "contrasts": contrasts or None, **options}
    given |= {"time": spec.time, "unit": spec.unit}
    given = {name: value for name, value in given.items() if value is not None}
    if verb is None or model.source is None or not model.source.arguments:
        return (
            f"tm.{function}({formula!r}, data{''.join(f', {k}={v!r}' for k, v in given.items())})"
        )
    words = ["timsah", verb, formula, *model.source.arguments]
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{name}")
        else:
            each = [f"{k}={v}" for k, v in value.items()] if isinstance(value, Mapping) else [value]
            each = list(value) if isinstance(value, tuple) and name == "free" else each
            each = (
                [",".join(map(str, value))]
                if isinstance(value, list | tuple) and name != "free"
                else each
            )
            words += (word for item in each for word in (flag, str(item)))
    return shlex.join(words)


def write_page(template: str, model: Model, path: PathLike, words: Words, **content: Any) -> None:
    """Write a page, whole or not at all."""
    shared = {"words": words, "formula": model.formula.text, "version": __version__}
    text = _templates().get_template(template).render(**shared, **content)
    with replacing(path, model.paths) as file:
        file.write(text.encode(errors="replace"))
