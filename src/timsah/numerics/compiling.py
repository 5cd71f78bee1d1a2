"""Compiles a kernel with Numba, to the object files that `machine_code` runs."""

# mypy: allow-untyped-calls

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import register_jitable

from timsah.base.progress import is_watched
from timsah.numerics import native
from timsah.numerics.machine_code import ENTRY, target

_WORD = ir.IntType(64)
_SCALARS = {"d": types.float64, "q": types.int64, "?": types.boolean}


def _type_of(kind: Any) -> Any:
    if isinstance(kind, str):
        return _SCALARS[kind]
    if kind[0] == "(":
        return types.BaseTuple.from_types([_type_of(part) for part in kind[1:]])
    return types.Array(numba.from_dtype(np.dtype(kind[0])), kind[1], "C" if kind[2] else "A")


def _array(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    def field(offset: int) -> Any:
        return native.word_at(builder, address, offset)

    view = context.make_array(kind)(context, builder)
    size = kind.dtype.bitwidth // 8 if kind.dtype != types.boolean else 1
    shape, strides = (
        [native.word_at(builder, field(table), 8 * axis) for axis in range(kind.ndim)]
        for table in (native.ARRAY_SHAPE, native.ARRAY_STRIDES)
    )
    data = builder.inttoptr(field(native.ARRAY_DATA), view.data.type)
    context.populate_array(
        view, data=data, shape=shape, strides=strides, itemsize=_WORD(size), meminfo=None
    )
    return view._getvalue()


def _unpacked(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(
            builder, kind, [_unpacked(context, builder, part, words) for part in kind]
        )
    if isinstance(kind, types.Array):
        return _array(context, builder, kind, next(words))
    convert = builder.trunc if kind == types.boolean else builder.bitcast
    return convert(next(words), context.get_value_type(kind))


def _entry(result: Any) -> bytes:
    context, signature = result.target_context, result.signature
    module = context.create_module(ENTRY)
    entry = ir.Function(module, ir.FunctionType(_WORD, [_WORD]), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    words = (native.word_at(builder, entry.args[0], offset) for offset in range(0, sys.maxsize, 8))
    arguments = [_unpacked(context, builder, kind, words) for kind in signature.args]
    kernel = context.declare_function(module, result.fndesc)
    _, value = context.call_conv.call_function(
        builder, kernel, signature.return_type, signature.args, arguments
    )
    gives_number = signature.return_type != types.none
    builder.ret(
        context.cast(builder, value, signature.return_type, types.int64)
        if gives_number
        else _WORD(0)
    )
    return bytes(
        target().create_target_machine(jit=True).emit_object(llvm.parse_assembly(str(module)))
    )


@functools.cache
def _explain_pause() -> None:
    if is_watched():
        print("timsah: compiling for this processor, once (a few seconds)", file=sys.stderr)


def compile_kernel(
    function: Callable[..., Any], helpers: list[Callable[..., Any]], kinds: tuple[Any, ...]
) -> list[bytes]:
    """For arguments of these kinds. Registers and empties `helpers`."""
    _explain_pause()
    while helpers:
        register_jitable(**native.INNER)(helpers.pop())
    kernel: Any = numba.njit(**native.INNER | {"forceinline": False})(function)
    kernel.compile(signature := tuple(map(_type_of, kinds)))
    result = kernel.overloads[signature]
    needed = [
        f.name
        for f in llvm.parse_assembly(kernel.inspect_llvm(signature)).functions
        if f.is_declaration
    ]
    if any(name.startswith(("numba", "NRT", "Py")) for name in needed):
        raise ImportError(f"{function.__name__} would need Numba's own runtime")
    return [result.library.serialize_using_object_code()[2][0], _entry(result)]
