"""Haar orthonormal rows: the share of a vector that they keep is exactly beta-distributed."""

import math

from scipy import special

from lowdim.bounds.bound import Bound, Design, Problem


def _optimal_divisor(k: int, d: int, eps: float) -> float:
    tau = math.tanh(k * math.atanh(eps) / (d - k - 2)) if d - k > 2 else 1.0
    return d * tau / (tau + eps)


def _tails(k: int, d: int, eps: float, divisor: float) -> tuple[float, float]:
    kept, lost, centre = k / 2, (d - k) / 2, divisor / d
    return (
        float(special.betainc(kept, lost, centre * (1 - eps))),
        float(special.betaincc(kept, lost, min(1.0, centre * (1 + eps)))),
    )


class BetaBound(Bound):
    def design(self, problem: Problem, k: int, eps: float) -> Design:
        if k >= problem.d:
            return Design(k, eps, problem.d, 0.0)
        divisor = k if problem.unbiased else _optimal_divisor(k, problem.d, eps)
        return Design(k, eps, divisor, sum(_tails(k, problem.d, eps, divisor)))

    def least_eps(self, problem: Problem, k: int) -> float | None:
        return 0.0 if k >= problem.d else super().least_eps(problem, k)

    def steps(self, problem: Problem, design: Design) -> list[str]:
        k, d = design.k, problem.d
        if k >= d:
            return [f"A rotation. {d:,} orthonormal rows keep every distance exactly."]
        lower, upper = _tails(k, d, design.eps, design.divisor)
        return [
            "One row. The rows are orthogonal directions drawn uniformly, each of length "
            f"sqrt(d). Turning u instead of the rows, they read {k:,} coordinates of a uniformly "
            f"random direction in {d:,} dimensions.",
            "Chi-square. That direction is a Gaussian vector over its length, so the share of "
            f"|u|^2 kept is one chi-square over a larger one: Beta({k / 2:,}, {(d - k) / 2:,}). "
            "The ratio is that share times d / c.",
            "Both tails. The law is known, so Markov's inequality and the MGF are not needed. "
            f"The exact tails are {lower:.3g} below and {upper:.3g} above.",
        ]
