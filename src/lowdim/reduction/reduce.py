"""Drawing maps until one keeps eps on the points as delivered."""

import dataclasses
import math
from typing import Any

import numpy as np

from lowdim.certification.certificate import Certificate
from lowdim.certification.certify import certify
from lowdim.errors import DistortionError, OutputOverflowError
from lowdim.inputs import containers, scalars
from lowdim.inputs.points import FLOAT32, Points, as_points, working_dtype
from lowdim.inputs.sources import Source, as_source
from lowdim.maps.projection import Projection
from lowdim.planning.plan import Plan
from lowdim.planning.solve import plan_for
from lowdim.reduction.result import Interrupted, Reduction
from lowdim.runtime.threads import Progress

MOST_DRAWS = 8  # at the default delta, all fail with probability 1e-16
_CONFIDENCE = 0.95  # of a sampled check, over all attempts together
_ROUNDING_SHARE = 0.1  # rounding is to blame if it moved the worst ratio by this share of eps


def _rounding_error(
    x: "Points | Source", projection: Projection, certificate: Certificate
) -> float:
    """How far rounding moved the worst pair's ratio, found by projecting their difference."""
    assert certificate.worst_pair is not None
    pair = np.array(certificate.worst_pair)
    both = (x.take(pair) if isinstance(x, Source) else x[pair]).astype(np.float64)
    first, second = both[[0]], both[[1]]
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
    x: "Points | Source",
    plan: Plan,
    projection: Projection,
    eps: float | None,
    check: bool,
    every_pair: bool,
    **running: Any,
) -> Reduction:
    """Apply and check; on failure widen to float64 if rounding is to blame, or else draw again."""
    notes: list[str] = []
    draws = 1
    confidence = 1 - (1 - _CONFIDENCE) / (MOST_DRAWS + 1)
    while True:
        narrow = projection.precision == "auto" and working_dtype(x.dtype) == FLOAT32
        try:
            points = projection.apply(x, **running)
            if not check:
                return Reduction(points, projection, plan, None, draws, tuple(notes))
            sample = {"confidence": confidence, "seed": projection.seed, **running}
            found = certify(x, points, eps, pairs="all" if every_pair else "auto", **sample)
        except OutputOverflowError:  # from the check, if the points are lazy
            if not narrow:
                raise
            notes.append("The output is float64, because the sums overflow float32.")
            projection = dataclasses.replace(projection, precision="float64")
            continue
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
                f"{first} and {second}, which is tiny beside their values. Merging such "
                "near-duplicates first would keep float32, at half the size."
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
    smallest: bool = False,
    effort: int = 1,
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
    smallest : bool
        Fit a map to these points, for the least k that can be certified or, with `k`, the least
        distortion. It promises nothing about other points.
    effort : {0, 1, 2, 3}
        How long that search goes on; 0 only draws unrefined maps.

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
    x, seed = as_source(X) or as_points(X), scalars.seed(seed)
    container = x if isinstance(x, Source) else X
    plan = plan_for(x, eps=eps, k=k, delta=delta, family=family)
    required = None if eps is None and k is not None else plan.eps
    effort, threads = scalars.integer("effort", effort, 0, 3), scalars.threads(threads)
    if smallest and not check:
        raise ValueError("smallest needs the check: a fitted map has no other guarantee")

    def delivered(result: Reduction, *notes: str) -> Reduction:
        points = containers.like(container, result.points)
        named = dataclasses.replace(result.projection, columns=containers.names_of(container))
        notes = result.notes + notes
        return dataclasses.replace(
            result, points=points, projection=named, notes=notes, _original=X
        )

    notes = []
    if smallest and (k is None or plan.reduces):
        from lowdim.reduction.smallest import improvements

        best, points = None, as_points(x)
        try:
            for found in improvements(points, plan, k, required, seed, effort, threads, progress):
                best = found
        except KeyboardInterrupt:
            if best is None or best.certificate is None or best.certificate.ok is False:
                raise
            raise Interrupted(delivered(best, "The search was interrupted.")) from None
        if best is not None:
            if best.certificate is not None and best.certificate.ok is False:
                raise _failure(best.certificate, "use a larger k, eps or effort")
            return delivered(best)
        notes.append("No fitted map held with a smaller k than this.")
    projection = plan.reducing_projection(seed, k)
    if not plan.reduces:
        padding = ", padded with zeros" if projection.k > plan.d else ""
        notes.append(f"The identity map was used: the points are as they were{padding}.")
    if check and isinstance(x, Source) and not x.is_lazy:
        x.indexable()  # decodes a file once, for both the projection and the check
    running = {"threads": threads, "progress": progress}
    return delivered(_search(x, plan, projection, required, check, smallest, **running), *notes)
