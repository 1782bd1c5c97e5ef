"""One pass over rows for their keys, lengths and hashes.

A row's results are sums over its columns, so blocks of columns add up, and zeros add nothing. The
weights are uniform with variance 1: their tails are lighter than a Gaussian's, one Philox call
gives a column's eight, and unlike signs they do not tie on one-hot rows.
"""

import math
from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import (
    In,
    Out,
    StridedIn,
    StridedOut,
    inlined,
    kernel,
)
from lowdim.kernels.cpu.philox import draw_block, philox
from lowdim.kernels.cpu.simd import (
    as_float64,
    float_bits,
    lane_bits,
    lane_sum,
    load8,
    multiply_add,
    prefetch,
    zero_like,
)

KEYS = LANES = 8
# The sums after the keys. Squares that would leave float64 are scaled, and kept apart.
SQUARES, HUGE_SQUARES, TINY_SQUARES, HASH_LOW, HASH_HIGH, TERMS, SUMS = range(KEYS, KEYS + 7)
_RESCALE = 2.0**600
_STREAM = 1 << 31  # of Philox; no family of maps has it
_WEIGHT_STEP = math.sqrt(12) / 2**16
_TILE_ROWS, _TILE_COLUMNS = 8, 384
_U64 = np.uint64


@inlined
def _words(column: int) -> Any:
    return philox(_U64(column), _U64(column) >> _U64(32), _U64(0), _U64(_STREAM), 0)


@inlined
def _weights(word: Any) -> tuple[float, float]:
    low, high = np.int64(word) & 0xFFFF, np.int64(word) >> 16
    return (low - 32767.5) * _WEIGHT_STEP, (high - 32767.5) * _WEIGHT_STEP


@inlined
def _multiplier(first: Any, second: Any) -> Any:
    return _U64(first) << _U64(32) | _U64(second) | _U64(1)


@inlined
def _spread(bits: Any) -> Any:
    """Move a value's high bits also down, to where a product keeps them. Takes vectors too."""
    bits = bits ^ bits >> _U64(32)
    return bits ^ bits >> _U64(20)


@inlined
def _add_squares(values: In, squares: float, sums: Out) -> None:
    if 1e-250 < squares < 1e290:
        sums[SQUARES] += squares
        return
    scale, total = _RESCALE if squares < 1 else 1 / _RESCALE, 0.0
    for value in values:
        total += (np.float64(value) * scale) ** 2
    sums[TINY_SQUARES if squares < 1 else HUGE_SQUARES] += total


@inlined
def _add_hash(total: Any, sums: Out) -> None:
    """In halves, which float64 adds exactly."""
    sums[HASH_LOW] += np.int64(total & _U64(0xFFFFFFFF))
    sums[HASH_HIGH] += np.int64(total >> _U64(32))


@kernel
def draw_weights(columns: In, words: Out, weights: Out, multipliers: Out) -> None:
    """Fill `weights`, of shape (steps, KEYS, LANES), and `multipliers`, for whole steps."""
    draw_block(0, _STREAM, 0, columns, words)
    for step in range(len(columns) // LANES):
        for at in range(4):
            low, high = weights[step, 2 * at], weights[step, 2 * at + 1]
            for lane in range(LANES):
                low[lane], high[lane] = _weights(words[at, step * LANES + lane])
    for c in range(len(columns)):
        multipliers[c] = _multiplier(words[0, c], words[1, c])


@inlined
def _add_run(
    values: In, first: int, ahead: int, weights: In, multipliers: In, tail: Out, sums: Out
) -> None:
    """Add the sums of `values`, which are a row's columns from `first` on."""
    k0 = k1 = k2 = k3 = k4 = k5 = k6 = k7 = squares = zero_like(load8(sums, 0))
    total, rest = zero_like(load8(multipliers, 0)), len(values) % LANES
    for lane in range(rest):
        tail[lane] = values[len(values) - rest + lane]
    for c in range(0, len(values), LANES):
        prefetch(values, c + ahead)
        value = as_float64(load8(values, c)) if c + LANES <= len(values) else load8(tail, 0)
        value, at = value + 0.0, (first + c) * KEYS  # -0.0 becomes 0.0
        k0 = multiply_add(value, load8(weights, at), k0)
        k1 = multiply_add(value, load8(weights, at + LANES), k1)
        k2 = multiply_add(value, load8(weights, at + 2 * LANES), k2)
        k3 = multiply_add(value, load8(weights, at + 3 * LANES), k3)
        k4 = multiply_add(value, load8(weights, at + 4 * LANES), k4)
        k5 = multiply_add(value, load8(weights, at + 5 * LANES), k5)
        k6 = multiply_add(value, load8(weights, at + 6 * LANES), k6)
        k7 = multiply_add(value, load8(weights, at + 7 * LANES), k7)
        squares = multiply_add(value, value, squares)
        total = total + _spread(lane_bits(value)) * load8(multipliers, first + c)
    for key, lanes in enumerate((k0, k1, k2, k3, k4, k5, k6, k7)):
        sums[key] += lane_sum(lanes)
    if lane_sum(total) != 0 or lane_sum(squares) != 0:  # zeros would pass for tiny values
        _add_hash(lane_sum(total), sums)
        _add_squares(values, lane_sum(squares), sums)


@kernel
def add_dense(
    x: In, left: int, width: int, weights: In, multipliers: In, tail: Out, out: Out
) -> None:
    """Add the sums of `width` columns from `left` on. `tail` is a vector of zeros.

    A few rows take each run of columns in turn, while its weights are in L1.
    """
    for top in range(0, len(x), _TILE_ROWS):
        for first in range(0, width, _TILE_COLUMNS):
            stop = min(first + _TILE_COLUMNS, width)
            for row in range(top, min(top + _TILE_ROWS, len(x))):
                values, sums = x[row, left + first : left + stop], out[row]
                _add_run(values, first, _TILE_ROWS * x.shape[1], weights, multipliers, tail, sums)
                sums[TERMS] += len(values)


@kernel
def add_sparse(indptr: In, columns: In, values: In, left: int, out: Out) -> None:
    for row in range(len(out)):
        sums, squares, total = out[row], 0.0, _U64(0)
        for at in range(indptr[row], indptr[row + 1]):
            value, words = np.float64(values[at]), _words(left + columns[at])
            for word in range(4):
                first, second = _weights(words[word])
                sums[2 * word] += value * first
                sums[2 * word + 1] += value * second
            squares += value * value
            total += _spread(_U64(float_bits(value + 0.0))) * _multiplier(words[0], words[1])
        _add_squares(values[indptr[row] : indptr[row + 1]], squares, sums)
        _add_hash(total, sums)
        sums[TERMS] += indptr[row + 1] - indptr[row]


@kernel
def finish(
    sums: StridedIn, least: float, keys: StridedOut, hashes: StridedOut
) -> tuple[float, float]:
    """Write each row's keys over its length, then the length's logarithm, and its hash.

    No length is taken as less than `least`. Returns the largest length, or NaN if any key is not
    finite, and the most terms.
    """
    longest, terms, poison = 0.0, 0.0, 0.0
    for row in range(len(sums)):
        own = sums[row]
        length = math.sqrt(own[SQUARES])
        if own[HUGE_SQUARES] != 0 or own[TINY_SQUARES] != 0 or length < 1e9 * least:
            length = math.hypot(length, math.sqrt(own[HUGE_SQUARES]) * _RESCALE)
            length = math.hypot(length, math.sqrt(own[TINY_SQUARES]) / _RESCALE)
            length = math.hypot(length, least)
        per_length = 1 / length
        for at in range(KEYS):
            keys[row, at] = own[at] * per_length
            poison += own[at] * 0
        keys[row, KEYS] = math.log(length)
        hashes[row] = _U64(own[HASH_LOW]) + (_U64(own[HASH_HIGH]) << _U64(32))
        longest, terms = max(longest, length), max(terms, own[TERMS])
    return longest + poison, terms
