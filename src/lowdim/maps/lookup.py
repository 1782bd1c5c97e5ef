"""Running the look-up kernels over all rows, outputs and columns, a slab of codes at a time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lowdim.kernels.cpu import jit, lookup, panels, philox, processor, signs, ternary
from lowdim.maps import cache, streams
from lowdim.maps.pieces import panel_blocks, readable
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import ALIGNMENT, indices, shifted
from lowdim.rows.points import FLOAT32, Array
from lowdim.runtime.blocks import Axis, blocks, ceil_div, grid, length
from lowdim.runtime.threads import Task, Workers

# Each slab is summed from zero and then added, which also keeps float32 accurate when d is huge.
# The output's bits depend on this number, so it must not depend on rows or threads.
SLAB = 4608
MOST_OUTPUTS = 4096  # their sums take 256 KiB, inside L2
FEW_ROWS = 4  # up to here, one row at a time beats a mostly empty panel
_STEP_SECONDS = 3e-9  # one output of one panel over one step


class Alphabet(NamedTuple):
    """A family's entries, as the look-up sees them."""

    group: int  # columns per table
    size: float  # of a non-zero entry
    stream: int
    rows_per_block: int
    fill_codes: Callable[..., None]
    code_view: type


SIGNS = Alphabet(
    lookup.SIGN_GROUP, 1, streams.RADEMACHER, signs.ROWS_PER_BLOCK, signs.fill_codes, np.uint8
)
TERNARY = Alphabet(
    lookup.TERNARY_GROUP,
    math.sqrt(3),
    streams.ACHLIOPTAS,
    ternary.ROWS_PER_BLOCK,
    ternary.fill_ternary_codes,
    np.uint32,
)


def _codes(spec: Spec, alphabet: Alphabet, outputs: slice, columns: slice) -> Array:
    def draw() -> Array:
        width = lookup.TABLES * alphabet.group
        steps, runs = ceil_div(length(columns), width), ceil_div(length(outputs), lookup.RUN)
        codes = np.empty((steps, runs, lookup.TABLES, lookup.RUN), np.uint8)
        alphabet.fill_codes(
            spec.seed,
            alphabet.stream,
            outputs.start // alphabet.rows_per_block,
            indices(slice(columns.start, columns.start + steps * width)),
            philox.scratch_words(),
            codes.view(alphabet.code_view),
        )
        return codes

    if spec.d * spec.k > alphabet.group * cache.SMALL_MAP:
        return draw()
    key = (spec.seed, alphabet.stream, outputs.start, outputs.stop, columns.start, columns.stop)
    return cache.cached(key, draw)


def apply_dense(
    spec: Spec, alphabet: Alphabet, x: Array, offset: int, out: Array, workers: Workers
) -> None:
    (n, d), dtype, scale = x.shape, out.dtype, spec.scale * alphabet.size
    singly = n <= FEW_ROWS and dtype == FLOAT32 and alphabet is SIGNS and processor.has_avx2()
    if singly and d <= SLAB and spec.k <= MOST_OUTPUTS and not workers.watched:
        # One short call, where cutting the work up would take as long as doing it.
        codes = _codes(spec, alphabet, slice(0, spec.k), slice(offset, offset + d))
        scratch = np.empty(lookup.scratch_lines(spec.k), dtype)
        return lookup.project_singly(readable(x, dtype), codes, scale, False, scratch, out)

    lanes = panels.rows_per_panel(dtype)
    passes = n / (FEW_ROWS + 1) if singly else ceil_div(n, lanes)
    steps = ceil_div(d, lookup.TABLES * alphabet.group)
    threads = workers.count(passes * (steps + 1) * (spec.k + 150) * _STEP_SECONDS)
    # Drawing codes costs as much as 8 rows, and building tables as much as 150 outputs.
    longest = max(2048, (1 << 22) // d)
    cells = grid(Axis(n, lanes, longest, 8), Axis(spec.k, ALIGNMENT, MOST_OUTPUTS, 150), threads)

    def task(rows: slice, outputs: slice) -> Task:
        scratch = jit.aligned(lookup.scratch_lines(length(outputs)) * lanes, dtype)
        for slab in blocks(d, SLAB):
            codes, add = _codes(spec, alphabet, outputs, shifted(slab, offset)), slab.start > 0
            for part, block in panel_blocks(x, rows, slab, dtype):
                target = out[part, outputs]
                if singly:
                    lookup.project_singly(block, codes, scale, add, scratch, target)
                else:
                    words = codes.view(np.int64)
                    lookup.project_panels(block, words, alphabet.group, scale, add, scratch, target)
                yield block.size / x.size * length(outputs) / spec.k

    return workers.run((task(*cell) for cell in cells), min(threads, len(cells)))
