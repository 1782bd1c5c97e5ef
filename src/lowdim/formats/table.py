"""A file of points: its rows, a block at a time, and the text that goes with them."""

import dataclasses
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import gettempdir
from typing import IO, Any, NamedTuple

import numpy as np

from lowdim.errors import OutputOverflowError
from lowdim.formats.errors import reading, require_plausible
from lowdim.formats.spool import Spool, spooled
from lowdim.inputs import containers, sources
from lowdim.inputs.points import Array, Points, check_dtype, check_shape, require_finite
from lowdim.inputs.sources import Indexable, Source
from lowdim.maps import cache
from lowdim.runtime.blocks import blocks
from lowdim.runtime.memory import describe_bytes
from lowdim.runtime.pipeline import ahead
from lowdim.runtime.threads import Progress


class Labels(NamedTuple):
    """Columns that are carried along. `batches` yields lists of Arrow arrays, in row order."""

    names: tuple[str, ...]
    batches: Callable[[], Iterable[list[Any]]]

    @classmethod
    def of(cls, columns: dict[str, Any]) -> "Labels":
        def batches() -> Iterator[list[Any]]:
            import pyarrow as pa

            yield [pa.array(values) for values in columns.values()]

        return cls(tuple(columns), batches)

    def column(self, at: int) -> Array:
        return np.concatenate(
            [batch[at].to_numpy(zero_copy_only=False) for batch in self.batches()]
        )


@dataclasses.dataclass(eq=False, repr=False)
class Table(Source):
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
    rows: "Indexable | None" = None  # the same rows, once they can be indexed
    sparse_bytes: int | None = None
    headings: Sequence[Any] | None = None  # of the features, even if they repeat
    carried: Labels | None = None
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    is_vector: bool = False
    list_name: str | None = None  # of the Parquet column that held each row as a list
    scratch: Path | None = None  # the folder for temporary files
    destination: IO[bytes] | None = None  # a .npy file that `project` writes straight into

    def __post_init__(self) -> None:
        check_dtype(self.dtype, "it")
        check_shape(self.shape, "it")
        require_plausible(self.shape, self.sparse_bytes is not None)
        names = tuple(map(str, self.headings or ()))
        self.columns = names if names and len(set(names)) == len(names) else None

    @classmethod
    def of(cls, name: str, rows: Indexable, **more: Any) -> "Table":
        size = int(rows.shape[0] * sources.row_bytes(rows)) if sources.is_sparse(rows) else None
        shape = int(rows.shape[0]), int(rows.shape[1])
        return cls(name, shape, rows.dtype, lambda: sources.blocks_of(rows), rows, size, **more)

    def blocks(self) -> Iterator[Points]:
        """Yield the rows a block at a time."""
        total = 0
        with reading(self.name):
            for block in self.stream() if self.rows is None else sources.blocks_of(self.rows):
                total += block.shape[0]
                yield block
            if total != self.shape[0]:
                raise ValueError(f"it claims {self.shape[0]:,} rows but holds {total:,}")

    def indexable(self) -> Indexable:
        if self.rows is None:
            self.rows = spooled(ahead(self.blocks()), self.scratch)
        return self.rows

    @cached_property
    def points(self) -> Any:
        rows = self.whole()
        return rows[0] if self.is_vector else rows

    @cached_property
    def labels(self) -> dict[str, Array]:
        carried = self.carried or Labels((), list)
        with reading(self.name):
            return {name: carried.column(at) for at, name in enumerate(carried.names)}

    @property
    def ids(self) -> Array | None:
        return next(iter(self.labels.values()), None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        points = self.points
        return np.array(
            points if isinstance(points, np.ndarray) else points.toarray(), dtype, copy=copy
        )

    def __repr__(self) -> str:
        return f"<Table of {self.shape[0]:,} x {self.shape[1]:,} from {self.name}>"

    def __str__(self) -> str:
        lines = [f"Read {self.shape[0]:,} points of {self.shape[1]:,} features from {self.name}."]
        if self.carried:
            lines.append(f"Kept as ids and labels: {listing(self.carried.names)}.")
        if self.left_out:
            lines.append(f"Left out: {listing(self.left_out)}.")
        return "\n".join([*lines, *self.notes])

    def changed(self, change: Callable[[Any], Points], **fields: Any) -> "Table":
        """Return the table with `change` applied to each block."""
        fields |= {"stream": lambda: map(change, self.blocks()), "rows": None}
        return dataclasses.replace(self, **fields)

    def matched(self, names: tuple[str, ...] | None, width: int, user: str) -> "Table":
        """Return the columns that `user`, a map or an index, was made from."""
        if names is None or self.columns is None:
            if self.shape[1] != width:
                raise ValueError(
                    f"{self.name} has {self.shape[1]:,} columns but {user} takes {width:,}"
                )
            unnamed = ("Its columns have no usable names, so they were taken in order.",)
            return dataclasses.replace(self, notes=self.notes + (unnamed if names else ()))
        if self.columns == names:
            return self
        order, wanted = containers.positions_of(names, self.columns, self.name), set(names)
        left_out = self.left_out + tuple(name for name in self.columns if name not in wanted)
        shape = self.shape[0], width
        return self.changed(
            lambda rows: rows[:, order], shape=shape, headings=names, left_out=left_out
        )

    def like(self, values: Any) -> "Table":
        if isinstance(values, Table):
            return values
        kept = {
            name: getattr(self, name) for name in ("carried", "is_vector", "list_name", "scratch")
        }
        return Table.of(f"the projection of {self.name}", values, **kept)

    def project(self, projection: Any, threads: int | None, progress: Progress | None) -> "Table":
        table, n = self.matched(projection.columns, projection.d, "the map"), self.shape[0]
        dtype = projection.dtype_for(self.dtype)
        stays_sparse = projection.family == "identity" and self.sparse_bytes is not None
        into = None
        if not stays_sparse:
            _require_disk(n * projection.k * dtype.itemsize, self.scratch)
        if self.destination is not None and not stays_sparse:
            self.destination.truncate(self.destination.seek(0))
            shape = (projection.k,) if self.is_vector else (n, projection.k)
            write_npy_header(self.destination, shape, dtype)
            into = Spool(None, self.destination)

        def images() -> Iterator[Points]:
            done, most = 0, n if stays_sparse else sources.height(projection.k * dtype.itemsize)
            for block in ahead(table.blocks()):
                for rows in blocks(block.shape[0], most):
                    part = block if block.shape[0] <= most else block[rows]
                    yield _apply(projection, part, threads, self.name, done)
                    done += part.shape[0]
                    if progress is not None:
                        progress("projecting", done / n)

        with cache.holding():
            result = self.like(spooled(images(), self.scratch, into))
        result.destination = self.destination if into else None
        return result


def _apply(projection: Any, rows: Points, threads: int | None, name: str, first: int) -> Any:
    try:
        return projection.apply(rows, threads=threads)
    except ValueError as error:
        if not isinstance(error, OutputOverflowError):
            require_finite(rows, name, first)  # counts rows from the start of the file
        raise


def _require_disk(size: int, folder: Path | None) -> None:
    if size > sources.BLOCK_BYTES and size > (
        free := shutil.disk_usage(folder or gettempdir()).free
    ):
        raise ValueError(
            f"the output needs {describe_bytes(size)} and its disk has only "
            f"{describe_bytes(free)} free"
        )


def write_npy_header(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def listing(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest
