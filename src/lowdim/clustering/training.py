"""From rows to centres: seed too many, merge the least useful, and run Lloyd's algorithm."""

import math
from typing import NamedTuple

import numpy as np

from lowdim.clustering import seeding
from lowdim.clustering.merging import merged
from lowdim.clustering.partition import Partition
from lowdim.clustering.seeding import Seeds, Weighted
from lowdim.geometry.base import Geometry
from lowdim.geometry.matching import Matcher
from lowdim.runtime.threads import Workers

_LEAST_SAMPLE, _SAMPLE_PER_CENTRE, _MOST_SAMPLE_VALUES = 3000, 200, 1 << 28
_SAMPLE_STEPS, _MOST_REPEATS = 300, 20
_POLISH_TOLERANCE = 2e-3  # on all rows, after a sample
_NARROW = 32  # columns; with fewer, steps are cheap, and converge slowly and to poorer optima
_CHEAP_STEP = 2e9  # multiply-adds


class _Effort(NamedTuple):
    spare: int  # centres that are seeded on top, and merged away
    candidates: int  # for each centre that is seeded
    early_steps: int  # before merging
    tolerance: float  # a step's gain, as a share of the inertia, at which to stop

    @classmethod
    def of(cls, data: Geometry, count: int) -> "_Effort":
        """More where a step is cheap: in itself, or beside reading the rows."""
        per_value = (count + 50) / 100
        cost = max(1, min(per_value, 100 * per_value * data.n * (data.width + 64) / _CHEAP_STEP))
        return cls(
            spare=0 if count == 1 else min(count, math.ceil(max(3 * count**0.5, count / cost**2))),
            candidates=max(2, round(4 / cost)),
            early_steps=math.ceil(3 / cost),
            tolerance=min(2.5e-4 * cost, 2.5e-3),
        )


def _converge(partition: Partition, tolerance: float, most: int, workers: Workers) -> int:
    """Step until the gain is below `tolerance` of the inertia, or of what the clusters explain."""
    explained, eager, inertia = partition.explained(), True, math.inf
    for steps in range(1, most):
        if partition.step(eager) <= tolerance * min(partition.inertia, explained):
            return steps + 1
        eager, inertia = eager and partition.inertia < inertia, partition.inertia
        workers.report(1 - 0.8**steps)
    return most


def _placed_well(
    rows: Weighted, count: int, effort: _Effort, random: np.random.Generator, workers: Workers
) -> Partition:
    """k-means++ leaves some true clusters without a centre, and gives others two.

    So seed spare centres, and merge. Repeat while new seeds gain more than the last merge cost.
    """
    seeds, most = Seeds.first(rows, random), count + effort.spare
    seeds.grow(most, effort.candidates, random)
    for _ in range(_MOST_REPEATS):
        partition = Partition(rows, seeds.labels, seeds.squares, workers)
        if seeds.count <= count:
            break
        for _ in range(effort.early_steps):
            partition.step(eager=True)
        places, cost = merged(partition.centres, partition.sizes, count, workers)
        partition.regroup(places)
        partition.step(eager=True)
        seeds = partition.seeds()
        seeds.grow(most, effort.candidates, random, cost)
        gain = partition.inertia - rows.weights @ seeds.squares - cost * (seeds.count - count)
        if gain <= effort.tolerance * partition.inertia:
            break
    return partition


def train(
    rows: Weighted, count: int, starts: int | None, most: int, seed: int, workers: Workers
) -> tuple[Partition, int]:
    """Return the best partition into at most `count` clusters, and its steps on all rows."""
    data, some = rows.matcher.rows, rows
    size = max(_LEAST_SAMPLE, _SAMPLE_PER_CENTRE * count)
    if data.n >= 3 * size and not data.is_thin and size * data.d <= _MOST_SAMPLE_VALUES:
        chosen, weights = seeding.sample(rows, count, size, np.random.default_rng([seed, 0]))
        some = Weighted(Matcher(data[chosen], workers, rows.matcher.level), weights)
    is_narrow = data.width < _NARROW
    starts = starts or (3 if is_narrow and some is not rows and count <= _NARROW else 1)
    runs: list[tuple[Partition, int]] = []
    effort, most_here = (
        _Effort.of(some.matcher.rows, count),
        most if some is rows else _SAMPLE_STEPS,
    )
    for start in range(starts):
        random = np.random.default_rng([seed, 1, start])
        partition = _placed_well(some, count, effort, random, workers.silent())
        own = workers.part(start / starts, (start + 1) / starts)
        runs.append((partition, _converge(partition, effort.tolerance, most_here, own)))
        runs = [min(runs, key=lambda run: run[0].inertia)]
    workers.report(1)
    if some is rows:
        return runs[0]
    polishing = workers.during("polishing")
    match = rows.matcher.nearest(runs[0][0].centres)
    partition = Partition(rows, match.labels, match.squares, workers)
    steps = _converge(partition, _POLISH_TOLERANCE * min(1, data.width / _NARROW), most, polishing)
    polishing.report(1)
    return partition, steps
