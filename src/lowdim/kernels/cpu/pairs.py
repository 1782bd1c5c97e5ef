"""The fit's inner loops, over the pairs that it watches. Images are padded to whole lines."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, inlined, kernel
from lowdim.kernels.cpu.simd import lane_sum, line_lanes, load_line, multiply_add, store, zero_like


@inlined
def _squared_distance(y: In, first: int, second: int) -> float:
    width, sums = y.shape[1], zero_like(load_line(y, 0))
    for c in range(0, width, line_lanes(y)):
        difference = load_line(y, first * width + c) - load_line(y, second * width + c)
        sums = multiply_add(difference, difference, sums)
    total: float = lane_sum(sums)
    return total


@kernel
def measure_ratios(y: In, first: In, second: In, weights: In, ratios: Out) -> None:
    for pair in range(len(ratios)):
        ratios[pair] = _squared_distance(y, first[pair], second[pair]) * weights[pair]


@kernel
def measure_strain(
    y: In, first: In, second: In, weights: In, aim: float, strained: Out, strengths: Out
) -> tuple[float, int]:
    """Return the sum of cubed excesses over `aim`, and the number of pairs that have one.

    Those are listed in `strained`, with the strengths of the sum's gradient.
    """
    total, count = 0.0, 0
    for pair in range(len(weights)):
        change = np.float64(_squared_distance(y, first[pair], second[pair]) * weights[pair]) - 1
        excess = float(abs(change) - aim)
        is_strained = not excess <= 0  # NaN too, which spoils the total
        excess = excess if is_strained else 0.0
        total += excess * excess * excess
        strained[np.uintp(count)] = pair
        strengths[np.uintp(count)] = (6 if change > 0 else -6) * excess * excess * weights[pair]
        count += is_strained
    return total, count


@inlined
def _push(y: In, row: int, other: int, strength: float, forces: Out) -> None:
    width = y.shape[1]
    for c in range(0, width, line_lanes(y)):
        difference = load_line(y, row * width + c) - load_line(y, other * width + c)
        at = row * width + c
        store(forces, at, multiply_add(difference, strength, load_line(forces, at)))


@kernel
def add_forces(
    y: In, first: In, second: In, strained: In, strengths: In, owned: In, forces: Out
) -> None:
    """Add each strained pair's difference, times its strength, to its rows that are owned."""
    for at in range(len(strained)):
        a, b = first[strained[at]], second[strained[at]]
        if owned[a]:
            _push(y, a, b, strengths[at], forces)
        if owned[b]:
            _push(y, b, a, strengths[at], forces)
