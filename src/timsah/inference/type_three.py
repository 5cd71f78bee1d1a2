"""Type III hypotheses: that a term's coefficients would be 0 under sum-to-zero contrasts.

Under other contrasts, wider terms hold part of a term's effect. For a * b with treatment contrasts
and two levels each, a's effect averaged over b is β(a) + β(a:b) / 2. In general, each term with the
same numeric variables adds a Kronecker product with one part for each factor: its contrast matrix
is differenced if the hypothesis contrasts that factor, and averaged if the hypothesis lacks it.
"""

import functools

import numpy as np

from timsah.base.arrays import Floats
from timsah.design.layout import Piece
from timsah.design.schema import LOGICAL
from timsah.matrix.model import Model


def _coding(model: Model, piece: Piece, variable: str) -> Floats:
    """A row for each level, or numeric column, and a column for each of the term's."""
    if (shape := model.schema.shapes[variable]) is not None:
        return np.eye(len(shape))[:, piece.numeric[variable]]
    return model.coding.axes[piece.term][variable].by_level


def _share(model: Model, tested: Piece, other: Piece) -> Floats:
    """What `other`'s columns add to the hypothesis."""
    parts = {}
    for variable in dict.fromkeys(other.term + tested.term):
        if variable in other.term:
            part = _coding(model, other, variable)
        else:
            part = np.ones((len(_coding(model, tested, variable)), 1))
        if variable not in tested.term:
            part = part.mean(axis=0, keepdims=True)
        parts[variable] = part[:-1] - part[-1] if variable in tested.contrasted else part
    # The first variable varies fastest, and rows must come in the tested term's order.
    block = functools.reduce(lambda a, b: np.kron(b, a), parts.values(), np.ones((1, 1)))
    names = list(parts)[::-1]
    order = [names.index(v) for v in (*tested.term[::-1], *(set(names) - set(tested.term)))]
    shaped = block.reshape(*(len(parts[name]) for name in names), -1)
    return shaped.transpose(*order, len(names)).reshape(len(block), -1)


def hypotheses(model: Model) -> list[Floats]:
    """For each piece of the layout, the rows L of its hypothesis Lβ = 0."""
    shapes, families = model.schema.shapes, dict[frozenset[str], list[Piece]]()

    def numbers(piece: Piece) -> frozenset[str]:
        return frozenset(v for v in piece.term if shapes[v] not in (None, LOGICAL))

    for piece in model.layout.pieces:
        families.setdefault(numbers(piece), []).append(piece)
    found = []
    for tested in model.layout.pieces:
        wider = (
            other for other in families[numbers(tested)] if tested.contrasted <= set(other.term)
        )
        shares = {model.coding.spans[other.term]: _share(model, tested, other) for other in wider}
        rows = np.zeros((len(next(iter(shares.values()))), model.coding.width))
        for span, share in shares.items():
            rows[:, span] = share
        found.append(rows[rows.any(axis=1)])
    return found
