"""The geometry of sparse rows. They stay uncentred and in float64, unless dense is quicker."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from lowdim.geometry.base import Geometry
from lowdim.geometry.dense_operands import dense_operand
from lowdim.geometry.frame import Frame
from lowdim.geometry.operand import Operand, Probe, allow_rounding, by_panels
from lowdim.geometry.precision import Precision
from lowdim.kernels.cpu import distances
from lowdim.kernels.cpu.centroids import add_sparse_rows
from lowdim.kernels.cpu.integers import FACTS, LENGTH, UNIT
from lowdim.kernels.cpu.lanes import PANEL
from lowdim.kernels.cpu.sparse_products import SparseBlock, Usage, multiply_by_dense
from lowdim.rows.base import Rows
from lowdim.rows.points import FLOAT64, Array
from lowdim.runtime.blocks import blocks, round_up
from lowdim.runtime.costs import FETCHING_SECONDS, MERGING_SECONDS
from lowdim.runtime.threads import Workers

_THIN = 0.03  # rows below this density are never made dense
_BLOCK = 1024  # rows that are sorted by column together


class SparseGeometry(Geometry):
    def __init__(self, rows: Rows, scales: Array, frame: Frame) -> None:
        super().__init__(rows, scales, frame)
        parts: Any = rows.blocks() if rows.held is None else [rows.held]
        usages = [(Usage.of(block), block.shape[0]) for block in parts]
        self.common = usages[0][0].common  # any is valid; the last block may be too short to tell
        self.width = sum(usage.work * count for usage, count in usages) / self.n
        self.exact_seconds = FETCHING_SECONDS + rows.stored_values / self.n * MERGING_SECONDS
        self.is_thin = rows.stored_values < _THIN * self.n * self.d

    @property
    def precisions(self) -> tuple[Precision, ...]:
        if not self.is_thin:
            dense = super().precisions
            if self.pair_seconds(dense[0]) < self.pair_seconds(Precision.SPARSE):
                return dense
        return (Precision.SPARSE,)

    def _hold(self, rows: Rows, scales: Array) -> None:
        super()._hold(rows, scales)
        self.__dict__.pop("matrix", None)

    @functools.cached_property
    def matrix(self) -> Any:
        """The scaled rows as CSR in float64."""
        rows: Any = self.points
        values = np.multiply(rows.data, np.repeat(self.scales, np.diff(rows.indptr)), dtype=FLOAT64)
        indices = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
        return sparse.csr_array((values, *indices), shape=rows.shape)

    def scaled(self) -> Any:
        return self.matrix

    def prepare(self, precision: Precision, workers: Workers) -> Operand:
        if precision == Precision.SPARSE:
            return SparseOperand(self)
        return dense_operand(self, precision, workers)

    def zero_sums(self, count: int) -> Array:
        return np.zeros((count, self.d), order="F" if Precision.SPARSE in self.precisions else "C")

    def add_to(
        self, sums: Array, rows: Array, targets: Array, weights: Array, workers: Workers
    ) -> None:
        own = self.matrix.indptr, self.matrix.indices, self.matrix.data
        add_sparse_rows(*own, rows, targets, weights, sums)

    def _reads_in_place(self, side: Geometry) -> bool:
        return side.is_held

    def _sum_differences(self, first: Array, other: Geometry, second: Array, out: Array) -> None:
        own = self.matrix.indptr, self.matrix.indices, self.matrix.data
        if isinstance(other, SparseGeometry):
            theirs = other.matrix.indptr, other.matrix.indices, other.matrix.data
            distances.sum_squared_differences_sparse(*own, *theirs, first, second, out)
            return
        dense, lengths = (np.asarray(other.points), other.scales), np.zeros((other.n, 2))
        distances.measure_precise_lengths(*dense, np.flatnonzero(np.bincount(second)), lengths)
        distances.sum_squared_differences_mixed(*own, *dense, lengths, first, second, out)


def _facts(rows: Geometry, offsets: Array) -> Array:
    facts = np.zeros((rows.n, FACTS))
    if isinstance(rows, SparseGeometry):
        terms = int(np.diff(rows.matrix.indptr).max())
        facts[:, LENGTH], facts[:, UNIT] = rows.squared_lengths(np.arange(rows.n)), 1
    else:
        terms, points = rows.d, np.asarray(rows.points)
        lengths = np.einsum("ij,ij->j", points.T, points.T) * np.square(rows.scales)
        facts[:, LENGTH], facts[:, UNIT] = lengths, rows.scales
    allow_rounding(facts, 4 * terms, offsets)
    return facts


class SparseOperand(Operand):
    """Its queries are sparse rows, or a few dense ones in float64 and of moderate size."""

    alignment = _BLOCK

    def __init__(self, rows: SparseGeometry) -> None:
        self._matrix, self._common, self._top = rows.matrix, rows.common, 0
        self._blocks: dict[int, SparseBlock] = {}  # shared with its parts
        super().__init__(
            rows.n, Precision.SPARSE, rows.width, by_panels(_facts(rows, rows.offsets))
        )

    def probe(self, queries: Geometry) -> Probe:
        facts = _facts(queries, queries.offsets)
        if isinstance(queries, SparseGeometry):
            return Probe(SparseBlock(queries.matrix, self._common), facts)
        return Probe(np.ascontiguousarray(queries.points.T), facts)

    def _narrow(self, rows: slice) -> None:
        self._top += rows.start

    def _block(self, top: int) -> SparseBlock:
        if top not in self._blocks:
            self._blocks[top] = SparseBlock(self._matrix[top : top + _BLOCK], self._common)
        return self._blocks[top]

    def _factors(self, probe: Probe) -> tuple[Array, Array]:
        matrix, top, count = self._matrix, self._top, len(probe.facts)
        if isinstance(probe.values, SparseBlock):
            products = np.empty((count, round_up(self.n, PANEL)))
            for part in blocks(self.n, _BLOCK):
                probe.values.multiply(self._block(top + part.start), products, part.start)
            products[:, self.n :] = 0
            return products, products
        sums = np.zeros((round_up(self.n, PANEL), count))
        own = matrix.indptr[top : top + self.n + 1], matrix.indices, matrix.data
        multiply_by_dense(*own, probe.values, sums[: self.n])
        products = np.ascontiguousarray(sums.T)
        return products, products
