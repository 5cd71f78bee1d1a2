"""Runs a kernel in NumPy until the time spent would have paid for loading it, then compiled."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from timsah.base import cache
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


@functools.cache
def _sources() -> str:
    return cache.checksum(
        *(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    )


def _kinds(
    arguments: tuple[Any, ...], words: list[int | float], held: list[Any]
) -> tuple[Any, ...]:
    """What compiling depends on. It also lists the `words` to pass, and what must be `held`."""
    found: list[Any] = []
    for argument in arguments:
        if type(argument) is list:  # so that one kernel serves any number of columns, uncopied
            held.append(argument := np.array([id(column) for column in argument], np.int64))
        if isinstance(argument, np.ndarray):
            found.append((argument.dtype.char, argument.ndim, argument.flags.c_contiguous))
            words.append(id(argument))
        elif type(argument) is tuple:
            found.append(("(", *_kinds(argument, words, held)))
        else:
            found.append(
                "d"
                if isinstance(argument, float)
                else "?"
                if isinstance(argument, bool | np.bool_)
                else "q"
            )
            words.append(argument if isinstance(argument, float) else int(argument))
    return tuple(found)


class Kernel(Generic[Parameters, Result]):
    """A function of arrays and numbers. A list among its arguments is a list of float64 columns."""

    any_loaded = False

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        self.function = function
        self.spent = 0.0
        self.compiled: dict[tuple[Any, ...], Callable[[list[int | float]], Any]] = {}
        self._uncached: set[tuple[Any, ...]] = set()

    def _build(self, kinds: tuple[Any, ...]) -> list[bytes]:
        from timsah.numerics.compiling import compile_kernel

        return compile_kernel(self.function, _unregistered, kinds)

    def _load(self, kinds: tuple[Any, ...], words: list[int | float]) -> None:
        may_build = self.spent >= SECONDS_TO_COMPILE[Kernel.any_loaded]
        if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0" or (
            kinds in self._uncached and not may_build
        ):
            return
        stamp = cache.checksum(_sources(), self.function.__module__, kinds)
        name = f"{self.function.__name__.strip('_')}-{stamp}"
        with _loading:
            if kinds not in self.compiled and (
                may_build or any(n.startswith(name) for n in cache.names())
            ):
                from timsah.numerics.machine_code import loaded

                formats = "".join("d" if isinstance(word, float) else "q" for word in words)
                if code := loaded(
                    name, formats, functools.partial(self._build, kinds) if may_build else None
                ):
                    self.compiled[kinds], Kernel.any_loaded = code, True
            self._uncached.add(kinds)

    def __call__(
        self, seconds: float, /, *arguments: Parameters.args, **named: Parameters.kwargs
    ) -> Result:
        """Run the kernel, given an estimate of how long NumPy would take."""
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
