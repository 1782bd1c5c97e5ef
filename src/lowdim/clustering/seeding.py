"""First centres, by scikit-learn's greedy k-means++ on a sample."""

import numpy as np

from lowdim.inputs.points import FLOAT64, Array
from lowdim.neighbors.embedding import sample_rows
from lowdim.neighbors.scaled import Scaled

_ROWS_PER_CENTRE = 20
_USUAL_ROWS, _USUAL_PAIRS = 20_000, 2_000_000  # of a row and a centre; each centre is a pass


def spread_centres(data: Scaled, count: int, random: np.random.Generator) -> Array:
    """Return `count` of the rows, in scaled units."""
    from sklearn import config_context
    from sklearn.cluster import kmeans_plusplus

    wanted = max(_ROWS_PER_CENTRE * count, min(_USUAL_ROWS, _USUAL_PAIRS // count))
    some = data[sample_rows(data.n, wanted, random)]
    rows = some.matrix if data.is_sparse else some.centred(data.centre, FLOAT64)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        centres = kmeans_plusplus(rows, count, random_state=random.integers(1 << 32))[0]
    return np.asarray(centres if data.is_sparse else centres + data.centre)
