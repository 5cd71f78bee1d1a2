"""Spreadsheets. A sheet is written out as CSV in memory, and then read by the same rules."""

import contextlib
import functools
import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from timsah.base.errors import suggest
from timsah.sources.files.delimited import Delimited
from timsah.sources.files.file import File
from timsah.sources.files.options import Options
from timsah.sources.files.stored import Stored
from timsah.sources.lazy import first_line
from timsah.sources.text.evidence import evidence_of

DIALECT = "sheet"


def _as_typed(text: pl.Series, values: pl.Series) -> pl.Series:
    """Fastexcel's text rounds numbers and gives dates a time, so both are put right."""
    rounded = text.str.contains(r"^-?[0-9]*\.?[0-9]+$") & values.is_not_null()
    rounded &= (text.cast(pl.Float64, strict=False) != values).fill_null(False)
    text = values.cast(pl.String).zip_with(rounded, text)
    if not text.str.contains(
        "^[0-9]{4}-[0-9-]{5} (?:[^0]|0[^0]|00:[^0]|00:0[^0]|00:00:[^0]|00:00:0[^0])"
    ).any():
        text = text.str.replace("^([0-9]{4}-[0-9-]{5}) 00:00:00$", "${1}")
    return text


def _holds_durations(text: pl.Series) -> bool:
    """A time of day or a duration is stored as a date, counted from the last day of 1899."""
    years = text.str.extract("^([0-9]{4})-[0-9-]{5} [0-9]").drop_nulls()
    return (years <= "1900").any() and (years < "1910").all()


def _with_seconds(text: pl.Series, durations: pl.Series) -> pl.Series:
    seconds = (durations.dt.total_milliseconds() / 1000).cast(pl.String)
    return seconds.zip_with(seconds.is_not_null(), text).alias(text.name)


def _with_one_mark(cells: pl.Series, told: str | None) -> pl.Series:
    """Numbers stored as text keep the user's decimal comma, so true numbers are given one too."""
    if told == "." or not (told or cells.str.contains("[0-9],[0-9]").any()):
        return cells
    seen = evidence_of(cells)
    if seen.share("number") > 0.5 and (told or seen.counts[","]):
        return cells.str.replace(r"^(-?[0-9]+)\.([0-9eE+-]+)$", "${1},${2}")
    return cells


class Workbook(Delimited):
    """One sheet of an xlsx, xls or ods file."""

    def __init__(self, stored: Stored, options: Options) -> None:
        super().__init__(stored, replace(options, sep=",", encoding="utf-8", quote='"'))

    @property
    def dialect(self) -> str:
        """A sheet has no separator."""
        return DIALECT

    @contextlib.contextmanager
    def _book(self) -> Any:
        import fastexcel

        with self.stored.opened() as (content, _):
            try:
                yield fastexcel.read_excel(content.read())
            except fastexcel.FastExcelError as error:
                cause = f"it is not a workbook that can be read ({first_line(error)})."
                raise self.stored.problem(f"{cause} Save it again, or unzip it.") from None

    @functools.cached_property
    def _sheets(self) -> list[str]:
        with self._book() as book:
            return list(book.sheet_names)

    def _chosen(self) -> Sequence[str]:
        sheet, sheets = self.options.sheet, self._sheets
        if sheet is None or sheet in sheets:
            return sheets if sheet is None else [str(sheet)]
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(sheets):
            return [sheets[int(sheet) - 1]]
        raise self.stored.problem(
            f"there is no sheet {sheet!r}. {suggest(str(sheet), sheets, 'sheets')}"
        )

    @functools.cached_property
    def _csv(self) -> bytes:
        with self._book() as book:
            for sheet in self._chosen():
                load = functools.partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
                if (text := load(dtypes="string").to_polars()).height:
                    break
            else:
                return b""
            values = load(dtypes="float").to_polars()
            columns = [_as_typed(a, b).alias(a.name) for a, b in zip(text, values, strict=True)]
            if timed := [k for k, cells in enumerate(text) if _holds_durations(cells)]:
                durations = load(dtypes="duration").to_polars()
                for k in timed:
                    columns[k] = _with_seconds(columns[k], durations[:, k])
        table = pl.DataFrame([_with_one_mark(cells, self.options.decimal) for cells in columns])
        return table.write_csv(include_header=False).encode()

    def opened(self) -> contextlib.AbstractContextManager[tuple[Any, Any]]:
        """The sheet as CSV, whose lines are its rows."""
        return contextlib.nullcontext((io.BytesIO(self._csv), io.BytesIO()))

    def alternatives(self) -> dict[str, File]:
        """Every sheet, unless one was asked for."""
        if self.options.sheet is not None:
            return {}
        return {s: Workbook(self.stored, replace(self.options, sheet=s)) for s in self._sheets}
