"""Dates and times as people write them, and the clocks of time zones."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from timsah.base.arrays import Floats
from timsah.sources.columns import SECONDS_PER_DAY

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_YEAR = "[0-9]{4}|[0-9]{2}"
# Hours from UTC, of the abbreviations that have one meaning.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"msk": 3, "trt": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_ZONES |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_PART_HOURS = {
    4.5: "Asia/Kabul",
    5.5: "Asia/Kolkata",
    5.75: "Asia/Kathmandu",
    6.5: "Asia/Yangon",
    9.5: "Australia/Darwin",
}
_TIME = (
    r"(?:(?:T|,? +(?:at )?)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:\.[0-9]+)?))?\s*(?:(?<half>[ap])\.?m\.?)?"
    rf"\s*(?<zone>{'|'.join(_ZONES)})?"
    r"(?:(?<zone_hour>[+-][0-9]{1,2})(?::?(?<zone_minute>[0-9]{2}))?)?(?: \([a-z ]+\))?)?"
)
_FORMS = (
    r"(?<year>[0-9]{4})[-/.](?<month>[0-9]{1,2})[-/.](?<day>[0-9]{1,2})",
    rf"(?<day>[0-9]{{1,2}})(?:st|nd|rd|th)?[-./ ]*(?<month>{_MONTH})[-.,/ ]*(?<year>{_YEAR})",
    rf"(?<month>{_MONTH})\.? +(?<day>[0-9]{{1,2}})(?:st|nd|rd|th)?,? (?<year>{_YEAR})",
)
_BETWEEN = r"(?:[-/]|\. ?)"
_UNORDERED = {
    "dmy": rf"(?<day>[0-9]{{1,2}}){_BETWEEN}(?<month>[0-9]{{1,2}}){_BETWEEN}(?<year>{_YEAR})",
    "mdy": rf"(?<month>[0-9]{{1,2}}){_BETWEEN}(?<day>[0-9]{{1,2}}){_BETWEEN}(?<year>{_YEAR})",
    "ymd": rf"(?<year>[0-9]{{2}}){_BETWEEN}(?<month>[0-9]{{1,2}}){_BETWEEN}(?<day>[0-9]{{1,2}})",
}
NEEDS_ORDER = r"^\D*[0-9]{1,2}[-/.] ?[0-9]"
ORDERS = ("dmy", "mdy")  # that cells can prove; the year first has to be told
# Most large files use one of these, which Polars reads many times faster than a pattern.
_COMMON = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ")

LATEST_SHORT_YEAR = 2049  # as in spreadsheets
_CLEAR_GAP = 10  # years with no date, enough to tell where a column's century begins


@dataclass(frozen=True, eq=False)
class Moments:
    """What some cells say. NaN is a cell that is not a date, or does not have that part."""

    clock: Floats  # seconds since 1970, on the wall
    offset: Floats  # seconds ahead of UTC
    short_year: Floats


def _by_pattern(cells: pl.Series, form: str, first_year: int) -> Floats:
    parts = cells.str.to_lowercase().str.extract_groups(f"(?i)^{_WEEKDAY}{form}{_TIME}$")
    text = {part.name: part for part in parts.struct.unnest()}
    text["month"] = text["month"].str.head(3).replace(_MONTHS, [str(k + 1) for k in range(12)])
    text["half"] = text["half"].replace({"a": "0", "p": "12"})
    text["zone"] = text["zone"].replace({name: str(hours) for name, hours in _ZONES.items()})
    text["zone_minute"] = text["zone_hour"].str.head(1) + text["zone_minute"]
    at = {name: part.cast(pl.Float64).to_numpy() for name, part in text.items()}
    short = (text["year"].str.len_bytes() == 2).fill_null(False).to_numpy()
    year = np.where(short, first_year + (at["year"] - first_year) % 100, at["year"])
    known = (at["month"] >= 1) & (at["month"] <= 12)
    month = np.where(known, (year - 1970) * 12 + at["month"] - 1, 0).astype(int).astype("M8[M]")
    starts = month, month + np.timedelta64(1, "M")
    first, following = (start.astype("M8[D]").astype(int) for start in starts)
    day = first + at["day"] - 1
    hour = np.where(np.isnan(at["half"]), at["hour"], at["hour"] % 12 + at["half"])
    clock = day * SECONDS_PER_DAY + np.nan_to_num(hour * 3600 + at["minute"] * 60)
    clock += np.nan_to_num(at["second"])
    offset = np.nansum([at["zone"] * 3600, at["zone_hour"] * 3600, at["zone_minute"] * 60], axis=0)
    offset[np.isnan(at["zone"]) & np.isnan(at["zone_hour"])] = np.nan
    valid = known & (day >= first) & (day < following) & ~(hour > 24)
    return np.where(valid, [clock, offset, np.where(short, at["year"], np.nan)], np.nan)


def read(cells: pl.Series, order: str | None, first_year: int | None = None) -> Moments:
    """Stripped cells as dates. Without an `order`, 01/02/2024 is not one."""
    found = np.full((3, len(cells)), np.nan)
    if cells.str.contains("^[0-9]{4}-").all():
        head = cells.drop_nulls().head(1)
        for form in _COMMON:
            if not head.str.to_datetime(form, strict=False).has_nulls():
                ticks = cells.str.to_datetime(form, time_unit="us", strict=False).to_physical()
                found[0] = ticks.cast(pl.Float64).to_numpy() / 1e6
                found[1] = 0 if form.endswith("Z") else np.nan
                break
    if len(left := np.flatnonzero(np.isnan(found[0]))):
        left = left[cells.gather(left).str.contains("[0-9].*[0-9]{2}").fill_null(False).to_numpy()]
    for form in [*([_UNORDERED[order]] if order else []), *_FORMS]:
        if len(left):
            found[:, left] = _by_pattern(
                cells.gather(left), form, first_year or LATEST_SHORT_YEAR - 99
            )
            left = left[np.isnan(found[0, left])]
    return Moments(*found)


def century_of(short_years: Collection[int]) -> int | None:
    """The first of the hundred years in which these lie together; None if that is not plain.

    The years 50 to 89 and 02 leave their widest gap from 03 to 49, so they are 1950 to 2002.
    """
    years = np.array(sorted(short_years))
    gaps = np.diff(years, append=years[0] + 100)  # after each year, round the clock
    widest = int(gaps.argmax())
    if gaps[widest] < max(_CLEAR_GAP, 2 * np.delete(gaps, widest).max(initial=0)):
        # A few scattered years: the usual century will do, unless one lies near its turn.
        turn = LATEST_SHORT_YEAR % 100
        return LATEST_SHORT_YEAR - 99 if np.abs(years - turn - 0.5).min() > _CLEAR_GAP else None
    last = LATEST_SHORT_YEAR - (LATEST_SHORT_YEAR - int(years[widest])) % 100
    return last + int(gaps[widest]) // 2 - 99


def zone_named(offset: float) -> str:
    """An offset in seconds, as in +05:30."""
    hours, minutes = divmod(abs(int(offset)) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def fixed_offset(zone: str) -> float | None:
    """The seconds that a zone is ahead of UTC, if it is given as an offset and not by name."""
    if not (found := re.fullmatch(r"(?:UTC)?(?:([+-])([0-9]{2}):?([0-9]{2}))?", zone)):
        return None
    sign, hours, minutes = found.groups("0")
    return (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)


def polars_zone(zone: str | None) -> str | None:
    """A name that Polars takes for a zone, since it takes no offsets; None for UTC or for none."""
    if zone is None or (offset := fixed_offset(zone)) is None:
        return zone
    hours = offset / 3600
    return f"Etc/GMT{-hours:+.0f}" if hours % 1 == 0 < abs(hours) <= 12 else _PART_HOURS.get(hours)


def offsets_in(zone: str, seconds: Floats, *, on_the_wall: bool = False) -> Floats:
    """How far a zone's clocks are ahead of UTC at some moments, or at some of its own times."""
    if (offset := fixed_offset(zone)) is not None:
        return np.broadcast_to(float(offset), seconds.shape)
    ticks = pl.Series(np.floor(seconds) * 1000).cast(pl.Int64, strict=False)
    times = ticks.cast(pl.Datetime("ms"))
    if on_the_wall:
        moments = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        gaps = ticks - moments.to_physical()
    else:
        walls = times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        gaps = walls.dt.replace_time_zone(None).to_physical() - ticks
    return np.asarray(gaps.cast(pl.Float64).to_numpy() / 1000)
