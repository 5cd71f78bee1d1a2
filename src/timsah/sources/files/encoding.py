"""Which encoding some bytes are in."""

import re

import chardetng_py

UTF8 = "utf-8"
# UTF-16 is known by how it begins, as the other formats are.
_SIGNATURES = {
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"(?:[^\0]\0){4}": "utf-16-le",
    rb"(?:\0[^\0]){4}": "utf-16-be",
    rb"\xef\xbb\xbf": UTF8,
}
# Python's names for what browsers mean.
_NAMES = {"shift_jis": "cp932", "euc-kr": "cp949", "gbk": "gb18030", "big5": "cp950"}


def encoding_of(lines: bytes) -> str:
    """Of some whole lines. Among Latin pages Turkish wins a tie, since it also covers the West."""
    for signature, name in _SIGNATURES.items():
        if re.match(signature, lines):
            return name
    if lines.isascii() and b"\x1b" not in lines:  # which the guess takes 20 ms to find
        return UTF8
    guess: str = chardetng_py.detect(lines, allow_utf8=True, tld=b"tr").lower()
    return _NAMES.get(guess, guess.replace("windows-", "cp"))


def is_unicode(encoding: str) -> bool:
    """Whether it is not a legacy code page."""
    return encoding.startswith("utf")
