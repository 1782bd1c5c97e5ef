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
    exact,
    inlined,
    kernel,
    reducing_kernel,
)
from lowdim.kernels.cpu.philox import philox
from lowdim.kernels.cpu.simd import float_bits, line_lanes, prefetch

KEYS = 8
# The sums after the keys. Squares that would leave float64 are scaled, and kept apart.
SQUARES, HUGE_SQUARES, TINY_SQUARES, HASH_LOW, HASH_HIGH, TERMS, SUMS = range(KEYS, KEYS + 7)
_RESCALE = 2.0**600
_STREAM = 1 << 31  # of Philox; no family of maps has it
_WEIGHT_STEP = math.sqrt(12) / 2**16
_ROWS_AHEAD = 4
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
def _spread(value: float) -> Any:
    """A value's bits, with the high ones also moved down to where a product keeps them."""
    bits = _U64(float_bits(value)) if value != 0 else _U64(0)  # -0.0 is 0.0
    bits ^= bits >> _U64(32)
    return bits ^ bits >> _U64(20)


@exact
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
def draw_weights(first_column: int, weights: Out, multipliers: Out) -> None:
    for c in range(len(multipliers)):
        w0, w1, w2, w3 = _words(first_column + c)
        weights[0, c], weights[1, c] = _weights(w0)
        weights[2, c], weights[3, c] = _weights(w1)
        weights[4, c], weights[5, c] = _weights(w2)
        weights[6, c], weights[7, c] = _weights(w3)
        multipliers[c] = _multiplier(w0, w1)


@reducing_kernel
def add_dense(x: In, left: int, weights: In, multipliers: In, out: Out) -> None:
    """Add the sums of as many columns, from `left` on, as there are multipliers."""
    width = len(multipliers)
    for row in range(len(x)):
        values, sums = x[row, left : left + width], out[row]
        for c in range(0, width, line_lanes(x)):
            prefetch(x, (row + _ROWS_AHEAD) * x.shape[1] + left + c)
        k0 = k1 = k2 = k3 = k4 = k5 = k6 = k7 = squares = 0.0
        total = _U64(0)
        for c in range(width):
            value = np.float64(values[c])
            k0, k1 = k0 + value * weights[0, c], k1 + value * weights[1, c]
            k2, k3 = k2 + value * weights[2, c], k3 + value * weights[3, c]
            k4, k5 = k4 + value * weights[4, c], k5 + value * weights[5, c]
            k6, k7 = k6 + value * weights[6, c], k7 + value * weights[7, c]
            squares += value * value
            total += _spread(value) * multipliers[c]
        for at, key in enumerate((k0, k1, k2, k3, k4, k5, k6, k7)):
            sums[at] += key
        _add_squares(values, squares, sums)
        _add_hash(total, sums)
        sums[TERMS] += width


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
            total += _spread(value) * _multiplier(words[0], words[1])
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
