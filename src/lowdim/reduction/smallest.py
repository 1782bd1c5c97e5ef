"""Certifying the search's maps on the output as delivered, and keeping the best."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from lowdim.certification.certify import check
from lowdim.errors import RoundingError
from lowdim.fitting.search import DIRECTIONS, Candidate, Search
from lowdim.maps.applying import project
from lowdim.maps.fitted import Fit, anchors_of
from lowdim.maps.projection import Projection
from lowdim.planning.plan import Plan
from lowdim.reduction.precision import in_enough_precision
from lowdim.reduction.result import Reduction
from lowdim.rows.base import Rows
from lowdim.rows.door import all_points
from lowdim.rows.points import FLOAT32
from lowdim.runtime.threads import Workers, serial_blas


def _deliver(
    rows: Rows, plan: Plan, seed: int, found: Candidate, k: int, eps: float | None, workers: Workers
) -> Reduction:
    """Apply the map and check all pairs, in float64 if float32 is what breaks them."""
    basis = np.pad(found.matrix.T, [(0, k - found.matrix.shape[1]), (0, 0)])

    def attempt(projection: Projection) -> Reduction:
        images = project(projection, rows, workers)
        certificate = check(rows, images, eps, workers, pairs="all")
        worse_than_fitted = certificate.distortion > (eps or found.distortion + 0.02)
        if worse_than_fitted and images.dtype == FLOAT32:
            assert certificate.worst_pair is not None
            raise RoundingError("", certificate.worst_pair, certificate.worst_ratio)
        reached = 1.001 * certificate.distortion + 1e-6  # with room for another BLAS
        if eps is None and reached < 1:
            projection = dataclasses.replace(projection, fit=dataclasses.replace(fit, eps=reached))
        fitted = plan.fitted(k, eps, images.whole().nbytes)
        return Reduction(images, projection, fitted, certificate, held_back=found.held_back)

    fit = Fit(basis, eps, anchors_of(rows))
    result, notes = in_enough_precision(
        rows, Projection(plan.d, k, "fitted", seed, fit=fit), attempt
    )
    return result._with_notes(*notes)


def improvements(
    rows: Rows,
    plan: Plan,
    k: int | None,
    eps: float | None,
    seed: int,
    effort: int,
    workers: Workers,
) -> Iterator[Reduction]:
    """Yield ever better fitted reductions: with less k at `eps`, or less distortion at `k`."""
    status = "searching"

    def report(share: float) -> None:
        workers.during(status).report(share)

    with serial_blas():
        report(0)
        search = Search(all_points(rows), plan.k, seed, effort, workers.silent(), report)
        best, least = min(plan.k, plan.d), np.inf

        def candidates() -> Iterator[Candidate]:  # each stage reads `best` when its turn comes
            if k is not None:
                yield from list(search.exact(k)) or search.better_maps(k)
            elif eps is not None:
                yield from search.exact(min(best - 1, DIRECTIONS - 1))  # quick, if the rank is low
                yield from search.smaller_maps(eps, best - 1)
                if best > DIRECTIONS:
                    yield from search.exact(best - 1)

        for found in candidates():
            result = _deliver(
                rows, plan, seed, found, k or found.matrix.shape[1], eps, workers.silent()
            )
            assert result.certificate is not None
            if k is None and result.certificate.ok:
                best = result.projection.k
                status = f"searching; best certified k = {best:,}"
                yield result
            elif k is not None and result.certificate.distortion <= least:
                least = result.certificate.distortion
                status = f"searching; least distortion {least:.3g}"
                yield result
            search.report_progress()
        report(1)
