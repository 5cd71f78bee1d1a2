"""Quotes as people and programs write them -> the regular form, which Polars can be trusted with.

A quote opens a cell only at its start, and closes it only before a separator or a line's end.

    12" pipe         an inch mark: it becomes LITERAL
    "say "hi" now"   bare quotes, or \\" as R writes them, within one line: they are doubled
    "great value     never closed: it becomes UNCLOSED, an error only in a column that is used
"""

import functools
import re
from collections.abc import Iterator

LITERAL, UNCLOSED = "\x01", "\x02"
_CELL_END, _RECORD_END = "\x03", "\x04"
_QUOTE = ord('"')


def _edge(separator: str) -> bytes:
    return rb" \t" if separator == " " else re.escape(separator.encode())


@functools.cache
def _patterns(separator: str) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """For a run of regular text, and for a cell that starts with a quote in any other way."""
    edge = _edge(separator)
    end = (b"" if separator == " " else b" *") + rb"(?=[%s\r\n]|\Z)" % edge
    regular = rb'(?:[^"]++|(?<![^%s\n])"(?:[^"]++|"")*+(?<!\\)"(?=[%s\r\n]|\Z))*+' % (edge, edge)
    forms = (
        rb'"(?P<doubled>(?:[^"]++|"")*+)(?<!\\)"',
        rb'"(?P<escaped>(?:[^"\\\n]++|\\.)*+)"',
        rb'"(?P<doubled_path>(?:[^"]++|"")*+)"',
        rb'(?P<phrase>"[^"%s\n]*+"[^"%s\r\n]++)' % (edge, edge),
        rb'"(?P<bare>(?:[^"\n]*+"[^"\n]*+")*?[^"\n]*+)"',
    )
    return re.compile(regular), re.compile(b"(?:%s)%s" % (b"|".join(forms), end))


def _cell_start(data: bytes, quote: int, separator: str) -> int | None:
    """Where the cell begins, if only spaces stand between there and this quote."""
    start = quote
    while separator != " " and start and data[start - 1] == ord(" "):
        start -= 1
    edges = b" \t\n" if separator == " " else separator.encode() + b"\n"
    return start if not start or data[start - 1] in edges else None


def _repairs(data: bytes, separator: str) -> Iterator[tuple[int, int, bytes]]:
    """For each quote that is not regular: the bytes to replace, and what to put there."""
    (regular, quoted), position = _patterns(separator), 0
    while (run := regular.match(data, position)) and (quote := run.end()) < len(data):
        position = quote + 1
        if (start := _cell_start(data, quote, separator)) is None:
            yield quote, position, LITERAL.encode()
        elif not (cell := quoted.match(data, quote)):
            yield quote, position, UNCLOSED.encode()
        else:
            form, position = str(cell.lastgroup), cell.end()
            text = cell[form].replace(b'\\"', b'"') if form == "escaped" else cell[form]
            yield (
                start,
                position,
                b'"%s"' % (text if form.startswith("doubled") else text.replace(b'"', b'""')),
            )


def regular(data: bytes, separator: str) -> bytes:
    """The same lines, with every quote either regular or replaced by a marker."""
    parts, done = list[bytes](), 0
    for start, end, text in _repairs(data, separator):
        parts += data[done:start], text
        done = end
    return b"".join([*parts, data[done:]])


def single_spaced(data: bytes) -> bytes:
    """With one space for each run of blanks outside regular quotes, and none at the ends."""
    parts = data.split(b'"')
    outside = _CELL_END.encode().join(parts[::2])
    if any(run in outside for run in (b"  ", b"\t", b" \n", b" \r", b"\n ")) or outside[:1] == b" ":
        outside = b"\n".join(b" ".join(line.split()) for line in outside.split(b"\n"))
        parts[::2] = outside.split(_CELL_END.encode())
    return b'"'.join(parts)


def last_quote_opens(data: bytes, separator: str) -> bool | None:
    """Whether the last quote that is not doubled stands at a cell's start; None if there is none.

    Unless it does, the data cannot end inside a cell, whatever came before.
    """
    end = len(data)
    while (last := data.rfind(b'"', 0, end)) >= 0:
        first = last
        while first and data[first - 1] == _QUOTE:
            first -= 1
        if (last - first) % 2 == 0:
            return _cell_start(data, first, separator) is not None
        end = first
    return None


def open_cell(data: bytes, separator: str) -> int | None:
    """Where a quoted cell opens that lines after these may yet close, if one does."""
    if last_quote_opens(data, separator):
        for start, end, text in _repairs(data, separator):
            if text == UNCLOSED.encode() and last_quote_opens(data[end:], separator) is None:
                return start
    return None


def split(data: bytes, separator: str) -> Iterator[tuple[list[str], int]]:
    """The cells of each record of some regular lines, and how many lines it takes."""
    parts = data.decode(errors="replace").split('"')
    ends = str.maketrans({separator: _CELL_END, "\n": _RECORD_END})
    parts[::2] = [part.translate(ends) or '"' * (k > 0) for k, part in enumerate(parts[::2])]
    text = "".join(parts).replace(LITERAL, '"').replace(UNCLOSED, '"')
    for record in text.split(_RECORD_END)[:-1]:
        yield [cell.strip() for cell in record.split(_CELL_END)], record.count("\n") + 1
