"""The fit's inner loops: finding the pairs that need attention, and pushing on them."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, kernel, reducing_kernel

LEAST_DISTANCE = 1e-37  # its weight is still a float32


@kernel
def mark_strained(
    gram: In, first: In, second: In, weights: In, near: float, rounding: float, marks: Out
) -> int:
    """Mark the pairs whose ratio may be further than `near` from 1, and count them.

    `first` and `second` are squared lengths; `weights` is 1 / original distance, 0 for non-pairs.
    """
    real, count = gram.dtype.type, 0
    limit, share, one = real(near), real(rounding), real(1)
    for i in range(len(gram)):
        products, own, marked, length = gram[i], weights[i], marks[i], first[i]
        for j in range(len(own)):
            lengths, weight = length + second[j], own[j]
            error = abs((lengths - products[j] - products[j]) * weight - one)
            marked[j] = mark = (error + share * lengths * weight > limit) & (weight > 0)
            count += mark
    return count


@reducing_kernel
def measure_ratios(y: In, first: In, second: In, weights: In, ratios: Out) -> None:
    for pair in range(len(ratios)):
        a, b, total = y[first[pair]], y[second[pair]], y.dtype.type(0)
        for c in range(len(a)):
            total += (a[c] - b[c]) * (a[c] - b[c])
        ratios[pair] = total * weights[pair]


@kernel
def add_forces(y: In, first: In, second: In, strengths: In, gradient: Out) -> None:
    """Add each pair's difference, times its strength, to one row, and take it from the other."""
    for pair in range(len(strengths)):
        if strengths[pair] != 0:
            a, b, strength = y[first[pair]], y[second[pair]], y.dtype.type(strengths[pair])
            push, pull = gradient[first[pair]], gradient[second[pair]]
            for c in range(len(a)):
                force = strength * (a[c] - b[c])
                push[c] += force
                pull[c] -= force


@reducing_kernel
def measure_strain(ratios: In, weights: In, aim: float, strengths: Out) -> float:
    """Return the sum of cubed excesses over `aim`, and set the strengths of its gradient."""
    total = 0.0
    for pair in range(len(ratios)):
        excess = max(abs(ratios[pair] - 1) - aim, 0.0)
        total += excess**3
        strengths[pair] = (6 if ratios[pair] > 1 else -6) * excess**2 * weights[pair]
    return total


@kernel
def fill_weights(gram: In, first: In, second: In, accuracy: float, scale: float, out: Out) -> None:
    """Set `out` to 1 over each scaled squared distance, or to -1 where rounding leaves it unsure.

    `first` and `second` hold squared lengths, and then each row's share of a distance's error.
    """
    lengths, errors = second[0], second[1]
    for i in range(len(gram)):
        products, own, length, error = gram[i], out[i], first[0, i], first[1, i]
        for j in range(len(own)):
            distance = length + lengths[j] - 2 * products[j]
            weight = np.float32(1) / np.float32(max(distance * scale, LEAST_DISTANCE))
            own[j] = weight if distance * accuracy > error + errors[j] else np.float32(-1)
