"""Squared distances and inner products of rows, summed in float64."""

import math

import numpy as np

from lowdim.kernels.cpu.jit import (
    In,
    Out,
    StridedIn,
    exact,
    inlined,
    kernel,
    reducing,
    reducing_kernel,
)
from lowdim.kernels.cpu.simd import line_lanes, prefetch

_HUGE = 2.0**600  # brings any sum of squares that left float64 back into it
_PAIRS_AHEAD = 3
_CANCELLED = 1e-19  # of a length that is known to 1e-30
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


@inlined
def _fetch(x: In, row: int, later_row: int, left: int, ahead: int) -> None:
    """Ask for the piece that is `ahead` of column `left`, in this row or in a later one."""
    d = x.shape[1]
    if left + ahead < d or later_row != row:
        start = left + ahead + (row * d if left + ahead < d else later_row * d - d)
        for c in range(0, min(_PIECE, d - left), line_lanes(x)):
            prefetch(x, start + c)


@exact
def _extreme_norm(values: In, squared: float) -> float:
    scale, total = _HUGE if squared < 1 else 1 / _HUGE, 0.0
    for value in values:
        total += (np.float64(value) * scale) ** 2
    return math.sqrt(total) / scale


@reducing_kernel
def sum_squared_differences(
    x: In, x_scales: StridedIn, y: In, y_scales: StridedIn, first: In, second: In, out: Out
) -> None:
    """Sum over the rows `first` of `x` and `second` of `y`, each times its scale."""
    d = x.shape[1]
    ahead, pairs_ahead = min(d, _AHEAD), 1 + min(_PAIRS_AHEAD, 2 * _PIECE // d)
    for pair in range(len(out)):
        a, b, total = first[pair], second[pair], 0.0
        later = min(pair + pairs_ahead, len(out) - 1)
        for left in range(0, d, _PIECE):  # scattered rows defeat the hardware's own fetching
            _fetch(x, a, first[later], left, ahead)
            _fetch(y, b, second[later], left, ahead)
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


@exact
def _add_twice_as_precisely(total: float, rest: float, term: float) -> tuple[float, float]:
    """Add `term` to ``total + rest``, where `rest` collects what `total` loses to rounding."""
    new = total + term
    taken = new - total
    return new, rest + ((total - (new - taken)) + (term - taken))


@kernel
def measure_precise_lengths(y: StridedIn, scales: StridedIn, rows: In, lengths: Out) -> None:
    """Set the squared lengths of these `rows`, each as the sum of two floats."""
    for c in range(y.shape[1]):  # centres lie by columns
        for row in rows:
            value = y[row, c] * scales[row]
            lengths[row, 0], lengths[row, 1] = _add_twice_as_precisely(
                lengths[row, 0], lengths[row, 1], value * value
            )


@kernel
def sum_squared_differences_mixed(
    indptr: In,
    columns: In,
    values: In,
    y: StridedIn,
    scales: StridedIn,
    lengths: In,
    first: In,
    second: In,
    out: Out,
) -> None:
    """The same between CSR rows and dense ones, in the time of the non-zeros.

    Where the sparse row is zero, the dense one adds its length less its other squares. If even
    twice the precision loses that difference, every column is visited.
    """
    for pair in range(len(out)):
        start, end = indptr[first[pair]], indptr[first[pair] + 1]
        row, scale, total = y[second[pair]], scales[second[pair]], 0.0
        length = elsewhere = lengths[second[pair], 0]
        rest = lengths[second[pair], 1]
        for at in range(start, end):
            value = row[columns[at]] * scale
            total += (values[at] - value) * (values[at] - value)
            elsewhere, rest = _add_twice_as_precisely(elsewhere, rest, -value * value)
        elsewhere += rest
        if total + elsewhere < _CANCELLED * length:
            elsewhere = 0.0
            for c in range(len(row)):
                if start < end and columns[start] == c:
                    start += 1
                else:
                    elsewhere += (row[c] * scale) ** 2
        out[pair] = total + max(elsewhere, 0.0)


@inlined
def centre_row(source: In, scale: float, centre: In, target: Out) -> None:
    for c in range(len(centre)):
        target[c] = np.float64(source[c]) * scale - centre[c]


@kernel
def centre_rows(x: In, left: int, scales: StridedIn, centre: In, out: Out) -> None:
    """Set `out` to ``x * scales - centre`` from column `left` on, computed in float64."""
    for row in range(len(out)):
        centre_row(x[row, left:], scales[row], centre, out[row])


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
