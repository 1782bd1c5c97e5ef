"""The numbers behind the plots."""

import math
from typing import NamedTuple

import numpy as np

from lowdim.certification.certificate import Certificate
from lowdim.certification.certify import certify
from lowdim.geometry.choose import geometry_of
from lowdim.geometry.ratios import measure, uniform_pairs
from lowdim.maps.projection import Projection
from lowdim.planning.solve import plan
from lowdim.rows.points import Array, Points
from lowdim.runtime.threads import Workers

_MOST_PAIRS, _PAIR_WORK = 500_000, 2e9
_CURVE_ROWS = 500


class PairSample(NamedTuple):
    """Pairs of distinct rows: all of them, or a uniform sample and the certificate's extremes."""

    pairs: Array
    distances: Array  # plain, before the map
    ratios: Array
    complete: bool


def sample_pairs(before: Points, after: Points, certificate: Certificate) -> PairSample:
    x, y = geometry_of(before, Workers()), geometry_of(after, Workers())
    count = max(1000, min(_MOST_PAIRS, int(_PAIR_WORK / (x.width + y.width + 1))))
    complete = math.comb(x.n, 2) <= count
    if complete:
        pairs = np.column_stack(np.triu_indices(x.n, 1))
    else:
        extremes = [pair for pair in (certificate.min_pair, certificate.max_pair) if pair]
        drawn = uniform_pairs(x.n, count, np.random.default_rng(0))
        pairs = np.unique(np.vstack([drawn, *extremes]), axis=0)
    squares, ratios = measure(x, y, *np.ascontiguousarray(pairs.T))
    kept = ~np.isnan(ratios)
    return PairSample(
        pairs[kept], np.ldexp(np.sqrt(squares[kept]), x.frame.exponent), ratios[kept], complete
    )


class Curve(NamedTuple):
    """The distortion of random sign maps on some of the rows, and their bound for that many."""

    rows: int
    ks: list[int]
    measured: list[float]
    bound: list[float]


def distortion_curve(x: Points, k: int) -> Curve:
    some = x[np.sort(np.random.default_rng(0).permutation(x.shape[0])[:_CURVE_ROWS])]
    some, (n, d) = some.astype(np.float64), some.shape
    ks = sorted(
        {round(size) for size in np.geomspace(min(k, 32), min(max(2 * k, 2048), 16_384), 7)}
    )
    measured = [certify(some, Projection(d, size).apply(some)).distortion for size in ks]
    bound = [plan(n, d, k=size, family="rademacher").eps or math.nan for size in ks]
    return Curve(n, ks, measured, bound)
