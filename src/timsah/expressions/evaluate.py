"""Evaluates a syntax tree on a batch, by looking each function up in the vocabulary."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from timsah.base.errors import TimsahError, listing, shorten
from timsah.expressions import values
from timsah.expressions.learners import Learner, Learnt
from timsah.expressions.operators import OPERATORS
from timsah.expressions.values import BadArgumentError, Basis, Constants, Value
from timsah.expressions.vocabulary import CONSTANTS, FUNCTIONS, require_function
from timsah.formula.syntax import Call, Chain, Literal, Name, Node
from timsah.sources.columns import Column, Labels, Numbers
from timsah.sources.source import Batch


class NotLearntError(Exception):
    """A call needs a statistic of the whole of one of its arguments."""

    def __init__(self, key: str, call: Node, argument: Node, learner: Callable[[], Learner]):
        super().__init__(key)
        self.key, self.call, self.argument, self.learner = key, call, argument, learner


@contextlib.contextmanager
def blaming(node: Node) -> Iterator[None]:
    """Say in which expression an argument was bad."""
    try:
        yield
    except BadArgumentError as error:
        raise TimsahError(f"{shorten(node.text, 120)} cannot be computed: {error}.") from None


@functools.cache
def _parameters(function: str) -> tuple[list[str], list[str], list[str], bool, bool]:
    """Its positional, nameable and required parameters; whether it takes any number, and learns."""
    everything = inspect.signature(FUNCTIONS[function]).parameters
    own = [p for p in everything.values() if p.name != "learn" and p.kind != p.VAR_POSITIONAL]
    return (
        [p.name for p in own if p.kind != p.KEYWORD_ONLY],
        [p.name for p in own],
        [p.name for p in own if p.default is p.empty],
        any(p.kind == p.VAR_POSITIONAL for p in everything.values()),
        "learn" in everything,
    )


def can_learn(call: Call) -> bool:
    """Whether the function ever learns from the data."""
    return call.function in FUNCTIONS and _parameters(call.function)[-1]


def _parameter(keyword: str, nameable: list[str]) -> str:
    """R accepts any unambiguous start of a parameter's name."""
    spelt = keyword.lower().replace(".", "_")
    matches = [spelt] if spelt in nameable else [n for n in nameable if n.startswith(spelt)]
    if len(matches) != 1:
        known = listing(name.strip("_").replace("_", ".") for name in nameable) or "unnamed"
        raise BadArgumentError(
            f"it has no argument {shorten(keyword)!r}. Its arguments are {known}"
        )
    return matches[0]


def _match(call: Call, arguments: list[Value | None]) -> tuple[list[Any], dict[str, Any]]:
    """Named arguments take their parameters first, and the others fill the rest in order."""
    positional, nameable, required, any_number, _ = _parameters(call.function)
    given = list(zip(call.keywords, arguments, strict=True))
    named = {_parameter(keyword, nameable): value for keyword, value in given if keyword}
    unnamed = [value for keyword, value in given if not keyword]
    if len(named) + len(unnamed) < len(given):
        raise BadArgumentError("an argument is given twice")
    ordered = [
        named.pop(n) if n in named else unnamed.pop(0) if unnamed else None for n in positional
    ]
    if unnamed and not any_number:
        raise BadArgumentError("it has too many arguments")
    for name, value in zip(positional, ordered, strict=True):
        if value is None and name in required:
            raise BadArgumentError(f"its argument {name.strip('_')!r} is missing")
    return [*ordered, *(value for value in unnamed if value is not None)], named


class Scope:
    """One batch, with what the formula has learnt."""

    def __init__(self, batch: Batch, learnt: Mapping[str, Learnt]) -> None:
        self.batch, self.learnt = batch, learnt
        self.undefined: set[str] = set()  # expressions that made NaN from numbers

    def value(self, node: Node) -> Value:
        """What an expression comes to."""
        if node.text in self.batch.given:
            return self.batch.given[node.text]
        if isinstance(node, Name):
            return self.batch.columns.get(node.name) or CONSTANTS[node.name]
        if isinstance(node, Literal):
            if node.value is None:
                return Constants(())
            if isinstance(node.value, str):
                return values.string(node.value)
            return values.number(node.value)
        if isinstance(node, Call):
            require_function(node.function)
        operands = [self.value(child) for child in node.children]
        with blaming(node), np.errstate(all="ignore", invalid="call", call=self._noting(node)):
            if isinstance(node, Call):
                return self._call(node, operands)
            assert isinstance(node, Chain)
            result = operands[0]
            for symbol, operand in zip(node.operators, operands[1:], strict=True):
                if symbol not in OPERATORS:
                    raise BadArgumentError(f"{symbol} is not an operator that formulas know")
                result = OPERATORS[symbol](result, operand)
            return result

    def _noting(self, node: Node) -> Callable[[str, int], None]:
        return lambda _kind, _flag: self.undefined.add(node.text)

    def _call(self, call: Call, operands: list[Value]) -> Value:
        def learn(statistic: str, operand: Value, learner: Callable[[], Learner]) -> Learnt:
            argument = next(n for n, v in zip(call.children, operands, strict=True) if v is operand)
            key = f"{statistic} of {argument.text}"
            if key not in self.learnt:
                raise NotLearntError(key, call, argument, learner)
            return self.learnt[key]

        nulls = [isinstance(child, Literal) and child.value is None for child in call.children]
        ordered, named = _match(
            call, [None if n else v for n, v in zip(nulls, operands, strict=True)]
        )
        if can_learn(call):
            named["learn"] = learn
        return FUNCTIONS[call.function](*ordered, **named)

    def variable(self, node: Node) -> Column | Basis:
        """An expression that has a value in every row."""
        value, shape = self.value(node), (self.batch.size,)
        if isinstance(value, Constants):
            raise TimsahError(
                f"{shorten(node.text)} does not give one value per row. Use a column."
            )
        if isinstance(value, Basis):
            return Basis([np.broadcast_to(c, shape) for c in value.columns], value.suffixes)
        if isinstance(value, Numbers) and value.values.shape != shape:
            return Numbers(np.broadcast_to(value.values, shape), value.kind)
        if isinstance(value, Labels) and value.codes.shape != shape:
            return Labels(np.broadcast_to(value.codes, shape), value.levels, value.style)
        return value

    def column(self, node: Node) -> Column:
        """An expression that has a single value in every row."""
        with blaming(node):
            return values.column(self.variable(node))
