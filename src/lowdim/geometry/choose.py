"""The geometry for some rows. A new kind of storage gets a line here."""

import numpy as np
from scipy import sparse

from lowdim.geometry.arrays import readable
from lowdim.geometry.base import Geometry
from lowdim.geometry.dense import DenseGeometry
from lowdim.geometry.frame import Frame, Sizes
from lowdim.geometry.sparse import SparseGeometry
from lowdim.rows.base import Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array, Points
from lowdim.runtime.threads import Workers


def _as_rows(rows: "Rows | Points") -> Rows:
    return rows.seekable() if isinstance(rows, Rows) else MemoryRows(rows)


def placed(rows: "Rows | Points", scales: Array, frame: Frame) -> Geometry:
    """Return finite rows that stand for themselves times `scales`, unchecked."""
    rows = _as_rows(rows)
    return (SparseGeometry if rows.is_sparse else DenseGeometry)(rows, scales, frame)


def plain(points: Array, offsets: Array | None = None) -> Geometry:
    """Return dense rows that are centred and of moderate size already, unchecked.

    Each row adds its offset, which may be negative, to all its squared distances.
    """
    geometry = placed(points, np.ones(len(points)), Frame.plain(points.shape[1]))
    geometry.given_offsets = offsets
    return geometry


def geometry_of(
    rows: "Rows | Points", workers: Workers, metric: str = "euclidean", exponent: int | None = None
) -> Geometry:
    """Validate the rows, and give them a frame of their own, with this `exponent` if it can be."""
    rows = _as_rows(rows)
    frame = Frame(rows, Sizes.of(rows, metric, workers), metric, exponent)
    return placed(rows, frame.scales, frame)


def beside(frame: Frame, rows: "Rows | Points", workers: Workers) -> Geometry:
    """Validate the rows, and put them in the frame of others."""
    rows = _as_rows(rows)
    return placed(rows, frame.scales_for(rows, Sizes.of(rows, frame.metric, workers)), frame)


def stored_like(queries: Geometry, rows: Geometry) -> Geometry:
    """Return a block of queries in the storage that `rows` compare themselves with quickest."""
    points = queries.points
    if rows.rows.is_sparse:
        if queries.rows.is_sparse:
            return queries
        return placed(sparse.csr_array(readable(points)), queries.scales, queries.frame)
    return placed(readable(points), queries.scales, queries.frame)
