"""The few numbers that define a map."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lowdim.rows.points import FLOAT64, working_dtype


@dataclass(frozen=True)
class Spec:
    d: int
    k: int
    family: str
    seed: int
    scale: float
    sparsity: int | None
    precision: str
    fit: Any = field(default=None, repr=False)  # a fitted map's `Fit`
    columns: tuple[str, ...] | None = field(default=None, repr=False, compare=False)
    first_index: int | None = field(default=None, repr=False, compare=False)

    def dtype_for(self, given: np.dtype[Any]) -> np.dtype[Any]:
        """The type of the output, for input of this type."""
        return FLOAT64 if self.precision == "float64" else working_dtype(given)
