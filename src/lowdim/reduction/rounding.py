"""What rounding can do to a pair's ratio, and what it did. docs/guarantees.md has the argument."""

import math
from typing import Any, NamedTuple

import numpy as np

from lowdim.maps.applying import multiply_block
from lowdim.maps.families import FAMILIES
from lowdim.maps.product import Product
from lowdim.maps.projection import Projection
from lowdim.rows.points import FLOAT64, Array, Place, Points
from lowdim.runtime.threads import Workers

ALLOWANCE = 0.1  # of eps: the most that rounding may move a ratio
_SIGMAS = 4  # how far an error in a random direction may lean towards a pair's image


def error_share(terms: float, is_sparse: bool, k: int, dtype: np.dtype[Any]) -> float:
    """The most that an image is off, as a share of its row's length. It is empirical.

    A sparse row is summed from end to end, and a dense one in runs that are then added.
    """
    run = 16_384 if k <= 32 else 1024  # the kernel for narrow maps has the longest
    additions = terms if is_sparse else min(terms, run) + terms / 1024
    return (8 + math.sqrt(additions)) * float(np.finfo(dtype).eps) / 2


def tolerable_error(k: int, eps: float) -> float:
    """The error in a pair's image, as a share of its distance, that stays within the allowance."""
    lean = min(1, _SIGMAS / math.sqrt(k)) * math.sqrt(1 + eps)
    return math.sqrt(lean**2 + ALLOWANCE * eps) - lean  # solves 2 * lean * e + e**2 = allowance


def gain(projection: Projection) -> float:
    return projection.scale / FAMILIES[projection.family].default_scale(projection.k)


def _unit_differences(first: Points, second: Points) -> tuple[Points, Array, Array]:
    """Return the differences, each over a power of two; those powers; and the squared lengths."""
    differences = first.astype(FLOAT64) - second.astype(FLOAT64)
    if isinstance(differences, np.ndarray):
        powers = np.frexp(np.abs(differences).max(axis=1))[1]
        differences = np.ldexp(differences, -powers[:, None])
        return differences, powers, np.square(differences).sum(axis=1)
    powers = np.frexp(abs(differences).max(axis=1).toarray().ravel())[1]
    differences.data = np.ldexp(differences.data, -np.repeat(powers, np.diff(differences.indptr)))
    return differences, powers, np.ravel(differences.power(2).sum(axis=1))


def _halves(rows: Points) -> list[Points]:
    """Return two parts that add up to the rows exactly, but whose images round otherwise."""
    halves = [rows.copy(), rows.copy()]
    for parity, half in enumerate(halves):
        if isinstance(half, np.ndarray):
            half[:, parity::2] = 0
        else:
            half.data[parity::2] = 0
    return halves


class Measured(NamedTuple):
    ratios: Array  # as rounded
    spoiled: Array  # whether rounding may move the ratio by more than the allowance


def measure(
    projection: Projection,
    dtype: np.dtype[Any],
    first: Points,
    second: Points,
    eps: float,
    workers: Workers,
) -> Measured:
    """Compare the difference of two rows' images with the image of their difference.

    Here the two rows' errors may cancel, where in the output they need not: BLAS rounds a row by
    its place in a block. So each row's own error counts too.
    """
    product = Product(projection, 0, projection.d, False)

    def images(points: Points) -> Array:
        return multiply_block(product, dtype, None, points, Place(), workers).astype(FLOAT64)

    def lengths(rows: Array) -> Array:
        return np.asarray(np.linalg.norm(np.ldexp(rows, -powers[:, None]), axis=1) / distances)

    with np.errstate(all="ignore"):
        differences, powers, squares = _unit_differences(first, second)
        distances, exact = np.sqrt(squares) * gain(projection), images(differences)
        both = images(first), images(second)
        own_errors = sum(
            lengths(whole - sum(map(images, _halves(rows))))
            for whole, rows in zip(both, (first, second), strict=True)
        )
        rounded = np.ldexp(both[0] - both[1], -powers[:, None])
        ratios, true_ratios, gaps = (
            np.square(each).sum(axis=1) / distances**2 for each in (rounded, exact, rounded - exact)
        )
        is_kept = np.maximum(np.sqrt(gaps), own_errors) <= tolerable_error(projection.k, eps)
        is_kept &= np.abs(ratios - true_ratios) <= ALLOWANCE * eps
    return Measured(ratios, ~is_kept & (squares > 0))
