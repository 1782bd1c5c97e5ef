"""Three rounds of random signs and a Walsh-Hadamard transform, then k of the coordinates.

Its cost does not grow with k, but it has no theorem with usable constants.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lowdim.bounds.estimate import HaarEstimate
from lowdim.errors import InputError
from lowdim.maps import cache, streams
from lowdim.maps.family import Family
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import Entries
from lowdim.rows.points import Array, Csr, Points
from lowdim.runtime.blocks import blocks, ceil_div, length
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Task, Workers

ROUNDS = 3
LARGEST = 1 << 31
_VALUE_SECONDS = 1.5e-9  # one padded value through all rounds


def padded(d: int) -> int:
    """The least 1, 3 or 5 times a power of two, of 64 or more, that is at least `d`."""
    return min(
        segments * max(64, 1 << (ceil_div(d, segments) - 1).bit_length()) for segments in (1, 3, 5)
    )


def _words(seed: int, stream: int, blocks: int, count: int) -> Array:
    """Return (blocks, 4 * count): each block's words for columns 0, 1, ... in turn."""
    from lowdim.kernels.cpu.philox import draw_blocks

    words = np.empty((blocks, 4, count), np.uint32)
    draw_blocks(seed, stream, 0, np.arange(count, dtype=np.int64), words)
    return np.ascontiguousarray(words.transpose(0, 2, 1)).reshape(blocks, -1)


def _signs(seed: int, size: int) -> Array:
    return _words(seed, streams.HADAMARD_SIGNS, ROUNDS, ceil_div(size, 128)).view(np.uint8)


def _kept(seed: int, size: int, k: int) -> Array:
    """The first k distinct values of a uniform sequence."""
    count = k
    while True:
        draws = _words(seed, streams.HADAMARD_ROWS, 1, count)[0].view(np.uint64) % np.uint64(size)
        firsts = np.unique(draws, return_index=True)[1]
        if len(firsts) >= k:
            return np.asarray(draws[np.sort(firsts)[:k]], np.int64)
        count *= 2


def _transform(
    kernel: Callable[..., None], spec: Spec, x: Points, offset: int, out: Array, workers: Workers
) -> None:
    from lowdim.kernels.cpu.jit import aligned
    from lowdim.kernels.cpu.signs import byte_signs

    n, size, dtype = len(out), padded(max(spec.d, spec.k)), out.dtype
    threads = min(n, workers.count(n * size * _VALUE_SECONDS), max(2, (1 << 28) // size))
    way_out = "use fewer threads, or the rademacher family"
    require_memory(2 * threads * size * dtype.itemsize, f"a transform of {size:,} values", way_out)
    signs = cache.cached((spec.seed, "rounds", size), lambda: _signs(spec.seed, size))
    kept = cache.cached((spec.seed, "kept", size, spec.k), lambda: _kept(spec.seed, size, spec.k))
    table, scale = byte_signs(dtype, (size & -size) ** -0.5), spec.scale * math.sqrt(size)
    # Rows that are not contiguous are copied 16 at a time, so that each line read is used whole.
    at_once = max(1, (1 << 16) // size, min(16, (1 << 22) // size))

    def task(rows: slice) -> Task:
        work = aligned(size, dtype)
        for part in blocks(rows.stop, at_once, rows.start):
            block = x[part] if isinstance(x, np.ndarray) else x[part].toarray()
            block = np.require(block, dtype, ["C", "A"])
            kernel(block, offset, signs, table, kept, scale, work, out[part])
            yield length(part) / n

    workers.run(map(task, blocks(n, ceil_div(n, 4 * threads if threads > 1 else 1))), threads)


class Hadamard(Family):
    name = "hadamard"
    bound = HaarEstimate(padded)

    def complete(self, spec: Spec) -> Spec:
        if spec.d > LARGEST:
            raise InputError(
                f"the hadamard family holds a whole row, so d must be at most {LARGEST:,}, got "
                f"{spec.d:,}; use the rademacher family"
            )
        return super().complete(spec)

    def apply_dense(self, spec: Spec, x: Array, offset: int, out: Array, workers: Workers) -> None:
        from lowdim.kernels.cpu.hadamard import project

        _transform(project, spec, x, offset, out, workers)

    def apply_sparse(self, spec: Spec, x: Csr, offset: int, out: Array, workers: Workers) -> None:
        self.apply_dense(spec, x, offset, out, workers)

    def adjoint(self, spec: Spec, y: Array, offset: int, out: Array, workers: Workers) -> None:
        from lowdim.kernels.cpu.hadamard import lift

        _transform(lift, spec, y, offset, out, workers)

    def fill_matrix(self, spec: Spec, out: Array, workers: Workers) -> None:
        self.adjoint(spec, sparse.eye_array(spec.k, format="csr"), 0, out, workers)

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Entries:
        """The whole matrix, for devices: a column costs as much to draw as a row."""

        def draw() -> Array:
            what = f"on this device, a hadamard map of {spec.k:,} x {spec.d:,}"
            way_out = "move the tensor to the CPU, or use the rademacher family"
            require_memory(spec.k * spec.d * dtype.itemsize, what, way_out)
            matrix = np.empty((spec.k, spec.d), dtype)
            self.fill_matrix(dataclasses.replace(spec, scale=1.0), matrix, workers)
            return matrix

        return Entries.of(cache.cached((self.name, spec.d, spec.k, spec.seed, dtype), draw))
