"""Certifying the search's maps on the output as delivered, and keeping the best."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from lowdim.certification.certify import certify
from lowdim.errors import OutputOverflowError
from lowdim.fitting.search import DIRECTIONS, Candidate, Search
from lowdim.inputs.points import FLOAT32, Points, working_dtype
from lowdim.maps.fitted import Fit
from lowdim.maps.projection import Projection
from lowdim.planning.plan import Plan
from lowdim.reduction.result import Reduction
from lowdim.runtime.threads import Progress, Workers, serial_blas


def _deliver(
    x: Points,
    plan: Plan,
    seed: int,
    found: Candidate,
    k: int,
    eps: float | None,
    threads: int | None,
) -> Reduction:
    """Apply the map and check all pairs, in float64 if float32 is what breaks them."""
    basis = np.pad(found.matrix.T, [(0, k - found.matrix.shape[1]), (0, 0)])
    narrow = working_dtype(x.dtype) == FLOAT32
    for precision in ("auto", "float64") if narrow else ("auto",):
        projection = Projection(plan.d, k, "fitted", seed, precision=precision, fit=Fit(basis, eps))
        last = precision == "float64" or not narrow
        try:
            points = projection.apply(x, threads=threads)
        except OutputOverflowError:
            if last:
                raise
            continue
        certificate = certify(x, points, eps, pairs="all", threads=threads)
        if last or certificate.distortion <= (eps or found.distortion + 0.02):
            break
    if eps is None and 1.001 * certificate.distortion + 1e-6 < 1:
        fit = Fit(basis, 1.001 * certificate.distortion + 1e-6)  # with room for another BLAS
        projection = dataclasses.replace(projection, fit=fit)
    widened = ("The output is float64, because float32 rounding lost some distance.",)
    notes = widened if precision == "float64" else ()
    fitted = plan.fitted(k, eps, points.nbytes)
    return Reduction(points, projection, fitted, certificate, 1, notes, found.held_back)


def improvements(
    x: Points,
    plan: Plan,
    k: int | None,
    eps: float | None,
    seed: int,
    effort: int,
    threads: int | None,
    progress: Progress | None,
) -> Iterator[Reduction]:
    """Yield ever better fitted reductions: with less k at `eps`, or less distortion at `k`."""
    status = "searching"

    def report(share: float) -> None:
        if progress is not None:
            progress(status, share)

    with serial_blas():
        report(0)
        search = Search(x, plan.k, seed, effort, Workers(threads), report)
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
            result = _deliver(x, plan, seed, found, k or found.matrix.shape[1], eps, threads)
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
