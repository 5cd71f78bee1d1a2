"""R's `update` of a formula, in which `.` stands for what was there."""

from collections.abc import Sequence

from timsah.formula import syntax
from timsah.formula.parser import parse_sides
from timsah.formula.syntax import Call, Chain, Name, Node
from timsah.formula.terms import Formula, Term, parse_formula, split_bars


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
    """The changed formula. Absorbed factors and instruments stay, unless the change has its own."""
    left, right, last = parse_sides(change)
    _, old_right, old_last = parse_sides(formula.spelt_out(formula.terms))
    body, *parts = split_bars(right, last is not None)
    old_body, *old_parts = split_bars(old_right, old_last is not None)
    response = _substituted(left, formula.response, in_call=True) if left else formula.response
    text, nothing = f"{response.text} ~ {_substituted(body, old_body).text}", parse_sides("~ 0")[1]
    for sign, new, old in zip("||~", [*parts, last], [*old_parts, old_last], strict=True):
        part = _substituted(new, old or nothing, in_call=True) if new else old
        text += f" {sign} {part.text}" if part else ""
    return parse_formula(text, ())


def tidied(terms: Sequence[Term]) -> list[Term]:
    """The terms as parsing them in this order would give them."""
    rank = {v: k for k, v in enumerate(dict.fromkeys(v for term in terms for v in term))}
    return sorted((tuple(sorted(term, key=rank.__getitem__)) for term in terms), key=len)
