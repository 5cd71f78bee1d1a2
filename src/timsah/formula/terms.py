"""Expands the right side of a formula into terms, by R's rules."""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from timsah.base import limits
from timsah.base.errors import Caution, TimsahError, shorten
from timsah.formula import syntax
from timsah.formula.parser import parse_sides
from timsah.formula.syntax import Call, Chain, Literal, Name, Node

# The texts of a term's variables, in the order in which the formula first mentions them.
Term: TypeAlias = tuple[str, ...]

_TERM_OPERATORS = frozenset({"+", "-", "*", "/", ":", "^", "%in%"})


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula with its operators worked out."""

    text: str
    response: Node
    # Every variable mentioned. As in R, one that `-` removed still costs its missing rows.
    variables: dict[str, Node]
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Node, ...]
    absorbed: tuple[Node, ...]
    dotted: bool
    implied: frozenset[str]  # the columns that only `.` brings in
    cautions: tuple[Caution, ...]

    @property
    def labels(self) -> list[str]:
        """R's name for each term."""
        return [":".join(term) for term in self.terms]

    @property
    def predictors(self) -> list[Node]:
        """The variables that some term uses."""
        used = dict.fromkeys(itertools.chain.from_iterable(self.terms))
        return [self.variables[text] for text in used]

    def spelt_out(self, terms: Iterable[Term]) -> str:
        """The text of this formula with these terms, as R's `update` writes it."""
        parts = [":".join(_bracketed(self.variables[v]) for v in term) for term in terms]
        right = " + ".join([*parts, *(offset.text for offset in self.offsets)]) or "1"
        absorbed = " | " + " + ".join(a.text for a in self.absorbed) if self.absorbed else ""
        return f"{self.response.text} ~ {right}{'' if self.intercept else ' - 1'}{absorbed}"


def _bracketed(variable: Node) -> str:
    loose = isinstance(variable, Chain) or variable.text.startswith("!")
    return f"({variable.text})" if loose else variable.text


def _refuse_past_limit(count: int, limit: int = limits.TERMS) -> None:
    if count > limit:
        raise TimsahError(
            f"The formula expands to more than {limits.TERMS:,} terms. "
            "Lower the order of its interactions, or name fewer columns."
        )


def _distinct(terms: Iterable[int]) -> list[int]:
    seen: dict[int, None] = {}
    for term in terms:
        seen[term] = None
        _refuse_past_limit(len(seen))
    return list(seen)


def _crossed(left: list[int], right: list[int]) -> list[int]:
    _refuse_past_limit(len(left) * len(right), 200 * limits.TERMS)
    return _distinct(a | b for a in left for b in right)


def _union(terms: list[int]) -> int:
    return functools.reduce(operator.or_, terms, 0)


class _Expansion:
    """One walk over a right side. A term is a set of variables, held as the bits of an integer."""

    def __init__(self, response: Node, dot: Sequence[Node]) -> None:
        self.dot = dot
        self.variables = [response]
        self.bits = {response.text: 1}
        self.intercept = True
        self.cautions: list[Caution] = []
        self.work = 0

    def variable(self, node: Node) -> int:
        if node.text not in self.bits:
            _refuse_past_limit(len(self.variables), 2 * limits.TERMS)
            self.bits[node.text] = 1 << len(self.variables)
            self.variables.append(node)
        return self.bits[node.text]

    def expand(self, node: Node, adding: bool = True) -> list[int]:
        match node:
            case Literal(value=0 | 1):
                self.intercept = bool(node.value) == adding
                return []
            case Literal():
                raise TimsahError(
                    f"{shorten(node.text)} cannot be a term. Put arithmetic inside I(), "
                    "as in I(2 * x), and backticks around a column's name."
                )
            case Name(name="."):
                return self.charged([self.variable(column) for column in self.dot])
            case Call(function="(" | "+"):
                return self.expand(node.children[0], adding)
            case Call(function="-"):
                self.expand(node.children[0], not adding)
                return []
            case Chain(operators=("^",)):
                return self.power(node, adding)
            case Chain() if _TERM_OPERATORS.issuperset(node.operators):
                return self.fold(node, adding)
        return [self.variable(node)]

    def charged(self, terms: list[int], times: int = 1) -> list[int]:
        """Count the work, since large expansions can cancel and so never meet the limit."""
        self.work += len(terms) * times
        _refuse_past_limit(self.work, 200 * limits.TERMS)
        return terms

    def fold(self, node: Chain, adding: bool) -> list[int]:
        terms = dict.fromkeys(self.expand(node.children[0], adding))
        for symbol, child in zip(node.operators, node.children[1:], strict=True):
            right = self.expand(child, adding != (symbol == "-"))
            if symbol == "+":
                terms.update(dict.fromkeys(right))
            elif symbol == "-":
                for term in right:
                    terms.pop(term, None)
            else:
                left = self.charged(list(terms), max(1, len(right)))
                terms = dict.fromkeys(_combine(symbol, left, right))
            _refuse_past_limit(len(terms))
        return list(terms)

    def power(self, node: Chain, adding: bool) -> list[int]:
        base, exponent = node.children
        order = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(order, float) or not order >= 1 or not order.is_integer():
            raise TimsahError(
                f"In a formula, ^ gives the order of interactions, which must be a whole number. "
                f"For a power, write I({shorten(node.text)})."
            )
        terms = singles = self.expand(base, adding)
        if len(singles) == 1:
            message = (
                f"In a formula, {node.text} crosses {base.text} with itself, which is just "
                f"{base.text}. For the power, write I({node.text})."
            )
            self.cautions.append(Caution("self_crossed", message, {"name": node.text}))
        for _ in range(min(int(order), len(singles)) - 1):
            terms = _crossed(singles, self.charged(terms, len(singles)))
        return terms

    def names(self, term: int) -> Term:
        found = []
        while term:
            lowest = term & -term
            found.append(self.variables[lowest.bit_length() - 1].text)
            term ^= lowest
        return tuple(found)


def _combine(symbol: str, left: list[int], right: list[int]) -> list[int]:
    if symbol == ":":
        return _crossed(left, right)
    if symbol == "*":
        return [*left, *right, *_crossed(left, right)]
    if symbol == "/":
        return [*left, *_crossed([_union(left)], right)]
    return _crossed(left, [_union(right)])


def split_absorbed(right: Node) -> tuple[Node, Node | None]:
    """The terms and the absorbed factors of `terms | factors`."""
    if not isinstance(right, Chain) or right.operators[0] != "|":
        return right, None
    if len(right.operators) > 1:
        raise TimsahError("A formula takes one '|'. Join absorbed factors with '+': | firm + year.")
    return right.children[0], right.children[1]


def _absorbed_factors(node: Node | None) -> tuple[Node, ...]:
    if node is None or (isinstance(node, Literal) and node.value in (0, 1)):
        return ()
    if isinstance(node, Chain) and set(node.operators) <= {"+", "-"}:
        found: list[Node] = []
        for symbol, child in zip(("+", *node.operators), node.children, strict=True):
            named = _absorbed_factors(child)
            found = [*found, *named] if symbol == "+" else [f for f in found if f not in named]
        return tuple(dict.fromkeys(found))
    if isinstance(node, Call) and node.function == "(":
        return _absorbed_factors(node.children[0])
    if isinstance(node, Chain) and not set(node.operators) <= {"^", ":"}:
        raise TimsahError(
            f"{shorten(node.text)} cannot be absorbed. After '|', name factors joined by '+', "
            "or firm^year for their combinations. For a logical 'or', write I(a | b)."
        )
    return (node,)


def parse_formula(text: str, columns: Sequence[str]) -> Formula:
    """Parse and expand a formula. `.` stands for the columns not used by its other parts."""
    response, right = parse_sides(text)
    if response is None:
        raise TimsahError("The formula has no response. Name one before '~', as in 'y ~ x'.")
    body, after_bar = split_absorbed(right)
    absorbed = _absorbed_factors(after_bar)
    taken = set(syntax.names_in(response, *absorbed))
    dotted = "." in syntax.names_in(body)
    dot = [syntax.name(column) for column in columns if column not in taken] if dotted else []
    expansion = _Expansion(response, dot)
    terms = expansion.expand(body)
    if 1 in terms:
        message = f"The response, {response.text}, is also a term. It is left out."
        expansion.cautions.append(Caution("response_as_term", message, {"name": response.text}))
    offsets = [v for v in expansion.variables if isinstance(v, Call) and v.function == "offset"]
    offset_bits = _union([expansion.bits[offset.text] for offset in offsets])
    terms = sorted((t for t in terms if t != 1 and not t & offset_bits), key=int.bit_count)
    return Formula(
        text=f"{response.text} ~ {right.text}",
        response=response,
        variables={node.text: node for node in expansion.variables},
        terms=tuple(map(expansion.names, terms)),
        intercept=expansion.intercept or bool(absorbed),
        offsets=tuple(offsets),
        absorbed=absorbed,
        dotted=dotted,
        implied=frozenset(syntax.names_in(*dot)) - set(syntax.names_in(body)),
        cautions=tuple(expansion.cautions),
    )


def contrasted(terms: Sequence[Term]) -> list[set[str]]:
    """For each term, the variables that get contrasts rather than an indicator per level.

    In R a variable does when the rest of its term is empty, or lies within an earlier term.
    """
    holders: dict[str, int] = {}
    found = []
    for position, term in enumerate(terms):
        found.append(
            {
                variable
                for variable in term
                if functools.reduce(
                    operator.and_, (holders.get(v, 0) for v in term if v != variable), -1
                )
            }
        )
        for variable in term:
            holders[variable] = holders.get(variable, 0) | 1 << position
    return found


def outermost(terms: Sequence[Term]) -> list[Term]:
    """The terms that lie within no other, which alone may be dropped."""
    interactions = [frozenset(term) for term in terms if len(term) > 1]
    return [term for term in terms if not any(map(frozenset(term).__lt__, interactions))]
