"""The few numbers that define a map."""

from dataclasses import dataclass, field
from typing import Any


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
