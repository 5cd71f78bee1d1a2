"""JSON Lines: an object to a line."""

import functools
import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from timsah.sources.columns import strings
from timsah.sources.files.file import Options, Stored
from timsah.sources.files.text import BLOCK_BYTES, Block, TextFile, block_sizes


class JsonLines(TextFile):
    """Its columns are the keys in its first megabyte."""

    def __init__(self, stored: Stored, options: Options) -> None:
        super().__init__(stored, replace(options, decimal="."))

    def blocks(self, first: int, later: int = 0, *, whole: bool = False) -> Iterator[Block]:
        """The lines."""
        with self.stored.opened() as (content, raw):
            start = 0
            for most in block_sizes(first, later):
                data = self.cut(content, most)
                if start and not data:
                    return
                yield Block(
                    data.removeprefix(b"\xef\xbb\xbf"), start, raw.tell() / self.stored.size
                )
                start += len(data) or 1

    def _numbered(self, block: Block) -> list[tuple[int, bytes]]:
        with self.stored.opened() as (content, _):
            sizes = (min(BLOCK_BYTES, block.start - k) for k in range(0, block.start, BLOCK_BYTES))
            before = sum(content.read(size).count(b"\n") for size in sizes)
        return [
            (k, line) for k, line in enumerate(block.data.split(b"\n"), before + 1) if line.strip()
        ]

    def line_of(self, block: Block, row: int) -> int:
        """The line on which a row of a block stands."""
        return self._numbered(block)[row][0]

    def _objects(self, block: Block) -> Iterator[dict[str, Any]]:
        """Python's parser is slower than Polars', but takes NaN, and fields of any mix of types."""
        for row, line in enumerate(filter(bytes.strip, block.data.split(b"\n"))):
            try:
                found = json.loads(line)
            except (ValueError, RecursionError):
                found = None
            if not isinstance(found, dict):
                cause = "this is not one whole JSON object. JSON Lines has an object on each line."
                raise self.stored.problem(cause, self.line_of(block, row))
            yield found

    @functools.cached_property
    def _holds_numbers(self) -> dict[str, bool | None]:
        found: dict[str, bool | None] = {}  # None while a key has only been null
        for row in self._objects(next(self.blocks(1 << 20))):
            for key, value in row.items():
                numeric = found.get(key) if value is None else not isinstance(value, str)
                found[key] = found.get(key) or numeric
        return found

    @property
    def names(self) -> Sequence[str]:
        """The keys."""
        return list(self._holds_numbers)

    def evidence(self, names: Collection[str]) -> dict[str, Counter[str]]:
        """JSON has types of its own, so a column of strings is never taken for numbers."""
        found = super().evidence(names)
        for name in names:
            if self._holds_numbers[name] is False:
                del found[name]["number"]
        return found

    def table(
        self, block: Block, text: Collection[str], plain: Collection[str] = ()
    ) -> pl.DataFrame:
        """Some keys as text, and others as Float64."""
        schema = {**dict.fromkeys(text, pl.String), **dict.fromkeys(plain, pl.Float64)}
        if not block.data.strip() or not schema:
            return pl.DataFrame(schema=schema)
        try:
            return pl.read_ndjson(block.data, schema=schema)
        except pl.exceptions.PolarsError:
            if plain:
                raise
        rows = list(self._objects(block))
        return pl.DataFrame(
            {name: strings([_as_text(row.get(name)) for row in rows]) for name in text}
        )


def _as_text(value: object) -> str | None:
    if value is None or value != value:
        return None
    return value.encode(errors="replace").decode() if isinstance(value, str) else json.dumps(value)
