"""Vectors with a lane for each row of a panel, which LLVM spreads over several registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lowdim.kernels.cpu.processor import has_avx512, has_vnni
from lowdim.kernels.cpu.simd import (
    INT32,
    REGISTER_BYTES,
    Vector,
    address_of,
    fold_lanes,
    loader,
    shuffle,
    splat,
)

# Four of AVX-512's 32 registers or two of AVX2's 16, so that six such vectors of sums fit.
PANEL = 64 if has_avx512() else 16
_REGISTER_LANES = REGISTER_BYTES // 4

load_lanes = loader(lambda itemsize: PANEL)
load_words = loader(lambda itemsize: PANEL * 4 // itemsize)  # four bytes of each row


@intrinsic
def in_every_lane(_: Any, scalar: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return splat(builder, arguments[0], PANEL)

    return Vector(scalar, PANEL)(scalar), emit


@intrinsic
def converted(_: Any, vector: Any, array: Any) -> Any:
    """`vector` in the dtype of `array`, a float that is no narrower."""
    kind = Vector(array.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convert = builder.fpext if isinstance(vector.dtype, types.Float) else builder.sitofp
        value = arguments[0]
        return value if vector == kind else convert(value, context.get_value_type(kind))

    return kind(vector, array), emit


@intrinsic
def as_int32(_: Any, vector: Any) -> Any:
    """The nearest integers to float32 lanes below 2**22."""
    kind = Vector(types.int32, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,), integers = arguments, context.get_value_type(kind)
        shift = value.type(1.5 * 2**23)  # floats of this size are whole, and count in their bits
        shifted = builder.bitcast(builder.fadd(value, shift), integers)
        return builder.sub(shifted, builder.bitcast(shift, integers))

    return kind(vector), emit


@intrinsic
def store_narrowed(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Store integers that fit the narrower dtype of `array`."""
    kind = Vector(array.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        narrow = builder.trunc(arguments[2], context.get_value_type(kind))
        builder.store(narrow, address_of(context, builder, signature, arguments, kind), 1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def lane_max(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", a, b), b, a)

        return fold_lanes(builder, arguments[0], larger)

    return vector.dtype(vector), emit


@intrinsic
def lanes_at_most(_: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which ``left <= right``, the first lane lowest. NaN gives none."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *arguments), ir.IntType(left.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(left, left), emit


@intrinsic
def if_below(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``then if left < right else otherwise``, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return then(left, left, then, then), emit


@intrinsic
def root_above(_: Any, vector: Any) -> Any:
    """From 1 to 1.07 times the square root of finite lanes that are not negative.

    Halving the bits draws the root's tangents at the powers of four, which lie above it.
    """
    bits = vector.dtype.bitwidth
    half_of_one = 0x1FC00000 if bits == 32 else 0x1FF8000000000000

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(bits), vector.lanes)
        halved = builder.lshr(builder.bitcast(arguments[0], integers), integers(1))
        return builder.bitcast(builder.add(halved, integers(half_of_one + 1)), arguments[0].type)

    return vector(vector), emit


def _add_with_vnni(builder: Any, instruction: str, sums: Any, words: Any, word: Any) -> Any:
    register = ir.VectorType(INT32, _REGISTER_LANES)
    name = f"llvm.x86.avx512.{instruction}.{8 * REGISTER_BYTES}"
    # LLVM 22 gave these narrower element types, and rewrites calls that have the older ones.
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(register, [register] * 3), name
    )
    words, factor = builder.bitcast(words, sums.type), splat(builder, word, _REGISTER_LANES)
    parts = []
    for start in range(0, PANEL, _REGISTER_LANES):
        lanes = list(range(start, start + _REGISTER_LANES))
        own = [shuffle(builder, vector, vector, lanes) for vector in (sums, words)]
        parts.append(builder.call(function, [*own, factor]))
    while len(parts) > 1:
        lanes = list(range(2 * parts[0].type.count))
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, low, high, lanes) for low, high in pairs]
    return parts[0]


def _add_portably(builder: Any, sums: Any, words: Any, word: Any) -> Any:
    """For int16, LLVM turns this into `pmaddwd`."""
    count = words.type.count
    wide, per_word = ir.VectorType(INT32, count), count // PANEL
    extend = builder.zext if per_word == 4 else builder.sext
    factors = builder.bitcast(splat(builder, word, PANEL), words.type)
    products = builder.mul(extend(words, wide), builder.sext(factors, wide))
    total, *others = (
        shuffle(builder, products, products, list(range(start, count, per_word)))
        for start in range(per_word)
    )
    for other in others:
        total = builder.add(total, other)
    return builder.add(sums, total)


@intrinsic
def add_products(_: Any, sums: Any, words: Any, word: Any) -> Any:
    """Add to each lane its word's inner product with `word`, modulo 2**32.

    A word is two int16, or four bytes: unsigned in `words`, and signed in `word`. It may also be
    one float.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(word, types.Float):
            factors = splat(builder, arguments[2], sums.lanes)
            products = builder.fmul(arguments[1], factors, flags=["contract"])
            return builder.fadd(products, arguments[0], flags=["contract"])
        if not has_vnni():
            return _add_portably(builder, *arguments)
        instruction = "vpdpbusd" if words.dtype == types.uint8 else "vpdpwssd"
        return _add_with_vnni(builder, instruction, *arguments)

    return sums(sums, words, word), emit
