"""Some files, read one after another as one table."""

import contextlib
import functools
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from timsah.errors import TimsahError, listing, shorten, suggest
from timsah.progress import progress
from timsah.sources.columns import Kind
from timsah.sources.files import judging
from timsah.sources.files.file import File
from timsah.sources.source import Batch, Part, Request, Source, settled

JUDGED_FILES = 8  # more are looked at only for a column that is empty in these


def _folded(name: str) -> str:
    """Without letter case, including the Turkish cases of i."""
    return unicodedata.normalize("NFC", name).replace("İ", "i").replace("ı", "i").casefold()


def _spellings(file: File, wanted: Collection[str]) -> dict[str, str]:
    """The file's own name for each wanted column that it has, in this or another letter case."""
    own, found = set(file.names), {}
    for name in wanted:
        alike = [name] if name in own else sorted(n for n in own if _folded(n) == _folded(name))
        if len(alike) > 1:
            raise file.stored.problem(
                f"{name!r} could be any of {listing(alike)}. Spell one exactly."
            )
        if alike and (alike == [name] or alike[0] not in wanted):
            found[name] = alike[0]
    return found


def _fitting_table(file: File, wanted: Collection[str]) -> File:
    """The file, or the one other table in it that has the wanted columns."""

    def fitted(table: File) -> File | None:
        with contextlib.suppress(TimsahError):
            if len(_spellings(table, wanted)) < len(wanted):
                table = table.headed_by(wanted)
            return table if len(_spellings(table, wanted)) == len(wanted) else None
        return None

    if (found := fitted(file)) or len(others := file.alternatives()) < 2:
        return found or file
    fitting = {name: found for name, table in others.items() if (found := fitted(table))}
    if len(fitting) != 1:
        cause = (
            f"the sheets {listing(fitting)} all have"
            if fitting
            else f"none of the sheets {listing(others)} has"
        )
        raise file.stored.problem(
            f"{cause} the columns {listing(wanted)}. Check them, or choose with sheet=."
        )
    return next(iter(fitting.values()))


def _renamed(part: Part, file: File, own: Mapping[str, str], request: Request) -> Batch:
    try:
        batch = part()
    except TimsahError as error:
        if str(error).startswith(file.stored.label):
            raise
        raise file.stored.problem(str(error)) from None
    by_name, carried = {series.name: series for series in batch.carried}, []
    for name in request.carried:
        series = by_name[own[name]] if name in own else pl.Series([None] * batch.size)
        carried.append((series.cast(request.types[name]) if request.types else series).alias(name))
    return Batch(
        batch.size, {name: batch.columns[own[name]] for name in request.kinds}, tuple(carried)
    )


class FileSet(Source):
    """Its columns are the first file's. The others may have them in any order, and more."""

    def __init__(
        self, files: Sequence[File], aliases: Mapping[str, str] | None = None, lazy: bool = False
    ) -> None:
        self.files, self._aliases, self.lazy = files, aliases or {}, lazy
        self._distinct = list(dict.fromkeys(files))
        self.paths = tuple(file.stored.path for file in self._distinct)
        if any(file.stored.keeper for file in self._distinct):
            self.paths += (Path("/dev/stdin"),)
        self.title = files[0].stored.label
        shown = '"' + files[0].stored.path.name + '"' if not files[0].stored.keeper else "stdin"
        self.label = shown if len(files) == 1 else f"c({shown}, ...)"

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The columns, as the formula spells them."""
        return tuple(dict.fromkeys(self._aliases.get(name, name) for name in self.files[0].names))

    def spelling(self, wanted: Collection[str]) -> "FileSet":
        """Also finds the sheet that has the columns."""
        chosen = {file: _fitting_table(file, wanted) for file in self._distinct}
        files = [chosen[file] for file in self.files]
        aliases = {own: name for name, own in _spellings(files[0], wanted).items()}
        spelt = FileSet(files, {**self._aliases, **aliases}, self.lazy)
        spelt.arguments = self.arguments
        return spelt

    def _own_names(self, file: File, names: Collection[str]) -> dict[str, str]:
        own = _spellings(file, names)
        for name in names:
            if name not in own:
                advice = suggest(name, file.names, "columns")
                raise file.stored.problem(f"it has no column {shorten(name)!r}. {advice}")
        return own

    def kinds(self, names: Collection[str], labels: Collection[str]) -> dict[str, Kind]:
        """Judged on the files together."""
        found: dict[str, Counter[str]] = {name: Counter() for name in names}
        for count, file in enumerate(self._distinct):
            wanted = [n for n in names if count < JUDGED_FILES or not found[n]["filled"]]
            if not wanted:
                break
            own = self._own_names(file, wanted)
            evidence = file.evidence(list(own.values()))
            found |= {name: found[name] + evidence[own[name]] for name in wanted}
        kinds = {name: judging.kind_from(found[name]) for name in names}
        for name in names:
            if kinds[name] == "text" and name not in labels:
                judging.refuse_units(name, found[name], self.title)
            elif (
                name in labels
                and kinds[name] in ("date", "datetime")
                and found[name]["date"] < found[name]["filled"]
            ):
                kinds[name] = "text"
        return {name: settled(kind, name in labels) for name, kind in kinds.items()}

    @functools.cached_property
    def _types(self) -> pl.Schema:
        each = []
        for file in self._distinct:
            types = file.types()
            each.append(
                pl.DataFrame(schema={n: types[o] for n, o in _spellings(file, self.names).items()})
            )
        return pl.concat(each, how="diagonal_relaxed").schema

    def carried_types(self) -> pl.Schema:
        """Types that hold every file's values."""
        return self._types

    def parts(self, request: Request) -> Iterator[Part]:
        """Each file's parts, between checks that it has not changed."""
        total, done = sum(file.stored.size for file in self.files) or 1, 0
        with progress("Reading") as report:
            for file in self.files:
                file.stored.require_unchanged()
                needed = [*request.kinds, *(() if request.types else request.carried)]
                own = _spellings(file, request.carried) | self._own_names(file, needed)
                asked = replace(
                    request,
                    kinds={own[name]: kind for name, kind in request.kinds.items()},
                    carried=tuple(own[name] for name in request.carried if name in own),
                    types=request.types
                    and {own[n]: t for n, t in request.types.items() if n in own},
                )
                for part, share in file.parts(asked):
                    report((done + min(share, 1) * file.stored.size) / total)
                    yield functools.partial(_renamed, part, file, own, request)
                file.stored.require_unchanged()
                done += file.stored.size

    def shards(self, size: int) -> list[Source]:
        """Runs of about this many bytes, for workers to read."""
        pieces = {
            file: file.pieces(size) if file.stored.size > size else [file]
            for file in self._distinct
        }
        return [FileSet([piece], self._aliases) for file in self.files for piece in pieces[file]]
