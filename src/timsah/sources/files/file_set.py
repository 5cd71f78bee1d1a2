"""Some files, read one after another as one table."""

import contextlib
import copy
import functools
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from timsah.base.errors import TimsahError, listing, shorten, suggest
from timsah.base.progress import progress
from timsah.sources.files import recent
from timsah.sources.files.file import File
from timsah.sources.files.options import LAYOUT
from timsah.sources.files.survey import Survey
from timsah.sources.keeping import Keeping
from timsah.sources.memory import slices_of
from timsah.sources.reading import LateEvidenceError, Reading
from timsah.sources.source import Batch, Part, Request, Source

_TEXT_PER_BYTE = 2.5  # at most, where a number of 8 bytes is written in full


def _folded(name: str) -> str:
    """Without letter case, including the Turkish cases of i."""
    return unicodedata.normalize("NFC", name).replace("İ", "i").replace("ı", "i").casefold()


def _spellings(file: File, wanted: Collection[str]) -> dict[str, str]:
    """The file's own name for each wanted column that it has, in this or another letter case."""
    own, asked, found = set(file.names), set(wanted), {}
    by_case = defaultdict(list)
    for name in () if asked <= own else sorted(own):
        by_case[_folded(name)].append(name)
    for name in wanted:
        alike = [name] if name in own else by_case[_folded(name)]
        if len(alike) > 1:
            raise file.stored.problem(
                f"{name!r} could be any of {listing(alike)}. Spell one exactly."
            )
        if alike and (alike == [name] or alike[0] not in asked):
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


def _own_names(file: File, names: Collection[str]) -> dict[str, str]:
    own = _spellings(file, names)
    for name in names:
        if name not in own:
            advice = suggest(name, file.names, "columns")
            raise file.stored.problem(f"it has no column {shorten(name)!r}. {advice}")
    return own


def _recalled(file: File, fitted: Reading) -> File:
    """With the gaps and the encoding of a fit's files, and their layout if it needs it."""
    earlier, options = fitted.options, file.options
    legacy = earlier.get("legacy") or earlier.get("encoding", "utf-8")
    options = options if legacy.lower().startswith("utf") else replace(options, legacy=legacy)
    file = file.with_options(options.filled_from(earlier, ("missing",)))
    for table in (file, file.with_options(file.options.filled_from(earlier, LAYOUT))):
        with contextlib.suppress(TimsahError):
            _own_names(table, fitted.kinds)
            return table
    return file


def _in_own_names(request: Request, file: File, own: Mapping[str, str]) -> Request:
    """What a pass asks of one file."""
    reading = request.reading
    notations = reading.exceptions.get(file.stored.path)
    if notations is None and file.dialect not in (None, reading.separator):
        cause = "its separator is not that of the files before it. Read it by itself."
        raise file.stored.problem(cause, kind=LateEvidenceError)
    written = reading.notations if notations is None else notations
    asked = Reading(
        {own[name]: kind for name, kind in reading.kinds.items()},
        {own[name]: written[name] for name in own if name in written},
        frozenset(own[name] for name in reading.labelled if name in own),
    )
    carried = {own[name]: dtype for name, dtype in request.carried.items() if name in own}
    return replace(request, reading=asked, carried=carried)


def _renamed(part: Part, file: File, own: Mapping[str, str], request: Request) -> Batch:
    try:
        batch = part()
    except TimsahError as error:
        if str(error).startswith(file.stored.label):
            raise
        raise file.stored.problem(str(error)) from None
    by_name = {series.name: series for series in batch.carried}
    carried = tuple(
        (by_name[own[name]] if name in own else pl.Series([None] * batch.size, dtype=t)).alias(name)
        for name, t in request.carried.items()
    )
    columns = {name: batch.columns[own[name]] for name in request.kinds}
    return replace(batch, columns=columns, carried=carried)


class FileSet(Source):
    """Its columns are the first file's. The others may have them in any order, and more."""

    steady = True  # each pass checks that no file has changed

    def __init__(self, files: Sequence[File], lazy: bool = False) -> None:
        self.files, self.lazy = files, lazy
        self._aliases: Mapping[str, str] = {}  # the formula's spelling of the first file's names
        self._thorough = False
        self.paths = tuple(file.stored.path for file in self._distinct)
        if any(file.stored.keeper for file in self._distinct):
            self.paths += (Path("/dev/stdin"),)
        self.title = files[0].stored.label
        shown = '"' + files[0].stored.path.name + '"' if not files[0].stored.keeper else "stdin"
        self.label = shown if len(files) == 1 else f"c({shown}, ...)"

    @property
    def _distinct(self) -> list[File]:
        return list(dict.fromkeys(self.files))

    def _with_files(self, chosen: Mapping[File, File]) -> "FileSet":
        changed = copy.copy(self)
        changed.files = [chosen[file] for file in self.files]
        return changed

    @property
    def names(self) -> tuple[str, ...]:
        """The columns, as the formula spells them."""
        return tuple(dict.fromkeys(self._aliases.get(name, name) for name in self.files[0].names))

    def spelling(self, wanted: Collection[str]) -> "FileSet":
        """Also finds the sheet that has the columns."""
        spelt = self._with_files({file: _fitting_table(file, wanted) for file in self._distinct})
        aliases = {own: name for name, own in _spellings(spelt.files[0], wanted).items()}
        spelt._aliases = {**self._aliases, **aliases}
        return spelt

    def recalling(self, fitted: Reading) -> "FileSet":
        """Options that these files were given come first."""
        if not fitted.options:
            return self
        return self._with_files({file: _recalled(file, fitted) for file in self._distinct})

    def thorough(self) -> "FileSet":
        """Every file is looked at, and to its end."""
        if self._thorough:
            return self
        again = copy.copy(self)
        again._thorough = True
        return again

    def survey(self, names: Collection[str], labels: Collection[str]) -> Reading:
        """Of the files together."""
        return Survey(self._distinct, _own_names, names, labels, None, self._thorough).reading()

    def survey_like(self, fitted: Reading) -> Reading:
        """What these files prove comes before what the fit's did."""
        labels = [name for name, kind in fitted.kinds.items() if kind in ("text", "code")]
        survey = Survey(self._distinct, _own_names, fitted.kinds, labels, fitted, self._thorough)
        return survey.reading()

    def carrying(self, request: Request) -> Request:
        """Files of text are read through, to see whether all of a column's cells convert."""
        reading, types = Survey(self._distinct, _spellings, self.names).carried(request.reading)
        return replace(request, reading=reading, carried={n: types[n] for n in self.names})

    def row_names(self, rows: Sequence[int]) -> list[str] | None:
        """From a first column that every file has."""
        named = self._with_files({file: file.with_row_names() for file in self._distinct})
        alike = len({file.names[0] for file in named.files}) == 1
        return Source.row_names(named, rows) if alike else None

    def keeping(self) -> contextlib.AbstractContextManager[Source]:
        """Typed files are as quick to read as a temporary one would be."""
        return contextlib.closing(Keeping(self, may_spill=any(file.dialect for file in self.files)))

    def parts(self, request: Request) -> Iterator[Part]:
        """Text that is not too long is parsed only once for passes that follow one another."""
        is_short = (
            sum(file.stored.size for file in self.files) <= _TEXT_PER_BYTE * recent.MEMORY_BYTES
        )
        if request.carried or request.locates or not (is_short and self.files[0].dialect):
            return self._parts(request)
        batches = recent.recalled(self, request)
        if batches is None or not all(file.stored.is_untouched() for file in self._distinct):
            return recent.remembering(self, request, self._parts(request))
        for file in self._distinct:
            file.stored.require_unchanged()
        return (part for batch in batches for part in slices_of(batch, request))

    def _parts(self, request: Request) -> Iterator[Part]:
        """Each file's parts, between checks that it has not changed."""
        total, done = sum(file.stored.size for file in self.files) or 1, 0
        needed = [*request.kinds, *(name for name, t in request.carried.items() if t is None)]
        with progress("Reading") as report:
            for file in self.files:
                file.stored.require_unchanged()
                own = _spellings(file, request.carried) | _own_names(file, needed)
                for part, share in file.parts(_in_own_names(request, file, own)):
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
        return [FileSet([piece]) for file in self.files for piece in pieces[file]]
