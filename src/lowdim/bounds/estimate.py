"""For a fast rotation that has no usable theorem: the k of the Haar rotation that it imitates."""

import dataclasses
from collections.abc import Callable

from lowdim.bounds.beta import BetaBound
from lowdim.bounds.bound import Bound, Design, Problem


@dataclasses.dataclass(frozen=True)
class HaarEstimate(Bound):
    proves = False
    padded: Callable[[int], int]  # the dimension that is rotated

    def _imitated(self, problem: Problem, k: int) -> Problem:
        return dataclasses.replace(problem, d=self.padded(max(problem.d, k)))

    def design(self, problem: Problem, k: int, eps: float) -> Design:
        return BetaBound().design(self._imitated(problem, k), k, eps)

    def least_k(self, problem: Problem, eps: float) -> int | None:
        return BetaBound().least_k(self._imitated(problem, 1), eps)

    def least_eps(self, problem: Problem, k: int) -> float | None:
        return BetaBound().least_eps(self._imitated(problem, k), k)

    def steps(self, problem: Problem, design: Design) -> list[str]:
        imitated = self._imitated(problem, design.k)
        return [
            "No proof. This family behaves in tests like a uniformly random rotation of "
            f"{imitated.d:,} dimensions. The steps below are for that rotation, so here they are "
            "an estimate, and only a check of the output says more.",
            *BetaBound().steps(imitated, design),
        ]
