"""An index as a file. docs/neighbors.md describes the format.

The rows' small coordinates are not stored: they are computed again, so they cannot go stale.
"""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lowdim.inputs import scalars
from lowdim.inputs.points import FLOAT32, FLOAT64, Array, Points, as_points, require_finite
from lowdim.neighbors.embedding import SplitEmbedding
from lowdim.runtime import archives
from lowdim.runtime.files import PathLike

FORMAT = "lowdim index"
VERSION = 1
OPTIONS = ["recall", "metric", "proven", "eps", "delta", "seed"]
_FIELDS = [*OPTIONS, "shape", "digest", "columns", "expected", "width", "margin"]
_SPARSE_PARTS = ("points_data", "points_indices", "points_indptr")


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


def write(path: PathLike, stored: Stored, with_points: bool) -> None:
    points, embedding = stored.points, stored.embedding
    description = {"format": FORMAT, "version": VERSION} | stored.options
    description |= {"shape": [*map(int, points.shape)], "digest": _digest(points)}
    description |= {"columns": stored.columns, "expected": stored.expected}
    description |= {"width": embedding and embedding.projection.k}
    description |= {"margin": embedding and embedding.margin}
    arrays = {"centre": embedding.centre, "basis": embedding.basis} if embedding else {}
    if isinstance(points, np.ndarray):
        rows = {"points": points}
    else:
        rows = dict(zip(_SPARSE_PARTS, (points.data, points.indices, points.indptr), strict=True))
    archives.write(path, description, arrays | rows if with_points else arrays)


def _points(arrays: dict[str, Array], shape: tuple[int, int]) -> Points:
    if "points" in arrays:
        return as_points(arrays["points"])
    if _SPARSE_PARTS[0] not in arrays:
        raise ValueError("it was saved without its rows; pass them as X")
    return as_points(sparse.csr_array(tuple(arrays[name] for name in _SPARSE_PARTS), shape=shape))


def _embedding(description: Any, arrays: dict[str, Array], d: int) -> SplitEmbedding | None:
    if description["width"] is None:
        return None
    centre, basis = arrays["centre"].astype(FLOAT64), arrays["basis"].astype(FLOAT32)
    if centre.shape != (d,) or basis.ndim != 2 or len(basis) != d:
        raise ValueError("its centre and basis do not suit its rows")
    require_finite(np.column_stack([centre, basis]), "its basis")
    width = scalars.integer("width", description["width"], highest=d)
    margin = scalars.positive("margin", description["margin"])
    return SplitEmbedding(centre, basis, width, description["seed"], margin)


def read(path: PathLike, points: "Points | None") -> Stored:
    try:
        description, arrays = archives.read(
            path, FORMAT, skipping=() if points is None else ("points", *_SPARSE_PARTS)
        )
        archives.version_of(description, FORMAT, VERSION)
        archives.require_fields(description, _FIELDS)
        n, d = description["shape"]
        points = _points(arrays, (n, d)) if points is None else points
        if points.shape != (n, d) or _digest(points) != description["digest"]:
            raise ValueError(f"these are not the {n:,} x {d:,} rows that it was built on")
        columns = description["columns"]
        return Stored(
            points,
            {name: description[name] for name in OPTIONS},
            None if columns is None else tuple(columns),
            scalars.integer("expected", description["expected"], 0),
            _embedding(description, arrays, d),
        )
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"cannot load an index from {path}: {error}") from error
