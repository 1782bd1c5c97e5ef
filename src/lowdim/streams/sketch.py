"""A sum of updates, kept as its projection. docs/streams.md describes the file."""

import dataclasses
import math
import threading
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from lowdim.errors import InputError, InputTypeError
from lowdim.maps.families import FAMILIES
from lowdim.maps.product import Product
from lowdim.maps.projection import Projection
from lowdim.rows.points import FLOAT64, Array, check_dtype
from lowdim.runtime import archives, scalars
from lowdim.runtime.blocks import blocks, ceil_div
from lowdim.runtime.threads import Workers
from lowdim.streams.estimate import Estimate, estimate

VERSION = 1
_AT_ONCE, _ROW = 1 << 18, 1 << 13  # updates; a batch is cut into rows for the threads to share
_ROUNDING = 2.0**-46  # of the sum of the changes' sizes: what rounding may have left


def _as_indices(indices: Any, d: int) -> Array:
    array = np.asarray(indices)
    if array.size and array.dtype.kind not in "iu":
        raise InputTypeError(
            f"indices must be integers from 0 to {d - 1:,}, got {array.dtype} values"
        )
    for index in map(int, (array.min(), array.max())) if array.size else ():
        if not 0 <= index < d:
            raise InputError(f"indices must be from 0 to {d - 1:,}, got {index}")
    return array.astype(np.int64, copy=False)


class Sketch(archives.Saved):
    """The projection of a vector that arrives as (index, change) updates, in O(k) memory.

    Parameters
    ----------
    projection : Projection
        Of a family whose columns are drawn alone: rademacher, gaussian, achlioptas or sparse.

    Examples
    --------
    >>> sketch = Sketch(Projection(2**63, 1024))
    >>> sketch.update([7, 2**62, 7], [5, 4, -2])
    >>> sketch.norm().low <= 5 <= sketch.norm().high
    True
    """

    FORMAT = archives.SKETCH

    def __init__(self, projection: Projection) -> None:
        if not isinstance(projection, Projection):
            raise InputTypeError(f"projection must be a lowdim.Projection, got {projection!r:.60}")
        if not FAMILIES[projection.family].has_free_columns:
            able = ", ".join(name for name, family in FAMILIES.items() if family.has_free_columns)
            raise InputError(f"a {projection.family} map cannot sketch a stream; use one of {able}")
        self.projection, self._lock = projection, threading.Lock()
        # Unscaled, so that whole numbers stay exact under signs.
        self._unscaled = dataclasses.replace(projection, scale=1.0, precision="auto", columns=None)
        self._sums = np.zeros((2, projection.k))  # the sums, and what rounding took from them
        self._mass = 0.0

    @property
    def vector(self) -> Array:
        """The projection of the sum of all updates, in float64."""
        return np.asarray(self._sums.sum(axis=0) * self.projection.scale)

    def __repr__(self) -> str:
        return f"<Sketch by {self.projection}>"

    def update(self, indices: Any, values: Any = 1, *, threads: int | None = None) -> None:
        """Add each value, or the one value, at its index. A refused batch changes nothing."""
        places, changes = _as_indices(indices, self.projection.d), np.asarray(values)
        check_dtype(changes.dtype, "values")
        if places.ndim > 1 or changes.shape not in ((), places.shape):
            raise InputError(
                f"indices and values must be two lists of one length, got shapes {places.shape} "
                f"and {changes.shape}"
            )
        places, changes = places.ravel(), np.broadcast_to(changes, places.shape).ravel()
        workers, images, mass = Workers(scalars.threads(threads)), [], 0.0
        with np.errstate(all="ignore"):
            for part in blocks(len(places), _AT_ONCE):
                some = changes[part].astype(FLOAT64)
                mass += float(np.abs(some).sum())
                images.append(self._image(places[part], some, workers))
                images = [np.sum(images, axis=0)]
            for at in () if math.isfinite(mass) else np.flatnonzero(~np.isfinite(changes))[:1]:
                raise InputError(f"values has {changes[at]} at position {at} (counted from 0)")
            self._add(images, mass)

    def _image(self, places: Array, changes: Array, workers: Workers) -> Array:
        spec, size = self._unscaled, _ROW
        if FAMILIES[spec.family].needs_sorted_rows:
            places, positions = np.unique(places, return_inverse=True)
            changes, size = np.bincount(positions, changes), len(places)
        count, width = ceil_div(len(places), size), min(spec.d, scalars.MAX_D - 1)
        starts = np.minimum(np.arange(count + 1) * size, len(places))
        out = np.empty((count, spec.k))
        rows = sparse.csr_array((changes, places, starts), shape=(count, width))
        Product(spec, 0, width, False, workers).fill(rows, out)
        return np.asarray(out.sum(axis=0))

    def _add(self, terms: Any, mass: float) -> None:
        """Add by Knuth's two-sum, so that small updates survive a large one that later cancels."""
        with self._lock:
            total, lost = self._sums
            for term in terms:
                rounded = total + term
                taken = rounded - total
                total, lost = rounded, lost + ((total - (rounded - taken)) + (term - taken))
            if not (np.isfinite(lost).all() and math.isfinite(self._mass + mass)):
                raise InputError("the sums overflow float64; scale the values down")
            self._sums, self._mass = np.stack([total, lost]), self._mass + mass

    def _combined(self, other: "Sketch", sign: int) -> "Sketch":
        if not isinstance(other, Sketch):
            raise InputTypeError(f"other must be a Sketch, got {other!r:.60}")
        if (other._unscaled, other.projection.scale) != (self._unscaled, self.projection.scale):
            raise InputError(
                f"sketches of different maps do not combine: {self.projection} and "
                f"{other.projection}"
            )
        both = Sketch(self.projection)
        with np.errstate(all="ignore"):
            both._add([*self._sums, *(sign * other._sums)], self._mass + other._mass)
        return both

    def merge(self, other: "Sketch") -> "Sketch":
        """Return a new sketch of both streams together."""
        return self._combined(other, 1)

    def norm(self, confidence: float = 0.95) -> Estimate:
        """Estimate the vector's length. The result is a float that also has `low` and `high`."""
        length = linalg.norm(self._sums.sum(axis=0)) / math.sqrt(self.projection.k)
        confidence = scalars.fraction("confidence", confidence)
        return estimate(self._unscaled, float(length), _ROUNDING * self._mass, confidence)

    def distance(self, other: "Sketch", confidence: float = 0.95) -> Estimate:
        """Estimate the distance between the two vectors, as `norm` does."""
        return self._combined(other, -1).norm(confidence)

    def _describe(self) -> archives.Description:
        with self._lock:
            fields = {"map": self.projection._describe(), "mass": self._mass, "sums": self._sums}
        return {"format": self.FORMAT, "version": VERSION} | fields

    @classmethod
    def _restore(cls, description: archives.Description) -> Self:
        archives.version_of(description, cls.FORMAT, VERSION)
        archives.require_fields(description, ["map", "mass", "sums"])
        sketch = cls(Projection._restore(description["map"]))
        sums, mass = np.array(description["sums"], FLOAT64), float(description["mass"])
        is_finite = np.isfinite(sums).all() and 0 <= mass < math.inf
        if sums.shape != (2, sketch.projection.k) or not is_finite:
            raise InputError("its sums do not suit its map")
        sketch._sums, sketch._mass = sums, mass
        return sketch


def restore(description: Any, sums: Array) -> Sketch:
    """As pickles of release 0.2 name it."""
    return Sketch._restore(description | {"sums": sums})
