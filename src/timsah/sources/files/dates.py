"""Dates and times as people write them, as seconds since 1970."""

import numpy as np
import polars as pl

from timsah.arrays import Floats
from timsah.sources.columns import SECONDS_PER_DAY

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_YEAR = "[0-9]{4}|[0-9]{2}"
_TIME = (
    r"(?:(?:T|,? +)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:\.[0-9]+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?:z|utc|gmt|(?<zone>[+-][0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?"
)
_FORMS = (
    r"(?<year>[0-9]{4})[-/.](?<month>[0-9]{1,2})[-/.](?<day>[0-9]{1,2})",
    rf"(?<day>[0-9]{{1,2}})[-. ]*(?<month>{_MONTH})[-., ]*(?<year>{_YEAR})",
    rf"(?<month>{_MONTH})\.? (?<day>[0-9]{{1,2}}),? (?<year>{_YEAR})",
)
_UNORDERED = {
    "dmy": rf"(?<day>[0-9]{{1,2}})[-/.](?<month>[0-9]{{1,2}})[-/.](?<year>{_YEAR})",
    "mdy": rf"(?<month>[0-9]{{1,2}})[-/.](?<day>[0-9]{{1,2}})[-/.](?<year>{_YEAR})",
}
ORDERS = tuple(_UNORDERED)
# Most large files use one of these, which Polars reads many times faster than a pattern.
_COMMON = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ")


def _by_pattern(cells: pl.Series, form: str) -> Floats:
    parts = cells.str.extract_groups(f"(?i)^{form}{_TIME}$").struct.unnest()
    months = {name: str(k + 1) for k, name in enumerate(_MONTHS)}
    half = pl.col("half").str.to_lowercase().replace_strict({"am": 0, "pm": 12}, default=None)
    parts = parts.with_columns(
        pl.col("month").str.head(3).str.to_lowercase().replace(months),
        half=half,
        zone_minute=pl.col("zone").str.head(1) + pl.col("zone_minute"),
    )
    at = {column.name: column.cast(pl.Float64).to_numpy() for column in parts}
    year = at["year"] + np.select([at["year"] < 69, at["year"] < 100], [2000, 1900])
    known = (at["month"] >= 1) & (at["month"] <= 12)
    month = np.where(known, (year - 1970) * 12 + at["month"] - 1, 0).astype(int).astype("M8[M]")
    starts = month, month + np.timedelta64(1, "M")
    first, following = (start.astype("M8[D]").astype(int) for start in starts)
    day = first + at["day"] - 1
    hour = np.where(np.isnan(at["half"]), at["hour"], at["hour"] % 12 + at["half"])
    clock = [(hour, 3600), (at["minute"], 60), (at["zone"], -3600), (at["zone_minute"], -60)]
    whole = day * SECONDS_PER_DAY + sum(np.nan_to_num(count) * unit for count, unit in clock)
    valid = known & (day >= first) & (day < following) & ~(hour > 24)
    return np.where(valid, whole + np.nan_to_num(at["second"]), np.nan)


def seconds(cells: pl.Series, order: str | None) -> Floats:
    """NaN for a cell that is not a date, or that needs an `order` of day and month and has none."""
    found = np.full(len(cells), np.nan)
    if cells.str.contains("^[0-9]{4}-").all():
        head = cells.drop_nulls().head(1)
        for form in _COMMON:
            if not head.str.to_datetime(form, strict=False).has_nulls():
                ticks = cells.str.to_datetime(form, time_unit="us", strict=False).to_physical()
                found = ticks.cast(pl.Float64).to_numpy() / 1e6
                break
    left = np.flatnonzero(
        np.isnan(found) & cells.str.contains("[0-9].*[0-9]{2}").fill_null(False).to_numpy()
    )
    for form in [*([_UNORDERED[order]] if order else []), *_FORMS]:
        if len(left):
            found[left] = _by_pattern(cells.gather(left), form)
            left = left[np.isnan(found[left])]
    return found


def order_proofs(cells: pl.Series) -> tuple[set[str], str | None]:
    """The orders that some cell fits alone, and a cell that the two read differently."""
    cells = cells.unique(maintain_order=True).drop_nulls()
    day_first, month_first = (_by_pattern(cells, form) for form in _UNORDERED.values())
    fits = np.isfinite(day_first), np.isfinite(month_first)
    proved = {order for k, order in enumerate(ORDERS) if (fits[k] & ~fits[1 - k]).any()}
    doubtful = np.flatnonzero(fits[0] & fits[1] & (day_first != month_first))
    return proved, cells[int(doubtful[0])] if len(doubtful) else None
