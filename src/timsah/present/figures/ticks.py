"""Tick labels that do not overprint, that stay distinct when shortened, and that are translated."""

import itertools
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib.dates
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, Formatter, MaxNLocator, ScalarFormatter

from timsah.present.wording import Words

_EMS_PER_TICK = 3  # that Matplotlib allows along a horizontal axis
_EMS_PER_DIGIT, _LONGEST_NUMBER = 0.64, 7  # beyond that length it moves a power of ten aside


class RoomyLocator(AutoLocator):
    """Takes fewer ticks where their numbers are long."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        """Matplotlib's own, thinned until they fit."""
        ticks, axis = super().tick_values(vmin, vmax), self.axis
        room = _EMS_PER_TICK * getattr(axis, "get_tick_space", lambda: 10)()
        for count in range(len(ticks), 1, -1):
            width = min(max(len(f"{tick:.10g}") for tick in ticks), _LONGEST_NUMBER)
            if (1 + _EMS_PER_DIGIT * width) * abs(vmax - vmin) <= room * (ticks[1] - ticks[0]):
                break
            ticks = MaxNLocator(count - 1, steps=[1, 2, 2.5, 5, 10]).tick_values(vmin, vmax)
        return ticks


class _Translated(Formatter):
    def __init__(self, inner: Formatter, words: Words) -> None:
        self.inner, self.words = inner, words

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.words.marked(self.inner(x, pos))

    def format_ticks(self, values: list[float]) -> list[str]:
        return list(map(self.words.marked, self.inner.format_ticks(values)))

    def get_offset(self) -> str:
        return self.words.marked(self.inner.get_offset())


def translate(axes: Axes, words: Words) -> None:
    """Write the axes' numbers and months in a language."""
    for axis in (axes.xaxis, axes.yaxis):
        inner = axis.get_major_formatter()
        if isinstance(inner, ScalarFormatter | matplotlib.dates.ConciseDateFormatter):
            axis.set_major_formatter(_Translated(inner, words))


def _elided(names: Sequence[str], width: int) -> list[str]:
    """Each keeps both its ends; those that would then look alike keep where they differ."""
    half, alike = width // 2, defaultdict(list)
    for name in dict.fromkeys(names):
        alike[name if len(name) <= width else f"{name[:half]}…{name[1 - half :]}"].append(name)
    found: dict[str, str] = {}
    for stub, group in alike.items():
        same = itertools.takewhile(lambda cs: len(set(cs)) == 1, zip(*group, strict=False))
        start = max(0, len(list(same)) - width // 8)
        rests = _elided([name[start:] for name in group], width) if group[1:] else None
        found |= dict(
            zip(group, [f"{stub[:8]}…{r}" for r in rests] if rests else [stub], strict=True)
        )
    return [found[name] for name in names]


def fitted_names(names: Sequence[str], width: int, lines: int = 2) -> list[str]:
    """Names on a few lines of about `width` characters, all still different."""
    return [
        # A last argument, such as a degree, stays beside the one before it.
        textwrap.fill(
            re.sub(r", (?=\w{1,3}\))", ",\xa0", name),
            width,
            break_long_words=len(name) > 1.6 * width,
        ).replace("\xa0", " ")
        for name in _elided(names, lines * width)
    ]
