"""Independent N(0, 1) entries: the textbook's map."""

from typing import Any

import numpy as np

from lowdim.bounds.chi_square import ChiSquareBound
from lowdim.inputs.points import Array
from lowdim.maps import streams
from lowdim.maps.family import Family
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import Entries
from lowdim.runtime.blocks import length, round_up
from lowdim.runtime.threads import Workers


def normal_entries(seed: int, stream: int, dtype: np.dtype[Any]) -> Entries:
    from lowdim.kernels.cpu.normals import COLUMNS_AT_ONCE, ROWS_PER_BLOCK, fill_normals

    def draw(rows: slice, columns: Array) -> Array:
        tile = np.empty((round_up(length(rows), ROWS_PER_BLOCK), len(columns)), dtype)
        words = np.empty((4, COLUMNS_AT_ONCE), np.uint32)
        fill_normals(seed, stream, rows.start // ROWS_PER_BLOCK, columns, words, tile)
        return tile[: length(rows)]

    return Entries(draw, cost=150)


class Gaussian(Family):
    name = "gaussian"
    bound = ChiSquareBound()

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Entries:
        return normal_entries(spec.seed, streams.GAUSSIAN, dtype)
