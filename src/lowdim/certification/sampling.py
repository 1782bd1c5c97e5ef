"""Some of the pairs: a uniform sample for the confidence bound, and near neighbours to refute."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from lowdim.certification.rows import Rows, rows_of
from lowdim.certification.tally import Band, Tally, judge
from lowdim.inputs import sources
from lowdim.inputs.points import Array
from lowdim.runtime.blocks import blocks, length, round_up
from lowdim.runtime.pipeline import mapped
from lowdim.runtime.threads import Workers, serial_blas

_AT_ONCE = 1 << 14
_SKETCH = 32  # dimensions in which neighbours are sought
_LEAF = 256  # rows compared with each other
_TREES = 2
_FOLDED_COLUMNS = 1_000_003  # sparse columns beyond this share their weights
_GROUP_ROWS, _WINDOW_ROWS, _MOST_GROUPS = 1 << 16, 1 << 21, 4  # these bound the memory


def violating_share_bound(violations: int, pairs: int, confidence: float) -> float:
    """The Clopper-Pearson upper limit for the share of all pairs that violate."""
    if violations == pairs:
        return 1.0
    return float(special.betaincinv(violations + 1, pairs - violations, confidence))


def _check(
    x: Rows, y: Rows, count: int, pairs_of: Callable[[slice], Array], band: Band, workers: Workers
) -> Tally:
    tallies: list[Tally] = []

    def check(part: slice) -> None:
        first, second = np.ascontiguousarray(pairs_of(part).T)
        tallies.append(judge(x, y, first, second, band))

    workers.each(check, blocks(count, _AT_ONCE), count * (x.width + y.width) * 1e-9)
    return sum(tallies, Tally())


def uniform_pairs(n: int, count: int, random: np.random.Generator) -> Array:
    first = random.integers(n, size=count)
    second = (first + random.integers(1, n, size=count)) % n
    return np.sort(np.column_stack([first, second]), axis=1)


def check_uniform(x: Rows, y: Rows, count: int, seed: int, band: Band, workers: Workers) -> Tally:
    """Check `count` pairs drawn uniformly, with replacement."""

    def draw(part: slice) -> Array:
        return uniform_pairs(x.n, length(part), np.random.default_rng([seed, 0, part.start]))

    return _check(x, y, count, draw, band, workers)


def check_gathered(sides: list[Any], count: int, seed: int, band: Band, workers: Workers) -> Tally:
    """`check_uniform` for Dask: the pairs' rows are brought here in one computation."""
    from lowdim.inputs.chunked import gather

    pairs = uniform_pairs(sides[0].shape[0], count, np.random.default_rng([seed, 0, 0]))
    rows, places = np.unique(pairs, return_inverse=True)
    parts = gather(sides, rows)
    x, y = (
        rows_of(part, f"the sample of {name}", workers.silent())
        for part, name in zip(parts, "XY", strict=True)
    )
    return _check(x, y, count, places.reshape(-1, 2).__getitem__, band, workers).renumbered(rows)


def _sketch(rows: Rows, seed: int, workers: Workers) -> Array:
    """Fold the columns, with random weights, into a few float64 sums."""
    first = rows.take(slice(0, 1))
    d = first.shape[1] if isinstance(first, np.ndarray) else min(first.shape[1], _FOLDED_COLUMNS)
    weights = np.random.default_rng([seed, 2]).standard_normal(d)
    fold = sparse.csr_array((weights, np.arange(d) % _SKETCH, np.arange(d + 1)), (d, _SKETCH))
    sketch = np.empty((rows.n, _SKETCH))

    def fill(part: slice) -> None:
        block = rows.take(part)
        if isinstance(block, np.ndarray):
            sketch[part] = block @ fold
        else:
            wrapped = block.data, block.indices % d, block.indptr
            sketch[part] = (sparse.csr_array(wrapped, (length(part), d)) @ fold).toarray()

    size = int((1 << 17) / (rows.width + _SKETCH)) + 1
    workers.each(fill, blocks(rows.n, size), rows.n * rows.width * 2e-9)
    return sketch


def _tree_neighbours(points: Array, random: np.random.Generator) -> Array:
    """Split at the median along random chords, and return each point's nearest in its leaf."""
    nearest, groups = np.arange(len(points)), [np.arange(len(points))]
    while groups:
        group = groups.pop()
        local = points[group] - points[random.choice(group)]
        if len(group) > _LEAF:
            order = np.argpartition(local @ local[random.integers(len(group))], len(group) // 2)
            groups += np.split(group[order], [len(group) // 2])
        else:
            gaps = np.square(local).sum(axis=1) - 2 * local @ local.T
            np.fill_diagonal(gaps, np.inf)
            nearest[group] = group[gaps.argmin(axis=1)]
    return nearest


def _near_pairs(sketch: Array, random: np.random.Generator) -> Array:
    """Pair each row with a near one. Rows with equal sketches pair up and then count as one."""
    keys = sketch.view(np.dtype((np.void, sketch.strides[0]))).ravel()
    _, leaders, groups = np.unique(keys, return_index=True, return_inverse=True)
    distinct, pairs = sketch[leaders], [np.column_stack([np.arange(len(keys)), leaders[groups]])]
    for _ in range(_TREES):
        pairs.append(np.column_stack([leaders, leaders[_tree_neighbours(distinct, random)]]))
    return np.concatenate(pairs)


def _check_distinct(
    x: Rows, y: Rows, found: Array, band: Band, workers: Workers
) -> tuple[Tally, int]:
    found = np.sort(found[found[:, 0] != found[:, 1]], axis=1)
    pairs = np.column_stack(np.divmod(np.unique(found[:, 0] * x.n + found[:, 1]), x.n))
    return _check(x, y, len(pairs), pairs.__getitem__, band, workers), len(pairs)


def _check_within(
    x: Rows, y: Rows, seed: int, band: Band, workers: Workers
) -> tuple[Tally, int, Array]:
    """Check near rows that are in memory. Return also a few coordinates for each row of `x`."""
    random = np.random.default_rng([seed, 1])
    sketches = [_sketch(rows, seed, workers.silent()) for rows in (x, y)]
    found = np.concatenate([_near_pairs(sketch, random) for sketch in sketches])
    keys = sketches[0] @ np.random.default_rng([seed, 3]).standard_normal((_SKETCH, 3))
    return *_check_distinct(x, y, found, band, workers), keys


def _closest_across(keys: Array, group: int) -> Array:
    """Return the closest pairs of rows from different groups, among those next to each other."""
    order = np.argsort(keys[:, 0])
    gaps = sum(np.abs(np.diff(keys[order, at])) for at in range(keys.shape[1]))
    wanted = np.flatnonzero((gaps > 0) & (np.diff(order // group) != 0))
    closest = wanted[np.argsort(gaps[wanted])[:_AT_ONCE]]  # type: ignore[index]
    return np.column_stack([order[closest], order[closest + 1]])


def _check_in_groups(
    x: Rows, y: Rows, seed: int, band: Band, workers: Workers
) -> tuple[Tally, int]:
    """Read adjacent rows a group at a time; between groups, look only for near-duplicates."""
    group = max(2, min(_GROUP_ROWS, sources.height(x.row_bytes + y.row_bytes)))
    total, count = Tally(), 0

    def within(rows: slice) -> tuple[Tally, int, Array]:
        tally, pairs, keys = _check_within(x.part(rows), y.part(rows), seed, band, Workers(1))
        return tally.renumbered(range(rows.start, rows.stop)), pairs, keys

    for window in blocks(x.n, round_up(_WINDOW_ROWS, group)):
        groups, keys = blocks(window.stop, group, window.start), np.empty((length(window), 3))
        threads = min(workers.count(1), _MOST_GROUPS)
        for rows, (tally, pairs, some) in zip(groups, mapped(within, groups, threads), strict=True):
            total, count = total + tally, count + pairs
            keys[rows.start - window.start : rows.stop - window.start] = some
            workers.report(rows.stop / x.n)
        across = window.start + _closest_across(keys, group)
        tally, pairs = _check_distinct(x, y, across, band, workers.silent())
        total, count = total + tally, count + pairs
    return total, count


def check_near(x: Rows, y: Rows, seed: int, band: Band, workers: Workers) -> tuple[Tally, int]:
    """Check the likeliest bad pairs, and return how many there were.

    Rows that are close before are the first to suffer from rounding; rows that are close after
    may have been collapsed.
    """
    with serial_blas():
        if x.is_stored or y.is_stored:
            return _check_in_groups(x, y, seed, band, workers)
        return _check_within(x, y, seed, band, workers)[:2]
