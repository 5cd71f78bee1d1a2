"""Writes a file whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from timsah.base.errors import TimsahError, listing

PathLike: TypeAlias = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """A path that the user gave."""
    if not isinstance(path, str | os.PathLike):
        raise TimsahError(f"A file's path must be text, not {type(path).__name__}.")
    return Path(path).expanduser()


def format_of(path: PathLike, formats: Collection[str]) -> str:
    """The format that a file's name asks for."""
    suffix = as_path(path).suffix.lower().removeprefix(".")
    if suffix not in formats:
        raise TimsahError(f"The name {str(path)!r} must end in one of {listing(formats)}.")
    return suffix


def refuse_to_overwrite(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """An output must not replace an input, under any of its names."""
    target = as_path(path)
    if target.exists() and any(os.path.exists(i) and target.samefile(i) for i in inputs):
        raise TimsahError(
            f"{str(path)!r} is an input, so it is not overwritten. Choose another name."
        )


def _unwritable(path: PathLike, error: OSError) -> TimsahError:
    return TimsahError(
        f"{str(path)!r} could not be written: {error.strerror or error}. "
        "Check the folder, its permissions and its free space."
    )


@contextlib.contextmanager
def one_at_a_time(path: PathLike) -> Iterator[None]:
    """Wait for any other process that is reading this file in order to replace it."""
    import filelock

    target = as_path(path).resolve()
    lock = filelock.SoftFileLock(target.with_name(f".{target.name[:100]}.lock"))
    with contextlib.ExitStack() as stack:
        try:
            if target.is_file():
                stack.enter_context(lock)
        except OSError as error:
            raise _unwritable(path, error) from None
        yield


@contextlib.contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is complete."""
    refuse_to_overwrite(path, inputs)
    given = as_path(path)
    target = given.resolve()
    draft = target.parent / f".{target.name[:100]}.{os.urandom(4).hex()}.part"
    try:
        if given.exists() and not given.is_file():  # a pipe or a device cannot be replaced
            with given.open("wb") as stream:
                yield stream
            return
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
