"""What every family's bound offers, and the searches for k and for eps."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

LARGEST_K = 1 << 53  # float64 counts exactly up to here
LARGEST_EPS = 1 - 1e-9


@dataclass(frozen=True)
class Problem:
    d: int
    budget: float  # the chance that one pair may fail
    unbiased: bool


@dataclass(frozen=True)
class Design:
    """A choice of map, and the bound on one pair's leaving 1 +- eps under it."""

    k: int
    eps: float
    divisor: float
    failure: float
    sparsity: int | None = None


def least_integer(passes: Callable[[int], bool]) -> int | None:
    """Bisect for the first passing value. The answer passes even if `passes` is not monotone."""
    failing, passing = 0, 1
    while not passes(passing):
        if passing >= LARGEST_K:
            return None
        failing, passing = passing, 2 * passing
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if passes(middle) else (middle, passing)
    return passing


class Bound(abc.ABC):
    proves: ClassVar[bool] = True  # False where `failure` is only an estimate

    @abc.abstractmethod
    def design(self, problem: Problem, k: int, eps: float) -> Design:
        """Choose the free parameters for this k and eps, and bound the failure of one pair."""

    @abc.abstractmethod
    def steps(self, problem: Problem, design: Design) -> list[str]:
        """The proof of `design.failure`, a paragraph a step."""

    def holds(self, problem: Problem, k: int, eps: float) -> bool:
        return self.design(problem, k, eps).failure <= problem.budget

    def least_k(self, problem: Problem, eps: float) -> int | None:
        return least_integer(lambda k: self.holds(problem, k, eps))

    def least_eps(self, problem: Problem, k: int) -> float | None:
        failing, passing = 0.0, LARGEST_EPS
        if not self.holds(problem, k, passing):
            return None
        while passing - failing > 1e-12 * passing:
            middle = (failing + passing) / 2
            failing, passing = (
                (failing, middle) if self.holds(problem, k, middle) else (middle, passing)
            )
        return passing
