"""The primitives as machine instructions."""

# Numba compares each stub's signature with its body's, so neither can carry annotations.
# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-subclassing-any

import operator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, overload, register_model

from timsah.numerics import primitives
from timsah.numerics.double_double import add

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = "" if config.CPU_NAME else codegen.get_host_cpu_features()
LANES = 8 if "+avx512f" in _FEATURES else 4
_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, LANES)

# Kernels never allocate, so they need no reference counts; those would stop vectorisation.
INNER: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "forceinline": True}
INNER |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Where NumPy's C interface has these in an array's Python object.
ARRAY_DATA, ARRAY_SHAPE, ARRAY_STRIDES = (object.__basicsize__ + k for k in (0, 16, 24))


class _Lanes(types.Type):
    """A vector register of doubles."""


_LANES = _Lanes("timsah_lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, _VECTOR)


def _instruction(primitive):
    """Give a primitive its compiled meaning: `typer(*types)` returns its type and an emitter."""

    def register(typer):
        @numba.extending.type_callable(primitive)
        def _type(context):
            def result(a, b=None, c=None, d=None):
                found = typer(*(kind for kind in (a, b, c, d) if kind is not None))
                return found and found[0]

            return result

        @numba.extending.lower_builtin(primitive, types.VarArg(types.Any))
        def _lower(context, builder, signature, arguments):
            return typer(*signature.args)[1](context, builder, *arguments)

    return register


def _call(builder, name, result, *arguments):
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@_instruction(primitives.fma)
def _fma(a, b, c):
    name = f"llvm.fma.v{LANES}f64" if a == _LANES else "llvm.fma.f64"
    return a, lambda _, builder, *terms: _call(builder, name, terms[0].type, *terms)


@_instruction(primitives.plus)
def _plus(total, term):
    return types.float64, lambda _, builder, a, b: builder.fadd(a, b, flags=("reassoc",))


@_instruction(primitives.where)
def _where(condition, then, otherwise):
    return types.unliteral(then), lambda _, builder, *arguments: builder.select(*arguments)


@_instruction(primitives.binade)
def _binade(value):
    def emit(_, builder, number):
        exponent = builder.and_(builder.bitcast(number, _INT64), _INT64(0x7FF0000000000000))
        return builder.bitcast(exponent, _DOUBLE)

    return types.float64, emit


@_instruction(primitives.spread)
def _spread(value):
    def emit(_, builder, number):
        lanes = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, number, _INT32(lane))
        return lanes

    return _LANES, emit


@_instruction(primitives.across)
def _across(lanes):
    def emit(_, builder, vector):
        terms = [builder.extract_element(vector, _INT32(lane)) for lane in range(LANES)]
        while len(terms) > 1:
            half = len(terms) // 2
            terms = [builder.fadd(a, b) for a, b in zip(terms[:half], terms[half:], strict=True)]
        return terms[0]

    return types.float64, emit


def _strip(block, context, builder, array, *position):
    view = context.make_array(block)(context, builder, array)
    address = cgutils.get_item_pointer(context, builder, block, view, position)
    return builder.bitcast(address, _VECTOR.as_pointer())


@_instruction(primitives.load)
def _load(block, row, strip):
    def emit(context, builder, *place):
        return builder.load(_strip(block, context, builder, *place), align=8)

    return _LANES, emit


@_instruction(primitives.load_down)
def _load_down(block, strip, column):
    def emit(context, builder, array, first, across):
        lanes = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            address = _strip(
                block, context, builder, array, builder.add(first, _INT64(lane)), across
            )
            number = builder.load(builder.bitcast(address, _DOUBLE.as_pointer()))
            lanes = builder.insert_element(lanes, number, _INT32(lane))
        return lanes

    return _LANES, emit


@_instruction(primitives.store)
def _store(block, row, strip, lanes):
    def emit(context, builder, *arguments):
        builder.store(arguments[-1], _strip(block, context, builder, *arguments[:-1]), align=8)
        return context.get_dummy_value()

    return types.none, emit


@_instruction(primitives.matching)
def _matching(text, word, character):
    def emit(context, builder, array, place, wanted):
        kind, size = ir.VectorType(wanted.type, primitives.WORD_BITS), primitives.WORD_BITS
        address = _strip(text, context, builder, array, builder.mul(place, _INT64(size)))
        first = builder.insert_element(kind(ir.Undefined), wanted, _INT32(0))
        every = builder.shuffle_vector(first, first, ir.VectorType(_INT32, size)(None))
        found = builder.load(builder.bitcast(address, kind.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("==", found, every), _INT64)

    return types.uint64, emit


def _lanewise(operation, opcode):
    @numba.extending.type_callable(operation)
    def _type(context):
        return lambda a, b: _LANES if a == b == _LANES else None

    @numba.extending.lower_builtin(operation, _Lanes, _Lanes)
    def _lower(context, builder, signature, arguments):
        return getattr(builder, opcode)(*arguments)


_lanewise(operator.add, "fadd")
_lanewise(operator.sub, "fsub")
_lanewise(operator.mul, "fmul")


@numba.extending.type_callable(operator.neg)
def _negation(context):
    return lambda lanes: _LANES if lanes == _LANES else None


@numba.extending.lower_builtin(operator.neg, _Lanes)
def _negate(context, builder, signature, arguments):
    return builder.fneg(*arguments)


@overload(primitives.add_to, jit_options=INNER)
def _add_to(block, row, strip, lanes):
    def add_to(block, row, strip, lanes):
        primitives.store(block, row, strip, primitives.load(block, row, strip) + lanes)

    return add_to


@overload(primitives.accumulate, jit_options=INNER)
def _accumulate(pair, row, strip, hi, lo):
    def to_strip(pair, row, strip, hi, lo):
        old_hi, old_lo = primitives.load(pair[0], row, strip), primitives.load(pair[1], row, strip)
        new_hi, new_lo = add(old_hi, old_lo, hi, lo)
        primitives.store(pair[0], row, strip, new_hi)
        primitives.store(pair[1], row, strip, new_lo)

    def to_column(pair, row, strip, hi, lo):
        at = row, strip
        pair[0][at], pair[1][at] = add(pair[0][at], pair[1][at], hi, lo)

    return to_strip if hi == _LANES else to_column


def word_at(builder: Any, address: Any, offset: int) -> Any:
    """The 8 bytes at an offset from an address."""
    return builder.load(builder.inttoptr(builder.add(address, _INT64(offset)), _INT64.as_pointer()))


@intrinsic
def _place(_, column):
    """Of a column, given its Python object's address: its own, and its stride."""

    def emit(context, builder, signature, arguments):
        data, strides = (word_at(builder, arguments[0], k) for k in (ARRAY_DATA, ARRAY_STRIDES))
        return cgutils.pack_array(builder, [data, word_at(builder, strides, 0)])

    return types.UniTuple(types.int64, 2)(types.int64), emit


@intrinsic
def _read(_, address, offset):
    def emit(context, builder, signature, arguments):
        start = builder.inttoptr(arguments[0], _DOUBLE.as_pointer())
        return builder.load(builder.gep(start, [arguments[1]]), align=1)

    return types.float64(types.int64, types.int64), emit


@intrinsic
def _touch(_, address):
    def emit(context, builder, signature, arguments):
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT32(0), _INT32(2), _INT32(1))

    return types.none(types.int64), emit


def _counting(primitive, step):
    """Make `primitive(count)` a range. Lowered in place, it compiles faster than an overload."""

    @_instruction(primitive)
    def _range(count):
        def emit(context, builder, stop):
            bounds = [_INT64(0), stop, _INT64(step)]
            return cgutils.make_anonymous_struct(builder, bounds)

        return types.range_state64_type, emit


_counting(primitives.each, 1)
_counting(primitives.strips, LANES)
_counting(primitives.turns, 2 * LANES)


@_instruction(primitives.halves)
def _halves(turn):
    def emit(context, builder, first):
        return cgutils.pack_array(builder, [first, builder.add(first, _INT64(LANES))])

    return types.UniTuple(types.int64, 2), emit


@overload(primitives.fetch, jit_options=INNER)
def _fetch(columns, column, start, count, scale, out):
    def fetch(columns, column, start, count, scale, out):
        address, stride = _place(columns[column])
        address += start * stride
        squares = 0.0
        if stride == 8:
            for row in range(count):
                out[row] = value = _read(address, row) * scale
                squares = primitives.plus(squares, value * value)
        else:
            for row in range(count):
                out[row] = value = _read(address + row * stride, 0) * scale
                squares = primitives.plus(squares, value * value)
        return squares

    return fetch


@overload(primitives.gather, jit_options=INNER)
def _gather(columns, column, rows, scale, out):
    def gather(columns, column, rows, scale, out):
        (address, stride), squares = _place(columns[column]), 0.0
        for k in range(len(rows)):
            out[k] = _read(address + rows[k] * stride, 0)
        for k in range(len(rows)):
            out[k] = value = out[k] * scale
            squares = primitives.plus(squares, value * value)
        return squares

    return gather


@overload(primitives.prefetch, jit_options=INNER)
def _prefetch(columns, column, start, turn, halvings):
    def prefetch(columns, column, start, turn, halvings):
        address, stride = _place(columns[column])
        _touch(address + (start + (turn >> halvings)) * stride)

    return prefetch
