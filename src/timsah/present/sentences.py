"""A plain sentence for each coefficient whose meaning can be put simply and truly."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from timsah.base.arrays import Floats
from timsah.design.layout import Piece
from timsah.design.schema import LOGICAL
from timsah.expressions import contrasts
from timsah.expressions.times import inputs_in
from timsah.expressions.vocabulary import own_column
from timsah.formula.syntax import Call, Name, Node
from timsah.inference.response_scale import LOG_BASES
from timsah.matrix.model import Model
from timsah.present.wording import Words, bare

_MOST_DIGITS = 8  # to tell two amounts apart
_LARGEST_LOG = 20  # of a ratio that is worth giving as a percentage
_NARROW = 0.1  # a standard deviation, below which no two rows are 1 apart


def _logarithm(node: Node) -> tuple[Node, float] | None:
    """What a logarithm is of, and its base."""
    if isinstance(node, Call) and node.function in LOG_BASES and len(node.children) == 1:
        return node.children[0], LOG_BASES[node.function]
    return None


@dataclass(frozen=True)
class Target:
    """What a fit is of: the "mean", its "robust" centre, a "quantile", or a "penalised" prediction.

    The kind names the phrases `report_kind_…`, `lead_…` and `effect_…` in the language files.
    """

    kind: str = "mean"
    tau: float | None = None

    def subject(self, response: str, words: Words) -> str:
        """Such as "the median of y"."""
        if self.tau is None:
            return response
        key = "median_of" if self.tau == 0.5 else "quantile_of"
        return words(key, response=response, tau=words.marked(f"{self.tau:.9g}"))


@dataclass(frozen=True, eq=False)
class _Reader:
    model: Model
    coef: Floats
    words: Words
    target: Target

    def name(self, variable: str) -> str:
        node = self.model.formula.variables[variable]
        return bare(own_column(node) or node)

    def levels(self, variable: str) -> list[str] | None:
        """A factor's baseline and then each column's level; None unless it is coded that way."""
        if self.model.schema.shapes[variable] == LOGICAL:
            return list(map(self.words.level, LOGICAL))
        if self.model.schema.shapes[variable] is not None:
            return None
        levels = self.model.stats.levels[variable]
        if levels.style.contrast in contrasts.MATRICES or levels.style.columns:
            return None
        names, style = list(map(self.words.level, levels.shown())), levels.style
        if style.kept is not None or len(style.references or "1") != 1:
            return None
        if style.references:
            return [names.pop(levels.shown().index(style.references[0])), *names]
        return [names.pop(-1 if style.contrast == "SAS" else style.base - 1), *names]

    def is_simple(self, piece: Piece) -> bool:
        """Whether its columns are 0 at the baselines, and its inputs reach no other variable."""
        formula = self.model.formula
        every = [formula.response, *self.model.schema.parsed.inputs]
        for variable in piece.term:
            own = set(inputs_in(formula.variables[variable]))
            if any(own & set(inputs_in(node)) for node in every if node.text != variable):
                return False
            is_number = self.model.schema.shapes[variable] == ("",)
            if not is_number and not (variable in piece.contrasted and self.levels(variable)):
                return False
        return True

    def values(self, variable: str) -> list[str]:
        """Where its columns are all 0, and then where each is 1."""
        node = self.model.formula.variables[variable]
        kind = self.model.schema.kinds[node.name] if isinstance(node, Name) else "number"
        days = {
            "date": ["1970-01-01", "1970-01-02"],
            "datetime": ["1970-01-01 00:00:00", "1970-01-01 00:00:01"],
        }
        return self.levels(variable) or days.get(kind, ["0", "1"])

    def state(self, values: dict[str, str]) -> str:
        each = (self.words("state", name=self.name(v), value=value) for v, value in values.items())
        return self.words("and").join(each)

    def baselines(self, variables: Collection[str]) -> dict[str, str]:
        return {variable: self.values(variable)[0] for variable in variables}

    def effects(self, *changes: float) -> tuple[str, list[str]]:
        """What changes, and how each of these changes of the response is put."""
        response, key = self.model.formula.response, f"effect_{self.target.kind}"
        if (logged := _logarithm(response)) and max(map(abs, changes)) * math.log(
            logged[1]
        ) < _LARGEST_LOG:
            changes = tuple(100 * math.expm1(change * math.log(logged[1])) for change in changes)
            response, key = logged[0], f"effect_log_{self.target.kind}"
        for digits in range(3, _MOST_DIGITS):
            if len({self.words.amount(change, digits) for change in changes}) == len(set(changes)):
                break
        said = [
            self.words(
                key,
                amount=self.words.amount(abs(c), digits),
                direction=self.words("lower" if c < 0 else "higher"),
            )
            for c in changes
        ]
        return self.target.subject(bare(response), self.words), said

    def contrasts(self, variable: str) -> tuple[list[str], float]:
        """The rows that each of its columns compares, and how far apart those lie in it."""
        if found := self.levels(variable):
            said = {"name": self.name(variable), "baseline": found[0]}
            return [self.words("rows_at_level", level=level, **said) for level in found[1:]], 1.0
        node, step, kind = self.model.formula.variables[variable], 1.0, "number"
        if logged := _logarithm(node):
            node, step, kind = logged[0], math.log(1.1, logged[1]), "log"
        elif isinstance(node, Name):
            kind = self.model.schema.kinds[node.name]
        span = self.model.coding.spans.get((variable,))
        spread = self.model.gram.spreads(centred=True)[span.start] if span else 1.0
        if kind == "number" and 0 < spread < _NARROW:
            step = 10.0 ** math.floor(math.log10(spread))
            change = self.words("change_small", step=self.words.amount(step, 1))
            return [self.words("rows_higher", name=bare(node), change=change)], step
        return [
            self.words("rows_higher", name=bare(node), change=self.words(f"change_{kind}"))
        ], step

    def intercept(self, value: float) -> list[str]:
        formula, simple = self.model.formula, all(map(self.is_simple, self.model.layout.pieces))
        variables = list(self.model.schema.shapes)
        response = self.target.subject(bare(formula.response), self.words)
        said = {"response": response, "value": self.words.amount(value, 4)}
        dated = {"date", "datetime"} & set(self.model.schema.kinds.values())
        if formula.offsets or len(variables) > 4 or dated or not simple:
            return []
        if not variables:
            is_mean = self.target.kind == "mean" and not self.model.spec.weights
            return [self.words("says_mean" if is_mean else "says_centre", **said)]
        key = "says_quantile_at" if self.target.tau else "says_intercept"
        return [self.words(key, state=self.state(self.baselines(variables)), **said)]

    def partners(self, variable: str) -> list[str]:
        """The variables that it interacts with."""
        terms = (term for term in self.model.formula.terms if variable in term)
        return list(dict.fromkeys(v for term in terms for v in term if v != variable))

    def main_effect(self, variable: str, values: Floats) -> list[str]:
        (rows, step), others = self.contrasts(variable), self.baselines(self.partners(variable))
        condition = self.words("condition", state=self.state(others)) if others else ""
        found = []
        for compared, value in zip(rows, values, strict=True):
            response, [effect] = self.effects(value * step)
            found.append(
                self.words(
                    "says_effect",
                    rows=compared,
                    response=response,
                    effect=effect,
                    condition=condition,
                )
            )
        return found

    def interaction(self, piece: Piece, values: Floats) -> list[str]:
        """Both gaps, or both slopes: their difference alone would not say which is the wider."""
        own, other = sorted(piece.term, key=lambda variable: bool(self.levels(variable)))
        if not all(self.is_simple(p) for p in self.model.layout.pieces if own in p.term):
            return []
        (rows, step), levels = self.contrasts(own), self.values(other)
        span = self.model.coding.spans.get((own,))
        plain = np.zeros(len(rows)) if span is None else self.coef[span]
        held = self.baselines([v for v in self.partners(own) if v != other])
        found = []
        for (level, k), value in zip(
            itertools.product(levels[1:], range(len(rows))), values, strict=True
        ):
            response, (before, after) = self.effects(plain[k] * step, (plain[k] + value) * step)
            first, second = (self.state({other: each} | held) for each in (levels[0], level))
            said = {"before": before, "first": first, "after": after, "second": second}
            found.append(self.words("says_both", rows=rows[k], response=response, **said))
        return found

    def about(self, piece: Piece) -> list[str]:
        values = self.coef[self.model.coding.spans[piece.term]]
        if not piece.term:
            return self.intercept(values[0])
        wider = [other for other in self.model.layout.pieces if set(piece.term) < set(other.term)]
        if not all(map(self.is_simple, [piece, *wider])) or len(piece.term) > 2:
            return []
        return (
            self.interaction(piece, values)
            if piece.term[1:]
            else self.main_effect(piece.term[0], values)
        )


def sentences(
    model: Model, coef: Floats, target: Target, words: Words, wanted: Collection[str]
) -> dict[str, str]:
    """For those of the wanted coefficients that have one. With aliased columns none is safe."""
    # With instruments, a coefficient is no longer a difference between rows that are seen.
    if np.isnan(coef).any() or model.formula.instruments:
        return {}
    reader, found = _Reader(model, coef, words, target), dict[str, str]()
    for piece in model.layout.pieces:
        names = [model.coding.names[j] for j in model.coding.spans[piece.term]]
        if not set(names).isdisjoint(wanted):
            found.update(zip(names, reader.about(piece), strict=False))
    return {name: found[name] for name in model.names if name in found and name in wanted}
