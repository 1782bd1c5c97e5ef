"""The few numbers that define a map."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spec:
    d: int
    k: int
    family: str
    seed: int
    scale: float
    sparsity: int | None
    precision: str
