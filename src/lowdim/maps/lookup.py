"""Running the look-up kernels over all rows, outputs and columns, a slab of codes at a time."""

from collections.abc import Callable

import numpy as np

from lowdim.inputs.points import FLOAT32, Array
from lowdim.kernels.cpu import lookup
from lowdim.kernels.cpu.jit import aligned
from lowdim.kernels.cpu.simd import LINE_BYTES
from lowdim.maps import cache
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import ALIGNMENT, shifted
from lowdim.runtime.blocks import Axis, blocks, ceil_div, grid, length
from lowdim.runtime.threads import Task, Workers

# Each slab is summed from zero and then added, which also keeps float32 accurate when d is huge.
# The output's bits depend on this number, so it must not depend on rows or threads.
SLAB_STEPS = 128
MOST_OUTPUTS = 4096  # their sums take 256 KiB, inside L2
FEW_ROWS = 3  # up to here, one row at a time beats a mostly empty panel
_STEP_SECONDS = 2.2e-9  # one output of one panel over one step

FillCodes = Callable[[slice, slice, Array], None]
"""Given outputs and the map's columns (whole steps), fills an array of codes."""


def _readable(block: Array, dtype: np.dtype[np.floating]) -> Array:
    """Return the block in a form that the kernel reads by vectors, copying only if it must."""
    down, across = block.strides
    in_order = (across == dtype.itemsize and down > 0) or (down == dtype.itemsize and across > 0)
    if block.dtype == dtype and in_order and block.flags.aligned:
        return block
    return block.astype(dtype)


def apply_dense(
    spec: Spec, fill_codes: FillCodes, x: Array, offset: int, out: Array, workers: Workers
) -> None:
    (n, d), dtype = x.shape, out.dtype
    lanes, width = LINE_BYTES // dtype.itemsize, lookup.TABLES * lookup.GROUP
    singly = n <= FEW_ROWS and dtype == FLOAT32
    panels = n / (FEW_ROWS + 1) if singly else ceil_div(n, lanes)
    threads = workers.count(panels * (d + width) / width * spec.k * _STEP_SECONDS)
    # Drawing codes costs as much as 6 rows, and building tables as much as 150 outputs.
    longest = max(1024, (1 << 22) // d)
    cells = grid(Axis(n, lanes, longest, 6), Axis(spec.k, ALIGNMENT, MOST_OUTPUTS, 150), threads)

    def codes_of(outputs: slice, columns: slice, space: Array | None) -> Array:
        steps, runs = ceil_div(length(columns), width), ceil_div(length(outputs), lookup.RUN)
        shape = (steps, runs, lookup.TABLES, lookup.RUN)
        codes = np.empty(shape, np.uint8) if space is None else space[:steps]
        fill_codes(outputs, slice(columns.start, columns.start + steps * width), codes)
        return codes

    def task(rows: slice, outputs: slice) -> Task:
        scratch, codes = aligned(lookup.scratch_lines(length(outputs)) * lanes, dtype), None
        for slab in blocks(d, SLAB_STEPS * width):
            columns = shifted(slab, offset)
            if spec.d * spec.k <= 4 * cache.SMALL_MAP:
                key = (spec, "codes", outputs.start, outputs.stop, columns.start, columns.stop)
                codes = cache.cached(key, lambda: codes_of(outputs, columns, None))  # noqa: B023
            else:
                codes = codes_of(outputs, columns, codes)
            at_once = lanes * ceil_div(1 << 15, length(slab))  # converted rows stay in cache
            for part in blocks(rows.stop, at_once, rows.start):
                block, add = _readable(x[part, slab], dtype), slab.start > 0
                if singly:
                    lookup.project_singly(
                        block, codes, spec.scale, add, scratch, out[part, outputs]
                    )
                else:
                    words = codes.view(np.int64)
                    lookup.project_panels(
                        block, words, spec.scale, add, scratch, out[part, outputs]
                    )
                yield block.size / x.size * length(outputs) / spec.k

    workers.run((task(*cell) for cell in cells), min(threads, len(cells)))
