"""The syntax tree of an R expression. Each node holds the text that R would print for it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from timsah.base import limits
from timsah.base.errors import TimsahError

# Combining marks belong to a name, though they are not \w.
NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u1dff]*"
_RESERVED = frozenset(
    "if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA".split()
)
ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_UNSPACED = frozenset({"/", "^", ":", "%%", "%/%"})


@dataclass(frozen=True)
class Node:
    """Nodes are equal when R prints them alike."""

    text: str
    children: tuple["Node", ...] = field(compare=False, repr=False)
    depth: int = field(compare=False, repr=False)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, children first."""
        for child in self.children:
            yield from child.walk()
        yield self


@dataclass(frozen=True, eq=False)
class Name(Node):
    """A column, or a constant such as `pi`."""

    name: str


@dataclass(frozen=True, eq=False)
class Literal(Node):
    """A number, a logical, a string or NULL."""

    value: float | bool | str | None


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function, a prefix operator or a bracket, `(`, applied to the children."""

    function: str
    keywords: tuple[str | None, ...]


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operators of one precedence, applied from the left. Flat, so that long sums stay shallow."""

    operators: tuple[str, ...]


def _depth(children: Sequence[Node]) -> int:
    depth = 1 + max((child.depth for child in children), default=0)
    if depth > limits.NESTING:
        raise TimsahError(
            f"The expression nests more than {limits.NESTING} deep. "
            "Compute part of it as a column first."
        )
    return depth


def quote(column: str) -> str:
    """A column's name as a formula must spell it."""
    if re.fullmatch(NAME_PATTERN, column) and column not in _RESERVED and column[0] != "_":
        return column
    return "`" + column.replace("\\", "\\\\").replace("`", "\\`") + "`"


def quoted_text(value: str) -> str:
    """A string as R prints it."""
    text = value.replace("\\", "\\\\").replace('"', '\\"')
    for letter, character in ESCAPES.items():
        text = text.replace(character, "\\" + letter)
    return f'"{text}"'


def name(column: str) -> Name:
    """The node for a column."""
    return Name(quote(column), (), 0, column)


def call(function: str, arguments: Sequence[tuple[str | None, Node]]) -> Call:
    """The node for `function(keyword = argument, ...)`."""
    keywords, children = tuple(k for k, _ in arguments), tuple(node for _, node in arguments)
    inside = ", ".join(f"{quote(k)} = {node.text}" if k else node.text for k, node in arguments)
    text = f"({inside})" if function == "(" else f"{function}({inside})"
    if function == "[":
        text = f"{children[0].text}[{', '.join(child.text for child in children[1:])}]"
    return Call(text, children, _depth(children), function.split("::")[-1], keywords)


def prefix(operator: str, operand: Node) -> Call:
    """The node for `-x`, `+x` or `!x`."""
    return Call(operator + operand.text, (operand,), _depth([operand]), operator, (None,))


def chain(operands: Sequence[Node], operators: Sequence[str]) -> Node:
    """The node for `a + b - c` and the like."""
    if not operators:
        return operands[0]
    text = operands[0].text + "".join(
        (operator if operator in _UNSPACED else f" {operator} ") + operand.text
        for operator, operand in zip(operators, operands[1:], strict=True)
    )
    return Chain(text, tuple(operands), _depth(operands), tuple(operators))


def names_in(*nodes: Node) -> list[str]:
    """The names that the expressions mention, each once, in order."""
    found = (part.name for node in nodes for part in node.walk() if isinstance(part, Name))
    return list(dict.fromkeys(found))


def label(node: Node) -> str:
    """What a message calls an expression: a bare column goes without its backticks."""
    return node.name if isinstance(node, Name) else node.text
