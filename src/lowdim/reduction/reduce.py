"""Drawing maps until one keeps eps on the points as delivered."""

import dataclasses
import functools
from typing import Any

from lowdim.certification import certify
from lowdim.certification.certificate import Certificate
from lowdim.errors import DistortionError, InputError
from lowdim.maps.applying import project
from lowdim.maps.identity import Identity
from lowdim.maps.projection import Projection
from lowdim.planning.plan import Plan
from lowdim.planning.solve import plan_for
from lowdim.reduction.guard import Guard, Promise
from lowdim.reduction.precision import in_enough_precision
from lowdim.reduction.result import Interrupted, Reduction
from lowdim.rows.base import Rows, Sink
from lowdim.rows.door import as_rows
from lowdim.runtime import scalars
from lowdim.runtime.memory import describe_bytes
from lowdim.runtime.threads import Progress, Workers, thread_limit

MOST_DRAWS = 8  # at the default delta, all fail with probability 1e-16
_CONFIDENCE = 0.95  # of a sampled check, over all attempts together


def _failure(certificate: Certificate, cause: str) -> DistortionError:
    assert certificate.worst_pair is not None
    first, second = certificate.worst_pair
    message = (
        f"the squared distance between rows {first} and {second} changed by "
        f"{certificate.worst_ratio:.4g} times, outside eps = {certificate.eps:.4g}: {cause}"
    )
    return DistortionError(message, certificate.worst_pair, certificate.worst_ratio)


def _notes_on_size(rows: Rows, images: Rows) -> list[str]:
    """The plan speaks of sparse rows; dense ones can also be stored in fewer bits."""
    before, after = (rows.shape[0] * each.width * each.dtype.itemsize for each in (rows, images))
    if rows.is_sparse or after < before:
        return []
    return [
        f"The output takes {describe_bytes(after)}, and the input {describe_bytes(before)}. For "
        "fewer bytes, use lowdim.compress or `lowdim compress`."
    ]


def _named(projection: Projection, rows: Rows) -> Projection:
    return dataclasses.replace(projection, columns=rows.columns, first_index=rows.first_index)


class _Draws:
    """Random maps for one plan. The `points` of its results are still `Rows`."""

    def __init__(
        self,
        rows: Rows,
        plan: Plan,
        eps: float | None,
        pairs: str | None,
        workers: Workers,
        into: Sink | None,
    ) -> None:
        """`eps` is None if none was asked for, and `pairs` if nothing is checked."""
        self._rows, self._plan, self._eps, self._pairs = rows, plan, eps, pairs
        self._workers, self._into = workers, into
        self._guard, self._promise = Guard(rows, workers), Promise.of(plan, eps is not None)

    def _check(self, projection: Projection, images: Rows) -> Certificate | None:
        if self._pairs is None:
            return None
        if projection.family == Identity.name:
            return certify.unchanged(self._rows, self._eps, self._workers)
        # A theorem for the eps that was asked covers near pairs too, but for their rounding.
        is_proven = self._plan.proven and self._eps is not None
        prints = None if is_proven else functools.partial(self._guard.fingerprints, projection)
        confidence = 1 - (1 - _CONFIDENCE) / (2 * MOST_DRAWS)  # in two precisions
        sampling = self._pairs, confidence, projection.seed, prints
        found = certify.check(self._rows, images, self._eps, self._workers, *sampling)
        return (
            found
            if found.confidence is None
            else dataclasses.replace(found, confidence=_CONFIDENCE)
        )

    def first_that_holds(self, projection: Projection) -> Reduction:
        """Try this seed and the next ones. Raises RoundingError if the precision is to blame."""
        notes: list[str] = []
        for draws in range(1, MOST_DRAWS + 1):
            if self._pairs is None:
                images = self._guard.project(projection, self._into)
            else:  # a check of all pairs would leave the guard nothing to do
                images = project(projection, self._rows, self._workers, self._into)
            found = self._check(projection, images)
            if found is None or found.ok is not False:
                if not (found and found.ok and found.exact):
                    notes += self._guard.review(projection, self._promise)
                return Reduction(images, projection, self._plan, found, draws, tuple(notes))
            del images  # the next attempt needs their memory
            self._guard.require(projection, self._promise.eps, found.worst_pair)
            notes.append(f"Seed {projection.seed} left a pair outside eps, so the next was drawn.")
            seed = (projection.seed + 1) & scalars.MAX_SEED
            projection = dataclasses.replace(projection, seed=seed)
        assert found is not None
        raise _failure(
            found,
            f"none of {MOST_DRAWS} maps with k = {self._plan.k:,} kept every pair; "
            "use a larger k or eps, or leave k out to have it planned",
        )


def _fit(
    X: Any,
    rows: Rows,
    plan: Plan,
    k: int | None,
    eps: float | None,
    seed: int,
    effort: int,
    workers: Workers,
) -> Reduction | None:
    """Return the best fitted reduction, in the caller's container, if one beats the plan."""
    from lowdim.reduction.smallest import improvements

    held, best = rows.gathered(), None
    try:
        for found in improvements(held, plan, k, eps, seed, effort, workers):
            named = _named(found.projection, rows)
            best = dataclasses.replace(
                found, projection=named, points=held.wrap(found.points)
            )._of_input(X, rows)
    except KeyboardInterrupt:
        if best is None or best.certificate is None or best.certificate.ok is False:
            raise
        raise Interrupted(best._with_notes("The search was interrupted.")) from None
    if best is not None and best.certificate is not None and best.certificate.ok is False:
        raise _failure(best.certificate, "use a larger k, eps or effort")
    return best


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
    _into: Sink | None = None,  # the command's output file
) -> Reduction:
    """Project the rows of `X` so that every squared distance stays within ``1 +- eps``.

    Parameters
    ----------
    X : array, SciPy sparse matrix, frame, or any other rows in docs/api.md
    eps, k : optional
        With neither, eps is 0.1. With `k` alone the distortion is measured and nothing is raised.
        With both, `k` is used and held to `eps`.
    delta, family
        As in `plan`.
    seed : int
        The first seed to try; later draws take the next ones.
    check : bool
        False skips the check, and with it the second draws. The guard against rounding stays.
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
    >>> import numpy as np
    >>> result = reduce(np.eye(100, 5000), eps=0.5)
    >>> result.points.shape, result.certificate.ok
    ((100, 253), True)
    """
    seed, effort = scalars.seed(seed), scalars.integer("effort", effort, 0, 3)
    workers = Workers(scalars.threads(threads), progress)
    if smallest and not check:
        raise InputError("smallest needs the check: a fitted map has no other guarantee")
    with thread_limit(workers.threads):
        rows = as_rows(X)
        plan = plan_for(rows, eps=eps, k=k, delta=delta, family=family)
        required, notes = None if eps is None and k is not None else plan.eps, []
        if smallest and (k is None or plan.reduces):
            fitted = _fit(X, rows, plan, k, required, seed, effort, workers)
            if fitted is not None:
                return fitted
            notes.append("No fitted map held with a smaller k than this.")
        projection = _named(plan.reducing_projection(seed, k), rows)
        if not plan.reduces:
            padding = ", padded with zeros" if projection.k > plan.d else ""
            notes.append(f"The identity map was used: the points are as they were{padding}.")
        if check and not rows.is_lazy:
            rows.seekable()  # decodes a file once, for both the projection and the check
        pairs = None if not check else "all" if smallest else "auto"
        draws = _Draws(rows, plan, required, pairs, workers, _into)
        result, widened = in_enough_precision(rows, projection, draws.first_that_holds)
        notes += _notes_on_size(rows, result.points)
        result = dataclasses.replace(result, points=rows.wrap(result.points))
        return result._with_notes(*widened, *notes)._of_input(X, rows)
