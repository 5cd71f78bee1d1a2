"""`scale="response"`: undoing the transform in a response such as `log(y + 1)`.

Undoing a mean gives no mean: for a logarithm it is the geometric mean, which with symmetric errors
is the median. Bounds are carried over as they are, and standard errors by the delta method.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, require_choice, shorten
from timsah.expressions.evaluate import Scope
from timsah.expressions.times import is_lag
from timsah.formula.syntax import Call, Chain, Name, Node, label, names_in
from timsah.matrix.model import Model
from timsah.sources.columns import Numbers
from timsah.sources.source import Batch

SCALES = ("link", "response")
LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}
_Step = tuple[str, float]


def _undone(step: _Step, x: Floats) -> tuple[Floats, Floats]:
    """The inverse of one step, and its derivative."""
    match step:
        case "log", base:
            value = np.exp(x) if base == math.e else np.float_power(base, x)
            return value, value * math.log(base)
        case "log1p", _:
            return np.expm1(x), np.exp(x)
        case "+", constant:
            return x - constant, np.ones_like(x)
        case "*", constant:
            return x / constant, np.full_like(x, 1 / constant)
        case "reciprocal", side:  # the response has one sign, so the far side of 0 means nothing
            x = np.where(np.copysign(1, x) == side, x, np.nan)
            return 1 / x, -1 / (x * x)
    power, x = 1 / step[1], np.maximum(x, 0.0)  # no root is negative
    return np.float_power(x, power), power * np.float_power(x, power - 1)


@dataclass(frozen=True, eq=False)
class Inverse:
    """From the scale that was fitted to that of `node`. With no steps, it changes nothing."""

    node: Node
    steps: tuple[_Step, ...] = ()  # the outermost first
    logged: Node | None = None  # what the outermost step is of

    def to_ratios(self) -> "Inverse":
        """For differences: the logarithm alone, and the ratio of whatever is inside it."""
        if not self.steps:
            return self
        if self.steps[0][0] != "log" or self.logged is None:
            raise TimsahError(
                "Differences become ratios only where the response is log(), log2() or log10() of "
                "something. Leave out scale."
            )
        return Inverse(self.logged, self.steps[:1])

    @property
    def rises(self) -> bool:
        """Whether it keeps the order of values."""
        falling = (
            name == "reciprocal" or constant < (name == "log")
            for name, constant in self.steps
            if name != "+"
        )
        return sum(falling) % 2 == 0

    def __call__(self, values: Floats) -> Floats:
        """The values, undone."""
        with np.errstate(all="ignore"):
            for step in self.steps:
                values = _undone(step, values)[0]
        return values

    def around(
        self, values: Floats, errors: Floats, low: Floats, high: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """The same, with standard errors and bounds."""
        with np.errstate(all="ignore"):
            for step in self.steps:
                if step[0] == "reciprocal":  # a bound across 0 lies beyond every reciprocal
                    low, high = (
                        np.where(end * step[1] <= 0, 0.0 * step[1], end) for end in (low, high)
                    )
                    low, high = (np.where(values * step[1] > 0, end, np.nan) for end in (low, high))
                (values, slope), ends = _undone(step, values), _undone(step, np.array([low, high]))
                errors, (low, high) = errors * np.abs(slope), np.sort(ends[0], axis=0)
        return values, errors, low, high


def _constant(node: Node, learnt: Mapping[str, tuple[object, ...]]) -> float | None:
    value = None if names_in(node) else Scope(Batch(1, {}), learnt).value(node)
    return float(value.values) if isinstance(value, Numbers) else None


def _peeled(
    node: Node, learnt: Mapping[str, tuple[object, ...]]
) -> tuple[Node, list[_Step]] | None:
    """What lies inside the outermost operation, and how that is undone."""
    constants = [_constant(child, learnt) for child in node.children]
    if constants.count(None) != 1:
        return None
    inner = node.children[place := constants.index(None)]
    if isinstance(node, Call) and place == 0:
        if node.function in LOG_BASES:
            return inner, [("log", constants[-1] or LOG_BASES[node.function])]
        simple: dict[str, list[_Step]] = {"I": [], "(": [], "-": [("*", -1)], "sqrt": [("^", 0.5)]}
        simple["log1p"] = [("log1p", 0)]
        steps = simple.get(node.function)
        return None if steps is None else (inner, steps)
    if not isinstance(node, Chain) or len(constants) != 2 or not (number := constants[1 - place]):
        return None
    after: dict[str, list[_Step]] = {"-": [("+", -number)], "/": [("*", 1 / number)]}
    before: dict[str, list[_Step]] = {"-": [("+", number), ("*", -1)]}
    before["/"] = [("*", number), ("^", -1)]
    # A whole power loses the sign, or keeps one that a root would lose.
    after |= {"^": [("^", number)]} if number == -1 or number % 1 else {}
    either: dict[str, list[_Step]] = {"+": [("+", number)], "*": [("*", number)]}
    steps = (either | (before if place else after)).get(node.operators[0])
    return None if steps is None else (inner, steps)


def inverse_of(model: Model, scale: str) -> Inverse:
    """For the option `scale`."""
    require_choice("scale", scale, SCALES)
    node, steps, logged = model.formula.response, list[_Step](), None
    while scale == "response" and not isinstance(node, Name):
        if (found := _peeled(node, model.schema.learnt)) is None:
            if steps and (
                len(names_in(node)) > 1 or is_lag(node)
            ):  # such as a rate, in log(deaths / people)
                break
            raise TimsahError(
                f"The response {shorten(label(model.formula.response))} has no inverse that timsah "
                "knows: those are of log, log2, log10, log1p, sqrt, a reciprocal, and arithmetic "
                "with numbers. Leave out scale, and undo the transform yourself."
            )
        node, logged = found[0], logged if steps else found[0]
        for step in found[1]:
            typical = Inverse(node, tuple(steps))(np.array(model.gram.response_mean))
            steps.append(("reciprocal", math.copysign(1, typical)) if step == ("^", -1) else step)
    return Inverse(node, tuple(steps), logged)
