"""Runs compiled kernels with llvmlite alone, which loads in a tenth of Numba's time.

A kernel is kept as two object files: Numba's, and an entry that unpacks its arguments. The entry
takes one 8-byte word for each: a number itself, or the address of an array's Python object.
"""

import contextlib
import ctypes
import functools
import importlib.machinery
import marshal
import os
import struct
from collections.abc import Callable
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from timsah.base import cache

ENTRY = "timsah_entry"
_SETTINGS = ("NUMBA_CPU_", "NUMBA_ENABLE_", "NUMBA_OPT", "NUMBA_LOOP_", "NUMBA_SLP_")
_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)  # which lets other threads run


@functools.cache
def target() -> Any:
    """This kind of processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


@functools.cache
def _processor() -> str:
    """What the code depends on, beside its source. Numba's release shows in its file's time."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
    features = ""
    with contextlib.suppress(RuntimeError):  # some systems do not tell
        features = llvm.get_host_cpu_features().flatten()
    numba = importlib.machinery.PathFinder.find_spec("numba")
    installed = numba and numba.origin and os.path.getmtime(numba.origin)
    host = target().triple, llvm.get_host_cpu_name(), features
    return cache.checksum(llvmlite.__version__, installed, host, settings)


class MachineCode:
    """One kernel, for one kind of arguments."""

    def __init__(self, objects: list[bytes], formats: str) -> None:
        machine = target().create_target_machine(jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        for each in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(each))
        self._engine.finalize_object()
        self._entry = _Entry(self._engine.get_function_address(ENTRY))
        self._pack = struct.Struct(formats).pack

    def __call__(self, words: list[int | float]) -> int:
        """The kernel's whole number, if it gives one."""
        return int(self._entry(self._pack(*words)))


def loaded(
    name: str | None, formats: str, build: Callable[[], list[bytes]] | None
) -> MachineCode | None:
    """From the cache, if it has a name; or else built, if that is allowed.

    `formats` are those of its words, for `struct`.
    """
    entry = name and f"{name}-{_processor()}"
    if entry and (data := cache.read(entry)) is not None:
        return MachineCode(marshal.loads(data), formats)
    if build is None:
        return None
    objects = build()
    if entry:
        cache.write(entry, marshal.dumps(objects))
    return MachineCode(objects, formats)
