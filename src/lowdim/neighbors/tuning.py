"""Choosing the small space from a sample, by the time that each would take, and checking it."""

import statistics
from typing import NamedTuple

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.precision import fine_precision
from lowdim.geometry.search import Queries, Searcher
from lowdim.neighbors import embedding
from lowdim.neighbors.embedding import SmallSpace, SplitEmbedding
from lowdim.rows.points import Array
from lowdim.runtime.costs import PRODUCT_SECONDS
from lowdim.runtime.threads import Workers, serial_blas

MOST_SAMPLE, LEAST_SAMPLE = 128, 16  # queries that are also searched exactly
_DIRECTIONS = (16, 32, 48, 64, 96, 128, 192, 256)
_WIDTHS = (32, 64, 96, 128, 192, 256, 384, 512)
_WORTHWHILE = 0.85  # of the exact search's time; a smaller gain is within the estimates' error
_WIDEST_MARGIN = 12
_SCATTERED = 2  # a shortlist's rows are rarely in cache, and take this much longer to measure
_LONGEST = 1e12  # a scaled row; the squares of longer ones would strain float32


class Sample(NamedTuple):
    """Queries, and the true squared distances to their neighbours."""

    queries: Queries
    squares: Array

    @classmethod
    def of(
        cls,
        searcher: Searcher,
        queries: Queries,
        size: int,
        count: int,
        seed: int,
        workers: Workers,
    ) -> "Sample":
        some = queries.some(embedding.sample_rows(len(queries.rows), size, _random(seed, 0)))
        return cls(some, searcher.find(some, count, workers.silent()).squares)


def _random(seed: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng([seed, purpose])


def own_sample(data: Geometry, seed: int) -> Queries:
    return Queries(data, embedding.sample_rows(data.n, MOST_SAMPLE, _random(seed, 2)), own=True)


def scanning_seconds(columns: int) -> float:
    """The time to bound and compare one pair in a small space."""
    return fine_precision(columns).pair_seconds(columns)


def embedding_seconds(data: Geometry, directions: int, width: int) -> float:
    """The time to embed one row: centre it, multiply by the basis, and look up the signs."""
    return data.d * (50 + 1.2 * directions + 0.3 * width) * PRODUCT_SECONDS


def _directions_seconds(data: Geometry, count: int) -> float:
    return (
        data.d
        * count
        * (5 * embedding.directions_sample(data, count) + 20 * count)
        * PRODUCT_SECONDS
    )


def may_pay(data: Geometry, volume: int, exact_seconds: float) -> bool:
    """Whether `volume` queries, of `exact_seconds` each, justify looking for a small space."""
    if data.is_thin or data.d < 3 * (_DIRECTIONS[0] + _WIDTHS[0]) or data.n < 1000:
        return False
    if data.frame.metric == "euclidean" and data.frame.longest * data.scales[0] > _LONGEST:
        return False
    looking = 0.008 + _directions_seconds(data, 32) + 2 * LEAST_SAMPLE * exact_seconds
    building = data.n * embedding_seconds(data, 32, 64)
    return 8 * looking + 2 * building < volume * exact_seconds


@serial_blas()
@np.errstate(all="ignore")  # queries may overflow float32
def choose(
    data: Geometry,
    sample: Sample,
    volume: int,
    exact_seconds: float,
    recall: float,
    seed: int,
    workers: Workers,
) -> SplitEmbedding | None:
    """Return the embedding that answers `volume` queries soonest, or None if none beats exact."""
    random, affordable = _random(seed, 1), 0.03 * volume * exact_seconds
    counts = [count for count in _DIRECTIONS if count <= data.d / 2]
    counts = [
        count for count in counts if count <= 32 or _directions_seconds(data, count) < affordable
    ]
    widths = [width for width in _WIDTHS if width <= data.d / 3]
    basis = embedding.leading_directions(data, counts[-1], random, workers)
    margin = statistics.NormalDist().inv_cdf((1 + recall) / 2)  # misses half of what it may
    widest = SplitEmbedding(data.frame.centre, basis, widths[-1], seed, margin)

    others = embedding.sample_rows(data.n, max(256, min(data.n // 16, 2048)), random)
    rows, queries = data[others], sample.queries.geometry()
    rows_split, queries_split = widest.split(rows), widest.split(queries)
    limits = sample.squares[:, -1] - queries_split[2] - queries.offsets
    room = (limits[:, None] - rows_split[2] - rows.offsets).astype(np.float32) / -2

    def seconds(count: int, width: int) -> float:
        x, q = (
            widest.join(leading, images[:, :width], lengths, count)
            for leading, images, lengths in (rows_split, queries_split)
        )
        shortlists = np.count_nonzero(widest.as_queries(q, width) @ x.T > room, axis=1)
        measured = np.minimum(
            shortlists * data.n / rows.n * _SCATTERED * data.exact_seconds, exact_seconds
        )
        scanning = data.n * scanning_seconds(count + width)
        embedded = data.n + (0 if sample.queries.own else volume)
        searching = volume * (scanning + 1.2 * float(measured.mean()))  # early rounds add a fifth
        return searching + embedded * embedding_seconds(data, count, width)

    counts = sorted({min(count, basis.shape[1]) for count in counts})
    count, width = counts[-1], widths[len(widths) // 2]
    for _ in range(2):
        width = min(widths, key=lambda width: seconds(count, width))
        count = min(counts, key=lambda count: seconds(count, width))
    if not seconds(count, width) < _WORTHWHILE * volume * exact_seconds:
        return None
    return SplitEmbedding(data.frame.centre, basis[:, :count], width, seed, margin)


def audit(
    searcher: Searcher, space: SmallSpace, sample: Sample, recall: float, workers: Workers
) -> tuple[SmallSpace | None, float]:
    """Return a space in which the sample meets `recall` with a standard error to spare.

    That is `space`, or one with a wider margin, or None. The recall that was measured comes too.
    """
    assert isinstance(space.embedding, SplitEmbedding)
    margin, furthest = space.embedding.margin, sample.squares[:, -1:] * (1 + 1e-9)
    passes_needed = 1
    while margin <= _WIDEST_MARGIN:
        widened = space.with_margin(margin)
        found = searcher.find(sample.queries, sample.squares.shape[1], workers.silent(), widened)
        misses = np.count_nonzero(found.squares > furthest, axis=1)
        if misses.sum() + np.linalg.norm(misses) > (1 - recall) * found.squares.size:
            passes_needed = 3  # the first margin to pass after a failure has probably been lucky
        elif not (passes_needed := passes_needed - 1):
            return widened, 1 - int(misses.sum()) / found.squares.size
        margin += 1.5
    return None, 1.0
