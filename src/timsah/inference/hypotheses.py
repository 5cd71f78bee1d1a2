"""Linear combinations of coefficients, written as text: tests of them, and estimates."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from timsah.base import limits
from timsah.base.arrays import Floats
from timsah.base.errors import TimsahError, listing, shorten, suggest
from timsah.design.terms import term_named
from timsah.formula.parser import parse_expression
from timsah.formula.syntax import Call, Chain, Literal, Name, Node
from timsah.inference.coefficients import t_tests, table_of
from timsah.inference.distributions import f_upper
from timsah.inference.estimates import Estimates
from timsah.matrix.model import Model
from timsah.matrix.variance import Combinations, independent_equations

_LARGEST = 1e150  # whose square is still a float64


@dataclass(frozen=True, eq=False)
class _Reader:
    """Reads text into a multiplier for each coefficient, followed by a constant."""

    names: list[str]
    text: str

    def refuse(self, cause: str) -> TimsahError:
        return TimsahError(f"{shorten(self.text)!r} cannot be read: {cause}")

    def unknown(self, name: str) -> TimsahError:
        advice = suggest(name, self.names, "coefficients")
        return self.refuse(f"{shorten(name)!r} is not a coefficient. {advice}")

    def sides(self) -> list[Floats]:
        """Names such as `factor(cyl)6` are not R expressions, so they are numbered first."""
        number = {name: k for k, name in enumerate(self.names)}
        longest = "|".join(map(re.escape, sorted(number, key=len, reverse=True))) or "(?!)"
        pattern = rf"(?<![\w.])(`?)({longest})\1(?![\w.])"
        numbered = re.sub(pattern, lambda match: f"`#{number[match[2]]}`", self.text)
        if re.search(r"\)[\w.]|:", numbered):  # what is left looks like such a name
            words = re.findall(r"[^\s+*/=-]+", self.text)
            strays = (
                word for word in words if word not in number and re.search(r"\)[\w.]|:", word)
            )
            raise self.unknown(next(strays, self.text))
        try:
            nodes = [parse_expression(side, "It") for side in re.split("==?", numbered)]
        except TimsahError:
            example = f"{self.names[-1]} = 0" if self.names else "x = 0"
            raise self.refuse(
                f"write coefficients and numbers with + - * /, as in {example!r}."
            ) from None
        with np.errstate(all="ignore"):
            sides = [self.linear(node) for node in nodes]
        if not (np.abs(sides) < _LARGEST).all():
            raise self.refuse("its numbers must be finite.")
        return sides

    def linear(self, node: Node) -> Floats:
        multipliers = np.zeros(len(self.names) + 1)
        match node:
            case Literal(value=float(value)):
                multipliers[-1] = value
            case Name(name=name) if re.fullmatch(r"#[0-9]{1,4}", name) and int(name[1:]) < len(
                self.names
            ):
                multipliers[int(name[1:])] = 1
            case Call(function="(" | "+" | "-"):
                multipliers = self.linear(node.children[0]) * (-1 if node.function == "-" else 1)
            case Chain():
                multipliers = self.linear(node.children[0])
                for symbol, child in zip(node.operators, node.children[1:], strict=True):
                    multipliers = self.combined(symbol, multipliers, self.linear(child))
            case _:
                raise self.unknown(node.function if isinstance(node, Call) else node.text)
        return multipliers

    def combined(self, symbol: str, left: Floats, right: Floats) -> Floats:
        if symbol in ("+", "-"):
            return left + right if symbol == "+" else left - right
        if symbol in ("*", "/") and not right[:-1].any():
            return np.asarray(left * right[-1] if symbol == "*" else left / right[-1])
        if symbol == "*" and not left[:-1].any():
            return np.asarray(right * left[-1])
        raise self.refuse("it must be linear: add coefficients, and multiply them only by numbers.")


def coefficients_named(model: Model, text: str) -> list[str]:
    """The one that has this name, or else those of the term that does, or else none."""
    if text.strip() in model.names:
        return [text.strip()]
    term = term_named(model.schema, text)
    return [] if term is None else [model.coding.names[j] for j in model.coding.spans[term]]


def spelt_out(estimates: Estimates, texts: Sequence[str]) -> list[str]:
    """With each term's name replaced by those of its coefficients that are not aliased."""
    model, found = estimates.model, []
    aliased = set(itertools.compress(model.names, np.isnan(estimates.coef)))
    for text in texts:
        names = coefficients_named(model, text) or [text]
        found += [name for name in names if name not in aliased] or names
    return found


def combinations(estimates: Estimates, texts: Sequence[str], *, equations: bool) -> Floats:
    """A row for each text: its multipliers and its constant.

    An equation's right side is moved left.
    """
    if not texts or len(texts) > limits.COLUMNS or not all(isinstance(t, str) for t in texts):
        raise TimsahError("Give one or more texts, such as 'x = 2*z', each as its own argument.")
    rows, model = [], estimates.model
    for text in texts:
        reader = _Reader(model.names, text[: limits.FORMULA_LENGTH + 1])
        left, *right = reader.sides()
        if len(right) > equations:
            raise reader.refuse(
                "give each equation by itself." if equations else "leave out the '='."
            )
        rows.append(left - sum(right))
        used = np.flatnonzero(rows[-1][:-1])
        if not len(used):
            raise reader.refuse("no coefficient is left in it.")
        if aliased := [model.names[j] for j in used if np.isnan(estimates.coef[j])]:
            raise reader.refuse(
                f"{listing(aliased)} is aliased, so it has no estimate. Leave it out."
            )
    return np.array(rows)


def independent(rows: Floats, texts: Sequence[str]) -> Floats:
    """Without the hypotheses that follow from earlier ones."""
    new, contradictory = independent_equations(rows[:, :-1], rows[:, -1])
    if contradictory.any():
        text = shorten(texts[int(contradictory.argmax())])
        raise TimsahError(
            f"The hypotheses are contradictory: {text!r} cannot "
            "hold together with those before it. Remove or correct one of them."
        )
    return np.asarray(rows[new])


def _evaluated(estimates: Estimates, rows: Floats) -> tuple[Combinations, Combinations | None]:
    """The combinations, and the same with the variances that are only rounding."""
    covariance, given = estimates.covariance, (estimates.coefficients, rows[:, :-1], rows[:, -1])
    floor = covariance.floor.of_rows(*given) if covariance.floor else None
    return covariance.matrix.of_rows(*given), floor


def wald_test(estimates: Estimates, rows: Floats) -> pl.DataFrame:
    """The F test that these independent combinations are all 0."""
    with np.errstate(all="ignore"):
        found, floor = _evaluated(estimates, rows)
        statistic = found.wald(floor) / len(rows)
    p_value = f_upper(statistic, len(rows), estimates.covariance.df)
    return table_of({"df": len(rows), "statistic": statistic, "p_value": p_value})


def estimate(estimates: Estimates, texts: Sequence[str], level: float) -> pl.DataFrame:
    """A `tidy` row for each combination."""
    found, floor = _evaluated(estimates, combinations(estimates, texts, equations=False))
    least = floor.scaled_variances if floor else 0.0
    errors = np.where(found.scaled_variances < least, np.nan, found.standard_errors)
    return table_of(t_tests(found.values, errors, estimates.covariance.df, level), list(texts))
