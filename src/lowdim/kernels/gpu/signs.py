"""Rows times a matrix of signs that exists only in registers.

One Philox call gives a column's signs for 128 rows. A shift and a mask turn a word into two 16-bit
floats, which go straight to the matrix units, so the only memory traffic is the data's.
"""

import triton
import triton.language as tl

BLOCK = 128  # rows of the map per Philox call


@triton.jit
def _in_row_order(tile: tl.tensor) -> tl.tensor:
    """Undo the order of `_signs`, in which each warp needs only one word of a column."""
    words_first = tl.permute(tl.reshape(tile, (2, 4, 16, tile.shape[1])), (1, 0, 2, 3))
    return tl.reshape(words_first, (128, tile.shape[1]))


@triton.jit
def _signs(
    seed: tl.tensor,
    stream: tl.constexpr,
    block: tl.tensor,
    first: tl.tensor,
    columns: tl.constexpr,
    dtype: tl.constexpr,
) -> tl.tensor:
    """The 128 x `columns` tile of signs from column `first` on, in a 16-bit float type.

    Its rows are the low halves of the four words, and then their high halves.
    """
    column = first + tl.arange(0, columns)
    zero = tl.zeros((columns,), tl.uint32)  # wider counters would select the 64-bit generator
    low, high = column.to(tl.uint32), (column >> 32).to(tl.uint32)
    w0, w1, w2, w3 = tl.philox(seed, low, high, zero + tl.cast(block, tl.uint32), zero + stream)
    words = tl.reshape(tl.join(tl.join(w0, w2), tl.join(w1, w3)), (columns // 2, 2, 4))
    # Put 16 rows of two adjacent columns in one word, as a register holds two adjacent columns.
    even, odd = tl.split(tl.permute(words, (2, 0, 1)))
    pairs = tl.join((even & 0xFFFF) | (odd << 16), (even >> 16) | (odd & 0xFFFF0000))
    pairs = tl.broadcast_to(tl.permute(pairs, (2, 0, 1))[:, :, None, :], (2, 4, 16, columns // 2))
    to_sign_bit = (15 - (tl.arange(0, 128) & 15)).to(tl.uint32)[:, None]
    minus_ones: tl.constexpr = 0xBC00BC00 if dtype == tl.float16 else 0xBF80BF80
    pairs = ((tl.reshape(pairs, (128, columns // 2)) << to_sign_bit) & 0x80008000) ^ minus_ones
    halves = tl.join(pairs.to(tl.uint16), (pairs >> 16).to(tl.uint16))
    return tl.reshape(halves, (128, columns)).to(dtype, bitcast=True)


@triton.jit
def _dot(signs: tl.tensor, values: tl.tensor, sums: tl.tensor, widen: tl.constexpr) -> tl.tensor:
    if widen:  # the interpreter's bfloat16 arithmetic is wrong
        return tl.dot(signs.to(tl.float32), values.to(tl.float32), sums, input_precision="ieee")
    else:
        return tl.dot(signs, values, sums)


@triton.jit
def _leading_bits(values: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Split float32 exactly into a bfloat16 and the rest."""
    bits = values.to(tl.uint32, bitcast=True)
    leading = (bits >> 16).to(tl.uint16).to(tl.bfloat16, bitcast=True)
    return leading, values - (bits & 0xFFFF0000).to(tl.float32, bitcast=True)


@triton.jit
def _add_product(
    signs: tl.tensor, values: tl.tensor, sums: tl.tensor, widen: tl.constexpr
) -> tl.tensor:
    if values.dtype == tl.float32:
        # Three bfloat16 hold a float32 whole. The matrix units truncate as they add, so they sum
        # only this step, smallest part first, and the running sum is rounded properly.
        high, rest = _leading_bits(values)
        middle, rest = _leading_bits(rest)
        low, rest = _leading_bits(rest)
        step = _dot(signs, low, tl.zeros_like(sums), widen)
        return sums + _dot(signs, high, _dot(signs, middle, step, widen), widen)
    else:
        return _dot(signs, values, sums, widen)


@triton.jit(do_not_specialize=["seed", "offset", "n"])
def multiply(
    x: tl.tensor,
    out: tl.tensor,
    seed: tl.uint64,
    offset: tl.int64,
    scale: tl.float32,
    n: tl.int64,
    inner: tl.tensor,
    outer: tl.tensor,
    span: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    stream: tl.constexpr,
    adjoint: tl.constexpr,
    points: tl.constexpr,
    columns: tl.constexpr,
    widen: tl.constexpr,
) -> None:
    """Set ``out[s]``, n x outer, to the product with the s-th `span` of the inner columns of `x`.

    A program takes `points` rows of `x`, and tiles of 128 rows by `columns` columns of the map.
    """
    dtype: tl.constexpr = tl.float16 if x.dtype.element_ty == tl.float16 else tl.bfloat16
    across: tl.constexpr = columns if adjoint else 128
    step: tl.constexpr = 128 if adjoint else columns
    # Programs that run together share rows of x, which then come from cache.
    outer_tiles = tl.cdiv(outer, across)
    outer_tile = (tl.program_id(0) % outer_tiles).to(tl.int64)
    point = (tl.program_id(0) // outer_tiles).to(tl.int64) * points + tl.arange(0, points)
    split = tl.program_id(1).to(tl.int64)
    start = split * span
    length = tl.minimum(inner - start, span).to(tl.int32)

    within = tl.arange(0, step)
    source = x + point[None, :] * row_stride + (start + within[:, None]) * column_stride
    sums = tl.zeros((across, points), tl.float32)
    for done in range(0, length, step):
        present = (point[None, :] < n) & (within[:, None] < length - done)
        values = tl.load(source + tl.cast(done, tl.int64) * column_stride, present, 0.0)
        if adjoint:
            first = offset + outer_tile * columns
            signs = _signs(seed, stream, (start + done) // 128, first, columns, dtype)
            signs = tl.trans(_in_row_order(signs))
        else:
            signs = _signs(seed, stream, outer_tile, offset + start + done, columns, dtype)
        sums = _add_product(signs, values, sums, widen)

    if not adjoint:
        sums = _in_row_order(sums)
    output = tl.arange(0, across)
    target = out + (split * n + point[None, :]) * outer + outer_tile * across
    wanted = (point[None, :] < n) & (output[:, None] < outer - outer_tile * across)
    tl.store(target + output[:, None], sums * scale, wanted)
