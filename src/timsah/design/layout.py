"""Which numeric columns a formula needs, and which of their products are summed by which factors.

No factor becomes indicator columns. The term `x:g` is the one column `x`, summed by level of `g`.
A logical is its own indicator, so it counts as numeric here.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from timsah.base import limits
from timsah.base.arrays import Integers
from timsah.base.errors import TimsahError, shorten
from timsah.design.schema import LOGICAL, Schema
from timsah.formula.syntax import Name, Node
from timsah.formula.terms import Term, contrasted, is_indicators
from timsah.sources.source import Request

# A numeric column: the product of one column from each of some variables.
Product: TypeAlias = tuple[tuple[str, int], ...]
Factors: TypeAlias = tuple[str, ...]
Tables: TypeAlias = dict[Factors, Integers]  # the pairs of columns to sum by each set of factors

ONES: Product = ()
ONES_COLUMN, RESPONSE_COLUMN = 0, 1


def response_product(k: int) -> Product:
    """A response, less any offset. Only `cbind` has more than the first."""
    return (("~", k),)


RESPONSE = response_product(0)


@dataclass(frozen=True, eq=False)
class Piece:
    """One term of the design."""

    term: Term
    contrasted: frozenset[str]
    numeric: dict[str, range]  # which columns of each numeric variable it takes
    factors: Factors

    @property
    def products(self) -> list[Product]:
        """Its numeric columns, with the last variable varying fastest."""
        choices = ([(variable, k) for k in taken] for variable, taken in self.numeric.items())
        return [tuple(sorted(product)) for product in itertools.product(*choices)]


def joint(*factors: Factors) -> Factors:
    """The key of the sums by all these factors."""
    return tuple(sorted(set(itertools.chain(*factors))))


def pieces_of(schema: Schema, terms: Sequence[Term]) -> list[Piece]:
    """How a model of these terms, out of the schema's variables, would be coded."""
    formula, shapes = schema.formula, schema.all_shapes
    pieces = [Piece((), frozenset(), {}, ())] if formula.intercept and not formula.absorbed else []
    # With no intercept, R gives the first factor that it meets an indicator for every level.
    owed = not formula.intercept
    for term, reduced in zip(terms, contrasted(terms), strict=True):
        numeric = {}
        if is_indicators(term[0]):  # as in fixest, a factor beside it keeps all its levels
            reduced = reduced & {term[0]} | {v for v in term if shapes[v] == LOGICAL}
        for variable in term:
            shape = shapes[variable]
            if shape not in (None, LOGICAL):
                reduced.discard(variable)
            elif owed:
                reduced.discard(variable)
                owed = False
            if shape is not None:
                numeric[variable] = range(variable in reduced, len(shape))
        factors = tuple(variable for variable in term if variable not in numeric)
        pieces.append(Piece(term, frozenset(reduced), numeric, factors))
    return pieces


def require_width(pieces: list[Piece], level_counts: Mapping[str, int]) -> None:
    """Refuse a design that is too wide, before anything of that size is made."""
    widths = [
        math.prod(map(len, piece.numeric.values()))
        * math.prod(level_counts.get(f, 2) - (f in piece.contrasted) for f in piece.factors)
        for piece in pieces
    ]
    if sum(widths) <= limits.COLUMNS:
        return
    widest = pieces[widths.index(max(widths))]
    cause = f"Its widest term is {shorten(':'.join(widest.term))}. Use fewer or simpler terms."
    counted = {factor: level_counts[factor] for factor in widest.factors if factor in level_counts}
    if counted:
        factor = max(counted, key=counted.__getitem__)
        bare = (
            factor.removeprefix("factor(").removesuffix(")") if factor[:7] == "factor(" else factor
        )
        cause = (
            f"The factor {shorten(factor)} has at least {counted[factor]:,} levels. Absorb it "
            f"with 'y ~ x | {shorten(bare)}', or use it as a number if it is one."
        )
    raise TimsahError(f"The model would have more than {limits.COLUMNS:,} columns. {cause}")


@dataclass(frozen=True, eq=False)
class Layout:
    """The numeric columns of a schema, and the terms made of them."""

    schema: Schema
    pieces: list[Piece]
    products: dict[Product, int]  # the position of each numeric column
    responses: dict[Product, Node]
    # With instruments: the exogenous pieces, the instruments, and then the endogenous pieces.
    wide: list[Piece]

    @functools.cached_property
    def absorbed(self) -> dict[str, list[int]]:
        """Each absorbed factor's columns: the ones, and then its slopes'."""
        formula = self.schema.formula
        return {
            factor.text: [ONES_COLUMN]
            + [self.products[((slope.text, 0),)] for slope in formula.slopes.get(factor.text, ())]
            for factor in formula.absorbed
        }

    @functools.cached_property
    def blocks(self) -> dict[Factors, set[int]]:
        """The columns that some term takes by level of each set of factors."""
        found: dict[Factors, set[int]] = {(): {self.products[p] for p in (ONES, *self.responses)}}
        for factor, columns in self.absorbed.items():
            found[factor,] = set(columns)
        for piece in self.wide or self.pieces:
            own = (self.products[product] for product in piece.products)
            found.setdefault(joint(piece.factors), set()).update(own)
        return found

    @functools.cached_property
    def factors(self) -> Factors:
        """Every variable whose levels index some sums."""
        return joint(*self.blocks, self.by)

    @functools.cached_property
    def instruments(self) -> tuple[set[Product], set[str]]:
        """The numeric columns and the factors that only instruments use, which new rows lack."""
        own, wide = self.pieces, self.wide
        products = {p for piece in wide for p in piece.products} - {
            p for piece in own for p in piece.products
        }
        factors = {f for piece in wide for f in piece.factors} - {
            f for piece in own for f in piece.factors
        }
        return products - {ONES}, factors - set(self.absorbed)

    @property
    def by(self) -> Factors:
        """The variable that splits the rows into separate models, if there is one."""
        return () if self.schema.parsed.by is None else (self.schema.parsed.by,)

    @functools.cached_property
    def _tables(self) -> dict[int, Tables]:
        return {}

    def tables(self, extra: int = 0) -> Tables:
        """The pairs of columns to sum by each set of factors, with `extra` more plain columns."""
        if extra not in self._tables:
            self._tables[extra] = self._pairs(extra)
        return self._tables[extra]

    def _pairs(self, extra: int) -> Tables:
        blocks = {factors: sorted(columns) for factors, columns in self.blocks.items()}
        blocks[()] += range(len(self.products), len(self.products) + extra)
        wanted: dict[Factors, set[tuple[int, int]]] = {}
        for a, b in itertools.combinations_with_replacement(blocks, 2):
            if key := joint(a, b, self.by):
                pairs = ((min(i, j), max(i, j)) for i in blocks[a] for j in blocks[b])
                wanted.setdefault(key, {(ONES_COLUMN, ONES_COLUMN)}).update(pairs)
        return {key: np.array(sorted(pairs), np.int64) for key, pairs in wanted.items()}

    @functools.cached_property
    def summed_inputs(self) -> Integers:
        """For each numeric input, the column whose cross-products give its mean; or else -1."""
        formula = self.schema.formula
        computed = [*(n for n in formula.predictors if not isinstance(n, Name)), *formula.offsets]
        within = {part.text for node in computed for part in node.walk()}
        weighted = self.schema.parsed.weights is not None
        found = (
            -1 if weighted or text in within else self.products.get(((text, 0),), -1)
            for text in self.schema.numeric_inputs
        )
        return np.fromiter(found, np.int64)

    @functools.cached_property
    def unsummed_inputs(self) -> list[tuple[int, Node]]:
        """The others, by their position among the inputs. Models by group have no use for them."""
        nodes = list(self.schema.numeric_inputs.values())
        return (
            [] if self.by else [(int(k), nodes[k]) for k in np.flatnonzero(self.summed_inputs < 0)]
        )

    @functools.cached_property
    def request(self) -> Request:
        """What fitting reads."""
        shapes = self.schema.shapes
        made = sum(len(p) > 1 or any(shapes.get(v) != ("",) for v, _ in p) for p in self.products)
        request = self.schema.request(self.schema.parsed.nodes, made - 1)
        return replace(request, by_level=True) if self.absorbed else request


@functools.lru_cache(maxsize=64)
def lay_out(schema: Schema, more_responses: tuple[Node, ...] = ()) -> Layout:
    """Work out a schema's columns."""
    formula, wide = schema.formula, []
    exogenous = formula.terms[len(formula.endogenous) :]
    pieces = pieces_of(schema, [*exogenous, *formula.endogenous])
    if count := len(formula.endogenous):
        wide = [*pieces_of(schema, [*exogenous, *formula.instruments]), *pieces[-count:]]
        first = len(pieces) - len(formula.terms)
        pieces = [*pieces[:first], *pieces[-count:], *pieces[first:-count]]
    require_width(wide or pieces, {})
    nodes = (schema.formula.response, *more_responses)
    responses = {response_product(k): node for k, node in enumerate(nodes)}
    products = dict.fromkeys(
        [ONES, *responses, *(p for piece in pieces + wide for p in piece.products)]
    )
    for slopes in schema.formula.slopes.values():
        products |= {((slope.text, 0),): None for slope in slopes}
    return Layout(
        schema, pieces, {product: k for k, product in enumerate(products)}, responses, wide
    )
