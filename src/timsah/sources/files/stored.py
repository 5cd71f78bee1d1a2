"""A file's bytes, unpacked where they are compressed."""

import bz2
import contextlib
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timsah.base.errors import TimsahError, listing

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_COMPRESSIONS = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY&SY": bz2, rb"\xfd7zXZ\0": lzma}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def is_incidental(path: Path) -> bool:
    """Whether a file in a folder or an archive is there for some program, or for the reader."""
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return hidden or path.stem.lower() in ("readme", "license", "licence")


@dataclass(frozen=True)
class Stored:
    """A file as it was when first opened."""

    path: Path
    label: str
    size: int
    modified: int
    keeper: Any = None  # whatever keeps a temporary file in being
    touched: int = 0  # when its contents or attributes last changed; no program can set this

    @classmethod
    def at(cls, path: Path, label: str, keeper: Any = None) -> "Stored":
        """As it is now."""
        status = path.stat()
        return cls(
            path.absolute(), label, status.st_size, status.st_mtime_ns, keeper, status.st_ctime_ns
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.path, self.label, self.size, self.modified)

    def problem(
        self, cause: str, line: int | None = None, kind: type[TimsahError] = TimsahError
    ) -> TimsahError:
        """An error that names the file."""
        return kind(f"{self.label}{f', line {line}' if line else ''}: {cause}")

    def require_unchanged(self) -> None:
        """A later pass must see what the first one saw."""
        with self.explaining():
            status = self.path.stat()
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise self.problem("the file has changed since it was first read. Fit the model again.")

    def is_untouched(self) -> bool:
        """Stricter than `require_unchanged`, which lets a change of permissions pass."""
        with self.explaining():
            return self.path.stat().st_ctime_ns == self.touched

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn a failure to read into an error that names the file."""
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if isinstance(error, OSError) and error.errno:
                raise self.problem(f"{error.strerror}. Check its path and permissions.") from None
            raise self.problem("the file is cut short or damaged. Copy it again.") from None

    def _member(self, archive: zipfile.ZipFile) -> Any:
        """The one table in a zip file."""
        tables = [n for n in archive.namelist() if n[-1] != "/" and not is_incidental(Path(n))]
        if len(tables) != 1:
            held = listing(tables, 5) or "no table"
            raise self.problem(f"the archive holds {held}. Unzip it, and name the files to read.")
        try:
            return archive.open(tables[0])
        except RuntimeError:  # a password, or a rare method
            raise self.problem("the archive is locked or of a rare kind. Unzip it first.") from None

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[Any, Any]]:
        """Its content, and the file itself, whose position shows progress."""
        with self.explaining(), self.path.open("rb") as raw:
            start, content = raw.peek(16), raw
            for signature, method in _COMPRESSIONS.items():
                if re.match(signature, start):
                    content = method.open(raw)
            if start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(raw):
                archive = zipfile.ZipFile(raw)
                if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
                    content = self._member(archive)
            if content is raw:
                raw.seek(0)
            yield content, raw

    def seekable(self) -> Path | bytes:
        """For formats that are not read from start to end: the path, or the content unpacked."""
        with self.opened() as (content, raw):
            return self.path if content is raw else bytes(content.read())
