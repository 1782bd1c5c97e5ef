"""Drawing maps until one keeps eps on the points as delivered."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowdim.certification.certificate import Certificate
from lowdim.certification.certify import certify
from lowdim.errors import DistortionError, OutputOverflowError
from lowdim.inputs import containers, scalars
from lowdim.inputs.points import FLOAT32, Points, as_points, working_dtype
from lowdim.maps.projection import Projection
from lowdim.planning.plan import Plan
from lowdim.planning.solve import plan_for
from lowdim.runtime.threads import Progress

MOST_DRAWS = 8  # at the default delta, all fail with probability 1e-16
_CONFIDENCE = 0.95  # of a sampled check, over all attempts together
_ROUNDING_SHARE = 0.1  # rounding is to blame if it moved the worst ratio by this share of eps


@dataclass(frozen=True, eq=False)
class Reduction:
    """The result of `reduce`.

    Attributes
    ----------
    points : array or frame
        ``projection.apply(X)``.
    projection : Projection
        The map that was used, with the seed that worked.
    plan : Plan
    certificate : Certificate or None
        The check of `points`; None with ``check=False``.
    draws : int
        How many seeds were tried.
    notes : tuple of str
        Anything that departed from the plan, and why.
    """

    points: Any = dataclasses.field(repr=False)
    projection: Projection
    plan: Plan
    certificate: Certificate | None
    draws: int
    notes: tuple[str, ...]

    def __str__(self) -> str:
        plan, used = self.plan, self.projection
        head = f"{plan.n:,} points from {used.d:,} to {used.k:,} dimensions"
        lines = (
            [f"{head} by the {used.family} map of seed {used.seed}.", plan.guarantee()]
            if plan.reduces
            else [f"{head}, unchanged."]
        )
        check = "Not checked." if self.certificate is None else str(self.certificate)
        return "\n".join([*lines, check, *plan.notes, *self.notes])


def _rounding_error(x: Points, projection: Projection, certificate: Certificate) -> float:
    """How far rounding moved the worst pair's ratio, found by projecting their difference."""
    assert certificate.worst_pair is not None
    first, second = (x[[row]].astype(np.float64) for row in certificate.worst_pair)
    with np.errstate(over="ignore"):
        difference = first - second
    if not np.isfinite(abs(difference).max()):
        difference = first / 2 - second / 2
    values = difference if isinstance(difference, np.ndarray) else difference.data
    if not values.any():
        return math.inf  # equal rows were sent apart
    values /= np.abs(values).max()
    ratio = np.square(projection.apply(difference)).sum() / np.square(values).sum()
    return float(abs(ratio - certificate.worst_ratio))


def _failure(certificate: Certificate, cause: str) -> DistortionError:
    assert certificate.worst_pair is not None
    first, second = certificate.worst_pair
    message = (
        f"the squared distance between rows {first} and {second} changed by "
        f"{certificate.worst_ratio:.4g} times, outside eps = {certificate.eps:.4g}: {cause}"
    )
    return DistortionError(message, certificate.worst_pair, certificate.worst_ratio)


def _search(
    x: Points, plan: Plan, projection: Projection, eps: float | None, check: bool, **running: Any
) -> Reduction:
    """Apply and check; on failure widen to float64 if rounding is to blame, or else draw again."""
    draws, notes = 1, []
    confidence = 1 - (1 - _CONFIDENCE) / (MOST_DRAWS + 1)
    while True:
        narrow = projection.precision == "auto" and working_dtype(x.dtype) == FLOAT32
        try:
            points = projection.apply(x, **running)
        except OutputOverflowError:
            if not narrow:
                raise
            notes.append("The output is float64, because the sums overflow float32.")
            projection = dataclasses.replace(projection, precision="float64")
            continue
        if not check:
            return Reduction(points, projection, plan, None, draws, tuple(notes))
        found = certify(x, points, eps, confidence=confidence, seed=projection.seed, **running)
        if found.confidence is not None:
            found = dataclasses.replace(found, confidence=_CONFIDENCE)
        result = Reduction(points, projection, plan, found, draws, tuple(notes))
        promised = eps or plan.eps or 0.5
        if found.ok or found.worst_pair is None or (eps is None and found.distortion <= promised):
            return result

        rounding = _rounding_error(x, projection, found)
        if narrow and rounding > _ROUNDING_SHARE * promised:
            first, second = found.worst_pair
            notes.append(
                f"The output is float64, because float32 rounding lost the distance between rows "
                f"{first} and {second}, which is tiny beside their values."
            )
            projection = dataclasses.replace(projection, precision="float64")
        elif eps is None:
            return result
        elif rounding > eps or (draws == MOST_DRAWS and rounding > _ROUNDING_SHARE * eps):
            raise _failure(
                found,
                "they differ too little for float64 rounding at the size of their values; "
                "subtract the column means, or merge near-duplicates",
            )
        elif draws == MOST_DRAWS:
            raise _failure(
                found,
                f"none of {draws} maps with k = {plan.k:,} kept every pair; "
                "use a larger k or eps, or leave k out to have it planned",
            )
        else:
            notes.append(f"Seed {projection.seed} left a pair outside eps, so the next was drawn.")
            draws += 1
            seed = (projection.seed + 1) & scalars.MAX_SEED
            projection = dataclasses.replace(projection, seed=seed)
        del points, result  # the next attempt needs their memory


def reduce(
    X: Any,
    *,
    eps: float | None = None,
    k: int | None = None,
    delta: float = 0.01,
    family: str = "auto",
    seed: int = 0,
    check: bool = True,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Reduction:
    """Project the rows of `X` so that every squared distance stays within ``1 +- eps``.

    Parameters
    ----------
    X : array, SciPy sparse matrix or frame
    eps, k : optional
        With neither, eps is 0.1. With `k` alone the distortion is measured and nothing is raised.
        With both, `k` is used and held to `eps`.
    delta, family
        As in `plan`.
    seed : int
        The first seed to try; later draws take the next ones.
    check : bool
        False skips the check, and with it the second draws and the guard against rounding.

    Raises
    ------
    DistortionError
        If no draw keeps eps, or float64 rounding breaks it.

    Examples
    --------
    >>> result = reduce(np.eye(100, 5000), eps=0.5)
    >>> result.points.shape, result.certificate.ok
    ((100, 253), True)
    """
    x, seed = as_points(X), scalars.seed(seed)
    plan = plan_for(x, eps=eps, k=k, delta=delta, family=family)
    if plan.reduces:
        projection = plan.projection(seed)
    else:
        projection = Projection(plan.d, plan.d if k is None else plan.k, "identity")
    required = None if eps is None and k is not None else plan.eps
    result = _search(x, plan, projection, required, check, threads=threads, progress=progress)
    notes = result.notes
    if not plan.reduces:
        padding = ", padded with zeros" if projection.k > plan.d else ""
        notes += (f"The identity map was used: the points are as they were{padding}.",)
    return dataclasses.replace(result, points=containers.like(X, result.points), notes=notes)
