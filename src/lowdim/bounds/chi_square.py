"""Gaussian entries: the ratio is exactly chi-square over the divisor."""

import math

from scipy import special

from lowdim.bounds import textbook
from lowdim.bounds.bound import Bound, Design, Problem


def below(k: int, x: float) -> float:
    """P(chi-square with k degrees < x).

    As the limit of a beta law: `gammainc` cuts its series short above k = 2e6 and then reads low.
    """
    return float(special.betainc(k / 2, 1e30, x / 2e30))


def above(k: int, x: float) -> float:
    """P(chi-square with k degrees > x)."""
    return float(special.gammaincc(k / 2, x / 2))


def markov_step(k: int, eps: float) -> str:
    return (
        "Markov and the MGF. Exponentiate, apply Markov's inequality, and factor over the "
        "independent rows. With the moment generating function E exp(t Z^2) = (1 - 2t)^(-1/2), "
        "at the best t, P(ratio >= 1 + eps) <= exp(-k (eps - ln(1 + eps)) / 2) = "
        f"{textbook.chernoff_upper(k, eps):.3g} for the unbiased scale."
    )


class ChiSquareBound(Bound):
    def design(self, problem: Problem, k: int, eps: float) -> Design:
        divisor = k if problem.unbiased else k * math.atanh(eps) / eps
        return Design(k, eps, divisor, sum(self._tails(k, eps, divisor)))

    @staticmethod
    def _tails(k: int, eps: float, divisor: float) -> tuple[float, float]:
        return below(k, divisor * (1 - eps)), above(k, divisor * (1 + eps))

    def steps(self, problem: Problem, design: Design) -> list[str]:
        k, eps = design.k, design.eps
        lower, upper = self._tails(k, eps, design.divisor)
        return [
            "One row. A row r of N(0, 1) entries gives <r, u> ~ N(0, |u|^2), whatever d is.",
            f"Chi-square. The {k:,} rows are independent, so c times the ratio is chi-square "
            f"with {k:,} degrees of freedom.",
            markov_step(k, eps),
            "Both tails. The same argument gives P(ratio <= 1 - eps) <= "
            f"exp(k (eps + ln(1 - eps)) / 2) = {textbook.chernoff_lower(k, eps):.3g}. The exact "
            f"chi-square tails are tighter, and we use them: {lower:.3g} below and {upper:.3g} "
            "above.",
        ]
