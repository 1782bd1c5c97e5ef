"""Rows against centres that users hold: labels, inertia and distances, true in float64."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowdim.clustering.weights import checked_weights
from lowdim.errors import InputError
from lowdim.geometry.arrays import in_row_order
from lowdim.geometry.base import Geometry
from lowdim.geometry.choose import beside, geometry_of
from lowdim.geometry.frame import Frame
from lowdim.geometry.matching import Matcher, all_squares
from lowdim.rows.door import all_points, as_rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import FLOAT64, Array
from lowdim.runtime import scalars
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Workers, serial_blas, thread_limit


def centres_beside(rows: Geometry, centers: Array, workers: Workers) -> Geometry:
    """Put centres that are in the user's units into the frame of `rows`."""
    return beside(rows.frame, MemoryRows(centers.astype(FLOAT64), "the centres"), workers)


def inertia_of(frame: Frame, squares: Array, weights: Array) -> float:
    with np.errstate(over="ignore"):
        total = np.einsum("i,i", weights, squares)
        return float(total / 2 if frame.metric == "cosine" else np.ldexp(total, 2 * frame.exponent))


def _rows_beside(centers: Array, X: Any, metric: str, workers: Workers) -> Geometry:
    """Return the rows of `X` in the frame of the centres."""
    with thread_limit(workers.threads):
        points = in_row_order(all_points(as_rows(X)))
    if points.shape[1] != centers.shape[1]:
        raise InputError(
            f"X has {points.shape[1]:,} columns but the centres have {centers.shape[1]:,}"
        )
    frame = geometry_of(MemoryRows(centers, "the centres"), workers, metric).frame
    return beside(frame, points, workers)


def assign(
    centers: Array,
    X: Any,
    metric: str,
    sample_weight: ArrayLike | None = None,
    threads: int | None = None,
) -> tuple[Array, float]:
    """Return the nearest centre of each row of `X`, and their inertia."""
    workers = Workers(scalars.threads(threads))
    rows = _rows_beside(centers, X, metric, workers)
    weights = checked_weights(sample_weight, rows.n)
    with serial_blas():
        match = Matcher(rows, workers).nearest(centres_beside(rows, centers, workers), exact=True)
    return match.labels, inertia_of(rows.frame, match.squares, weights)


def distances(centers: Array, X: Any, metric: str) -> Array:
    """Return the distance from each row of `X` to every centre."""
    workers = Workers()
    rows = _rows_beside(centers, X, metric, workers)
    require_memory(24 * rows.n * len(centers), "the distances", "pass fewer rows at a time")
    with serial_blas():
        return rows.frame.distances(
            all_squares(rows, centres_beside(rows, centers, workers), workers)
        )
