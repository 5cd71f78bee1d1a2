"""The option `contrasts`: one name for all factors, or a name for each."""

from collections.abc import Mapping
from dataclasses import replace

from timsah.base.errors import TimsahError, require_choice, shorten, suggest
from timsah.design.schema import Schema
from timsah.design.spec import EVERY_FACTOR, ModelSpec, spellings
from timsah.expressions import contrasts
from timsah.formula.terms import Formula


def contrasts_asked(given: str | Mapping[str, str] | None) -> tuple[tuple[str, str], ...]:
    """As a spec holds them."""
    found = []
    for key, name in ({EVERY_FACTOR: given} if isinstance(given, str) else given or {}).items():
        bare = name.removeprefix("contr.") if isinstance(name, str) else name
        require_choice("contrasts", bare, contrasts.NAMES)
        found.append((str(key), bare))
    return tuple(found)


def still_used(spec: ModelSpec, formula: Formula) -> ModelSpec:
    """Without the contrasts of factors that a changed formula no longer has."""
    known = {EVERY_FACTOR, *(key for node in formula.predictors for key in spellings(node))}
    return replace(spec, contrasts=tuple(pair for pair in spec.contrasts if pair[0] in known))


def require_factors(schema: Schema) -> None:
    """Refuse contrasts for what is not a factor of the model."""
    if not (asked := [key for key, _ in schema.parsed.spec.contrasts if key != EVERY_FACTOR]):
        return
    factors = [node for node in schema.formula.predictors if schema.shapes[node.text] is None]
    known = dict.fromkeys(key for node in factors for key in spellings(node))
    if strays := [key for key in asked if key not in known]:
        raise TimsahError(
            f"contrasts names {shorten(strays[0])!r}, which is not a factor among the terms. "
            f"{suggest(strays[0], known, 'factors')} A number becomes one inside factor()."
        )
