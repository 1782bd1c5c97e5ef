"""A length read off a sketch, with the interval that the map's bound proves for it."""

import functools
import math
from typing import Any

from lowdim.bounds.bound import Problem
from lowdim.maps.families import BOUNDS
from lowdim.maps.spec import Spec


class Estimate(float):
    """A float. With probability `confidence` over the seed, the truth is from `low` to `high`."""

    low: float
    high: float
    confidence: float

    def __new__(cls, value: float, low: float, high: float, confidence: float) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.low, estimate.high, estimate.confidence = low, high, confidence
        return estimate

    def __getnewargs__(self) -> Any:
        return float(self), self.low, self.high, self.confidence

    def __repr__(self) -> str:
        interval = f"{self.low:.6g} to {self.high:.6g}"
        return f"{float(self):.6g} ({interval} with {100 * self.confidence:.10g}% confidence)"

    __str__ = float.__repr__


@functools.lru_cache(256)
def _eps(spec: Spec, failure: float) -> float:
    """How far one squared length may be off, as a share. At 1 or more, it may be far too short.

    Chebyshev's bound holds for every family: the ratio's variance is at most 2 / k, or for the
    sparse family 2 over the rows in its equal blocks. The others' own bounds are mostly tighter.
    """
    rows = spec.k - spec.k % (spec.sparsity or 1)
    chebyshev = math.sqrt(2 / (rows * failure))
    if spec.sparsity is not None:  # its own bound would choose the sparsity too
        return chebyshev
    own = BOUNDS[spec.family].least_eps(Problem(spec.d, failure, unbiased=True), spec.k)
    return min(chebyshev, own or math.inf)


def estimate(spec: Spec, length: float, rounding: float, confidence: float) -> Estimate:
    """`length` is that of an unbiased image, give or take `rounding`."""
    eps = _eps(spec, 1 - confidence)
    low = max(0.0, length - rounding) / math.sqrt(1 + eps)
    high = (length + rounding) / math.sqrt(1 - eps) if eps < 1 else math.inf
    return Estimate(length, low, high, confidence)
