"""The term that an argument names."""

from timsah.design.schema import Schema
from timsah.formula.syntax import quote
from timsah.formula.terms import Term, parse_formula


def term_named(schema: Schema, text: str) -> Term | None:
    """Its variables may come in any order, and `dose` does for `factor(dose)`."""
    try:
        [asked] = parse_formula(f"`~` ~ {quote(text) if text in schema.kinds else text}", ()).terms
    except ValueError:  # as a TimsahError is
        return None
    by_column = {quote(column): variable for column, variable in schema.factor_columns.items()}
    for variables in (set(asked), {by_column.get(variable, variable) for variable in asked}):
        if term := next((t for t in schema.formula.terms if set(t) == variables), None):
            return term
    return None
