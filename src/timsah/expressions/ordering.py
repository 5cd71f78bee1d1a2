"""The order of a factor's levels, which is R's in an English locale on any machine."""

import functools
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from timsah.sources.columns import Style

# Joins the parts of an interaction's level until it is shown.
JOINT = "\x1f"

_SIGNS = "\t\n\r _-\u2013\u2014,;:!?.'\u2018\u2019\"\u201c\u201d()[]{}@*/\\&#%`^°+<=>|~$£¥€"
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304"
_UNDECOMPOSED = str.maketrans(
    {
        "ß": "s\u0335s",
        "æ": "a\u0335e",
        "œ": "o\u0335e",
        "ø": "o\u0338",
        "đ": "d\u0335",
        "ð": "d\u0336",
        "ł": "l\u0335",
    }
)


@functools.cache
def _weight(character: str) -> str:
    """Two characters that sort as this one should: spaces and signs, then digits and letters."""
    if character in _SIGNS:
        return "0" + chr(_SIGNS.index(character))
    if character == "ı":  # between i and j
        return "2i"
    return (
        "2" + chr(ord(character) - (character <= "i")) if character.isalnum() else "1" + character
    )


_ASCII_WEIGHTS = {code: _weight(chr(code).lower()) for code in range(128)}


def dictionary_key(text: str) -> tuple[str, str, str, str]:
    """Compares letters first, then accents, then case with small letters first."""
    if text.isascii():
        return text.translate(_ASCII_WEIGHTS), "", text.swapcase(), text
    letters = accents = cases = ""
    for character in unicodedata.normalize("NFKD", text):
        for part in character.lower().translate(_UNDECOMPOSED):
            if unicodedata.combining(part):
                accents += chr(_ACCENTS.index(part) + 1) if part in _ACCENTS else part
            else:
                letters, accents = letters + _weight(part), accents + "\0"
                cases += part if character.isupper() else part.upper()
    return letters, accents.rstrip("\0"), cases, text


def _number_key(text: str) -> tuple[Any, ...]:
    for parse in (int, float):
        try:
            if (value := parse(text)) == value:
                return 0, value
        except ValueError:
            continue
    return 1, dictionary_key(text)


def sort_key(style: Style, listed: Sequence[str] = ()) -> Callable[[str], tuple[Any, ...]]:
    """The key that sorts levels. Where the style declares an order, `listed` is that order."""
    ahead = dict.fromkeys([*style.first, *(listed if style.declared else ())])
    place = {level: k for k, level in enumerate(ahead)}
    part_keys = [functools.cache(sort_key(part)) for part in style.parts]

    def key(level: str) -> tuple[Any, ...]:
        if level in place:
            return (place[level],)
        if part_keys:  # the first factor varies fastest
            pieces = level.split(JOINT, len(part_keys) - 1)
            return len(place), [k(piece) for k, piece in zip(part_keys, pieces, strict=False)][::-1]
        return len(place), *(_number_key(level) if style.numeric else dictionary_key(level))

    return key


def in_order(levels: Sequence[str], style: Style) -> list[str]:
    """The levels, sorted."""
    return sorted(levels, key=sort_key(style, levels))


def shown(level: str, style: Style) -> str:
    """A level as R prints it."""
    return level.replace(JOINT, style.separator)
