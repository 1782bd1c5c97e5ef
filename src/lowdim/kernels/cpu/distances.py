"""Squared distances and inner products of rows, summed in float64."""

import math

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, exact, kernel, reducing, reducing_kernel
from lowdim.kernels.cpu.simd import line_lanes, prefetch

_HUGE = 2.0**600  # brings any sum of squares that left float64 back into it
_PAIRS_AHEAD = 3
_PIECE, _AHEAD = 256, 4096  # values: longer bursts of fetches stall the core


@reducing
def _squared_difference(a: In, a_scale: float, b: In, b_scale: float) -> float:
    total = 0.0
    for c in range(len(a)):
        difference = np.float64(a[c]) * a_scale - np.float64(b[c]) * b_scale
        total += difference * difference
    return total


@reducing
def _squared_length(values: In) -> float:
    total = 0.0
    for c in range(len(values)):
        total += np.float64(values[c]) * np.float64(values[c])
    return total


@exact
def _extreme_norm(values: In, squared: float) -> float:
    scale, total = _HUGE if squared < 1 else 1 / _HUGE, 0.0
    for value in values:
        total += (np.float64(value) * scale) ** 2
    return math.sqrt(total) / scale


@reducing_kernel
def sum_squared_differences(x: In, first: In, second: In, out: Out) -> None:
    d = x.shape[1]
    for pair in range(len(out)):
        later = min(pair + _PAIRS_AHEAD, len(out) - 1)
        for c in range(0, min(d, _PIECE), line_lanes(x)):  # the hardware fetches the rest
            prefetch(x, first[later] * d + c)
            prefetch(x, second[later] * d + c)
        out[pair] = _squared_difference(x[first[pair]], 1.0, x[second[pair]], 1.0)


@reducing_kernel
def sum_scaled_differences(
    x: In, x_scales: In, y: In, y_scales: In, first: In, second: In, out: Out
) -> None:
    """The same between rows of `x` and of `y`, each times its scale."""
    d, ahead = y.shape[1], min(y.shape[1], _AHEAD)
    for pair in range(len(out)):
        a, b, total = first[pair], second[pair], 0.0
        following = second[min(pair + 1, len(out) - 1)]
        for left in range(0, d, _PIECE):  # scattered rows defeat the hardware's own fetching
            later = left + ahead + (b * d if left + ahead < d else following * d - d)
            for c in range(0, min(_PIECE, d - left), line_lanes(y)):
                prefetch(y, later + c)
            u, v = x[a, left : left + _PIECE], y[b, left : left + _PIECE]
            if x_scales[a] == y_scales[b] == 1:  # the usual case compiles without its products
                total += _squared_difference(u, 1.0, v, 1.0)
            else:
                total += _squared_difference(u, x_scales[a], v, y_scales[b])
        out[pair] = total


@kernel
def sum_squared_differences_sparse(
    x_indptr: In,
    x_columns: In,
    x_values: In,
    y_indptr: In,
    y_columns: In,
    y_values: In,
    first: In,
    second: In,
    out: Out,
) -> None:
    """The same for sorted CSR rows in float64, by merging them."""
    for pair in range(len(out)):
        a, a_end = x_indptr[first[pair]], x_indptr[first[pair] + 1]
        b, b_end = y_indptr[second[pair]], y_indptr[second[pair] + 1]
        total = 0.0
        while a < a_end or b < b_end:
            take_a = a < a_end and (b == b_end or x_columns[a] <= y_columns[b])
            take_b = b < b_end and (a == a_end or y_columns[b] <= x_columns[a])
            difference = (x_values[a] if take_a else 0.0) - (y_values[b] if take_b else 0.0)
            total += difference * difference
            a, b = a + take_a, b + take_b
        out[pair] = total


@kernel
def centre_rows(x: In, left: int, scales: In, centre: In, out: Out) -> None:
    """Set `out` to ``x * scales - centre`` from column `left` on, computed in float64."""
    for row in range(len(out)):
        source, scale, target = x[row, left:], scales[row], out[row]
        for c in range(len(centre)):
            target[c] = np.float64(source[c]) * scale - centre[c]


@reducing_kernel
def add_squared_lengths(x: In, totals: Out) -> None:
    for row in range(len(x)):
        totals[row] += _squared_length(x[row])


@reducing_kernel
def measure_norms(values: In, starts: In, out: Out) -> None:
    """The norms of the runs of `values` between `starts`, even if their squares leave float64."""
    for row in range(len(out)):
        own = values[starts[row] : starts[row + 1]]
        total = _squared_length(own)
        out[row] = math.sqrt(total) if 1e-250 < total < 1e300 else _extreme_norm(own, total)
