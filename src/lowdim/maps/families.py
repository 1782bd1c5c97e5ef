"""The table of families. A line here makes one known to plans, commands, tests and benchmarks."""

from lowdim.maps.achlioptas import Achlioptas
from lowdim.maps.family import Family
from lowdim.maps.fitted import Fitted
from lowdim.maps.gaussian import Gaussian
from lowdim.maps.hadamard import Hadamard
from lowdim.maps.identity import Identity
from lowdim.maps.orthogonal import Orthogonal
from lowdim.maps.rademacher import Rademacher
from lowdim.maps.sparse import Sparse

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian(),
        Rademacher(),
        Achlioptas(),
        Orthogonal(),
        Sparse(),
        Hadamard(),
        Identity(),
        Fitted(),
    )
}
BOUNDS = {name: family.bound for name, family in FAMILIES.items() if family.bound is not None}
