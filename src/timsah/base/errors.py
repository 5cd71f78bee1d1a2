"""The error and the warning that users meet, and helpers for wording them."""

import numbers
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping
from types import FrameType
from typing import NamedTuple


class TimsahError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class TimsahWarning(UserWarning):
    """A result that stands, but may not be what was meant."""


def warn(message: str) -> None:
    """Warn at the line of the user's own code."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, TimsahWarning, stacklevel=depth)


class Caution(NamedTuple):
    """A warning about a fit, which its report repeats. `key` and `details` let it be translated."""

    key: str
    message: str
    details: Mapping[str, object]


def warn_of(cautions: Iterable[Caution]) -> None:
    """Give each as a warning."""
    for caution in cautions:
        warn(caution.message)


def shorten(text: str, width: int = 80) -> str:
    """Keep a message short whatever the user's text."""
    return text if len(text) <= width else text[: width - 3] + "..."


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names and count the rest."""
    everything = list(names)
    shown = ", ".join(repr(shorten(str(name))) for name in everything[:most])
    return shown + (f" and {len(everything) - most:,} more" if len(everything) > most else "")


def suggest(name: str, known: Collection[str], plural: str) -> str:
    """A sentence that offers the nearest known names, or else lists them."""
    import difflib

    folded = {choice.casefold(): choice for choice in known}
    near = difflib.get_close_matches(name.casefold()[:200], folded, n=3)
    if near:
        return f"Did you mean {' or '.join(repr(folded[choice]) for choice in near)}?"
    return f"The {plural} are {listing(known)}." if known else f"There are no {plural}."


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices, and list them."""
    if not isinstance(value, str) or value not in choices:
        raise TimsahError(f"{option} cannot be {value!r}. Choose from {listing(choices, 40)}.")


def require_count(option: str, value: object, least: int) -> None:
    """Refuse anything but a whole number from `least` up."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise TimsahError(f"{option} must be a whole number, {least} or more, not {value!r}.")


def require_fraction(option: str, value: object, example: float) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not isinstance(value, float | int) or not 0 < value < 1:
        raise TimsahError(f"{option} must lie between 0 and 1, such as {example}, not {value!r}.")
