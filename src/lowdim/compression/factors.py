"""The bytes before a row's codes: its centre, its length, and each run's length and angle.

docs/codes.md defines them. Each stands for a bracket, and intervals allow for all of it.
"""

from typing import NamedTuple

import numpy as np

from lowdim.compression.allocation import RUN_BYTES, Run
from lowdim.rows.points import Array

MOST_CENTRES = 1 << 10
_ZERO_ROW = (1 << 14) - 1  # in place of a length, under cosine
_COSINE_STEPS = 32_767
# Times a run's usual tangent: the upper ends of its brackets.
_TANGENTS = np.array(
    [0.35, 0.55, 0.7, 0.8, 0.87, 0.93, 0.98, 1.03, 1.08, 1.15, 1.25, 1.45, 1.9, 3, 8, 1e4]
)


class _Brackets:
    """Brackets that are even in the logarithm between knots. The first runs from 0 and means 0."""

    def __init__(self, knots: dict[int, int]) -> None:
        ends = np.exp2(np.interp(np.arange(max(knots) + 1), list(knots), list(knots.values())))
        starts = np.concatenate([[0], ends[:-1]])
        self.ends, self.middles = ends, np.sqrt(starts) * np.sqrt(ends)
        self.errors = ends - self.middles

    def numbers(self, values: Array) -> Array:
        return np.minimum(self.ends.searchsorted(values), len(self.ends) - 1)


_LENGTHS = _Brackets({0: -400, 200: -40, 1400: -4, 14_900: 4, 16_100: 40, _ZERO_ROW - 1: 482})
_SHARES = _Brackets({0: -14, 600: -4, 3700: 3, 4095: 40})
LEAST_SHARE = float(_SHARES.ends[0])


def factor_bytes(metric: str, runs: int) -> int:
    return 3 + 2 * (metric == "inner_product") + RUN_BYTES * runs


def _usual_tangents(runs: tuple[Run, ...]) -> Array:
    return np.sqrt([run.squared_tangent for run in runs])


class Factors(NamedTuple):
    """What the bytes stand for. The last four have a column for each run."""

    labels: Array
    is_zero: Array
    lengths: Array  # of the residual
    length_errors: Array
    cosines: Array  # of the residual with its centre; only under inner product
    run_lengths: Array  # of the decoded run
    run_length_errors: Array
    tangents: Array  # upper bounds

    @classmethod
    def read(cls, data: Array, metric: str, runs: tuple[Run, ...]) -> "Factors":
        head = np.pad(data[:, :3], [(0, 0), (0, 1)]).view("<u4")[:, 0]
        words = np.ascontiguousarray(data[:, 3 : factor_bytes(metric, len(runs))]).view("<u2")
        cosines = np.zeros(len(data))
        if metric == "inner_product":
            cosines, words = words[:, 0] / _COSINE_STEPS - 1, words[:, 1:]
        is_zero = head >> 10 == _ZERO_ROW
        numbers, shares = np.where(is_zero, 0, head >> 10), words & 4095
        lengths = _LENGTHS.middles[numbers]
        return cls(
            (head & MOST_CENTRES - 1).astype(np.int64),
            is_zero,
            lengths,
            _LENGTHS.errors[numbers],
            cosines,
            _SHARES.middles[shares] * lengths[:, None],
            _SHARES.errors[shares] * lengths[:, None],
            _TANGENTS[words >> 12] * _usual_tangents(runs),
        )

    @property
    def cosine_error(self) -> float:
        return 0.5 / _COSINE_STEPS

    def noises(self, runs: tuple[Run, ...]) -> Array:
        """For each run, a bound on the scale of its error in a product with a unit vector."""
        sines = self.tangents / np.sqrt(1 + np.square(self.tangents))
        freedom = np.array([run.width - 1 for run in runs])
        return np.asarray((self.run_lengths + self.run_length_errors) * sines / np.sqrt(freedom))


class Measured(NamedTuple):
    """The same before rounding."""

    labels: Array
    is_zero: Array
    lengths: Array
    cosines: Array | None
    run_lengths: Array
    tangents: Array

    def write(self, runs: tuple[Run, ...], out: Array) -> None:
        numbers = _LENGTHS.numbers(self.lengths)
        stored = _LENGTHS.middles[numbers][:, None]
        shares = np.divide(
            self.run_lengths, stored, np.zeros_like(self.run_lengths), where=stored > 0
        )
        angles = _TANGENTS.searchsorted(self.tangents / _usual_tangents(runs))
        words = _SHARES.numbers(shares) | np.minimum(angles, len(_TANGENTS) - 1) << 12
        if self.cosines is not None:
            words = np.column_stack(
                [np.rint((self.cosines.clip(-1, 1) + 1) * _COSINE_STEPS), words]
            )
        head = (self.labels | np.where(self.is_zero, _ZERO_ROW, numbers) << 10).astype("<u4")
        out[:, :3] = head[:, None].view(np.uint8)[:, :3]
        out[:, 3 : 3 + 2 * words.shape[1]] = words.astype("<u2", "C").view(np.uint8)
