"""The words on figures and pages, from one table per language."""

import functools
import tomllib
from dataclasses import dataclass
from importlib import resources

from timsah.base.errors import require_choice

LANGUAGES = ("en", "tr")


@dataclass(frozen=True, eq=False)
class Words:
    """One language. Calling it with a key fills in that phrase."""

    lang: str
    table: dict[str, str]

    def __call__(self, key: str, /, **values: object) -> str:
        """The phrase, with its blanks filled."""
        return self.table[key].format(**values)

    def term(self, name: str) -> str:
        """A coefficient's name. Only the intercept's is ours to translate."""
        return self.table["intercept"] if name == "(Intercept)" else name

    def count(self, value: int) -> str:
        """A whole number with thousands marks."""
        return f"{value:,}".replace(",", self.table["thousands_mark"])


@functools.cache
def words_in(lang: str = "en") -> Words:
    """The table of a language."""
    require_choice("lang", lang, LANGUAGES)
    text = resources.files("timsah.present").joinpath(f"languages/{lang}.toml").read_text("utf-8")
    return Words(lang, tomllib.loads(text))
