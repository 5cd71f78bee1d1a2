"""Files that only save time. They hold code, so nobody but their user may be able to write them."""

import contextlib
import os
import zlib
from pathlib import Path

from timsah.base.errors import TimsahError
from timsah.base.writing import replacing

MOST_ENTRIES = 500  # a release on one processor needs about a tenth of these


def checksum(*parts: object) -> str:
    """A short name for some text or bytes."""
    data = b"".join(part if isinstance(part, bytes) else repr(part).encode() for part in parts)
    return f"{zlib.crc32(data):08x}"


def _folder() -> Path:
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    user = f"-{os.getuid()}" if hasattr(os, "getuid") else ""
    folder = Path(base or os.path.expanduser("~/.cache"), f"timsah{user}")
    if not folder.is_absolute():  # there is no home
        raise FileNotFoundError(folder)
    return folder


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "getuid") or (
        status.st_uid == os.getuid() and not status.st_mode & 0o022
    )


def names() -> list[str]:
    """Of all the entries."""
    try:
        return os.listdir(_folder())
    except OSError:
        return []


def read(name: str) -> bytes | None:
    """An entry, unless it is absent or damaged, or someone else could have written it."""
    with contextlib.suppress(OSError), (_folder() / name).open("rb") as file:
        if _is_private(os.fstat(file.fileno())):
            stamp, data = file.read(8), file.read()
            return data if stamp == checksum(name, data).encode() else None
    return None


def write(name: str, data: bytes) -> None:
    """Where there is no room or no permission, the next run does the work again.

    The oldest entries make way, so that those of past releases do not pile up.
    """
    with contextlib.suppress(OSError, TimsahError):
        (folder := _folder()).mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            with replacing(folder / name) as file:
                os.chmod(file.name, 0o600)
                file.write(checksum(name, data).encode() + data)
            by_age = sorted(folder.iterdir(), key=os.path.getmtime)
            for old in by_age[:-MOST_ENTRIES]:
                old.unlink()
