"""A file of points: its rows, a block at a time, and the text that goes with them."""

import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lowdim.errors import InputError
from lowdim.formats.errors import reading, require_plausible
from lowdim.rows.base import ALL, Rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.names import names_of, positions_of
from lowdim.rows.points import Array, Points, check_dtype, check_shape, dense, stacked
from lowdim.rows.spool import FileRows, closing_later, spooled
from lowdim.runtime.pipeline import ahead


class Labels(NamedTuple):
    """Columns that are carried along. `batches` yields lists of Arrow columns, in row order."""

    names: tuple[str, ...]
    batches: Callable[[], Iterable[list[Any]]]

    @classmethod
    def of(cls, columns: dict[str, Any]) -> "Labels":
        def batches() -> Iterator[list[Any]]:
            import pyarrow as pa

            yield pa.table(list(columns.values()), list(map(str, columns))).columns

        return cls(tuple(columns), batches)

    def columns(self) -> dict[str, Any]:
        """Return each column whole, as Arrow holds it."""
        import pyarrow as pa

        parts = zip(*self.batches(), strict=True)
        joined = (
            pa.chunked_array([chunk for part in own for chunk in part.chunks]) for own in parts
        )
        return dict(zip(self.names, joined, strict=True))


class KeptBatches:
    """Arrow tables that wait, in a temporary file if they are large."""

    def __init__(self, folder: Path | None) -> None:
        where = None if folder is None else str(folder)
        self._file = closing_later(tempfile.SpooledTemporaryFile(1 << 24, dir=where))  # noqa: SIM115
        self._ends = [0]

    def append(self, columns: Any) -> None:
        """Take a table, or its columns."""
        import pyarrow as pa

        is_table = isinstance(columns, pa.Table)
        table = columns if is_table else pa.table(list(columns), [""] * len(columns))
        with pa.ipc.new_stream(self._file, table.schema) as writer:
            writer.write_table(table)
        self._ends.append(self._file.tell())

    def as_labels(self, names: tuple[str, ...]) -> Labels | None:
        return Labels(names, lambda: (table.columns for table in self)) if names else None

    def __iter__(self) -> Iterator[Any]:
        import pyarrow as pa

        for start, stop in itertools.pairwise(self._ends):
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file.read(stop - start)).read_all()


def as_text(column: Any) -> Any:
    import pyarrow as pa

    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and raw bytes
        texts = [None if each is None else str(each) for each in column.to_pylist()]
        return pa.chunked_array([texts], pa.string())


def decoded(column: Any) -> Any:
    """Return a categorical column's values."""
    return column.cast(column.type.value_type) if hasattr(column.type, "index_type") else column


def _as_array(column: Any) -> Array:
    """NumPy would round integers that have nulls among them."""
    column = decoded(column)
    has_gaps = column.null_count and "int" in str(column.type)
    return np.array(column.to_pylist(), object) if has_gaps else np.asarray(column.to_numpy())


@dataclasses.dataclass(eq=False, repr=False)
class Table(FileRows):
    """What `lowdim.read` returns.

    Attributes
    ----------
    points : array, memory map or CSR array
    shape : tuple of int
    columns : tuple of str, or None
        The names of the features.
    labels : dict of arrays
        The columns that are carried along and not projected.
    ids : array or None
        The first of those.
    left_out : tuple of str
        The columns that were dropped.
    notes : tuple of str
        What else was skipped or assumed.
    """

    name: str
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    stream: Callable[[], Iterable[Points]]
    rows: Rows | None = None  # the same rows, once any can be read quickly
    is_sparse: bool = False
    stored_values: int = 0
    headings: Sequence[Any] | None = None  # of the features, even if they repeat
    carried: Labels | None = None
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    is_vector: bool = False
    list_name: str | None = None  # of the column that held each row as a list
    scratch: Path | None = None
    may_turn: bool = True  # 10x Genomics gives cells with or without --transpose
    first_index: int | None = None

    def __post_init__(self) -> None:
        check_dtype(self.dtype, "it")
        check_shape(self.shape, "it")
        require_plausible(self.shape, self.is_sparse)
        self.columns = names_of(list(map(str, self.headings or ())))

    @classmethod
    def of(cls, name: str, rows: "Rows | Points", **more: Any) -> "Table":
        rows = rows if isinstance(rows, Rows) else MemoryRows(rows)
        if rows.is_sparse:
            more |= {"is_sparse": True, "stored_values": rows.stored_values}
        return cls(name, rows.shape, rows.dtype, rows.blocks, rows, **more)

    def blocks(self) -> Iterator[Points]:
        """Yield the rows a block at a time."""
        total = 0
        with reading(self.name):
            for block in self.stream() if self.rows is None else self.rows.blocks():
                total += block.shape[0]
                yield block
            if total != self.shape[0]:
                raise InputError(f"it claims {self.shape[0]:,} rows but holds {total:,}")

    def seekable(self) -> Rows:
        if self.rows is None:
            self.rows = spooled(ahead(self.blocks()), self.scratch)
        self.rows.name, self.rows.scratch = self.name, self.scratch
        return self.rows

    def take(self, rows: slice | Array, columns: slice = ALL) -> Points:
        if self.rows is not None or isinstance(rows, slice):
            return self.seekable().take(rows, columns)
        wanted, places = np.unique(rows, return_inverse=True)  # one reading, and no copy on disk
        parts = []
        for block, place in self.placed_blocks():
            ends = wanted.searchsorted([place.top, place.top + block.shape[0]])
            parts.append(block[wanted[slice(*ends)] - place.top, columns])
        return stacked(parts)[places]

    def whole(self) -> Points:
        return self.seekable().whole()

    @cached_property
    def points(self) -> Any:
        rows = self.whole()
        return rows[0] if self.is_vector else rows

    @cached_property
    def labels(self) -> dict[str, Array]:
        with reading(self.name):
            columns = self.carried.columns() if self.carried else {}
        return {name: _as_array(column) for name, column in columns.items()}

    @property
    def ids(self) -> Array | None:
        return next(iter(self.labels.values()), None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(dense(self.points), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Table of {self.shape[0]:,} x {self.shape[1]:,} from {self.name}>"

    def __str__(self) -> str:
        lines = [f"Read {self.shape[0]:,} points of {self.shape[1]:,} features from {self.name}."]
        if self.list_name:
            lines.append(f"Each is a vector in the column {self.list_name}.")
        if self.carried:
            lines.append(f"Kept as ids and labels: {listing(self.carried.names)}.")
        if self.left_out:
            lines.append(f"Left out: {listing(self.left_out)}.")
        return "\n".join([*lines, *self.notes])

    def changed(self, change: Callable[[Any], Points], **fields: Any) -> "Table":
        """Return the table with `change` applied to each block."""
        fields |= {"stream": lambda: map(change, self.blocks()), "rows": None}
        return dataclasses.replace(self, **fields)

    def select(self, names: Sequence[str] | None) -> "Table":
        order = positions_of(names, self.headings, self.name)
        if names is None or order is None:
            return self
        unused = set(range(self.width)).difference(order)
        left_out = self.left_out + tuple(str((self.headings or ())[at]) for at in sorted(unused))
        shape = self.shape[0], len(order)
        return self.changed(
            lambda rows: rows[:, order], shape=shape, headings=names, left_out=left_out
        )

    def matched(self, names: tuple[str, ...] | None, width: int, user: str) -> "Table":
        """Return the columns that `user`, a map or an index, was made from."""
        table = self.select(names)
        if table.width != width:
            raise InputError(f"{self.name} has {self.width:,} columns but {user} takes {width:,}")
        if names is None or table.columns == names:
            return table
        note = "Its columns have no usable names, so they were taken in order."
        return dataclasses.replace(table, notes=(*table.notes, note))

    def wrap(self, result: Rows) -> "Table":
        kept = {
            name: getattr(self, name) for name in ("carried", "is_vector", "list_name", "scratch")
        }
        return Table.of(f"the projection of {self.name}", result, **kept)


def listing(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest
