"""Stata, SPSS and SAS files, read whole by pyreadstat."""

import functools
import io
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from timsah.sources.columns import strings
from timsah.sources.files.typed import TypedFile
from timsah.sources.memory import MemorySource
from timsah.sources.text.notation import Notation
from timsah.sources.text.parsing import unmarked


def _labelled(cells: pl.Series, labels: Mapping[Any, str], gaps: Notation) -> pl.Series:
    """A factor in the order of its codes, if every value has a label. Empty text is missing."""
    if cells.dtype == pl.String:
        cells = cells.replace("", None)
    cells = unmarked(cells, gaps)  # by its code, before that becomes a label
    values = cells.drop_nulls().unique().to_list()
    if not labels or not all(value in labels for value in values):
        return cells
    levels = strings([labels[value] for value in sorted(values)]).unique(maintain_order=True)
    return cells.replace_strict(values, [labels[v] for v in values], return_dtype=pl.Enum(levels))


class Stata(TypedFile):
    """Value labels are levels."""

    function = "read_dta"

    @functools.cached_property
    def outline(self) -> MemorySource:
        """The whole table."""
        try:
            import pyreadstat
        except ImportError:
            raise self.stored.problem(
                "Stata, SPSS and SAS files need pyreadstat. Install it: pip install pyreadstat."
            ) from None
        content = self.stored.seekable()
        source = io.BytesIO(content) if isinstance(content, bytes) else str(content)
        try:
            table, about = getattr(pyreadstat, self.function)(source, output_format="polars")
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
            raise self.damaged(error) from None
        labels, gaps = about.variable_value_labels, Notation(missing=self.options.missing)
        return MemorySource.of(
            pl.DataFrame([_labelled(c, labels.get(c.name, {}), gaps) for c in table])
        )

    def tables(self, names: Collection[str]) -> Iterator[tuple[MemorySource, float]]:
        """The one table."""
        yield self.outline, 1.0


class Spss(Stata):
    """The values that it declares missing are missing."""

    function = "read_sav"


class Sas(Stata):
    """Its value labels lie in another file, and are not read."""

    function = "read_sas7bdat"


class SasTransport(Stata):
    """SAS's format for exchange."""

    function = "read_xport"
