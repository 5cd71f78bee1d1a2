"""Runs a kernel in NumPy until the time spent would have paid for loading Numba, then compiled."""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from timsah.base.locks import fork_safe_lock

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

SECONDS_TO_LOAD_NUMBA = 0.4
SECONDS_TO_LOAD_KERNEL = 0.005

_unregistered: list[Callable[..., Any]] = []
_compiling = fork_safe_lock()


def helper(function: Function) -> Function:
    """Let kernels call this function."""
    _unregistered.append(function)
    return function


class Kernel(Generic[Parameters, Result]):
    """A function of arrays and numbers. A list among its arguments is a list of float64 columns."""

    numba_loaded = False

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        self.function = function
        self.spent = 0.0
        self.compiled: Callable[..., Result] | None = None

    def __call__(
        self, seconds: float, /, *arguments: Parameters.args, **named: Parameters.kwargs
    ) -> Result:
        """Run the kernel, given an estimate of how long NumPy would take."""
        self.spent += seconds
        price = SECONDS_TO_LOAD_KERNEL if Kernel.numba_loaded else SECONDS_TO_LOAD_NUMBA
        if self.spent < price:
            with np.errstate(all="ignore"):
                return self.function(*arguments, **named)
        from timsah.numerics import native

        if native.IS_DISABLED:
            with np.errstate(all="ignore"):
                return self.function(*arguments, **named)
        plain = [native.addresses(a) if type(a) is list else a for a in arguments]
        if self.compiled is None:
            with _compiling:
                if self.compiled is None:
                    self.compiled = native.compile_kernel(self.function, _unregistered, plain)
                    Kernel.numba_loaded = True
        return self.compiled(*plain)
