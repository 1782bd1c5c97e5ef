"""Fitting an encoder, and choosing its size."""

from typing import Any

import numpy as np

from lowdim.compression import storage
from lowdim.compression.codes import Codes
from lowdim.compression.drift import likely_errors
from lowdim.compression.encoder import Encoder, dense_rows, encoded
from lowdim.compression.holding_out import hold_out
from lowdim.compression.model import Model
from lowdim.compression.recall import Meter
from lowdim.compression.sizing import MOST_TRIES, Trial, least_size
from lowdim.compression.units import METRICS
from lowdim.errors import InputError
from lowdim.runtime import scalars
from lowdim.runtime.threads import Progress, Workers, thread_limit

_DEFAULT_RECALL = 0.95


def compress(
    X: Any,
    recall: float | None = None,
    *,
    bytes_per_row: int | None = None,
    metric: str = "euclidean",
    n_neighbors: int = 10,
    ids: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Codes:
    """Store each row of `X` in a few bytes, from which its distances can be estimated.

    Parameters
    ----------
    X : array, memory map, frame, or any other rows in docs/api.md
        Dense, with 2 to 16,384 columns.
    recall : float, optional
        Take the fewest bytes with which a search in the codes alone finds this share of the true
        neighbours. Without `bytes_per_row` it is 0.95.
    bytes_per_row : int, optional
        Take this size instead, and measure its recall. More than about a byte a column is not used.
    metric : {"euclidean", "cosine", "inner_product"}
    n_neighbors : int
        How many neighbours the recall is of.
    ids : sequence, optional
        A name for each row, which is stored with the codes.
    seed : int

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((500, 64))
    >>> codes = compress(X, bytes_per_row=32)
    >>> estimate, low, high = codes.distances(X[:1])
    >>> len(codes), bool(low[0, 1] < np.linalg.norm(X[0] - X[1]) < high[0, 1])
    (500, True)
    """
    if recall is not None and bytes_per_row is not None:
        raise InputError("give recall or bytes_per_row, not both; a size's recall is measured")
    wanted = _DEFAULT_RECALL if recall is None else scalars.fraction("recall", recall)
    size = None if bytes_per_row is None else scalars.integer("bytes_per_row", bytes_per_row)
    metric, seed = scalars.choice("metric", metric, METRICS), scalars.seed(seed)
    count = scalars.integer("n_neighbors", n_neighbors, 1, 1000)
    workers = Workers(scalars.threads(threads), progress)
    with thread_limit(workers.threads):
        given = dense_rows(X)
        if min(given.shape) < 2:
            raise InputError(f"X must have at least two rows and two columns, not {given.shape}")
        rows, labels = (
            given if given.is_lazy else given.seekable(),
            storage.checked_ids(ids, given.shape[0]),
        )
        workers.during("fitting").report(0)
        queries, sample, is_fair = hold_out(rows, seed)
        others = rows.shape[0] - queries.most_copies
        draws = MOST_TRIES if size is None else 1
        model = Model(sample, metric, seed, workers.silent())
        del sample
        if size is None and not (is_fair and others > 2 * count):  # then any size would pass
            size, draws = model.largest, 1
        count = min(count, others)
        if size is not None and size < model.smallest:
            raise InputError(f"bytes_per_row must be at least {model.smallest}, got {size}")
        meter = Meter(rows, queries, model.units, count, workers.during("finding neighbours"))

        def attempt(size: int, number: int) -> Trial:
            tables = model.draw(size, number)
            data = encoded(tables, rows, workers.during(f"encoding in {size:,} bytes"))
            return Trial(
                tables, data, meter.measure(tables, data, workers.during("measuring recall"))
            )

        best = (
            least_size(model, wanted, attempt)
            if size is None
            else attempt(min(size, model.largest), 0)
        )
        errors = likely_errors(best.tables, np.asarray(best.data.take(queries.numbers)))
    usual, rare = np.quantile(errors, [0.9, 0.99], method="higher").clip(0, 1e300).tolist()
    fitted = storage.Fitted(best.tables, draws, (usual, rare), given.columns)
    about = storage.About(
        storage.input_bytes(given), best.recall.mean, best.recall.error, count, len(queries.numbers)
    )
    return Codes(Encoder(fitted), best.data, about, labels)
