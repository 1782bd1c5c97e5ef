"""Discrete entries, by comparison with a chi-square above and a binomial below."""

import math
from dataclasses import dataclass

from scipy import special

from lowdim.bounds import chi_square, textbook
from lowdim.bounds.bound import Bound, Design, Problem


def _price(order: int) -> float:
    """What it costs to turn a comparison of moments of this order into one of tails."""
    return math.factorial(order) * (math.e / order) ** order


def _binomial_cdf(k: int, j: int) -> float:
    return float(special.betainc(k - j, j + 1, 2 / 3)) if j < k else 1.0


def _lower_tail(k: int, threshold: float) -> float:
    """Bound P(sum of k squares <= threshold) by the log-linear cdf of 3 Binomial(k, 1/3)."""
    whole, part = divmod(threshold / 3, 1)
    left, right = _binomial_cdf(k, int(whole)), _binomial_cdf(k, int(whole) + 1)
    return _price(2) * math.pow(left, 1 - part) * math.pow(right, part)


@dataclass(frozen=True)
class ComparisonBound(Bound):
    entries: str  # in words
    order: int  # the entries match a Gaussian's moments up to this order

    def _tails(self, k: int, eps: float, divisor: float) -> tuple[float, float]:
        upper = _price(self.order) * chi_square.above(k, divisor * (1 + eps))
        return _lower_tail(k, divisor * (1 - eps)), upper

    def _best_divisor(self, k: int, eps: float) -> float:
        """Search the divisors that the proof allows: those that keep the mean inside the band."""
        from scipy.optimize import minimize_scalar

        def log_failure(mean: float) -> float:
            return math.log(sum(self._tails(k, eps, k / (1 + mean * eps))) + 1e-320)

        best = minimize_scalar(log_failure, bounds=(-0.999, 0.999), method="bounded").x
        return k / (1 + min(0.0, float(best), key=log_failure) * eps)

    def design(self, problem: Problem, k: int, eps: float) -> Design:
        divisor = k if problem.unbiased else self._best_divisor(k, eps)
        return Design(k, eps, divisor, sum(self._tails(k, eps, divisor)))

    def steps(self, problem: Problem, design: Design) -> list[str]:
        k, eps = design.k, design.eps
        lower, upper = self._tails(k, eps, design.divisor)
        return [
            f"One row. A row r of {self.entries} gives <r, u> mean 0 and variance |u|^2, "
            "whatever d is.",
            "Moment comparison. Every even moment of <r, u> is at most the Gaussian's, so above "
            f"its mean the sum over {k:,} rows is no wilder than a chi-square with {k:,} degrees "
            "of freedom.",
            chi_square.markov_step(k, eps),
            "Fourth-moment lower tail. E <r, u>^4 <= 3 |u|^4, so below its mean a row's square "
            "is no wilder than 3 times a coin with chance 1/3. Markov and the MGF then give "
            f"P(ratio <= 1 - eps) <= {textbook.chernoff_lower_fourth_moment(k, eps):.3g}.",
            "Both tails. Truncated powers in place of the exponential are tighter, and we use "
            f"them: {_price(2):.2f} times the binomial tail, {lower:.3g}, below, and "
            f"{_price(self.order):.2f} times the chi-square tail, {upper:.3g}, above.",
        ]
