"""The words on figures and pages, from one table per language, and its way of writing numbers."""

import functools
import itertools
import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from timsah.base.errors import Caution, require_choice
from timsah.design.coding import INTERCEPT
from timsah.formula.numerals import spell
from timsah.formula.syntax import Name, Node
from timsah.formula.terms import is_indicators
from timsah.matrix.model import Model

LANGUAGES = ("en", "tr")
MINUS = "\u2212"
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


def bare(node: Node) -> str:
    """An expression as prose names it, with no backticks."""
    return node.name if isinstance(node, Name) else node.text.replace("`", "")


@dataclass(frozen=True, eq=False)
class Words:
    """One language. Calling it with a key fills in that phrase."""

    lang: str
    table: dict[str, str]

    def __call__(self, key: str, /, **values: object) -> str:
        """The phrase, with its blanks filled."""
        return self.table[key].format(**values)

    def count(self, value: int) -> str:
        """A whole number with thousands marks."""
        return f"{value:,}".replace(",", self.table["thousands_mark"])

    def marked(self, numerals: str) -> str:
        """Text that holds only numbers or dates, with this language's decimal mark and months."""
        months = dict(zip(_MONTHS, self.table["months"].split(), strict=True))
        numerals = re.sub("|".join(months), lambda month: months[month[0]], numerals)
        return numerals.replace(".", self.table["decimal_mark"])

    def number(self, value: float, digits: int = 4) -> str:
        """With at least these significant digits; nothing for NaN."""
        text = "" if math.isnan(value) else spell(abs(value), digits)
        return MINUS * int(value < 0) + self.marked(text)

    def amount(self, value: float, digits: int = 3) -> str:
        """The same for a sentence, where a large number has thousands marks."""
        if 1000 <= abs(value) < 1e15 and digits <= math.log10(abs(value)) + 1:
            return MINUS * int(value < 0) + self.count(round(abs(value)))
        return self.number(value, digits)

    def level(self, name: str) -> str:
        """A factor's level. Only logicals and numbers are ours to translate."""
        if name in ("TRUE", "FALSE"):
            return self.table[name]
        return self.marked(name) if re.fullmatch(r"-?[0-9]+\.[0-9]+", name) else name

    def listing(self, names: Sequence[str], most: int = 8) -> str:
        """The first few, and how many more there are."""
        shown = self.table["list_mark"].join(names[:most])
        return (
            self("and_more", names=shown, count=self.count(len(names) - most))
            if names[most:]
            else shown
        )

    def terms(self, model: Model) -> dict[str, str]:
        """What to call each listed coefficient."""
        names = []
        for term, span in model.coding.spans.items():
            if term and is_indicators(term[0]):
                names += model.names[span.start : span.stop]
                continue
            axes = reversed(model.coding.axes[term].items())
            parts = [
                [bare(model.formula.variables[v]) + self.level(s) for s in a.suffixes]
                for v, a in axes
            ]
            names += [":".join(each[::-1]) for each in itertools.product(*parts)]
        return dict(zip(model.names, names, strict=True)) | {INTERCEPT: self.table["intercept"]}

    def caution(self, caution: Caution) -> str:
        """Warnings are given in English, so only the other languages have phrases for them."""
        key = f"warning_{caution.key}"
        return self(key, **caution.details) if key in self.table else caution.message


@functools.cache
def words_in(lang: str = "en") -> Words:
    """The table of a language."""
    require_choice("lang", lang, LANGUAGES)
    text = resources.files("timsah.present").joinpath(f"languages/{lang}.toml").read_text("utf-8")
    return Words(lang, tomllib.loads(text))
