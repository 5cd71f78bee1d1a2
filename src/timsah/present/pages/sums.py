"""A step's arithmetic, written out with as many digits as it needs to check on a calculator."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from timsah.estimators.descent.loop import Run
from timsah.estimators.descent.rules import DECAY, SQUARE_DECAY
from timsah.present.scene import coordinate_names
from timsah.present.wording import MINUS, Words

LISTED = 12  # coefficients
_SHORT = ("rate", "epsilon")  # that a person chose, and that need no trailing zeros


def number(value: float, more: int = 0) -> str:
    """With six decimals, and `more`."""
    fixed = 1e-3 <= abs(value) < 1e6 or not value
    return f"{value + 0.0:.{6 + more}{'f' if fixed else 'e'}}".replace("-", MINUS)


def _operand(name: str, value: float, more: int) -> str:
    short = name in _SHORT
    return f"{value:.{6 + more}g}".replace("-", MINUS) if short else number(value, more)


def written(form: str, result: float, compute: Callable[..., float], **operands: float) -> str:
    """`form` has a blank for each operand, and `compute` takes them in the same order."""
    for more in range(12):
        texts = {name: _operand(name, value, more) for name, value in operands.items()}
        typed = (np.float64(text.replace(MINUS, "-")) for text in texts.values())
        with np.errstate(all="ignore"):
            if number(compute(*typed)) == number(result):
                break
    bracketed = {
        name: f"({text})" if text[0] == MINUS and not form.startswith(f"{{{name}}}") else text
        for name, text in texts.items()
    }
    return f"{form.format(**bracketed)} = {number(result)}"


def _plain(new: float, _: int, old: float, rate: float, gradient: float) -> Iterator[str]:
    form = f"{{old}} {MINUS} {{rate}} × {{g}}"
    yield written(form, new, lambda old, rate, g: old - rate * g, old=old, rate=rate, g=gradient)


def _heavy_ball(
    new: float, _: int, old: float, rate: float, gradient: float, velocity: float
) -> Iterator[str]:
    def pushed(v: float, rate: float, g: float) -> float:
        return DECAY * v - rate * g

    now, form = pushed(velocity, rate, gradient), f"v = {DECAY} × {{v}} {MINUS} {{rate}} × {{g}}"
    yield written(form, now, pushed, v=velocity, rate=rate, g=gradient)
    yield written("{old} + {v}", new, lambda old, v: old + v, old=old, v=now)


def _adam(
    new: float, step: int, old: float, rate: float, gradient: float, **state: float
) -> Iterator[str]:
    def averaged(decay: float, power: int) -> Callable[[float, float], float]:
        return lambda earlier, g: decay * earlier + (1 - decay) * g**power

    def moved(
        old: float, rate: float, m: float, a: float, s: float, b: float, epsilon: float
    ) -> float:
        return float(old - rate * (m / a) / (np.sqrt(s / b) + epsilon))

    mean, square = averaged(DECAY, 1), averaged(SQUARE_DECAY, 2)
    m, s = mean(state["mean"], gradient), square(state["square"], gradient)
    yield written(
        f"m = {DECAY} × {{m}} + {1 - DECAY:g} × {{g}}", m, mean, m=state["mean"], g=gradient
    )
    form = f"s = {SQUARE_DECAY} × {{s}} + {1 - SQUARE_DECAY:g} × {{g}}²"
    yield written(form, s, square, s=state["square"], g=gradient)
    form = f"{{old}} {MINUS} {{rate}} × ({{m}} / {{a}}) / (√({{s}} / {{b}}) + {{epsilon}})"
    a, b = 1 - DECAY**step, 1 - SQUARE_DECAY**step
    yield written(
        form, new, moved, old=old, rate=rate, m=m, a=a, s=s, b=b, epsilon=state["epsilon"]
    )


def _conjugate(new: float, _: int, old: float, length: float, direction: float) -> Iterator[str]:
    yield written(
        "{old} + {t} × {d}", new, lambda old, t, d: old + t * d, old=old, t=length, d=direction
    )


_WRITERS: dict[str, Callable[..., Iterator[str]]] = {
    "momentum": _heavy_ball,
    "nesterov": _heavy_ball,
    "adam": _adam,
    "conjugate": _conjugate,
}


def _converted(run: Run, row: int, j: int) -> list[str]:
    """A coefficient in the data's units, from the standardised ones."""
    factors, position = run.problem.basis[j], run.positions[row]
    if len(used := np.flatnonzero(factors)) > LISTED:
        return []
    operands = {f"{n}{k}": v[k] for k in used for n, v in (("p", position), ("f", factors))}
    form = " + ".join(f"{{p{k}}} × {{f{k}}}" for k in used)

    def total(*typed: float) -> float:
        return float(sum(map(math.prod, zip(typed[::2], typed[1::2], strict=True))))

    return [written(form, run.coefs[row, j], total, **operands)]


def update_at(run: Run, row: int, words: Words) -> list[tuple[str, list[str]]]:
    """For each free coefficient, its name and the sums of the one update that ended at this row."""
    if not row or run.settings.searches:
        return []
    writer, step, found = _WRITERS.get(run.settings.method, _plain), int(run.steps[row]), []
    working: dict[str, Any] = {k: v for k, v in run.workings[row].items() if k != "cost"}
    for k, name in enumerate(coordinate_names(run, words)[:LISTED]):
        own = {key: value[k] if np.ndim(value) else value for key, value in working.items()}
        with np.errstate(all="ignore"):
            found.append((name, list(writer(run.positions[row, k], step, **own))))
    for j in run.problem.free[:LISTED] if run.problem.columns != "raw" else ():
        if lines := _converted(run, row, j):
            found.append(
                (words("in_own_units", name=words.terms(run.model)[run.model.names[j]]), lines)
            )
    return [(name, list(map(words.marked, lines))) for name, lines in found]
