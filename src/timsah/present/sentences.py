"""A plain sentence for each coefficient whose meaning can be put simply and truly."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.design.layout import Piece
from timsah.design.schema import LOGICAL
from timsah.expressions import contrasts
from timsah.formula.numerals import spell
from timsah.formula.syntax import Call, Name, Node, label, names_in
from timsah.inference.estimates import Estimates
from timsah.matrix.model import Model
from timsah.present.wording import Words

_LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}


def _logarithm(node: Node) -> tuple[Node, float] | None:
    """What a logarithm is of, and its base."""
    if isinstance(node, Call) and node.function in _LOG_BASES and len(node.children) == 1:
        return node.children[0], _LOG_BASES[node.function]
    return None


@dataclass(frozen=True)
class Target:
    """What a fit is of: the response's "mean", its "robust" centre, or a "quantile"."""

    kind: str = "mean"
    tau: float | None = None

    def subject(self, response: str, words: Words) -> str:
        """Such as "the median of y"."""
        if self.tau is None:
            return response
        key = "median_of" if self.tau == 0.5 else "quantile_of"
        return words(key, response=response, tau=f"{self.tau:.9g}")


@dataclass(frozen=True, eq=False)
class _Reader:
    model: Model
    coef: Floats
    words: Words
    target: Target

    def subject(self, response: Node) -> str:
        return self.target.subject(label(response), self.words)

    def name(self, variable: str) -> str:
        node = self.model.formula.variables[variable]
        while isinstance(node, Call) and node.function in ("factor", "as.factor", "relevel"):
            node = node.children[0]
        return label(node)

    def levels(self, variable: str) -> tuple[str, list[str]] | None:
        """A factor's baseline, and the level of each column; None unless it is coded that way."""
        if self.model.schema.shapes[variable] == LOGICAL:
            return "FALSE", ["TRUE"]
        if (levels := self.model.stats.levels.get(variable)) is None:
            return None
        if levels.style.contrast in contrasts.MATRICES or levels.style.columns:
            return None
        names = levels.shown()
        return names.pop(-1 if levels.style.contrast == "SAS" else levels.style.base - 1), names

    def is_number(self, variable: str) -> bool:
        return self.model.schema.shapes[variable] == ("",)

    def is_simple(self, piece: Piece) -> bool:
        """Whether its columns are 0 at the baselines, and its inputs reach no other variable."""
        formula = self.model.formula
        every = [formula.response, *self.model.schema.parsed.inputs]
        for variable in piece.term:
            own = set(names_in(formula.variables[variable]))
            if any(own & set(names_in(node)) for node in every if node.text != variable):
                return False
            if not self.is_number(variable) and not (
                variable in piece.contrasted and self.levels(variable)
            ):
                return False
        return True

    def state(self, variables: list[str]) -> str:
        """These variables at 0 or at their baselines."""
        values = ((self.name(v), (self.levels(v) or ("0",))[0]) for v in variables)
        return self.words("and").join(self.words("state", name=n, value=v) for n, v in values)

    def signed(self, value: float) -> dict[str, str]:
        return {
            "amount": spell(abs(value), 3),
            "direction": self.words("lower" if value < 0 else "higher"),
        }

    def effect(self, change: float) -> dict[str, str]:
        response = self.model.formula.response
        if (logged := _logarithm(response)) and abs(change * math.log(logged[1])) < 20:
            percent = 100 * math.expm1(change * math.log(logged[1]))
            return {
                "response": self.subject(logged[0]),
                "effect": self.words(
                    "effect_log_exact" if self.target.tau else "effect_log", **self.signed(percent)
                ),
            }
        return {
            "response": self.subject(response),
            "effect": self.words(f"effect_{self.target.kind}", **self.signed(change)),
        }

    def intercept(self, value: float) -> list[str]:
        formula, simple = self.model.formula, all(map(self.is_simple, self.model.layout.pieces))
        variables = list(self.model.schema.shapes)
        said = {"response": self.subject(formula.response), "value": spell(value, 4)}
        dated = {"date", "datetime"} & set(self.model.schema.kinds.values())
        if formula.offsets or len(variables) > 4 or dated or not simple:
            return []
        if not variables:
            return [
                self.words("says_mean" if self.target.kind == "mean" else "says_centre", **said)
            ]
        key = "says_quantile_at" if self.target.tau else "says_intercept"
        return [self.words(key, state=self.state(variables), **said)]

    def main_effect(self, variable: str, values: list[float], others: list[str]) -> list[str]:
        said = {"condition": self.words("condition", state=self.state(others)) if others else ""}
        if found := self.levels(variable):
            said |= {"name": self.name(variable), "baseline": found[0]}
            each = zip(found[1], values, strict=True)
            return [self.words("says_level", level=n, **said, **self.effect(v)) for n, v in each]
        node, [change], kind = self.model.formula.variables[variable], values, "number"
        if logged := _logarithm(node):
            node, change, kind = logged[0], change * math.log(1.1, logged[1]), "log"
        elif isinstance(node, Name) and self.model.schema.kinds[node.name] != "number":
            kind = self.model.schema.kinds[node.name]
        said |= {"name": label(node), "change": self.words(f"change_{kind}")}
        return [self.words("says_slope", **said, **self.effect(change))]

    def interaction(self, first: str, second: str, values: list[float]) -> list[str]:
        a, b = self.levels(first), self.levels(second)
        if a and b:
            said = {"response": self.subject(self.model.formula.response), "name": self.name(first)}
            said |= {"own_baseline": a[0], "factor": self.name(second), "baseline": b[0]}
            cells = zip(itertools.product(b[1], a[1]), values, strict=True)
            return [
                self.words("says_gaps_differ", level=m, own=n, **said, **self.signed(v))
                for (m, n), v in cells
            ]
        if not (found := a or b):
            return [
                self.words(
                    "says_slope_moves",
                    name=self.name(first),
                    other=self.name(second),
                    **self.signed(values[0]),
                )
            ]
        factor, number = (first, second) if a else (second, first)
        said = {"factor": self.name(factor), "name": self.name(number), "baseline": found[0]}
        each = zip(found[1], values, strict=True)
        return [
            self.words("says_slopes_differ", level=n, **said, **self.signed(v)) for n, v in each
        ]

    def about(self, piece: Piece) -> list[str]:
        model = self.model
        values = self.coef[model.coding.spans[piece.term]].tolist()
        if not piece.term:
            return self.intercept(values[0])
        wider = [other for other in model.layout.pieces if set(piece.term) < set(other.term)]
        if not all(map(self.is_simple, [piece, *wider])):
            return []
        others = list(
            dict.fromkeys(v for other in wider for v in other.term if v not in piece.term)
        )
        if len(piece.term) == 1:
            return self.main_effect(piece.term[0], values, others)
        return (
            self.interaction(piece.term[0], piece.term[1], values)
            if len(piece.term) == 2 and not wider
            else []
        )


def sentences(estimates: Estimates, target: Target, words: Words, most: int) -> dict[str, str]:
    """By coefficient, for the first few. With aliased columns none is safe, so there are none."""
    model, coef = estimates.model, estimates.coefficients.values
    if np.isnan(coef[model.shown]).any():
        return {}
    reader, found = _Reader(model, coef, words, target), dict[str, str]()
    for piece in model.layout.pieces[:most]:
        names = (model.coding.names[j] for j in model.coding.spans[piece.term])
        found.update(zip(names, reader.about(piece), strict=False))
    return {name: found[name] for name in model.names[:most] if name in found}
