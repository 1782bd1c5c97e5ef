"""The lemma's usual constants. Plans use tighter bounds, and quote these for comparison."""

import math

from lowdim.errors import InputError
from lowdim.runtime import scalars


def textbook_dim(n: int, eps: float, delta: float = 0.01) -> int:
    """Return ``ceil(8 / eps**2 * ln(2 n**2 / delta))``, the k of the usual proof.

    Examples
    --------
    >>> textbook_dim(10_000, 0.2, 0.01)
    4744
    """
    n = scalars.integer("n", n)
    eps, delta = scalars.fraction("eps", eps), scalars.fraction("delta", delta)
    k = 8 / eps / eps * (math.log(2 * n * n) - math.log(delta))
    if math.isinf(k):
        raise InputError(f"eps={eps} is too small for any number of dimensions")
    return math.ceil(k)


def chernoff_upper(k: int, eps: float) -> float:
    """Bound P(ratio >= 1 + eps), for Gaussian entries and for signs."""
    return math.exp(-k * (eps - math.log1p(eps)) / 2)


def chernoff_lower(k: int, eps: float) -> float:
    """Bound P(ratio <= 1 - eps) for Gaussian entries."""
    return math.exp(k * (eps + math.log1p(-eps)) / 2)


def chernoff_lower_fourth_moment(k: int, eps: float) -> float:
    """Bound P(ratio <= 1 - eps) for any entries whose fourth moment is at most 3."""
    divergence = (1 - eps) / 3 * math.log1p(-eps) + (2 + eps) / 3 * math.log1p(eps / 2)
    return math.exp(-k * divergence)
