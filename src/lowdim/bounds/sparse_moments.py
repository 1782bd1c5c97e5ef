"""The block construction of Kane and Nelson, by Markov's inequality on an even moment."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from lowdim.bounds.bound import LARGEST_K, Bound, Design, Problem, least_integer

_HIGHEST_ORDER = 600  # keeps the series' coefficients within float64


def _log_row_moments(density: float, order: int) -> NDArray[np.float64]:
    """Bound ln E W**m for m = 2 .. order, where W is one row's share of the error."""
    m, a = np.arange(2, order + 1)[:, None], np.arange(1, order // 2 + 1)
    log_odd_factorial = gammaln(2 * a + 1) - a * math.log(2) - gammaln(a + 1)
    rest = np.maximum(2 * (m - a), 1)
    terms = m / a * (math.log(density) - log_odd_factorial) + m / rest * gammaln(rest + 1)
    moments: NDArray[np.float64] = np.where(2 * a <= m, terms, -np.inf).max(axis=1)
    moments[1] = 3 * math.log(2 * density)
    return moments


def failure_bound(k: int, sparsity: int, eps: float, order: int) -> float:
    """Bound one pair's failure by the best even moment up to `order`. `sparsity` divides `k`."""
    orders = np.arange(order + 1)
    unit = order / (math.e * sparsity * eps)  # of the series' variable: centres its range
    with np.errstate(all="ignore"):  # orders that overflow are of no use anyway
        logs = _log_row_moments(sparsity / k, order) + orders[2:] * math.log(unit)
        row = np.concatenate([[1, 0], np.exp(logs - gammaln(orders[2:] + 1))])
        total = row
        for bit in bin(k)[3:]:
            total = np.convolve(total, total)[: order + 1]
            if bit == "1":
                total = np.convolve(total, row)[: order + 1]
        bounds = total * np.exp(gammaln(orders + 1) - orders * math.log(order / math.e))
    return float(np.nanmin(bounds[::2]))


class SparseBound(Bound):
    """The scale is always the unbiased one."""

    @staticmethod
    def _sparsity(problem: Problem, eps: float) -> int:
        return math.ceil(-math.log(problem.budget) / eps)

    @staticmethod
    def _with_sparsity(problem: Problem, k: int, eps: float, sparsity: int) -> Design:
        order = min(_HIGHEST_ORDER, 10 - 3 * round(math.log(problem.budget)))
        return Design(k, eps, k, failure_bound(k, sparsity, eps, order), sparsity)

    def design(self, problem: Problem, k: int, eps: float) -> Design:
        """Take the usual sparsity or, for a k that was given, a divisor of it near that."""
        usual = min(k, self._sparsity(problem, eps))
        if k % usual == 0:
            design = self._with_sparsity(problem, k, eps, usual)
            if design.failure <= problem.budget:
                return design
        small = np.arange(1, math.isqrt(k) + 1)
        small = small[k % small == 0]
        near = [int(s) for s in np.union1d(small, k // small) if usual / 2 <= s <= 2 * usual]
        designs = [self._with_sparsity(problem, k, eps, sparsity) for sparsity in near]
        return min(designs, key=lambda d: d.failure, default=Design(k, eps, k, 1.0, usual))

    def least_k(self, problem: Problem, eps: float) -> int | None:
        sparsity = self._sparsity(problem, eps)

        def passes(height: int) -> bool:
            design = self._with_sparsity(problem, height * sparsity, eps, sparsity)
            return design.failure <= problem.budget

        height = least_integer(passes) if sparsity < LARGEST_K else None
        return height * sparsity if height and height * sparsity <= LARGEST_K else None

    def steps(self, problem: Problem, design: Design) -> list[str]:
        k, sparsity = design.k, design.sparsity or 1
        if k % sparsity:
            return [f"No bound. It needs equal blocks, but {sparsity:,} does not divide {k:,}."]
        return [
            f"One row. Each column has {sparsity:,} signs, one in each block of {k // sparsity:,} "
            "rows, so its own length is kept exactly. The error is a sum over rows of W, which "
            "comes from columns that collide in that row.",
            "Moments. Making the rows independent only raises the moments of that sum. Counting "
            "the ways in which columns can collide bounds every moment of W by a function of the "
            f"density, {sparsity / k:.3g}.",
            "Both tails. Markov's inequality on the best even moment of the sum bounds both at "
            f"once, by {design.failure:.3g}.",
        ]
