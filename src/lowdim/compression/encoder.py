"""The encoder that users hold: fitted once, it turns any rows into codes."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lowdim.compression import storage
from lowdim.compression.drift import warn_of_drift
from lowdim.compression.tables import Tables
from lowdim.errors import InputError
from lowdim.rows.base import Rows
from lowdim.rows.door import as_rows
from lowdim.rows.memory import MemoryRows
from lowdim.runtime import archives, scalars
from lowdim.runtime.threads import Progress, Workers, thread_limit

if TYPE_CHECKING:
    from lowdim.compression.codes import Codes

MOST_COLUMNS = 1 << 14


def dense_rows(X: Any, name: str = "X", columns: tuple[str, ...] | None = None) -> Rows:
    rows = as_rows(X, name, columns=columns)
    if rows.is_sparse or rows.width > MOST_COLUMNS:
        kind = "is sparse" if rows.is_sparse else f"has {rows.width:,} columns"
        raise InputError(
            f"{name} {kind}, and codes take dense rows of up to {MOST_COLUMNS:,}; reduce it first, "
            "as in lowdim.reduce(X, k=2048).points or `lowdim reduce -k 2048`"
        )
    return rows.in_whole_rows()


def encoded(tables: Tables, rows: Rows, workers: Workers) -> Rows:
    """Return the rows' bytes: in a temporary file if they came from one, or else in memory."""
    data = rows.map_blocks(tables.encode, tables.bytes_per_row, np.dtype(np.uint8), workers)
    return MemoryRows(np.asarray(data.whole(), np.uint8)) if data.is_lazy else data


class Encoder(archives.Saved):
    """The tables that `compress` fitted. They never change.

    Attributes
    ----------
    d : int
        The rows' width.
    metric : str
    bytes_per_row : int
    nbytes : int
        The size of the tables.
    columns : tuple of str or None
        The names by which frames are matched.
    """

    FORMAT = archives.ENCODER

    def __init__(self, fitted: storage.Fitted) -> None:
        self._fitted, self._tables, self.columns = fitted, fitted.tables, fitted.columns
        self.d, self.metric = self._tables.d, self._tables.units.metric
        self.bytes_per_row, self.nbytes = self._tables.bytes_per_row, self._tables.nbytes

    def __repr__(self) -> str:
        return f"<Encoder of {self.d:,} columns in {self.bytes_per_row:,} bytes, {self.metric}>"

    def _rows(self, X: Any, name: str) -> Rows:
        rows = dense_rows(X, name, self.columns)
        if rows.width != self.d:
            raise InputError(f"{name} has {rows.width:,} columns but the codes have {self.d:,}")
        return rows

    def encode(
        self,
        X: Any,
        *,
        ids: Any = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> "Codes":
        """Return the codes of some rows. A row's bytes do not depend on the others, or on threads.

        It gives a `DriftWarning` if the rows are so unlike the fitted ones that recall will suffer.
        """
        from lowdim.compression.codes import Codes

        workers = Workers(scalars.threads(threads), progress, "encoding")
        with thread_limit(workers.threads):
            rows = self._rows(X, "X")
            labels = storage.checked_ids(ids, rows.shape[0])
            data = encoded(self._tables, rows, workers)
        warn_of_drift(self._fitted, data)
        return Codes(self, data, storage.About(storage.input_bytes(rows)), labels)

    def _describe(self) -> archives.Description:
        return {"format": self.FORMAT} | storage.describe_fitted(self._fitted)

    @classmethod
    def _restore(cls, description: archives.Description) -> Self:
        return cls(storage.restore_fitted(description, cls.FORMAT))
