"""R's expression grammar. Text becomes a tree here, and is never run as code."""

import functools
import io
import math
import re
import sys
from typing import Any

import lark

from timsah.base import cache, limits
from timsah.base.errors import TimsahError
from timsah.formula import syntax
from timsah.formula.numerals import spell
from timsah.formula.syntax import Literal, Node

_GRAMMAR = rf"""
formula: [either] "~" either ["~" either]
either: both (OR both)* -> chain
both: comparison (AND comparison)* -> chain
comparison: sum (COMPARE sum)? -> chain
sum: product (SIGN product)* -> chain
product: special (TIMES special)* -> chain
special: range (SPECIAL range)* -> chain
range: signed (COLON signed)* -> chain
signed: SIGN signed -> prefix | NOT comparison -> prefix | atom (POWER signed)? -> chain
atom: NUMBER -> number
     | STRING -> string
     | (NAME | QUOTED) -> name
     | (NAME | QUALIFIED) "(" (argument ("," argument)*)? ")" -> call
     | "(" either ")" -> bracket
     | atom "[" either ("," either)* "]" -> slopes
argument: [(NAME | QUOTED | STRING) "="] either

OR: /\|\|?/
AND: /&&?/
COMPARE.2: /[=!<>]=|<(?!-)|>/
SIGN: /[+-]/
TIMES: /\*(?!\*)|\//
SPECIAL: /%[^%\s]*%/
COLON: ":"
NOT: "!"
POWER: /\^|\*\*/
NUMBER: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?/
STRING: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/
QUOTED: /`(?:[^`\\]|\\.)+`/
QUALIFIED.2: /(?:base|stats|splines)::[\w.]+/
NAME: /{syntax.NAME_PATTERN}/
%ignore /\s+/
"""
Sides = tuple[Node | None, Node, Node | None]
_CONSTANTS: dict[str, float | bool | None] = {
    "TRUE": True,
    "FALSE": False,
    "NULL": None,
    "Inf": math.inf,
    "NA": math.nan,
    "NaN": math.nan,
}
_IN_R = {"and": "&", "or": "|", "not": "!", "in": "x %in% c(1, 2)", "is": "is.na(x), or =="}
BRACKETS = (
    "To choose rows, use subset. For a list, write c(1, 2). After '|', firm[x] gives each firm an "
    "intercept and a slope."
)
_HINTS = {
    "=": "Write '~' between the response and the terms, and '==' to compare.",
    "$": "Name the column alone, and pass the table as data.",
    "[": BRACKETS,
    "<": "To compare with a negative number, leave a space: x < -1.",
    "~": "A formula has one '~', or two with instruments; weights, subset and cluster have none. "
    "For 'not', write !.",
}


def _unquote(token: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        return (
            chr(int(match[1][1:], 16)) if match[1][1:] else syntax.ESCAPES.get(match[1], match[1])
        )

    if token[0] not in "`'\"":
        return str(token)
    return re.sub(r"\\(u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|.)", unescape, token[1:-1])


class _Builder(lark.visitors.Transformer_NonRecursive[lark.Token, Any]):
    def formula(self, parts: list[Any]) -> Sides:
        return parts[0], parts[1], parts[2]

    def slopes(self, parts: list[Node]) -> Node:
        return syntax.call("[", [(None, part) for part in parts])

    def chain(self, parts: list[Any]) -> Node:
        return syntax.chain(parts[::2], [str(op).replace("**", "^") for op in parts[1::2]])

    def prefix(self, parts: list[Any]) -> Node:
        return syntax.prefix(str(parts[0]), parts[1])

    def number(self, parts: list[str]) -> Node:
        value = float(parts[0].removesuffix("L"))
        return Literal(f"{value:.0f}L" if parts[0].endswith("L") else spell(value), (), 0, value)

    def string(self, parts: list[str]) -> Node:
        value = _unquote(parts[0])
        return Literal(syntax.quoted_text(value), (), 0, value)

    def name(self, parts: list[str]) -> Node:
        word = str(parts[0])
        if word in _CONSTANTS:
            return Literal(word, (), 0, _CONSTANTS[word])
        return syntax.name(_unquote(word))

    def call(self, parts: list[Any]) -> Node:
        return syntax.call(str(parts[0]), parts[1:])

    def bracket(self, parts: list[Node]) -> Node:
        return syntax.call("(", [(None, parts[0])])

    def argument(self, parts: list[Any]) -> tuple[str | None, Node]:
        return parts[0] and _unquote(parts[0]), parts[1]


@functools.cache
def _parser() -> lark.Lark:
    """Building its tables takes longer than a small fit, so they are kept."""
    name = f"grammar-{cache.checksum(_GRAMMAR, lark.__version__, sys.version)}"
    if (data := cache.read(name)) is None:
        built = lark.Lark(_GRAMMAR, parser="lalr", lexer="basic", start=["formula", "either"])
        built.save(saved := io.BytesIO())
        cache.write(name, data := saved.getvalue())
    return lark.Lark.load(io.BytesIO(data))


def _hint(text: str, place: int, start: str) -> str:
    if start == "formula" and "~" not in text:
        return "A formula reads 'response ~ terms', such as 'y ~ x + z'."
    if place >= len(text):
        unclosed = text.count("(") > text.count(")")
        return "A bracket is not closed." if unclosed else "Something is missing at the end."
    if text[place] in "`'\"" and text.count(text[place]) % 2:
        return "This quote is not closed."
    if word := re.match(r"(and|or|not|in|is)\b", text[place:]) or re.search(
        r"\b(not)\s*$", text[:place]
    ):
        return f"This is R's notation, so write {_IN_R[word[1]]} for Python's '{word[1]}'."
    if text[place] in "<>" and text[place : place + 2] != "<-":
        return "Comparisons do not chain. Write each apart, as in 10 < x & x < 70."
    if text[place] in "),+*/:^":
        return "Something is missing before this, or it is one too many."
    general = "Put an operator between terms, and backticks around a name like `body mass`."
    return _HINTS.get(text[place], general)


def _parse(text: str, start: str, what: str) -> Any:
    if not isinstance(text, str):
        example = "'y ~ x'" if start == "formula" else "a column's name or an R expression"
        raise TimsahError(f"{what} must be text, such as {example}, not {type(text).__name__}.")
    if len(text) > limits.FORMULA_LENGTH:
        raise TimsahError(
            f"{what} has {len(text):,} characters, and the limit is {limits.FORMULA_LENGTH:,}. "
            "Write '.' to stand for all other columns."
        )
    if re.search(r"[\ud800-\udfff]", text):
        raise TimsahError(f"{what} holds bytes that are not text. Use a UTF-8 terminal.")
    try:
        tree = _parser().parse(text, start=start)
    except lark.UnexpectedInput as error:
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        place = len(text) if ended else error.pos_in_stream or 0
        left = max(0, place - 50)
        excerpt = re.sub(r"\s", " ", text[left : place + 25])
        raise TimsahError(
            f"{what} has a syntax error at character {place + 1}:\n"
            f"  {excerpt}\n  {' ' * (place - left)}^\n{_hint(text, place, start)}"
        ) from None
    try:
        return _Builder().transform(tree)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None


def parse_sides(text: str) -> Sides:
    """The expressions around a formula's `~`, and any instruments after a second one."""
    sides: Sides = _parse(text, "formula", "The formula")
    return sides


def parse_expression(text: str, what: str) -> Node:
    """An expression, such as the weights. `what` names it in messages."""
    node: Node = _parse(text, "either", what)
    return node
