"""Runs compiled kernels with llvmlite alone, which loads in a tenth of Numba's time.

A kernel is kept as two object files: Numba's, and an entry that unpacks its arguments. The entry
takes one 8-byte word for each: a number itself, or the address of an array's Python object.
"""

import ctypes
import functools
import marshal
import os
import struct
from collections.abc import Callable
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from timsah.base import cache

ENTRY = "timsah_entry"
_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX", "NUMBA_BOUNDSCHECK")
_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)  # which lets other threads run


@functools.cache
def target() -> Any:
    """This kind of processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


@functools.cache
def _processor() -> str:
    features, settings = llvm.get_host_cpu_features().flatten(), map(os.environ.get, _SETTINGS)
    return cache.checksum(
        llvmlite.__version__, target().triple, llvm.get_host_cpu_name(), features, *settings
    )


class MachineCode:
    """One kernel, for one kind of arguments."""

    def __init__(self, objects: list[bytes], words: str) -> None:
        machine = target().create_target_machine(jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        for each in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(each))
        self._engine.finalize_object()
        self._entry = _Entry(self._engine.get_function_address(ENTRY))
        self._pack = struct.Struct(words).pack

    def __call__(self, words: list[int | float]) -> int:
        """The kernel's whole number, if it gives one."""
        return int(self._entry(self._pack(*words)))


def loaded(name: str, words: str, build: Callable[[], list[bytes]] | None) -> MachineCode | None:
    """From the cache; or else built, if that is allowed. `words` has their `struct` formats."""
    if (data := cache.read(name := f"{name}-{_processor()}")) is not None:
        return MachineCode(marshal.loads(data), words)
    if build is None:
        return None
    cache.write(name, marshal.dumps(objects := build()))
    return MachineCode(objects, words)
