"""R's `update` of a formula, in which `.` stands for what was there."""

from collections.abc import Sequence

from timsah.formula import syntax
from timsah.formula.parser import parse_sides
from timsah.formula.syntax import Call, Chain, Name, Node
from timsah.formula.terms import Formula, Term, parse_formula, split_absorbed


def _substituted(node: Node, old: Node, *, in_call: bool = False) -> Node:
    if isinstance(node, Name) and node.name == ".":
        loose = isinstance(old, Chain) or old.text[0] in "-+!"
        return syntax.call("(", [(None, old)]) if loose and not in_call else old
    if isinstance(node, Chain):
        return syntax.chain([_substituted(child, old) for child in node.children], node.operators)
    if not isinstance(node, Call):
        return node
    if node.function in ("-", "+", "!"):
        return syntax.prefix(node.function, _substituted(node.children[0], old))
    children = [_substituted(child, old, in_call=True) for child in node.children]
    return syntax.call(node.function, list(zip(node.keywords, children, strict=True)))


def updated(formula: Formula, change: str) -> Formula:
    """The changed formula. Absorbed factors stay, unless the change has a `|` of its own."""
    left, right = parse_sides(change)
    body, absorbed = split_absorbed(right)
    old_body, old_absorbed = split_absorbed(parse_sides(formula.spelt_out(formula.terms))[1])
    response = _substituted(left, formula.response, in_call=True) if left else formula.response
    if absorbed is not None:
        old_absorbed = _substituted(absorbed, old_absorbed or parse_sides("~ 0")[1], in_call=True)
    bar = f" | {old_absorbed.text}" if old_absorbed else ""
    return parse_formula(f"{response.text} ~ {_substituted(body, old_body).text}{bar}", ())


def tidied(terms: Sequence[Term]) -> list[Term]:
    """The terms as parsing them in this order would give them."""
    rank = {v: k for k, v in enumerate(dict.fromkeys(v for term in terms for v in term))}
    return sorted((tuple(sorted(term, key=rank.__getitem__)) for term in terms), key=len)
