"""What every file format offers, and what the user can say about a file."""

import codecs
import contextlib
import gzip
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import polars as pl

from timsah.errors import TimsahError, require_choice, require_count
from timsah.sources.source import Part, Request

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "": " "}


@dataclass(frozen=True)
class Options:
    """The options of `read`. None leaves the choice to the reader."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    names: Sequence[str] | None = None
    dates: str | None = None
    skip: int | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            require_choice("decimal", self.decimal, (".", ","))
        if self.dates is not None:
            require_choice("dates", self.dates, ("dmy", "mdy"))
        require_count("skip", self.skip or 0, 0)
        sep = self.separator
        if sep is not None and (len(sep.encode(errors="ignore")) != 1 or sep in '"\r\n'):
            raise TimsahError(f"sep must be one plain character, 'tab' or 'space', not {sep!r}.")
        if isinstance(self.names, str):
            raise TimsahError("names must be a list with a name for each column.")
        try:
            codecs.encode("", self.encoding or "utf-8").decode()
        except (LookupError, TypeError, AttributeError, ValueError):
            raise TimsahError(
                f"encoding {self.encoding!r} is not known. Try 'utf-8', 'utf-16' or 'cp1252'."
            ) from None

    @property
    def separator(self) -> str | None:
        """`sep` as a character."""
        return None if self.sep is None else _SEPARATOR_NAMES.get(str(self.sep), str(self.sep))


@dataclass(frozen=True)
class Stored:
    """A file as it was when first opened."""

    path: Path
    label: str
    size: int
    modified: int
    keeper: Any = None  # whatever keeps a temporary file in being

    @classmethod
    def at(cls, path: Path, label: str, keeper: Any = None) -> "Stored":
        """As it is now."""
        status = path.stat()
        return cls(path.absolute(), label, status.st_size, status.st_mtime_ns, keeper)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.path, self.label, self.size, self.modified)

    def problem(self, cause: str, line: int | None = None) -> TimsahError:
        """An error that names the file."""
        return TimsahError(f"{self.label}{f', line {line}' if line else ''}: {cause}")

    def require_unchanged(self) -> None:
        """A later pass must see what the first one saw."""
        with self.explaining():
            status = self.path.stat()
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise self.problem("the file has changed since it was first read. Fit the model again.")

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn a failure to read into an error that names the file."""
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise self.problem(
                "the compressed file is cut short or damaged. Copy it again."
            ) from None
        except OSError as error:
            raise self.problem(
                f"{error.strerror or error}. Check its path and permissions."
            ) from None

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[BufferedIOBase, BufferedIOBase]]:
        """Its content, unzipped if need be, and the file itself, whose position shows progress."""
        with self.explaining(), self.path.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw, raw


class File(ABC):
    """One file. A new format is one subclass, and one entry in `formats.py`."""

    def __init__(self, stored: Stored, options: Options) -> None:
        self.stored, self.options = stored, options
        self.siblings: Sequence[File] = ()  # a few of the files that are read with it

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """The columns."""

    @abstractmethod
    def evidence(self, names: Collection[str]) -> dict[str, Counter[str]]:
        """For each of these columns, how many cells look like each kind, out of "filled"."""

    @abstractmethod
    def types(self) -> pl.Schema:
        """The types of all the columns, for writing them out again."""

    @abstractmethod
    def parts(self, request: Request) -> Iterator[tuple[Part, float]]:
        """The rows, each part with the share of the file that has been read."""

    def headed_by(self, wanted: Collection[str]) -> "File":
        """The table whose header has these names, if it starts on another line than was thought."""
        return self

    def alternatives(self) -> dict[str, "File"]:
        """The other tables in the same file, by name."""
        return {}

    def pieces(self, size: int) -> Sequence["File"]:
        """The file as runs of about this many bytes that can be read apart, if it allows that."""
        return [self]
