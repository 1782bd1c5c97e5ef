"""Standard normal entries by Box-Muller.

The logarithm, sine and cosine are series, accurate to float64 rounding on their reduced ranges.
Unlike calls to the maths library they vectorise, which makes the draw several times faster.
"""

import math
from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, Seed, inlined, kernel
from lowdim.kernels.cpu.philox import COLUMNS_AT_ONCE, draw_block
from lowdim.kernels.cpu.simd import float_bits, float_from_bits

ROWS_PER_BLOCK = 4


_ATANH = tuple(1 / (2 * i + 1) for i in reversed(range(10)))
_SINE = tuple((-1) ** i / math.factorial(2 * i + 1) for i in reversed(range(8)))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LN2 = math.log(2)


@inlined
def _series(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for i in range(len(coefficients)):
        total = total * x + coefficients[i]
    return total


@inlined
def _radius(word: Any) -> float:
    """Return sqrt(-2 ln u) for u = (word + 1/2) / 2**32."""
    bits = float_bits((word + 0.5) * 2.0**-32)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = float_from_bits(bits - (exponent << 52))  # within a factor sqrt(2) of 1
    s = (mantissa - 1) / (mantissa + 1)
    return math.sqrt(-2 * (np.int32(exponent) * _LN2 + 2 * s * _series(_ATANH, s * s)))


@inlined
def _direction(word: Any) -> tuple[float, float]:
    """Return the cosine and sine of 2 pi (word + 1/2) / 2**32."""
    turns = (word + 0.5) * 2.0**-32
    quarter = (turns - 0.5) * (math.pi / 2)  # of the angle less half a turn; doubled twice below
    sine = quarter * _series(_SINE, quarter * quarter)
    half_sine, half_cosine = 2 * sine * math.sqrt(1 - sine * sine), 1 - 2 * sine * sine
    return 2 * half_sine * half_sine - 1, -2 * half_sine * half_cosine


@kernel
def fill_normals(
    seed: Seed, stream: int, first_block: int, columns: In, words: Out, out: Out
) -> None:
    """Fill `out`, whose rows are whole blocks."""
    for block in range(len(out) // ROWS_PER_BLOCK):
        for left in range(0, len(columns), COLUMNS_AT_ONCE):
            some = columns[left : left + COLUMNS_AT_ONCE]
            draw_block(seed, stream, first_block + block, some, words)
            for pair in range(0, ROWS_PER_BLOCK, 2):
                row = block * ROWS_PER_BLOCK + pair
                radii, angles = words[pair], words[pair + 1]
                upper, lower = out[row, left:], out[row + 1, left:]
                for i in range(len(some)):
                    radius, (cosine, sine) = _radius(radii[i]), _direction(angles[i])
                    upper[i], lower[i] = radius * cosine, radius * sine
