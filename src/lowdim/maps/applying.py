"""A product with rows, wherever they are."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lowdim.maps.identity import Identity
from lowdim.maps.product import Product
from lowdim.maps.spec import Spec
from lowdim.rows.base import Rows, Sink
from lowdim.rows.points import Array, Place, Points, require_finite
from lowdim.runtime.memory import allocate
from lowdim.runtime.threads import Workers


def _rows_to_fill(out: Array | None, x: Points, width: int, dtype: np.dtype[Any]) -> Array:
    """Return `out` as rows if kernels can safely write straight into it, or else new rows."""
    source = x if isinstance(x, np.ndarray) else x.data
    if out is not None and out.flags.carray and not np.may_share_memory(out, source):
        return np.asarray(out).reshape(-1, width)
    return allocate(x.shape[0], width, dtype)


def multiply_block(
    whole: Product,
    dtype: np.dtype[Any],
    out: Array | None,
    block: Points,
    place: Place,
    workers: Workers,
) -> Array:
    width = whole.width if whole.adjoint else block.shape[1]
    product = Product(whole.spec, whole.offset + place.left, width, whole.adjoint, workers)
    result = _rows_to_fill(out, block, product.outer, dtype)
    product.fill(block, result)
    product.require_finite(block, result, place)
    return result


def _keep_sparse(
    product: Product, dtype: np.dtype[Any], block: Points, place: Place, _: Workers
) -> Points:
    require_finite(block, place)
    return Identity.keep_sparse(product.spec, block, product.offset + place.left, dtype)


def multiply(
    product: Product, rows: Rows, out: Array | None = None, into: Sink | None = None
) -> Rows:
    spec, dtype = product.spec, product.spec.dtype_for(rows.dtype)
    alone = Product(*product[:4])  # a task on a cluster cannot carry the caller's progress
    stays_sparse = spec.family == Identity.name and rows.is_sparse and not product.adjoint
    if stays_sparse and out is None and not rows.is_lazy:
        keep = functools.partial(_keep_sparse, alone, dtype)
        return rows.map_blocks(keep, spec.k, dtype, product.workers, stays_sparse=True)
    function = functools.partial(multiply_block, alone, dtype, out)
    return rows.map_blocks(function, product.outer, dtype, product.workers, into=into)


def project(
    spec: Spec,
    rows: Rows,
    workers: Workers,
    into: Sink | None = None,
    also: Callable[[Points, Workers], None] | None = None,
) -> Rows:
    """Return the images of whole rows, as plain arithmetic gives them. `also` sees each block."""
    alone, dtype = Product(spec, 0, spec.d, False), spec.dtype_for(rows.dtype)
    workers = workers.during("projecting")
    if also is None:
        return multiply(alone._replace(workers=workers), rows, into=into)

    def function(block: Points, place: Place, own: Workers) -> Array:
        images = multiply_block(alone, dtype, None, block, place, own)
        also(block, own)
        return images

    return rows.map_blocks(function, spec.k, dtype, workers, into=into)
