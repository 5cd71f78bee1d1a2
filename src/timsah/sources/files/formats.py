"""From a path, glob, folder or list to files, each opened by its format."""

import glob
import itertools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import polars as pl

from timsah.base.errors import TimsahError, suggest
from timsah.base.writing import PathLike
from timsah.sources.files.delimited import Delimited
from timsah.sources.files.encoding import encoding_of
from timsah.sources.files.file import File
from timsah.sources.files.json_records import JsonArray, JsonLines
from timsah.sources.files.options import Options
from timsah.sources.files.statistical import Sas, SasTransport, Spss, Stata
from timsah.sources.files.stored import COMPRESSED_SUFFIXES, Stored, is_incidental
from timsah.sources.files.survey import JUDGED_FILES
from timsah.sources.files.typed import Arrow, ArrowStream, Parquet
from timsah.sources.files.workbook import Workbook

_TEXT = rb"(\xef\xbb\xbf)?\s*"
# Each format: how its content begins, and the suffixes that mark it in a folder.
FORMATS: dict[type[File], tuple[bytes, tuple[str, ...]]] = {
    Parquet: (rb"PAR1[^\w,;| \t\r\n]", (".parquet", ".pq")),
    Arrow: (rb"ARROW1\0", (".arrow", ".feather", ".ipc")),
    ArrowStream: (rb"\xff\xff\xff\xff", (".arrows",)),
    Workbook: (rb"PK\x03\x04|\xd0\xcf\x11\xe0", (".xlsx", ".xlsm", ".xls", ".ods")),
    Stata: (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", (".dta",)),
    Spss: (rb"\$FL[23]", (".sav", ".zsav")),
    Sas: (rb"\0{12}\xc2\xea\x81\x60", (".sas7bdat",)),
    SasTransport: (rb"HEADER RECORD\*{7}LIB", (".xpt",)),
    JsonArray: (_TEXT + rb"\[\s*\{\s*\"", ()),
    JsonLines: (_TEXT + rb"\{\s*\"", (".jsonl", ".ndjson")),
    Delimited: (rb"", (".csv", ".tsv", ".txt", ".dat")),
}
# How the formats begin that are known but not read, and what to do about each.
_UNREAD = {
    rb"[XAB]\n\0\0\0[\x02\x03]|RD[XAB][23]\n": "R's own (.rds, .RData). In R, write.csv() it",
    _TEXT + rb"(?i:<(!doctype|html|table|meta|head|\?xml))": "HTML or XML. Open it in a "
    "spreadsheet, and save it as xlsx or CSV",
    rb"%PDF-": "PDF. Copy the table into a spreadsheet",
    rb"SQLite format 3\0": "an SQLite database. Read a table with polars.read_database()",
    rb"\x80[\x02-\x05]": "a Python pickle. Load it, and pass the table",
    rb"\x89HDF\r\n|MATLAB 5\.0|\x93NUMPY": "HDF5, MATLAB's or NumPy's. Load it, and pass the table",
    rb"FEA1\0": "the first Feather. Save it again with a current pandas or R",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "Zstandard, 7-Zip or RAR. Unpack it first",
}


def _natural_order(path: Path) -> list[tuple[int, str]]:
    """part2 comes before part10."""
    return [
        (int(digits or -1), rest)
        for digits, rest in re.findall(r"([0-9]{1,18})|([^0-9]+)", str(path))
    ]


def _in_folder(folder: Path) -> list[Path]:
    endings = ("", *COMPRESSED_SUFFIXES)
    suffixes = tuple(s + ending for _, each in FORMATS.values() for s in each for ending in endings)
    found = [
        path
        for path in folder.rglob("*")
        if path.name.lower().endswith(suffixes)
        and path.is_file()
        and not is_incidental(path.relative_to(folder))
    ]
    if not found:
        raise TimsahError(f"{folder}: the folder holds no data files. Name the files themselves.")
    stems: dict[Path, Path] = {}
    for path in sorted(found):
        bare = path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path
        if (twin := stems.setdefault(bare.with_suffix(""), path)) != path:
            raise TimsahError(
                f"{folder}: {twin.name!r} and {path.name!r} may be one table in two formats. "
                f"Choose one with a pattern, as in {str(folder / ('*' + twin.suffix))!r}."
            )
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


def paths_of(given: PathLike) -> list[Path]:
    """The files that a path, a glob or a folder stands for."""
    path = Path("/dev/stdin" if str(given) == "-" else given).expanduser()
    if str(given) == "-" or (path.exists() and not path.is_dir()):
        return [path]
    return _in_folder(path) if path.is_dir() and str(given) else _matches(path)


def _located(given: PathLike) -> Iterator[Stored]:
    try:
        for path in paths_of(given):
            label = str(given) if path == Path(given).expanduser() else str(path)
            if str(given) == "-":
                yield _spooled(sys.stdin.buffer, "standard input")
            elif path.is_file():
                yield Stored.at(path, label)
            else:
                with path.open("rb") as stream:
                    yield _spooled(stream, label)
    except OSError as error:
        raise TimsahError(f"{str(given)[:200]}: {error.strerror}. Check the path.") from None


def _open(stored: Stored, options: Options) -> File:
    with stored.opened() as (content, _):
        start = content.read(256)
    for signature, advice in _UNREAD.items():
        if re.match(signature, start):
            raise stored.problem(f"its format is not one that can be read: it is {advice}.")
    kind = next(kind for kind, (mark, _) in FORMATS.items() if re.match(mark, start))
    suffix = stored.path.suffix.lower()
    binary = (Parquet, Arrow, Stata, Spss, Sas) + (Workbook,) * (suffix != ".xls")
    if kind is Delimited and start and any(suffix in FORMATS[k][1] for k in binary):
        raise stored.problem(
            f"its content is not what {suffix} promises. Copy it again, or rename it."
        )
    return kind(stored, options)


def _folder_values(file: File, roots: Sequence[Path]) -> dict[str, str | None]:
    """From the unbroken run of folders named `key=value` above a file, and below those given."""
    found: dict[str, str | None] = {}
    for folder in itertools.takewhile(lambda f: f not in roots, Path(file.stored.label).parents):
        key, is_named, value = map(unquote, folder.name.partition("="))
        if not (key and is_named):
            break
        found = {key: None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value} | found
    return found


def _retyped(text: pl.Series) -> pl.Series:
    """As numbers, dates or logicals, if they all are and none then becomes like another."""
    attempts = [text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
    attempts.append(text.str.to_date("%F", strict=False))
    attempts.append(text.replace_strict({"true": True, "false": False}, default=None))
    whole = (a for a in attempts if (a.count(), a.n_unique()) == (text.count(), text.n_unique()))
    return next(whole, text)


def _add_partitions(files: Sequence[Parquet], roots: Sequence[Path]) -> None:
    each = [_folder_values(file, roots) for file in files]
    keys = dict.fromkeys(key for values in each for key in values)
    columns = {
        key: _retyped(pl.Series([v.get(key) for v in each], dtype=pl.String)) for key in keys
    }
    for k, file in enumerate(files):
        file.partition = {key: column[k : k + 1] for key, column in columns.items()}


def open_files(paths: Sequence[PathLike], options: Options) -> list[File]:
    """The files, in order. One that is listed twice is read twice, but opened once."""
    located = [stored for given in paths for stored in _located(given)]
    opened = {stored: _open(stored, options) for stored in dict.fromkeys(located)}
    texts = [file for file in opened.values() if type(file) is Delimited]
    # One guess serves them all, so that a level is spelt alike in each.
    if len(texts) > 1 and (old := [f.head for f in texts[:JUDGED_FILES] if f.assumed_encoding]):
        options = replace(options, legacy=encoding_of(b"\n".join(old)))
        opened |= {file.stored: file.with_options(options) for file in texts}
    roots = [Path(given).expanduser() for given in paths]
    _add_partitions([file for file in opened.values() if isinstance(file, Parquet)], roots)
    return [opened[stored] for stored in located]
