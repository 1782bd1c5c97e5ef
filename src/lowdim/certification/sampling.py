"""Some of the pairs: a uniform sample for the confidence bound, and near neighbours to refute."""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from lowdim.certification.rows import Rows
from lowdim.certification.tally import Band, Tally, judge
from lowdim.inputs.points import Array
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.threads import Workers, serial_blas

_AT_ONCE = 1 << 14
_SKETCH = 32  # dimensions in which neighbours are sought
_LEAF = 256  # rows compared with each other
_TREES = 2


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


def _sketch(rows: Rows, random: np.random.Generator, workers: Workers) -> Array:
    """Fold the columns, with random weights, into a few float64 sums."""
    d = rows.take(slice(0, 1)).shape[1]
    sums = np.arange(d) % _SKETCH
    fold = sparse.csr_array((random.standard_normal(d), sums, np.arange(d + 1)), (d, _SKETCH))
    sketch = np.empty((rows.n, _SKETCH))

    def fill(part: slice) -> None:
        folded = rows.take(part) @ fold
        sketch[part] = folded if isinstance(folded, np.ndarray) else folded.toarray()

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


def _near_pairs(rows: Rows, random: np.random.Generator, workers: Workers) -> Array:
    """Pair each row with a near one. Rows with equal sketches pair up and then count as one."""
    sketch = _sketch(rows, random, workers)
    keys = sketch.view(np.dtype((np.void, sketch.strides[0]))).ravel()
    _, leaders, groups = np.unique(keys, return_index=True, return_inverse=True)
    distinct, pairs = sketch[leaders], [np.column_stack([np.arange(rows.n), leaders[groups]])]
    for _ in range(_TREES):
        pairs.append(np.column_stack([leaders, leaders[_tree_neighbours(distinct, random)]]))
    return np.concatenate(pairs)


def check_near(x: Rows, y: Rows, seed: int, band: Band, workers: Workers) -> tuple[Tally, int]:
    """Check the likeliest bad pairs, and return how many there were.

    Rows that are close before are the first to suffer from rounding; rows that are close after
    may have been collapsed.
    """
    random = np.random.default_rng([seed, 1])
    with serial_blas():
        found = np.concatenate([_near_pairs(rows, random, workers.silent()) for rows in (x, y)])
    found = np.sort(found[found[:, 0] != found[:, 1]], axis=1)
    pairs = np.column_stack(np.divmod(np.unique(found[:, 0] * x.n + found[:, 1]), x.n))
    return _check(x, y, len(pairs), pairs.__getitem__, band, workers), len(pairs)
