"""Independent N(0, 1) entries: the textbook's map."""

from typing import Any

import numpy as np

from lowdim.bounds.chi_square import ChiSquareBound
from lowdim.maps import streams
from lowdim.maps.family import Family
from lowdim.maps.spec import Spec
from lowdim.maps.tiles import Entries
from lowdim.runtime.threads import Workers


def normal_entries(seed: int, stream: int, dtype: np.dtype[Any]) -> Entries:
    from lowdim.kernels.cpu.normals import ROWS_PER_BLOCK, fill_normals

    return Entries.drawn(fill_normals, ROWS_PER_BLOCK, seed, stream, dtype, cost=150)


class Gaussian(Family):
    name = "gaussian"
    bound = ChiSquareBound()
    has_free_columns = True

    def entries(self, spec: Spec, dtype: np.dtype[Any], workers: Workers) -> Entries:
        return normal_entries(spec.seed, streams.GAUSSIAN, dtype)
