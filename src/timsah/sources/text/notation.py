"""How one column's values are written as text."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Notation:
    """All that the conversion of a cell depends on, besides the column's kind."""

    decimal: str = "."
    grouped: bool = False  # whether the other mark may be read as thousands where it could be both
    sign: str = ""  # the currency sign or % that the numbers carry
    order: str | None = None  # "dmy" or "mdy", for dates such as 01/02/2024
    first_year: int | None = None  # of the hundred years that two digits stand for
    zone: str | None = None  # a name such as Asia/Tokyo, or an offset such as +09:00
    daily: bool = False  # the column was taken for dates because no time of day was seen
    missing: tuple[str, ...] | None = None  # the user's marks for a gap
    # Whether a CSV parser can read the numbers unaided. This changes only the speed.
    plain: Literal["yes", "but for gaps", "no"] = "yes"

    @property
    def label_gaps(self) -> list[str]:
        """The stripped cells that are missing even among labels."""
        return ["", *(("NA",) if self.missing is None else self.missing)]


PLAIN = Notation()
