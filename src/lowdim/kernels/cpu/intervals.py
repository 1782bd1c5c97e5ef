"""From rounded inner products to intervals that certainly hold each pair's ratio."""

import math

from lowdim.kernels.cpu.jit import In, Out, kernel

# Lengths arrays are (2, rows): each row's squared length, and its share of a pair's error.


@kernel
def bound_ratios(
    x_gram: Out, x_a: In, x_b: In, y_gram: Out, y_a: In, y_b: In, gain: float, diagonal: bool
) -> None:
    """Overwrite `x_gram` with each ratio's lower end and `y_gram` with its upper end.

    A pair that may be a duplicate gets [0, inf]. On a diagonal tile, non-pairs get NaN.
    """
    x_lengths, x_errors, y_lengths, y_errors = x_b[0], x_b[1], y_b[0], y_b[1]
    for i in range(len(x_gram)):
        lower, upper = x_gram[i], y_gram[i]
        x_length, x_error, y_length, y_error = x_a[0, i], x_a[1, i], y_a[0, i], y_a[1, i]
        for j in range(len(lower)):
            before, before_error = x_length + x_lengths[j] - 2 * lower[j], x_error + x_errors[j]
            after, after_error = y_length + y_lengths[j] - 2 * upper[j], y_error + y_errors[j]
            least = max(after - after_error, 0.0) / (before + before_error) * gain
            most = (after + after_error) / (before - before_error) * gain
            distinct = before > before_error
            lower[j], upper[j] = least if distinct else 0.0, most if distinct else math.inf
        if diagonal:
            for j in range(i + 1):
                lower[j] = upper[j] = math.nan


@kernel
def mark_unsettled(
    lower: In, upper: In, low: float, high: float, least: float, most: float, unsettled: Out
) -> int:
    """Mark the pairs that straddle an edge of [low, high], or reach past `least` or `most`.

    Return how many of the others lie outside [low, high].
    """
    violations = 0
    for i in range(len(lower)):
        a, b = lower[i], upper[i]
        outside = (b < low) | (a > high)
        straddles = ((a < low) | (b > high)) & ~outside
        mark = straddles | (a < least) | (b > most) | (b == math.inf)
        unsettled[i] = mark
        violations += outside & ~mark
    return violations
