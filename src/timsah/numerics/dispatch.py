"""Runs a kernel in NumPy until the time spent would have paid for loading it, then compiled."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from timsah.base import cache
from timsah.base.errors import warn
from timsah.base.locks import fork_safe_lock

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# What a kernel must have spent: as the first of its process, and once another is compiled.
SECONDS_TO_LOAD = 0.025, 0.0005
SECONDS_TO_COMPILE = 0.4, 0.01

_unregistered: list[Callable[..., Any]] = []
_loading = fork_safe_lock()


def helper(function: Function) -> Function:
    """Let kernels call this function."""
    _unregistered.append(function)
    return function


def _files() -> list[tuple[str, int, int]]:
    """Where kernels are written, with each file's size and time."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return [(str(path), (found := path.stat()).st_size, found.st_mtime_ns) for path in paths]


_AT_IMPORT = _files()


@functools.cache
def _sources() -> str | None:
    """None if the files may not be the code that is running, as after an upgrade."""
    stamp = cache.checksum(*(Path(name).read_bytes() for name, _, _ in _files()))
    return stamp if _AT_IMPORT and _files() == _AT_IMPORT else None


def _kinds(
    arguments: tuple[Any, ...], words: list[int | float], held: list[Any]
) -> tuple[Any, ...]:
    """What compiling depends on. It also lists the `words` to pass, and what must be `held`."""
    found: list[Any] = []
    for argument in arguments:
        if type(argument) is list:  # so that one kernel serves any number of columns, uncopied
            held.append(argument := np.array([id(column) for column in argument], np.int64))
        if isinstance(argument, np.ndarray):
            found.append((argument.dtype.str, argument.ndim, argument.flags.c_contiguous))
            words.append(id(argument))
        elif type(argument) is tuple:
            found.append(("(", *_kinds(argument, words, held)))
        elif isinstance(argument, float | np.floating):
            found.append("d")
            words.append(float(argument))
        else:
            found.append("?" if isinstance(argument, bool | np.bool_) else "q")
            words.append(int(argument))
    return tuple(found)


class Kernel(Generic[Parameters, Result]):
    """A function of arrays and numbers. A list among its arguments is a list of float64 columns."""

    any_loaded = False

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        self.function = function
        self.spent = 0.0
        self.compiled: dict[tuple[Any, ...], Callable[[list[int | float]], Any]] = {}
        self._sought: set[tuple[Any, ...]] = set()  # in the cache
        self._has_failed = False

    def _build(self, kinds: tuple[Any, ...]) -> list[bytes]:
        from timsah.numerics.compiling import compile_kernel

        return compile_kernel(self.function, _unregistered, kinds)

    def _load(self, kinds: tuple[Any, ...], words: list[int | float]) -> None:
        may_build = self.spent >= SECONDS_TO_COMPILE[Kernel.any_loaded]
        if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0" or self._has_failed:
            return
        if kinds in self._sought and not may_build:
            return
        name = None
        if sources := _sources():
            stamp = cache.checksum(sources, self.function.__module__, kinds)
            name = f"{self.function.__name__.strip('_')}-{stamp}"
        with _loading:
            self._sought.add(kinds)
            is_cached = name is not None and any(n.startswith(name) for n in cache.names())
            if kinds in self.compiled or not (may_build or is_cached):
                return
            formats = "".join("d" if isinstance(word, float) else "q" for word in words)
            build = functools.partial(self._build, kinds) if may_build else None
            try:
                from timsah.numerics.machine_code import loaded

                code = loaded(name, formats, build)
            except (ImportError, OSError) as error:
                self._has_failed = True
                warn(f"Large fits will be slow, since Numba cannot be used: {error}")
                return
            if code:
                self.compiled[kinds], Kernel.any_loaded = code, True

    def __call__(
        self, seconds: float, /, *arguments: Parameters.args, **named: Parameters.kwargs
    ) -> Result:
        """Run the kernel, given an estimate of how long NumPy would take."""
        assert not named
        self.spent += seconds
        if self.spent >= SECONDS_TO_LOAD[Kernel.any_loaded]:
            words: list[int | float] = []
            held: list[Any] = []
            if (kinds := _kinds(arguments, words, held)) not in self.compiled:
                self._load(kinds, words)
            if code := self.compiled.get(kinds):
                result: Result = code(words)
                return result
        with np.errstate(all="ignore"):
            return self.function(*arguments, **named)
