"""First centres, by scikit-learn's greedy k-means++ on a sample."""

import numpy as np

from lowdim.clustering.weighted import Weighted
from lowdim.rows.points import FLOAT64, Array
from lowdim.runtime.threads import Workers

_ROWS_PER_CENTRE = 20
_USUAL_ROWS, _USUAL_PAIRS = 20_000, 2_000_000  # of a row and a centre; each centre is a pass


def spread_centres(
    rows: Weighted, count: int, random: np.random.Generator, workers: Workers
) -> Array:
    """Return `count` of the rows, in scaled units."""
    from sklearn import config_context
    from sklearn.cluster import kmeans_plusplus

    wanted = max(_ROWS_PER_CENTRE * count, min(_USUAL_ROWS, _USUAL_PAIRS // count))
    some, weights, _ = rows.sample(wanted, random, workers)
    points = some.matrix if some.is_sparse else some.centred(some.centre, FLOAT64)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        seed = random.integers(1 << 32)
        centres = kmeans_plusplus(points, count, sample_weight=weights, random_state=seed)[0]
    return np.asarray(centres if some.is_sparse else centres + some.centre)
