"""The greedy choice among candidates for new centres."""

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, kernel, reducing


@kernel
def group_pairs(
    centres: In, rows: In, squares: In, ends: Out, grouped_rows: Out, grouped_squares: Out
) -> None:
    """Sort pairs by their centre. `ends` comes as where each group starts."""
    for pair in range(len(centres)):
        at = ends[centres[pair]]
        grouped_rows[at], grouped_squares[at] = rows[pair], squares[pair]
        ends[centres[pair]] = at + 1


@reducing
def _gain(rows: In, squares: In, weights: In, nearest: In) -> float:
    total = 0.0
    for at in range(len(rows)):
        row = np.uintp(rows[at])
        total += weights[row] * max(nearest[row] - squares[at], 0.0)
    return total


@kernel
def choose_greedily(
    candidates: In,
    drawn_at: In,
    gains: Out,
    starts: In,
    rows: In,
    squares: In,
    least_alive: float,
    least_gain: float,
    first: int,
    last: int,
    weights: In,
    nearest: Out,
    labels: Out,
) -> int:
    """Make the most useful candidates centres `first` to `last`. Return how many there are then.

    Each candidate has a run of `rows` that it would win, and was drawn in proportion to its squared
    distance `drawn_at`. The choice stops once those left are worth fewer than `least_alive` new
    draws. `gains` starts infinite; gains only fall, so an old one is a bound.
    """
    for count in range(first, last):
        alive = 0.0
        for candidate in range(len(candidates)):
            alive += nearest[candidates[candidate]] / drawn_at[candidate]
        if count > first and alive < least_alive:
            return count
        best, fresh = int(np.argmax(gains)), -1
        while best != fresh:
            run = slice(starts[best], starts[best + 1])
            gains[best] = _gain(rows[run], squares[run], weights, nearest)
            best, fresh = int(np.argmax(gains)), best
        if gains[best] <= (least_gain if count == first else max(least_gain, 0)):
            return count
        for at in range(starts[best], starts[best + 1]):
            if squares[at] < nearest[rows[at]]:
                nearest[rows[at]], labels[rows[at]] = squares[at], count
        gains[best] = -1
    return last
