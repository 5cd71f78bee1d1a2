"""The one frozen reading of a source's columns. Passes only consult it, and a fit keeps it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from timsah.base.errors import TimsahError
from timsah.sources.columns import Kind
from timsah.sources.text.notation import PLAIN, Notation


@dataclass(frozen=True, eq=False)
class Reading:
    """Each column's kind and notation: a pure function of the data, the options and the columns."""

    kinds: Mapping[str, Kind]
    notations: Mapping[str, Notation] = field(default_factory=dict)
    # Numbers that also serve as labels, and so must keep every digit.
    labelled: frozenset[str] = frozenset()
    # The rest concerns files. Decimal marks hold only among files of this separator.
    separator: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # those told, and a legacy encoding
    exceptions: Mapping[Path, Mapping[str, Notation]] = field(default_factory=dict)

    def notation(self, name: str) -> Notation:
        """How a column is written."""
        return self.notations.get(name, PLAIN)

    def only(self, names: Collection[str]) -> "Reading":
        """Of those columns that it has, in this order."""
        return replace(self, kinds={name: self.kinds[name] for name in names if name in self.kinds})

    def widened(self, more: "Reading") -> "Reading":
        """With further columns of the same source. Those that both have stay as they are here."""
        own = {name: self.notation(name) for name in self.kinds}
        exceptions = {
            path: {**more.exceptions.get(path, more.notations), **self.exceptions.get(path, own)}
            for path in {*self.exceptions, *more.exceptions}
        }
        return replace(
            self,
            kinds={**more.kinds, **self.kinds},
            notations={**more.notations, **own},
            labelled=self.labelled | more.labelled,
            separator=self.separator or more.separator,
            exceptions=exceptions,
        )


class LateEvidenceError(TimsahError):
    """A cell that the start of the data did not foretell. A reading of the whole may fit it."""
