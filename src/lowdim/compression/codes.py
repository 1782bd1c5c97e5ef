"""The codes that users hold."""

from typing import Any, Self

import numpy as np

from lowdim.compression import storage
from lowdim.compression.encoder import Encoder
from lowdim.compression.intervals import Distances, Intervals
from lowdim.compression.ranking import BLOCK_VALUES, decoded
from lowdim.errors import InputError, InputTypeError, OutputOverflowError
from lowdim.rows.base import Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import FLOAT32, Array, Place
from lowdim.runtime import archives, scalars
from lowdim.runtime.blocks import blocks, length
from lowdim.runtime.memory import describe_bytes, require_memory
from lowdim.runtime.threads import Workers, serial_blas, thread_limit

_LEAST_EXPONENT = -125  # of float32
_QUERIES_AT_ONCE, _ROWS_AT_ONCE, _PAIRS_AT_ONCE = 1024, 1024, 1 << 15


class Codes(archives.Saved):
    """Rows in a few bytes each, from `compress` or `Encoder.encode`.

    Attributes
    ----------
    encoder : Encoder
        Gives later rows codes that can be compared with these.
    metric : str
    bytes_per_row : int
        All that is stored for a row, but for its id.
    nbytes : int
        The same for all rows, and the shared tables.
    recall : float or None
        Measured: the share of their true neighbours among all the rows that held-out queries found
        from the codes alone. None for a part of the codes, and for later ones.
    """

    FORMAT = archives.CODES

    def __init__(self, encoder: Encoder, data: Rows, about: storage.About, ids: Any) -> None:
        self.encoder, self._data, self._about, self._ids = encoder, data, about, ids
        self._tables, self.metric, self.recall = encoder._tables, encoder.metric, about.recall
        self.bytes_per_row = encoder.bytes_per_row
        self.nbytes = len(self) * self.bytes_per_row + encoder.nbytes

    def __len__(self) -> int:
        return self._data.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        """Of the rows that they stand for."""
        return len(self), self.encoder.d

    @property
    def data(self) -> Array:
        """The bytes, a row each. For codes in a file this is a memory map."""
        view = np.asarray(self._data.whole()).view()
        view.flags.writeable = False
        return view

    @property
    def ids(self) -> Array | None:
        """What the rows were called, if that was given."""
        if self._ids is None:
            return None
        is_plain = not self._ids.null_count and str(self._ids.type).startswith(("int", "uint"))
        return np.array(self._ids) if is_plain else np.fromiter(self._ids.to_pylist(), object)

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise InputTypeError("codes are no array; `decode()` gives rows, and `data` their bytes")

    def __getitem__(self, rows: Any) -> "Codes":
        """Return some rows, chosen as in NumPy. One number gives codes of one row."""
        chosen = range(len(self))[rows] if isinstance(rows, int | np.integer) else rows
        numbers = np.atleast_1d(chosen if isinstance(chosen, int) else np.arange(len(self))[chosen])
        if numbers.ndim != 1:
            raise IndexError("codes have one axis, of rows")
        ids = None if self._ids is None else self._ids.take(numbers)
        return Codes(self.encoder, MemoryRows(self.data[numbers]), storage.About(), ids)

    def _decoded(self, rows: slice, likeliest: bool, workers: Workers) -> Array:
        values = decoded(self._tables, np.asarray(self._data.take(rows)), likeliest, workers)[0]
        values -= self._tables.units.zero
        return np.asarray(np.ldexp(values, self._tables.units.exponent, out=values))

    def decode(self, *, threads: int | None = None) -> Array:
        """Return the likeliest rows, in float32. Under cosine those stand for rows of length 1."""
        (n, d), workers = self.shape, Workers(scalars.threads(threads))
        require_memory(4 * n * d, f"decoding {n:,} rows", "decode a part at a time")
        if self._tables.units.exponent < _LEAST_EXPONENT:
            raise InputError("the rows differ too little to decode in float32")
        out = np.empty((n, d), FLOAT32)
        for part in blocks(n, BLOCK_VALUES // d):
            with np.errstate(over="ignore"):
                out[part] = self._decoded(part, True, workers)
            if not np.isfinite(out[part]).all():
                raise OutputOverflowError("the rows are too large to decode in float32")
        return out

    def distances(
        self, Q: Any, confidence: float = 0.99, *, threads: int | None = None
    ) -> Distances:
        """Estimate the distance, or inner product, from each query to every row.

        Returns
        -------
        estimate, low, high : ndarray of shape (len(Q), len(codes))
            Proven: each true value is from `low` to `high` with probability `confidence`, for any
            query and row that do not depend on the seed.
        """
        failure = (1 - scalars.fraction("confidence", confidence)) / self.encoder._fitted.draws
        workers = Workers(scalars.threads(threads))
        with thread_limit(workers.threads), serial_blas():
            rows = self.encoder._rows(Q, "Q")
            shape = rows.shape[0], len(self)
            require_memory(24 * shape[0] * shape[1], "the answer", "ask for fewer at a time")
            out = Distances(*np.empty((3, *shape)))
            for points, place in rows.placed_blocks(_QUERIES_AT_ONCE):
                own = slice(place.top, place.top + points.shape[0])
                intervals = Intervals(self._tables, points, Place("Q", place.top), failure)
                self._fill(Distances(*(each[own] for each in out)), intervals, workers)
        return out

    def _fill(self, out: Distances, intervals: Intervals, workers: Workers) -> None:
        def fill(rows: slice) -> None:
            block = intervals.prepare(np.asarray(self._data.take(rows)))
            for queries in blocks(len(out.low), _PAIRS_AT_ONCE // length(rows)):
                for whole, part in zip(out, intervals.to(block, queries), strict=True):
                    whole[queries, rows] = part

        workers.each(
            fill, blocks(len(self), _ROWS_AT_ONCE), (out.low.size + 50 * len(self)) * 50e-9
        )

    def __repr__(self) -> str:
        return (
            f"<Codes of {len(self):,} x {self.encoder.d:,} in {self.bytes_per_row:,} bytes a row>"
        )

    def __str__(self) -> str:
        about, size = self._about, describe_bytes(self.nbytes)
        if about.input_bytes is not None:
            gain = about.input_bytes / self.nbytes
            verdict = f"{gain:.3g} times smaller" if gain > 1.005 else "no gain in size"
            size = f"{describe_bytes(about.input_bytes)} to {size}, {verdict}"
        measured = "Recall was not measured on these rows."
        if about.recall is not None:
            measured = (
                f"Measured: recall@{about.n_neighbors} is {about.recall:.3f} from the codes "
                f"alone, with a standard error of {about.recall_error:.3f}, for {about.queries:,} "
                "held-out queries among all rows."
            )
        return (
            f"{size}: {len(self):,} rows of {self.encoder.d:,} in {self.bytes_per_row:,} bytes "
            f"each, and {describe_bytes(self.encoder.nbytes)} of shared tables.\n{measured}"
        )

    def _describe(self) -> archives.Description:
        own = storage.describe_codes(self._data, self._about, self._ids)
        return self.encoder._describe() | own | {"format": self.FORMAT}

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._describe() | {"codes": np.array(self.data)},)

    @classmethod
    def _restore(cls, description: archives.Description) -> Self:
        fitted = storage.restore_fitted(description, cls.FORMAT, ["codes", *storage.About._fields])
        return cls(
            Encoder(fitted), *storage.restore_codes(description, fitted.tables.bytes_per_row)
        )
