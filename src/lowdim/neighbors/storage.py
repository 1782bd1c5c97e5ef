"""An index's description. docs/neighbors.md describes the format.

The rows' small coordinates are not stored: they are computed again, so they cannot go stale.
"""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.geometry.frame import Frame
from lowdim.neighbors.embedding import SplitEmbedding
from lowdim.rows.door import all_points, as_rows
from lowdim.rows.points import FLOAT32, FLOAT64, Place, Points, require_finite
from lowdim.runtime import archives, scalars
from lowdim.runtime.archives import INDEX, Description

VERSION = 1
OPTIONS = ["recall", "metric", "proven", "eps", "delta", "seed"]
_FIELDS = [*OPTIONS, "shape", "digest", "columns", "expected", "width", "margin"]
ROW_FIELDS = archives.row_fields("points")


class Stored(NamedTuple):
    points: Points
    options: dict[str, Any]
    columns: tuple[str, ...] | None
    expected: int
    embedding: SplitEmbedding | None


def _digest(points: Points) -> str:
    """Of the non-zeros in up to 128 evenly spaced rows, whatever their type and storage."""
    digest = hashlib.sha256()
    for row in range(0, points.shape[0], max(1, points.shape[0] // 64)):
        entries = sparse.coo_array(points[[row]].astype(FLOAT64))
        entries.eliminate_zeros()
        digest.update(entries.col.astype("<i8").tobytes() + entries.data.astype("<f8").tobytes())
    return digest.hexdigest()


def centre_scale(frame: Frame) -> float:
    """What turns a stored centre into one for rows in `frame`.

    It is stored for Euclidean rows that are divided by the power of two just above the longest,
    unless that one is between 2**-24 and 2**24.
    """
    if frame.metric == "cosine":
        return 1.0
    longest = max(frame.longest, 1e-300) if frame.longest else 1
    stored = 0 if 2.0**-24 < longest < 2.0**24 else math.frexp(longest)[1]
    return math.ldexp(1, stored - frame.exponent)


def describe(stored: Stored, with_points: bool) -> Description:
    points, embedding = stored.points, stored.embedding
    description = {"format": INDEX, "version": VERSION} | stored.options
    description |= {"shape": [*map(int, points.shape)], "digest": _digest(points)}
    description |= {"columns": stored.columns, "expected": stored.expected}
    description |= {"width": embedding and embedding.projection.k}
    description |= {"margin": embedding and embedding.margin}
    if embedding is not None:
        description |= {"centre": embedding.centre, "basis": embedding.basis}
    return description | archives.describe_rows("points", points) if with_points else description


def _embedding(description: Description, d: int) -> SplitEmbedding | None:
    if description["width"] is None:
        return None
    centre, basis = (
        np.array(description["centre"], FLOAT64),
        np.array(description["basis"], FLOAT32),
    )
    if centre.shape != (d,) or basis.ndim != 2 or len(basis) != d:
        raise InputError("its centre and basis do not suit its rows")
    require_finite(np.column_stack([centre, basis]), Place("its basis"))
    width = scalars.integer("width", description["width"], highest=d)
    margin = scalars.positive("margin", description["margin"])
    return SplitEmbedding(centre, basis, width, description["seed"], margin)


def restore(description: Description, X: Any = None) -> Stored:
    """`X` stands for the rows, if it is given."""
    archives.version_of(description, INDEX, VERSION)
    archives.require_fields(description, _FIELDS, ["centre", "basis", *ROW_FIELDS])
    (n, d), columns = description["shape"], description["columns"]
    if X is None:
        X = archives.restore_rows(description, "points", d)
    if X is None:
        raise InputError("it was saved without its rows; pass them to NeighborIndex.load as X")
    # Not exact: an index that a release accepted must open, whatever its integers.
    points = all_points(as_rows(X, columns=columns, exact=False))
    if points.shape != (n, d) or _digest(points) != description["digest"]:
        raise InputError(f"these are not the {n:,} x {d:,} rows that it was built on")
    return Stored(
        points,
        {name: description[name] for name in OPTIONS},
        None if columns is None else tuple(columns),
        scalars.integer("expected", description["expected"], 0),
        _embedding(description, d),
    )
