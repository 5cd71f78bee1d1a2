"""From a path, glob, folder or list to files, each opened by its format."""

import glob
import itertools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from timsah.errors import TimsahError, suggest
from timsah.sources.files.delimited import Delimited
from timsah.sources.files.file import File, Options, Stored
from timsah.sources.files.json_lines import JsonLines
from timsah.sources.files.typed import Arrow, ArrowStream, Parquet
from timsah.sources.files.workbook import Workbook
from timsah.writing import PathLike

# Each format: how its content begins, and the suffixes that mark it in a folder.
FORMATS: dict[type[File], tuple[bytes, tuple[str, ...]]] = {
    Parquet: (rb"PAR1", (".parquet", ".pq")),
    Arrow: (rb"ARROW1", (".arrow", ".feather", ".ipc")),
    ArrowStream: (rb"\xff\xff\xff\xff", (".arrows",)),
    Workbook: (rb"PK\x03\x04|\xd0\xcf\x11\xe0", (".xlsx", ".xlsm", ".xls", ".ods")),
    JsonLines: (rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*\"", (".jsonl", ".ndjson")),
    Delimited: (rb"", (".csv", ".tsv", ".txt", ".dat")),
}


def _natural_order(path: Path) -> list[tuple[int, str]]:
    """part2 comes before part10."""
    return [
        (int(digits or -1), rest)
        for digits, rest in re.findall(r"([0-9]{1,18})|([^0-9]+)", str(path))
    ]


def _in_folder(folder: Path) -> list[Path]:
    suffixes = tuple(
        s + zipped for _, each in FORMATS.values() for s in each for zipped in ("", ".gz")
    )
    found = [
        path
        for path in folder.rglob("*")
        if path.name.lower().endswith(suffixes)
        and path.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
        and path.stem.lower() != "readme"
    ]
    if not found:
        raise TimsahError(f"{folder}: the folder holds no data files. Name the files themselves.")
    return sorted(found, key=_natural_order)


def _matches(pattern: Path) -> list[Path]:
    """Brackets are tried as they stand first, since folders' names have them too."""
    for text in (str(pattern).replace("[", "[[]"), str(pattern)):
        if found := [
            Path(path) for path in glob.glob(text, recursive=True) if os.path.isfile(path)
        ]:
            return sorted(found, key=_natural_order)
    if re.search(r"[*?]", pattern.name):
        raise TimsahError(
            f"{pattern}: no file matches this pattern. Check the folder and the spelling."
        )
    neighbours = os.listdir(pattern.parent) if pattern.parent.is_dir() else []
    advice = suggest(pattern.name, neighbours, "files there") if neighbours else "Check the folder."
    raise TimsahError(f"{pattern}: there is no such file. {advice}")


def _spooled(stream: BinaryIO, label: str) -> Stored:
    """A pipe can be read only once, so it is copied to a file that goes when the source does."""
    keeper = tempfile.TemporaryDirectory(prefix="timsah-")
    with (path := Path(keeper.name, "piped")).open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return Stored.at(path, label, keeper)


def _located(given: PathLike) -> Iterator[Stored]:
    path = Path(given).expanduser()
    try:
        if str(given) == "-":
            yield _spooled(sys.stdin.buffer, "standard input")
        elif path.is_file():
            yield Stored.at(path, str(given))
        elif path.exists() and not path.is_dir():
            with path.open("rb") as stream:
                yield _spooled(stream, str(given))
        else:
            found = _in_folder(path) if path.is_dir() and str(given) else _matches(path)
            yield from (Stored.at(each, str(each)) for each in found)
    except OSError as error:
        raise TimsahError(f"{str(given)[:200]}: {error.strerror}. Check the path.") from None


def _open(stored: Stored, options: Options) -> File:
    with stored.opened() as (content, _):
        start = content.read(64)
    kind = next(kind for kind, (mark, _) in FORMATS.items() if re.match(mark, start))
    suffix = stored.path.suffix.lower()
    if (
        kind is Delimited
        and start
        and any(suffix in FORMATS[k][1] for k in (Parquet, Arrow, Workbook))
    ):
        raise stored.problem(
            f"its content is not what {suffix} promises. Copy it again, or rename it."
        )
    return kind(stored, options)


def open_files(paths: Sequence[PathLike], options: Options) -> list[File]:
    """The files, in order. One that is listed twice is read twice, but opened once."""
    located = [stored for given in paths for stored in _located(given)]
    opened = {stored: _open(stored, options) for stored in dict.fromkeys(located)}
    for file in opened.values():
        file.siblings = list(itertools.islice(opened.values(), 8))
    return [opened[stored] for stored in located]
