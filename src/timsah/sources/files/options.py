"""What the user can say about a file."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from timsah.base.errors import TimsahError, require_choice, require_count
from timsah.sources.text.notation import Notation

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "": " "}
# The options that say where a table lies in its file.
LAYOUT = ("sep", "sheet", "names", "skip", "quote")


@dataclass(frozen=True)
class Options:
    """The options of `read`, and two that the reader adds. None leaves the choice to the reader."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    names: tuple[str, ...] | None = None
    dates: str | None = None
    skip: int | None = None
    rows: int | None = None
    missing: tuple[str, ...] | None = None
    quote: str | None = None
    first_year: int | None = None
    legacy: str | None = None  # the encoding of the other files, should this one not be Unicode
    headed: bool = False  # the line after `skip` is known to be the header

    def __post_init__(self) -> None:
        choices = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd"), "quote": ('"', "none")}
        for name, allowed in choices.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), allowed)
        for name, least in {"skip": 0, "rows": 1, "first_year": 100}.items():
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least)
        sep = self.separator
        if sep is not None and (len(sep.encode(errors="ignore")) != 1 or sep in '"\r\n'):
            raise TimsahError(f"sep must be one plain character, 'tab' or 'space', not {sep!r}.")
        try:
            codecs.encode("", self.encoding or self.legacy or "utf-8").decode("latin-1")
        except (LookupError, TypeError, AttributeError, ValueError):
            raise TimsahError(
                f"encoding {self.encoding!r} is not known. Try 'utf-8', 'utf-16' or 'cp1252'."
            ) from None

    @property
    def separator(self) -> str | None:
        """`sep` as a character."""
        return None if self.sep is None else _SEPARATOR_NAMES.get(str(self.sep), str(self.sep))

    @property
    def notation(self) -> Notation:
        """As far as the options settle it."""
        return Notation(order=self.dates, missing=self.missing)

    @property
    def told(self) -> dict[str, Any]:
        """Those that the user gave."""
        ours = ("legacy", "headed", *["skip"] * self.headed)
        return {k: v for k, v in vars(self).items() if v is not None and k not in ours}

    def filled_from(self, earlier: Mapping[str, Any], names: tuple[str, ...]) -> "Options":
        """With an earlier reading's values for those of these options that are not given."""
        values: dict[str, Any] = {n: earlier.get(n) for n in names if getattr(self, n) is None}
        return replace(self, **values)
