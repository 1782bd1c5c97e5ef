"""Choosing the family, and solving for k or for eps."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lowdim.bounds.bound import LARGEST_EPS, Problem
from lowdim.errors import InputError
from lowdim.maps.families import BOUNDS
from lowdim.planning.plan import Plan, squared_eps
from lowdim.rows.base import Rows
from lowdim.rows.points import working_dtype
from lowdim.runtime import scalars
from lowdim.runtime.memory import describe_bytes

DEFAULT_EPS = 0.1
# An orthogonal map costs about three times as much an entry, and must be drawn and held whole.
_WORTHWHILE_SHARE = 2 / 3  # of the Rademacher k
_TOLERABLE_ENTRIES = 1 << 25  # fits the cache of entries
_QUICK_DRAW = 1 << 36  # multiply-adds, of which it takes k * k * d: about two seconds


def _is_worth_drawing(n: int, d: int, k: int) -> bool:
    """Whether an orthogonal map is quick to draw, or at least no dearer than applying it."""
    return k * d <= _TOLERABLE_ENTRIES and (k * k * d <= _QUICK_DRAW or n >= k)


def _choose_family(n: int, problem: Problem, eps: float | None, k: int | None) -> str:
    signs, haar = BOUNDS["rademacher"], BOUNDS["orthogonal"]
    if k is None:
        assert eps is not None
        k = haar.least_k(problem, eps) or problem.d
        if k < problem.d and not _is_worth_drawing(n, problem.d, k):
            return "rademacher"
        if problem.d == 1 or not signs.holds(problem, problem.d - 1, eps):
            return "orthogonal"
    elif k >= problem.d:
        return "orthogonal" if k == problem.d else "rademacher"
    elif eps is None or not haar.holds(problem, k, eps):
        eps = haar.least_eps(problem, k)
    elif not signs.holds(problem, k, eps) and k * problem.d <= _TOLERABLE_ENTRIES:
        return "orthogonal"  # the only one that proves what was asked
    if eps is None or k * problem.d > _TOLERABLE_ENTRIES:
        return "rademacher"
    enough_saved = not signs.holds(problem, min(problem.d - 1, int(k / _WORTHWHILE_SHARE)), eps)
    return "orthogonal" if enough_saved else "rademacher"


def _no_reduction_notes(n: int, problem: Problem, k: int, eps: float | None) -> list[str]:
    d, haar = problem.d, BOUNDS["orthogonal"]
    note = f"No gain: k = {k:,} is not below d = {d:,}, so this would not reduce."
    least = haar.least_k(problem, eps) if eps else None
    if least and least < d:
        note += f" The orthogonal family would, with k = {least:,}."
        if not _is_worth_drawing(n, d, least):
            note += (
                f" But it is slow to draw and holds {describe_bytes(4 * least * d)} or more; the "
                "hadamard family is quick at about that k, and is checked but not proven."
            )
    elif d > 1 and (halving := haar.least_eps(problem, d // 2)):
        note += (
            f" The orthogonal family would halve d at an eps of "
            f"{math.ceil(halving * 1000) / 1000} on squared distances."
        )
    if not 1 < n <= d // 2:
        return [note]
    cheaper = (
        f"These points span at most n - 1 = {n - 1:,} dimensions: smallest=True (--smallest) fits "
        "a map to them with no more than that."
    )
    return [note, cheaper]


def plan(
    n: int,
    d: int,
    eps: float | None = None,
    delta: float = 0.01,
    family: str = "auto",
    *,
    k: int | None = None,
    unbiased: bool = True,
    queries: int = 0,
    squared: bool = True,
    dtype: DTypeLike = np.float32,
    sparse_bytes: int | None = None,
) -> Plan:
    """Find the least k that keeps all pairs within `eps`, or the least eps that `k` buys.

    Parameters
    ----------
    n, d : int
        The number of points and their dimension.
    eps, k : optional
        With neither, eps is 0.1. With both, the plan says whether they are proven together.
    delta : float
        The chance that any pair at all fails.
    family : str
        "auto" takes Rademacher, or orthogonal where that is cheap to draw and either saves a
        third of k or is the only one that reduces.
    unbiased : bool
        False takes the scale that needs the least k; distances then shrink a little on average.
    queries : int
        Also cover the distances from this many later points to the `n`.
    squared : bool
        False reads `eps` as a bound on plain distances.
    dtype, sparse_bytes : optional
        The input's type, and its size if it is sparse. They affect only `output_bytes` and `notes`.

    Examples
    --------
    >>> plan(n=10_000, d=16_384, eps=0.2).k
    2374
    """
    n, d, queries = (
        scalars.integer("n", n),
        scalars.integer("d", d),
        scalars.integer("queries", queries, 0),
    )
    delta = scalars.fraction("delta", delta)
    family = scalars.choice("family", family, ["auto", *BOUNDS])
    if k is not None:
        k = scalars.integer("k", k, highest=scalars.MAX_K)
    if eps is not None or k is None:
        eps = DEFAULT_EPS if eps is None else scalars.fraction("eps", eps)
    band = None if eps is None else min(squared_eps(eps, squared), LARGEST_EPS)

    pairs = max(1, math.comb(n, 2) + n * queries)  # a lone point still has its length kept
    problem = Problem(d, delta / pairs, unbiased)
    if problem.budget < math.sqrt(sys.float_info.min):
        raise InputError(f"delta={delta} is too small to compute with; use 1e-100 or more")
    if family == "auto":
        family = _choose_family(n, problem, band, k)
    bound = BOUNDS[family]
    if k is None:
        k = bound.least_k(problem, band or DEFAULT_EPS)
        if k is None:
            raise InputError(f"eps={eps} needs more than 2**53 dimensions; use a larger eps")
    elif band is None:
        band = bound.least_eps(problem, k)
        eps = band if squared or band is None else band / (1 + math.sqrt(1 - band))
    # With no eps to aim at, no scale is better than the unbiased one.
    aim = problem if band is not None else Problem(d, problem.budget, unbiased=True)
    design = bound.design(aim, k, LARGEST_EPS if band is None else band)

    output_bytes, notes = n * k * working_dtype(np.dtype(dtype)).itemsize, []
    if k >= d:
        notes += _no_reduction_notes(n, problem, k, band)
    elif k > n - 1 and not queries:
        notes.append(
            f"No gain for these points alone: k is above n - 1 = {n - 1:,}, the most dimensions "
            "that they can span. smallest=True (--smallest) fits a map with no more than that."
        )
    if k < d and sparse_bytes is not None and output_bytes > sparse_bytes:
        notes.append(
            f"No gain in size: the dense output ({describe_bytes(output_bytes)}) is larger than "
            f"the sparse input ({describe_bytes(sparse_bytes)})."
        )
    return Plan(
        n=n,
        d=d,
        k=k,
        family=family,
        eps=eps,
        delta=delta,
        proven=bound.proves and band is not None and design.failure <= problem.budget,
        failure=min(1.0, pairs * design.failure) if bound.proves else 1.0,
        pairs=pairs,
        squared=bool(squared),
        scale=1 / math.sqrt(design.divisor),
        sparsity=design.sparsity,
        output_bytes=output_bytes,
        notes=tuple(notes),
        _problem=problem,
        _design=design,
    )


def plan_for(rows: Rows, **options: Any) -> Plan:
    """`plan`, with the shape, type and size read off `rows`."""
    return plan(*rows.shape, dtype=rows.dtype, sparse_bytes=rows.sparse_bytes, **options)
