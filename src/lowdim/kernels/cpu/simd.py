"""Vectors as Numba values. The IR is generic, so LLVM picks AVX2, AVX-512 or NEON.

Positions count elements from the start of an array's data, whatever its shape. They are checked
only under ``NUMBA_BOUNDSCHECK=1``, so callers validate shapes before a kernel sees them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.datamodel.models import PrimitiveModel
from numba.extending import intrinsic, overload, register_model

from lowdim.kernels.cpu.processor import has_avx512

LINE_BYTES = 64
REGISTER_BYTES = 64 if has_avx512() else 32
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def _check_bounds(context: Any, builder: Any, array: Any, at: Any, kind: Vector) -> None:
    """Raise IndexError unless the vector lies between the array's first and last element."""
    shape, strides = (cgutils.unpack_tuple(builder, part) for part in (array.shape, array.strides))
    end = array.itemsize
    for length, stride in zip(shape, strides, strict=True):
        end = builder.add(end, builder.mul(builder.sub(length, length.type(1)), stride))
    reach = builder.mul(builder.add(at, at.type(kind.lanes)), array.itemsize)
    outside = builder.or_(
        builder.icmp_signed("<", at, at.type(0)), builder.icmp_signed(">", reach, end)
    )
    with cgutils.if_unlikely(builder, outside):
        context.call_conv.return_user_exc(builder, IndexError, ("vector is out of bounds",))


def address_of(context: Any, builder: Any, signature: Any, arguments: Any, kind: Vector) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if config.BOUNDSCHECK:
        _check_bounds(context, builder, array, arguments[1], kind)
    element = builder.gep(array.data, [arguments[1]])
    return builder.bitcast(element, context.get_value_type(kind).as_pointer())


def _line_lanes(itemsize: int) -> int:
    return LINE_BYTES // itemsize


def _wide_lanes(itemsize: int) -> int:
    """A *wide* vector has eight lanes, or sixteen where one register holds them."""
    return max(8, REGISTER_BYTES // itemsize)


def loader(count_lanes: Callable[[int], int]) -> Any:
    @intrinsic
    def load(_: Any, array: Any, at: Any) -> Any:
        kind = Vector(array.dtype, count_lanes(array.dtype.bitwidth // 8))

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = address_of(context, builder, signature, arguments, kind)
            return builder.load(address, align=1, typ=context.get_value_type(kind))

        return kind(array, types.intp), emit

    return load


def _counter(count_lanes: Callable[[int], int]) -> Any:
    @intrinsic
    def count(_: Any, array: Any) -> Any:
        """The lanes of a vector from `array`, as a constant that LLVM can fold."""
        lanes = count_lanes(getattr(array.dtype, "bitwidth", 8) // 8)  # booleans name none
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes)

    return count


load8 = loader(lambda itemsize: 8)
load32 = loader(lambda itemsize: 32)
load_line, line_lanes = loader(_line_lanes), _counter(_line_lanes)
load_wide, wide_lanes = loader(_wide_lanes), _counter(_wide_lanes)


@intrinsic
def widened(_: Any, low: Any, high: Any) -> Any:
    """A wide vector from two of eight lanes. Where it has only eight, `high` is optimised away."""
    kind = Vector(low.dtype, _wide_lanes(low.dtype.bitwidth // 8))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return shuffle(builder, arguments[0], arguments[1], list(range(kind.lanes)))

    return kind(low, low), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address_of(context, builder, signature, arguments, vector), 1)

    return (types.void(array, types.intp, vector), emit) if vector.dtype == array.dtype else None


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for a line to be brought into L2. A hint, so it is harmless out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, INT32(0), INT32(2), INT32(1)])

    return types.void(array, types.intp), emit


@intrinsic
def zero_like(_: Any, vector: Any) -> Any:
    return vector(vector), lambda context, *_: context.get_value_type(vector)(None)


def _define_arithmetic(python_operator: Any, for_floats: str, for_integers: str) -> None:
    """Give ``vector op vector`` and ``vector op scalar`` their lane-wise meaning."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first, second = arguments
            if not isinstance(right, Vector):
                second = splat(builder, second, left.lanes)
            instruction = for_floats if isinstance(left.dtype, types.Float) else for_integers
            return getattr(builder, instruction)(first, second)

        return left(left, left if isinstance(right, Vector) else left.dtype), emit

    def implementation(left: Any, right: Any) -> Any:
        return operation(left, right)

    @overload(python_operator)
    def _(left: Any, right: Any) -> Any:
        return implementation if isinstance(left, Vector) else None


_define_arithmetic(operator.add, "fadd", "add")
_define_arithmetic(operator.sub, "fsub", "sub")
_define_arithmetic(operator.mul, "fmul", "mul")
_define_arithmetic(operator.xor, "", "xor")
_define_arithmetic(operator.rshift, "", "lshr")


@intrinsic
def multiply_add(_: Any, vector: Any, factor: Any, addend: Any) -> Any:
    """``vector * factor + addend``, fused where the processor can. `factor` may be a scalar."""
    is_scalar = not isinstance(factor, Vector)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = splat(builder, arguments[1], vector.lanes) if is_scalar else arguments[1]
        product = builder.fmul(arguments[0], factors, flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return vector(vector, vector.dtype if is_scalar else vector, vector), emit


@intrinsic
def as_float64(_: Any, vector: Any) -> Any:
    kind = Vector(types.float64, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        return value if vector == kind else builder.fpext(value, context.get_value_type(kind))

    return kind(vector), emit


@intrinsic
def lane_bits(_: Any, vector: Any) -> Any:
    """The bits of each float64 lane, as uint64."""
    kind = Vector(types.uint64, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(kind))

    return kind(vector), emit


def fold_lanes(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine the lanes by halves, down to one scalar."""
    lanes = vector.type.count
    while lanes > 1:
        lanes //= 2
        halves = (list(range(start, start + lanes)) for start in (0, lanes))
        vector = combine(*(shuffle(builder, vector, vector, half) for half in halves))
    return builder.extract_element(vector, INT32(0))


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        add = builder.fadd if isinstance(vector.dtype, types.Float) else builder.add
        return fold_lanes(builder, arguments[0], add)

    return vector.dtype(vector), emit


@intrinsic
def lanes_below(_: Any, vector: Any, limit: Any) -> Any:
    """A bit for each lane that is below `limit`, the first lane lowest. NaN is not below."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        below = builder.fcmp_ordered("<", arguments[0], splat(builder, arguments[1], vector.lanes))
        return builder.zext(builder.bitcast(below, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.int64(vector, vector.dtype), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that has one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@intrinsic
def load_transposed(_: Any, array: Any, at: Any, stride: Any) -> Any:
    """Read eight vectors of eight, `stride` elements apart, and return the block's columns."""
    kind = Vector(array.dtype, 8)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, at, stride = arguments
        rows = []
        for row in range(8):
            start = builder.add(at, builder.mul(stride, stride.type(row)))
            address = address_of(context, builder, signature, (source, start), kind)
            rows.append(builder.load(address, align=1, typ=context.get_value_type(kind)))
        for size in (1, 2, 4):  # swap the off-diagonal blocks of each size
            upper = [8 + lane - size if lane & size else lane for lane in range(8)]
            lower = [8 + lane if lane & size else lane + size for lane in range(8)]
            rows = [
                shuffle(builder, rows[i & ~size], rows[i | size], lower if i & size else upper)
                for i in range(8)
            ]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(kind, 8)(array, types.intp, types.intp), emit


@intrinsic
def butterfly_lanes(_: Any, vector: Any) -> Any:
    """The Walsh-Hadamard transform of one vector's lanes."""
    lanes = range(vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        for step in (1 << level for level in range(lanes[-1].bit_length())):
            signs = value.type([-1.0 if lane & step else 1.0 for lane in lanes])
            partners = shuffle(builder, value, value, [lane ^ step for lane in lanes])
            signed = builder.fmul(value, signs, flags=["contract"])
            value = builder.fadd(signed, partners, flags=["contract"])
        return value

    return vector(vector), emit


@intrinsic
def spread_bits(_: Any, word: Any) -> Any:
    """The 32 bits of a word as 32 bytes of 0 or 1, lowest bit first."""
    kind = Vector(types.uint8, 32)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(1), 32))
        return builder.zext(bits, context.get_value_type(kind))

    return kind(types.uint32), emit


@intrinsic
def pick(_: Any, choices: Any, codes: Any, shift: Any) -> Any:
    """Lane i is ``choices[codes[i] >> shift & 3]``, from eight float32 that repeat four.

    AVX only: the permutation that generic IR compiles to runs at half the speed.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, wide = arguments[0], ir.VectorType(INT32, 8)
        indices = builder.lshr(builder.bitcast(arguments[1], wide), splat(builder, arguments[2], 8))
        kind, name = (
            ir.FunctionType(table.type, [table.type, wide]),
            "llvm.x86.avx.vpermilvar.ps.256",
        )
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, name), [table, indices]
        )

    return choices(choices, codes, types.int32), emit


def _reinterpreter(source: Any, target: Any) -> Any:
    @intrinsic
    def reinterpret(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), emit

    return reinterpret


float_bits = _reinterpreter(types.float64, types.int64)
float_from_bits = _reinterpreter(types.int64, types.float64)
