"""Choosing which pairs to check, and reporting on them."""

import math
from typing import Any

from lowdim.certification import sampling
from lowdim.certification.all_pairs import check_all
from lowdim.certification.certificate import Certificate
from lowdim.certification.rows import Rows, rows_of
from lowdim.certification.tally import Band, Tally
from lowdim.inputs import scalars, sources
from lowdim.inputs.points import as_indexable
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Progress, Workers

ALL_PAIRS_WORK = 1e12  # multiply-adds: about 12 seconds on two cores
_PAIR_OVERHEAD = 300  # a pair's interval costs as much as this many multiply-adds
_SAMPLE_WORK, _LEAST_SAMPLE, _MOST_SAMPLE = 2e9, 10_000, 1_000_000
_LEAST_GATHERED = 100
_MOST_READ = 100_000  # pairs, where each row is a read from a file


def _sample_size(x: Rows, y: Rows, pairs: int | str) -> int | None:
    """Return how many pairs to draw, or None to check them all."""
    total, width = math.comb(x.n, 2), x.width + y.width
    if pairs == "auto" and total * (width + _PAIR_OVERHEAD) > ALL_PAIRS_WORK:
        most = _MOST_READ if x.is_stored or y.is_stored else _MOST_SAMPLE
        pairs = max(_LEAST_SAMPLE, min(int(_SAMPLE_WORK / (width + 1)), most))
    return pairs if isinstance(pairs, int) and pairs < total else None


def _side(data: Any, name: str) -> Any:
    source = sources.as_source(data)
    return source if source and source.is_lazy else as_indexable(data, name)


def _lazy_sample_size(sides: list[Any], pairs: int | str) -> int | None:
    """Return how many pairs to gather from Dask, or None to bring all the rows here."""
    lazy = [side for side in sides if isinstance(side, sources.Source)]
    if not lazy or pairs == "all":
        return None
    n = lazy[0].shape[0]
    row_bytes = sum(getattr(side, "row_bytes", None) or sources.row_bytes(side) for side in sides)
    if n * row_bytes <= sources.HELD_BYTES or n < 2:
        return None
    if isinstance(pairs, str):
        pairs = max(_LEAST_GATHERED, min(_MOST_READ, int(sources.HELD_BYTES / row_bytes)))
    require_memory(int(2 * min(n, 2 * pairs) * row_bytes), "the sample", "ask for fewer pairs")
    return pairs if pairs < math.comb(n, 2) else None


def certify(
    X: Any,
    Y: Any,
    eps: float | None = None,
    *,
    pairs: int | str = "auto",
    confidence: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Certificate:
    """Measure how well the rows of `Y` keep the squared distances between the rows of `X`.

    Parameters
    ----------
    X, Y : array, SciPy sparse matrix or frame
        The same points before and after. `Y` may come from any tool.
    eps : float, optional
        The allowed change. Without it the distortion is only measured.
    pairs : "auto", "all" or int
        "auto" checks all pairs up to 10**12 multiply-adds, and above that a uniform sample and
        each row's near neighbours. An integer checks a uniform sample of that size.
    confidence, seed
        Of the sample's bound, and of its pairs.

    Examples
    --------
    >>> certify([[0, 0], [3, 4]], [[0], [5]], eps=0.1).ok
    True
    """
    eps = None if eps is None else scalars.fraction("eps", eps)
    confidence, seed = scalars.fraction("confidence", confidence), scalars.seed(seed)
    if isinstance(pairs, str):
        scalars.choice("pairs, unless it is a count,", pairs, ("auto", "all"))
    else:
        pairs = scalars.integer("pairs", pairs)
    workers = Workers(scalars.threads(threads), progress, "checking")
    before, after = _side(X, "X"), _side(Y, "Y")
    n = before.shape[0]
    if n != after.shape[0]:
        raise ValueError(
            f"X has {n:,} rows and Y has {after.shape[0]:,}; "
            "they must be the same points, in the same order"
        )
    band = Band(-math.inf, math.inf) if eps is None else Band(1 - eps, 1 + eps)
    near, near_pairs = Tally(), 0
    if sample := _lazy_sample_size([before, after], pairs):
        tally = sampling.check_gathered([before, after], sample, seed, band, workers)
    else:
        x = rows_of(as_indexable(before, "X"), "X", workers.silent())
        y = rows_of(as_indexable(after, "Y"), "Y", workers.silent())
        if sample := _sample_size(x, y, pairs):
            tally = sampling.check_uniform(x, y, sample, seed, band, workers)
        else:
            tally = check_all(x, y, band, workers)
        if sample and pairs == "auto":
            near, near_pairs = sampling.check_near(
                x, y, seed, band, workers.during("checking neighbours")
            )
    share = None
    if sample and eps is not None:
        share = sampling.violating_share_bound(tally.violations, sample, confidence)
    tally += near

    least, most = tally.least, tally.negated_most
    return Certificate(
        ok=None if eps is None else tally.violations == 0,
        exact=sample is None,
        eps=eps,
        pairs=sample or math.comb(n, 2),
        near_pairs=near_pairs,
        duplicates=tally.duplicates,
        violations=tally.violations,
        min_ratio=least.value if least else 1.0,
        max_ratio=-most.value if most else 1.0,
        min_pair=least.pair if least else None,
        max_pair=most.pair if most else None,
        violating_share=share,
        confidence=None if share is None else confidence,
    )
