"""Dense rows, ready to multiply: rounded to integers and packed, or left to BLAS."""

import numpy as np

from lowdim.geometry.arrays import is_readable, readable, squared_lengths
from lowdim.geometry.base import Geometry
from lowdim.geometry.frame import MODERATE_EXPONENT
from lowdim.geometry.operand import Operand, Probe, allow_rounding, by_panels
from lowdim.geometry.precision import Precision
from lowdim.kernels.cpu import integers
from lowdim.kernels.cpu.integers import ERROR, FACTS, LENGTH, LONGEST, UNIT
from lowdim.kernels.cpu.jit import aligned
from lowdim.kernels.cpu.lanes import PANEL
from lowdim.rows.points import FLOAT32, Array
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up, row_blocks
from lowdim.runtime.costs import MEMORY_SECONDS
from lowdim.runtime.threads import Workers

_CHUNK = 1024  # columns summed by one call of BLAS; the allowance for rounding grows with it
_KEPT_VALUES = 1 << 21  # converted rows up to this size are kept
_ROUNDED_AT_ONCE = 1 << 20  # values
_SIGN_BITS = -0x7F7F7F80  # of four bytes; flipping one adds 128 to a signed byte


def packed_bytes(geometry: Geometry, precision: Precision) -> int:
    """About the memory that `prepare` takes."""
    per_value = np.dtype(precision.value).itemsize if precision.is_integer else 0
    return geometry.n * (geometry.d * per_value + 8 * FACTS)


class IntegerOperand(Operand):
    _tile_pairs = 1 << 20  # no products are stored, so this only spreads the cost of a call

    def __init__(self, rows: Geometry, precision: Precision, workers: Workers) -> None:
        self._dtype, panels = np.dtype(precision.value), ceil_div(rows.n, PANEL)
        self._words = ceil_div(rows.d * self._dtype.itemsize, 4)
        packed = aligned(panels * self._words * PANEL, np.int32).reshape(panels, -1, PANEL)
        facts = np.empty((rows.n, FACTS), FLOAT32)
        is_bytes, self._centre = precision == Precision.INT8, rows.frame.centre

        def pack(part: slice) -> None:
            words = self._rounded(rows[part], facts[part], PANEL)[0]
            own = packed[part.start // PANEL : ceil_div(part.stop, PANEL)]
            integers.pack_panels(words, _SIGN_BITS if is_bytes else 0, own)

        parts = blocks(rows.n, round_up(ceil_div(_ROUNDED_AT_ONCE, rows.d + 32), PANEL))
        workers.silent().each(pack, parts, rows.n * (rows.d + 32) * MEMORY_SECONDS)
        allow_rounding(facts, 0, rows.offsets)
        self._panels = packed.view(np.uint8 if is_bytes else self._dtype)
        super().__init__(rows.n, precision, rows.d, by_panels(facts))

    def _rounded(self, rows: Geometry, facts: Array, multiple: int) -> tuple[Array, Array]:
        """Return the rows as words, with at least one to spare, and the sums of their integers."""
        words = np.empty((round_up(rows.n, multiple), round_up(self._words + 1, 8)), np.int32)
        words[rows.n :] = 0
        values, totals = words.view(self._dtype), np.empty(rows.n, np.int32)
        scratch = np.zeros(values.shape[1], FLOAT32)
        points = readable(rows.points)
        integers.round_rows(points, rows.scales, self._centre, scratch, values, totals, facts)
        return words, totals

    def probe(self, queries: Geometry) -> Probe:
        facts = np.empty((queries.n, FACTS), FLOAT32)
        words, totals = self._rounded(queries, facts, 1)
        words[:, -1] = totals * np.int32(-128 if self.precision == Precision.INT8 else 0)
        allow_rounding(facts, 0, queries.offsets)
        return Probe(words, facts)

    def _narrow(self, rows: slice) -> None:
        self._panels = self._panels[rows.start // PANEL : ceil_div(rows.stop, PANEL)]

    def _factors(self, probe: Probe) -> tuple[Array, Array]:
        return probe.values, self._panels


class _Chunks:
    """Rows in floats, some columns at a time: where they lie, or centred and converted."""

    def __init__(self, rows: Geometry, precision: Precision, may_stay: bool) -> None:
        self.rows, self._dtype, frame = rows, precision.dtype, rows.frame
        self._origin = np.zeros(rows.d) if frame.is_near_origin else frame.centre
        self.in_place = may_stay and frame.is_near_origin and self._can_stay()
        self._kept: dict[int, Array] = {}

    def _can_stay(self) -> bool:
        points, scales = self.rows.points, self.rows.scales
        moderate = np.abs(np.frexp(scales)[1]) <= MODERATE_EXPONENT
        return points.dtype == self._dtype and is_readable(points) and bool(moderate.all())

    def __getitem__(self, columns: slice) -> Array:
        if self.in_place:
            return np.asarray(self.rows.points[:, columns])
        if columns.start in self._kept:
            return self._kept[columns.start]
        chunk = self.rows.centred(self._origin, self._dtype, columns)
        if self.rows.n * self.rows.d <= _KEPT_VALUES:
            self._kept[columns.start] = chunk
        return chunk

    def facts(self) -> Array:
        rows, chunks = self.rows, blocks(self.rows.d, _CHUNK)
        if self.in_place:
            lengths = squared_lengths(readable(rows.points)) * np.square(rows.scales)
        else:
            lengths = np.sum([squared_lengths(self[columns]) for columns in chunks], axis=0)
        is_far = ~(lengths < LONGEST) if self._dtype == FLOAT32 else False
        facts = np.empty((rows.n, FACTS), self._dtype)
        facts[:, LENGTH] = np.where(is_far, 0, lengths)
        facts[:, UNIT] = np.where(is_far, 0, rows.scales if self.in_place else 1)
        facts[:, ERROR] = np.where(is_far, np.inf, 0)
        terms = length(chunks[0]) + len(chunks)
        # In float64, the lengths and the exact sums round as much as the products do.
        allow_rounding(facts, terms if self._dtype == FLOAT32 else 2 * terms + rows.d, rows.offsets)
        return facts


class FloatOperand(Operand):
    def __init__(self, rows: Geometry, precision: Precision, workers: Workers) -> None:
        self._chunks = _Chunks(rows, precision, may_stay=True)
        facts = np.empty((rows.n, FACTS), precision.dtype)
        self.precision = precision

        def measure(part: slice) -> None:
            facts[part] = self._part(part).facts()

        parts = row_blocks(rows.n, rows.d, _ROUNDED_AT_ONCE)
        workers.silent().each(measure, parts, rows.n * rows.d * MEMORY_SECONDS)
        self._has_far_rows = bool(facts[:, ERROR].any())
        super().__init__(rows.n, precision, rows.d, by_panels(facts))

    def _part(self, rows: slice) -> _Chunks:
        whole = self._chunks
        if length(rows) == whole.rows.n:
            return whole
        return _Chunks(whole.rows[rows], self.precision, whole.in_place)

    def probe(self, queries: Geometry) -> Probe:
        chunks = _Chunks(queries, self.precision, may_stay=False)
        return Probe(chunks, chunks.facts())

    def _narrow(self, rows: slice) -> None:
        self._chunks = self._part(rows)

    def _factors(self, probe: Probe) -> tuple[Array, Array]:
        products = np.empty((len(probe.facts), round_up(self.n, PANEL)), self.precision.dtype)
        products[:, self.n :] = 0
        out, (first, *others) = products[:, : self.n], blocks(self._chunks.rows.d, _CHUNK)
        with np.errstate(all="ignore"):  # far rows overflow
            np.matmul(probe.values[first], self._chunks[first].T, out=out)
            for columns in others:
                out += probe.values[columns] @ self._chunks[columns].T
        if self._has_far_rows or probe.facts[:, ERROR].any():
            np.nan_to_num(products, copy=False).clip(-2 * LONGEST, 2 * LONGEST, out=products)
        return products, products


def dense_operand(rows: Geometry, precision: Precision, workers: Workers) -> Operand:
    kind = IntegerOperand if precision.is_integer else FloatOperand
    return kind(rows, precision, workers)
