"""Choosing which pairs to check, and reporting on them."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lowdim.certification.certificate import Certificate, Quantiles
from lowdim.certification.sampling import Sides, violating_share_bound
from lowdim.certification.tally import Band, Tally
from lowdim.errors import InputError
from lowdim.geometry.fingerprints import Fingerprints
from lowdim.rows.base import Rows
from lowdim.rows.door import as_rows
from lowdim.rows.points import Array, working_dtype
from lowdim.runtime import scalars
from lowdim.runtime.threads import Progress, Workers, thread_limit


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
        "auto" checks all pairs up to 5 * 10**12 multiply-adds, and above that a uniform sample and
        each row's near neighbours. An integer checks a uniform sample of that size.
    confidence : float
        With which a sample bounds the share of all pairs that are outside `eps`.
    seed : int
        Decides the pairs of a sample, and those behind the quantiles.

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
    workers = Workers(scalars.threads(threads), progress)
    with thread_limit(workers.threads):
        x, y = as_rows(X, "X").beside(as_rows(Y, "Y"))
        if x.shape[0] != y.shape[0]:
            raise InputError(
                f"X has {x.shape[0]:,} rows and Y has {y.shape[0]:,}; "
                "they must be the same points, in the same order"
            )

        @functools.cache
        def fingerprints() -> Fingerprints:
            return Fingerprints(x, working_dtype(x.dtype)).read(
                x, workers.during("checking neighbours")
            )

        return check(x, y, eps, workers, pairs, confidence, seed, fingerprints)


def check(
    x: Rows,
    y: Rows,
    eps: float | None,
    workers: Workers,
    pairs: int | str = "auto",
    confidence: float = 0.95,
    seed: int = 0,
    fingerprints: Callable[[], Fingerprints] | None = None,
) -> Certificate:
    """`certify` for valid arguments. With the `fingerprints` of `x`, "auto" tries near pairs."""
    band = Band(-math.inf, math.inf) if eps is None else Band(1 - eps, 1 + eps)
    total, workers = math.comb(x.shape[0], 2), workers.during("checking")
    every_pair = pairs == "all" or (isinstance(pairs, int) and pairs >= total)
    sides = Sides(x, y, every_pair, band, workers)
    sample = None if every_pair else pairs if isinstance(pairs, int) else sides.sample_size()
    if sample is None:
        (tally, ratios), is_sample = sides.check_every_pair(seed)
        return _certificate(tally, eps, total, _quantiles(ratios, is_sample))
    (tally, ratios), near_pairs, share = sides.check_uniform(sample, seed), 0, None
    if eps is not None:
        share = violating_share_bound(tally.violations, sample, confidence)
    if pairs == "auto" and fingerprints is not None:
        near, near_pairs = sides.check_near(seed, fingerprints)
        tally += near
    return dataclasses.replace(
        _certificate(tally, eps, sample, _quantiles(ratios, sampled=True)),
        exact=False,
        near_pairs=near_pairs,
        violating_share=share,
        confidence=None if share is None else confidence,
    )


def unchanged(x: Rows, eps: float | None, workers: Workers) -> Certificate:
    """The certificate of rows beside themselves. Only the equal ones need counting."""
    prints = Fingerprints(x, working_dtype(x.dtype)).read(x, workers.during("checking"))
    pairs, equal = math.comb(x.shape[0], 2), prints.equal_pairs()
    quantiles = Quantiles(1.0, 1.0, 1.0, pairs - equal, sampled=False) if pairs > equal else None
    return _certificate(Tally(equal), eps, pairs, quantiles)


def _quantiles(ratios: Array, sampled: bool) -> Quantiles | None:
    if not len(ratios):
        return None
    low, median, high = np.quantile(ratios, [0.01, 0.5, 0.99], method="inverted_cdf").tolist()
    return Quantiles(low, median, high, len(ratios), sampled)


def _certificate(
    tally: Tally, eps: float | None, pairs: int, quantiles: Quantiles | None
) -> Certificate:
    least, most = tally.least, tally.negated_most
    return Certificate(
        ok=None if eps is None else tally.violations == 0,
        exact=True,
        eps=eps,
        pairs=pairs,
        near_pairs=0,
        duplicates=tally.duplicates,
        violations=tally.violations,
        min_ratio=least.value if least else 1.0,
        max_ratio=-most.value if most else 1.0,
        min_pair=least.pair if least else None,
        max_pair=most.pair if most else None,
        violating_share=None,
        confidence=None,
        quantiles=quantiles,
    )
