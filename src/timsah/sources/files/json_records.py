"""JSON: an object to a line, or one array of objects."""

import contextlib
import functools
import io
import itertools
import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from timsah.sources.columns import strings
from timsah.sources.files.text import BLOCK_BYTES, Block, TextFile, block_sizes
from timsah.sources.reading import Reading
from timsah.sources.text.evidence import Evidence, evidence_in

DIALECT = "json"


class JsonLines(TextFile):
    """Its columns are the keys in its first megabyte."""

    has_nulls = True

    @property
    def dialect(self) -> str:
        """Its numbers always have a decimal point."""
        return DIALECT

    def opened(self) -> contextlib.AbstractContextManager[tuple[Any, Any]]:
        """The lines, and the file whose position shows progress."""
        return self.stored.opened()

    def blocks(self, first: int, later: int = 0) -> Iterator[Block]:
        """The lines, as far as `rows` allows."""
        with self.opened() as (content, raw):
            if self.options.rows is not None:
                lines = (line for line in content if line.strip())
                content = io.BytesIO(b"".join(itertools.islice(lines, self.options.rows)))
            start = 0
            for most in block_sizes(first, later):
                data = self.cut(content, most)
                if start and not data:
                    return
                share = raw.tell() / self.stored.size
                yield Block(data.removeprefix(b"\xef\xbb\xbf"), start, share)
                start += len(data) or 1

    def _numbered(self, block: Block) -> list[tuple[int, bytes]]:
        with self.opened() as (content, _):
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
        rows = list(self._objects(next(self.blocks(1 << 20))))
        if len(rows) == 1 and all(isinstance(value, dict | list) for value in rows[0].values()):
            raise self.stored.problem(
                "it is JSON, but not a list of records. From pandas, write orient='records'."
            )
        for row in rows:
            for key, value in row.items():
                numeric = found.get(key) if value is None else not isinstance(value, str)
                found[key] = found.get(key) or numeric
        return found

    @property
    def names(self) -> Sequence[str]:
        """The keys."""
        return list(self._holds_numbers)

    def evidence(self, block: Block, names: Collection[str]) -> dict[str, Evidence]:
        """JSON has types of its own, so a column of strings is never taken for numbers."""
        table = self.table(block, names, (), Reading({}))
        found = evidence_in(table, self.options.notation)
        for name in names:
            if self._holds_numbers[name] is False and found[name].kind in ("number", None):
                found[name] = Evidence(+Counter(filled=table[name].count()))
        return found

    def table(
        self, block: Block, names: Collection[str], plain: Collection[str], reading: Reading
    ) -> pl.DataFrame:
        """Some keys as text, and others as Float64 if they hold only numbers."""
        as_text = dict.fromkeys(names, pl.String)
        if not block.data.strip() or not names:
            return pl.DataFrame(schema=as_text)
        quick = {name: pl.Float64 for name in plain if reading.notation(name).plain == "yes"}
        for schema in [{**as_text, **quick}] * bool(quick) + [as_text]:
            with contextlib.suppress(pl.exceptions.PolarsError):
                return pl.read_ndjson(block.data, schema=schema)
        rows = list(self._objects(block))
        return pl.DataFrame(
            {name: strings([_as_text(row.get(name)) for row in rows]) for name in names}
        )


class JsonArray(JsonLines):
    """An array of records. It is read whole, and an error counts its records as lines."""

    @functools.cached_property
    def _lines(self) -> bytes:
        with self.stored.opened() as (content, _):
            try:
                records = json.loads(content.read())
            except (ValueError, RecursionError) as error:
                cause = f"it is not valid JSON ({error}). Correct it, or save it again."
                raise self.stored.problem(cause) from None
        return "\n".join(map(json.dumps, records)).encode()

    def opened(self) -> contextlib.AbstractContextManager[tuple[Any, Any]]:
        """The records, one to a line."""
        return contextlib.nullcontext((io.BytesIO(self._lines), io.BytesIO()))


def _as_text(value: object) -> str | None:
    if value is None or value != value:
        return None
    return value.encode(errors="replace").decode() if isinstance(value, str) else json.dumps(value)
