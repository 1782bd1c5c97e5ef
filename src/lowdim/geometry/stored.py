"""A tile of distances that is kept, to be compared again and again without any product."""

import numpy as np

from lowdim.geometry.base import Geometry
from lowdim.geometry.operand import Operand, Probe, by_panels
from lowdim.geometry.precision import Precision
from lowdim.kernels.cpu.integers import FACTS, UNIT
from lowdim.kernels.cpu.lanes import PANEL
from lowdim.rows.points import FLOAT32, Array
from lowdim.runtime.blocks import round_up


class StoredTile(Operand):
    """Its distances count as exact. One that was never set is infinite."""

    def __init__(self, queries: int, rows: int) -> None:
        # With no lengths and these units, a "product" is the squared distance itself.
        self.squares = np.full((queries, round_up(rows, PANEL)), np.inf, FLOAT32)
        facts = np.zeros((max(queries, rows), FACTS), FLOAT32)
        facts[:, UNIT] = 1
        super().__init__(rows, Precision.FLOAT32, 0, by_panels(facts[:rows]))
        self._probe = Probe(None, facts[:queries] * FLOAT32.type(-0.5))

    def first_queries(self, count: int) -> Probe:
        return Probe(None, self._probe.facts[:count])

    def probe(self, queries: Geometry) -> Probe:
        return self.first_queries(queries.n)

    def _narrow(self, rows: slice) -> None:
        assert rows.start == 0

    def _factors(self, probe: Probe) -> tuple[Array, Array]:
        return self.squares, self.squares
