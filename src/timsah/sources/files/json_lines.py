"""JSON Lines: an object to a line."""

import functools
import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import polars as pl

from timsah.errors import TimsahError
from timsah.sources.files.file import Options, Stored
from timsah.sources.files.text import BLOCK_BYTES, Block, TextFile, block_sizes
from timsah.sources.lazy import first_line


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

    def _damaged(self, block: Block, error: Exception) -> TimsahError:
        def is_object(line: bytes) -> bool:
            try:
                return isinstance(json.loads(line), dict)
            except (ValueError, RecursionError):
                return False

        line = next((k for k, text in self._numbered(block) if not is_object(text)), None)
        cause = "this is not one whole JSON object" if line else first_line(error)
        return self.stored.problem(f"{cause}. JSON Lines has an object on each line.", line)

    @functools.cached_property
    def _schema(self) -> pl.Schema:
        block = next(self.blocks(1 << 20))
        try:
            return pl.read_ndjson(block.data, infer_schema_length=None).schema
        except pl.exceptions.PolarsError as error:
            raise self._damaged(block, error) from None

    @property
    def names(self) -> Sequence[str]:
        """The keys."""
        return self._schema.names()

    def evidence(self, names: Collection[str]) -> dict[str, Counter[str]]:
        """JSON has types of its own, so a column of strings is never taken for numbers."""
        found, head = super().evidence(names), next(self.blocks(1 << 16))
        for name in names:
            if self._schema[name] == pl.String:
                rows = map(json.loads, filter(bytes.strip, head.data.split(b"\n")))
                if not any(isinstance(row.get(name), int | float) for row in rows):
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
        except pl.exceptions.PolarsError as error:
            if plain:
                raise
            raise self._damaged(block, error) from None
