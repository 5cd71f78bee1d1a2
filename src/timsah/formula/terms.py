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
from timsah.formula.parser import parse_expression, parse_sides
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
    # For absorbed factors that have slopes, their variables. Brackets set these apart from terms'.
    slopes: dict[str, tuple[Node, ...]]
    endogenous: tuple[Term, ...]  # the first of the terms
    instruments: tuple[Term, ...]

    @property
    def labels(self) -> list[str]:
        """R's name for each term."""
        return [":".join(term) for term in self.terms]

    @property
    def predictors(self) -> list[Node]:
        """The variables that some term uses."""
        used = dict.fromkeys(itertools.chain.from_iterable(self.terms))
        return [self.variables[text] for text in used]

    @property
    def absorbed_labels(self) -> list[str]:
        """Each absorbed factor, with its slopes."""
        inner = {f: ", ".join(s.children[0].text for s in each) for f, each in self.slopes.items()}
        return [a.text + (f"[{inner[a.text]}]" if a.text in inner else "") for a in self.absorbed]

    def sum_of(self, terms: Iterable[Term]) -> list[str]:
        """The texts of some terms, as parts of a sum."""
        return [":".join(_bracketed(self.variables[v]) for v in term) for term in terms]

    def spelt_out(self, terms: Iterable[Term]) -> str:
        """The text of this formula with these terms, as R's `update` writes it."""
        parts = self.sum_of(term for term in terms if term not in self.endogenous)
        right = " + ".join([*parts, *(offset.text for offset in self.offsets)]) or "1"
        right += "" if self.intercept else " - 1"
        right += " | " + " + ".join(self.absorbed_labels) if self.absorbed else ""
        if self.instruments:
            sides = (" + ".join(self.sum_of(each)) for each in (self.endogenous, self.instruments))
            right += " | " + " ~ ".join(sides)
        return f"{self.response.text} ~ {right}"


def is_indicators(variable: str) -> bool:
    """Whether it is one of `i()`, which comes first in its term."""
    return variable.startswith("i(")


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
        self.single: set[int] = set()  # terms of two variables that were written as one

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
            case Call(
                function="lag" | "lead",
                children=(
                    x,
                    Chain(
                        children=(Literal(value=float(a)), Literal(value=float(b))),
                        operators=(":",),
                    ),
                ),
            ) if 0 <= a <= b <= limits.TERMS:
                steps = (parse_expression(str(k), "A lag") for k in range(int(a), int(b) + 1))
                return [
                    self.variable(syntax.call(node.function, [(None, x), (None, k)])) for k in steps
                ]
            case Call(function="i"):
                return [self.indicators(node)]
            case Chain(operators=("^",)):
                return self.power(node, adding)
            case Chain() if _TERM_OPERATORS.issuperset(node.operators):
                return self.fold(node, adding)
        return [self.variable(node)]

    def indicators(self, node: Call) -> int:
        """`i(f, x, ref = 1)` is the term `i(f, ref = 1):x`. A third argument is `ref` too."""
        given = list(zip(node.keywords, node.children, strict=True))
        unnamed = [child for keyword, child in given if keyword in (None, "var")]
        named = [(keyword, child) for keyword, child in given if keyword not in (None, "var")]
        if not 1 < len(unnamed) <= 3:
            return self.variable(node)
        factor = syntax.call("i", [(None, unnamed[0]), *(("ref", r) for r in unnamed[2:]), *named])
        term = self.variable(factor) | self.variable(unnamed[1])
        self.single.add(term)
        return term

    def order(self, term: int) -> int:
        return 1 if term in self.single else term.bit_count()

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
        return tuple(sorted(found, key=lambda text: not is_indicators(text)))


def _combine(symbol: str, left: list[int], right: list[int]) -> list[int]:
    if symbol == ":":
        return _crossed(left, right)
    if symbol == "*":
        return [*left, *right, *_crossed(left, right)]
    if symbol == "/":
        return [*left, *_crossed([_union(left)], right)]
    return _crossed(left, [_union(right)])


def split_bars(right: Node, has_instruments: bool) -> tuple[Node, Node | None, Node | None]:
    """The parts of `terms | absorbed factors | endogenous terms`. The last needs instruments."""
    is_split = isinstance(right, Chain) and right.operators[0] == "|"
    body, *rest = right.children if is_split else [right]
    if has_instruments and not rest:
        raise TimsahError(
            "A second '~' gives instruments, and comes after '|', as in 'y ~ x | d ~ z'. With no "
            "other terms, write 'y ~ 1 | d ~ z'."
        )
    endogenous = rest.pop() if has_instruments else None
    if len(rest) > 1:
        raise TimsahError(
            "A formula takes one '|' for absorbed factors, joined by '+': | firm + year. "
            "Instruments come last, as in 'y ~ x | firm | d ~ z'."
        )
    return body, rest[0] if rest else None, endogenous


def _with_slopes(node: Node) -> tuple[Node, tuple[Node, ...]]:
    """`a[x]` and `a^b[x]` as a factor and its slopes."""
    if isinstance(node, Chain):
        last, slopes = _with_slopes(node.children[-1])
        return syntax.chain([*node.children[:-1], last], node.operators), slopes
    if isinstance(node, Call) and node.function == "[":
        factor, *each = node.children
        return factor, tuple(syntax.call("(", [(None, slope)]) for slope in each)
    return node, ()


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


def _instrumented(
    expansion: _Expansion, exogenous: list[int], sides: tuple[Node, Node]
) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    """The endogenous terms, and the instruments that are not terms already."""
    intercept = expansion.intercept
    left, right = (sorted(expansion.expand(side), key=expansion.order) for side in sides)
    if expansion.intercept != intercept or "." in syntax.names_in(*sides):
        raise TimsahError("Name the endogenous terms and the instruments, with no '.', 0 or -1.")
    for others, role in ((exogenous, "exogenous"), (right, "an instrument"), ([1], "the response")):
        if both := [term for term in left if term in others]:
            name = shorten(":".join(expansion.names(both[0])))
            raise TimsahError(
                f"{name} is both endogenous and {role}. In 'y ~ x | d ~ z', name d only once."
            )
    if 1 in right:
        raise TimsahError(
            "The response cannot be an instrument. Remove it from after the last '~'."
        )
    if not left or not (right := [term for term in right if term not in exogenous]):
        raise TimsahError(
            "'y ~ x | d ~ z' needs an endogenous term d, and an instrument z that is not among the "
            "terms x. Add one."
        )
    return _as_written(expansion, left, sides[0]), _as_written(expansion, right, sides[1])


def _as_written(expansion: _Expansion, terms: list[int], side: Node) -> tuple[Term, ...]:
    """With their variables in the order of their own part of the formula."""
    alone = _Expansion(expansion.variables[0], ())
    written = {frozenset(names): names for names in map(alone.names, alone.expand(side))}
    return tuple(written[frozenset(expansion.names(term))] for term in terms)


def parse_formula(text: str, columns: Sequence[str]) -> Formula:
    """Parse and expand a formula. `.` stands for the columns not used by its other parts."""
    response, right, last = parse_sides(text)
    if response is None:
        raise TimsahError("The formula has no response. Name one before '~', as in 'y ~ x'.")
    body, after_bar, first_stage = split_bars(right, last is not None)
    slopes: dict[Node, tuple[Node, ...]] = {}
    for factor, own in map(_with_slopes, _absorbed_factors(after_bar)):
        slopes[factor] = tuple(dict.fromkeys([*slopes.get(factor, ()), *own]))
    taken = set(syntax.names_in(*filter(None, (response, first_stage, last)), *slopes))
    taken.update(syntax.names_in(*itertools.chain(*slopes.values())))
    dotted = "." in syntax.names_in(body)
    dot = [syntax.name(column) for column in columns if column not in taken] if dotted else []
    expansion = _Expansion(response, dot)
    terms = expansion.expand(body)
    if 1 in terms:
        message = f"The response, {response.text}, is also a term. It is left out."
        expansion.cautions.append(Caution("response_as_term", message, {"name": response.text}))
    offsets = [v for v in expansion.variables if isinstance(v, Call) and v.function == "offset"]
    offset_bits = _union([expansion.bits[offset.text] for offset in offsets])
    terms = sorted((t for t in terms if t != 1 and not t & offset_bits), key=expansion.order)
    endogenous, instruments = (
        _instrumented(expansion, terms, (first_stage, last)) if first_stage and last else ((), ())
    )
    variables = [*expansion.variables, *itertools.chain(*slopes.values())]
    return Formula(
        text=f"{response.text} ~ {right.text}" + (f" ~ {last.text}" if last else ""),
        response=response,
        variables={node.text: node for node in variables},
        terms=(*endogenous, *map(expansion.names, terms)),
        intercept=expansion.intercept or bool(slopes),
        offsets=tuple(offsets),
        absorbed=tuple(slopes),
        dotted=dotted,
        implied=frozenset(syntax.names_in(*dot)) - set(syntax.names_in(body)),
        cautions=tuple(expansion.cautions),
        slopes={factor.text: own for factor, own in slopes.items() if own},
        endogenous=endogenous,
        instruments=instruments,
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
