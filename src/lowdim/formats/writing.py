"""Writing a table in the format that its name asks for, a block at a time."""

import contextlib
import csv
import gzip
import io
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.formats.containers import RESULT
from lowdim.formats.errors import library, reading
from lowdim.formats.roles import distinct
from lowdim.formats.table import Labels, Table, as_text, decoded
from lowdim.rows import base
from lowdim.rows.names import output_names
from lowdim.rows.points import Array, dense
from lowdim.runtime.blocks import blocks
from lowdim.runtime.pipeline import mapped
from lowdim.runtime.threads import default_threads

_KINDS = {
    ".npy": "npy",
    ".npz": "npz",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".h5ad": "h5ad",
}
# Spreadsheets run text that starts like this, unless it is a plain number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_PLAIN_NUMBER = r"^[+\-](\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?$"


def kind_of(path: Path, holds_points: bool = True) -> str:
    """Return the format that an output's name stands for, if it can be written."""
    name = path.name.lower()
    kind = _KINDS.get(Path(name.removesuffix(".gz")).suffix)
    if kind is None or (name.endswith(".gz") and kind not in ("csv", "tsv")):
        raise InputError(
            f"cannot tell what format {path} should have; end it in {', '.join(_KINDS)} or .csv.gz"
        )
    if kind == "h5ad" and not holds_points:
        raise InputError(
            f"an .h5ad is written only for projected points; end {path} in .h5 or .csv"
        )
    if kind in ("hdf5", "h5ad"):
        library(*(("h5py", "hdf5") if kind == "hdf5" else ("anndata", "anndata")))
    return kind


def _dense_blocks(
    table: Table, labelled: bool, share: int = 1
) -> Iterator[tuple[Array, list[Any]]]:
    """Yield dense rows, a `share`-th of a block at once, each with its labels if asked."""
    rows, top = table.seekable(), 0
    height = base.height(share * table.shape[1] * table.dtype.itemsize)
    with reading(table.name):
        for batch in table.carried.batches() if labelled and table.carried else [[]]:
            count = len(batch[0]) if batch else table.shape[0]
            for part in blocks(count, height):
                block = rows.take(slice(top + part.start, top + part.stop))
                yield dense(block), [column[part] for column in batch]
            top += count


def _names(table: Table, features: list[str] | None = None) -> list[str]:
    features = features or list(table.headings or output_names(table.width))
    return [*distinct(table.carried.names if table.carried else (), features), *features]


def _write_npy_header(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def _write_npy(file: IO[bytes], table: Table) -> None:
    _write_npy_header(file, table.shape[table.is_vector :], table.dtype)
    for block, _ in _dense_blocks(table, False):
        file.write(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)


def _write_npz(file: IO[bytes], table: Table) -> None:
    if table.is_sparse:
        return sparse.save_npz(file, table.points)  # type: ignore[no-any-return]
    with (
        zipfile.ZipFile(file, "w") as archive,
        archive.open("points.npy", "w", force_zip64=True) as member,
    ):
        return _write_npy(member, table)


def _columns(block: Array) -> list[Any]:
    import pyarrow as pa

    return list(map(pa.array, np.ascontiguousarray(block.T, block.dtype.newbyteorder("="))))


def _defused(column: Any) -> Any:
    """Return a label as text, with an apostrophe before any that a spreadsheet would run."""
    import pyarrow.compute as pc

    from lowdim.rows.arrow_tables import is_number

    if is_number(column.type):
        return column
    text = as_text(column)
    runs = pc.and_not(*(pc.match_substring_regex(text, each) for each in (_FORMULA, _PLAIN_NUMBER)))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def _write_delimited(file: IO[bytes], table: Table, delimiter: str, zipped: bool) -> None:
    import pyarrow as pa
    import pyarrow.csv

    names, header = _names(table), io.StringIO()
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(
        _defused(pa.array(names)).to_pylist()
    )
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)

    def pack(content: Any) -> Any:
        return (
            gzip.compress(content, 1) if zipped else content
        )  # gzip members may follow each other

    def encode(part: tuple[Array, list[Any]]) -> Any:
        sink = pa.BufferOutputStream()
        columns = [*map(_defused, part[1]), *_columns(part[0])]
        pyarrow.csv.write_csv(pa.table(columns, names), sink, options)
        return pack(sink.getvalue())

    file.write(pack(header.getvalue().encode()))
    for content in mapped(encode, _dense_blocks(table, True, 8), min(default_threads(), 4)):
        file.write(content)


def arrow_table(block: Array, labels: list[Any], names: list[str], as_lists: bool) -> Any:
    import pyarrow as pa

    if as_lists:
        features = [
            pa.FixedSizeListArray.from_arrays(_columns(block.reshape(-1, 1))[0], block.shape[1])
        ]
    else:
        features = _columns(block)
    return pa.Table.from_arrays([*labels, *features], names)


def parquet_names(table: Table) -> list[str]:
    return _names(table, [table.list_name] if table.list_name else None)


def parquet_options(table: Table, names: list[str]) -> dict[str, Any]:
    """Projected values neither repeat nor compress, so only labels are given the effort."""
    labels = names[: len(table.carried.names) if table.carried else 0]
    compression = dict.fromkeys(labels, "snappy") or "none"
    return {"use_dictionary": labels, "write_statistics": labels, "compression": compression}


def _write_parquet(file: IO[bytes], table: Table) -> None:
    import pyarrow.parquet

    names, writer = parquet_names(table), None
    with contextlib.ExitStack() as stack:
        for block, labels in _dense_blocks(table, True):
            part = arrow_table(block, labels, names, table.list_name is not None)
            if writer is None:
                options = parquet_options(table, names)
                with _holding():
                    writer = pyarrow.parquet.ParquetWriter(file, part.schema, **options)
                stack.enter_context(writer)
            writer.write_table(part)


@contextlib.contextmanager
def _hdf5_file(file: IO[bytes]) -> Iterator[Any]:
    with library("h5py", "hdf5").File(file, "w") as container:
        yield container


def _write_rows(group: Any, name: str, table: Table) -> Any:
    points, top = group.create_dataset(name, table.shape, table.dtype), 0
    for block, _ in _dense_blocks(table, False):
        points[top : top + len(block)] = block
        top += len(block)
    return points


@contextlib.contextmanager
def _holding() -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, NotImplementedError) as error:
        way_out = "write CSV, or leave it out with --drop"
        raise InputError(f"this format cannot hold a label ({error}); {way_out}") from error


def _write_label(container: Any, name: str, column: Any) -> None:
    """Numbers keep their type, unless there are nulls among them, which only text can show."""
    import pyarrow as pa

    column = decoded(column)
    is_whole = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    is_plain = pa.types.is_floating(column.type) or (is_whole and not column.null_count)
    with _holding():
        container[name] = (column if is_plain else as_text(column).fill_null("")).to_numpy()


def _write_hdf5(file: IO[bytes], table: Table) -> None:
    with _hdf5_file(file) as container:
        _write_rows(container, "points", table)
        columns = table.carried.columns() if table.carried else {}
        for at, column in enumerate(columns.values()):
            _write_label(container, f"labels/{at}", column)
            container["labels"].attrs["names"] = list(columns)


def _obs_column(column: Any) -> Any:
    """Text becomes categories, and whole numbers with nulls pandas's own kind."""
    import pandas as pd
    import pyarrow as pa

    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        nullable = "boolean" if pa.types.is_boolean(kind) else str(kind).title().replace("Ui", "UI")
        return pd.array(column.to_pylist(), nullable) if column.null_count else column.to_numpy()
    is_kept = pa.types.is_floating(kind) or pa.types.is_dictionary(kind)
    return (column if is_kept else as_text(column).dictionary_encode()).to_pandas()


def _obs(table: Table) -> Any:
    """Return the labels as AnnData's frame, indexed by the first that tells the rows apart."""
    import pandas as pd

    columns = table.carried.columns() if table.carried else {}
    names = distinct([name.replace("/", "_") for name in columns], taken=["_index"])
    cells = pd.DataFrame(
        dict(zip(names, map(_obs_column, columns.values()), strict=True)), range(table.shape[0])
    )
    keys = [
        name
        for name in ["id", *names]
        if name in cells and cells[name].is_unique and not cells[name].hasnans
    ]
    cells.index = pd.Index(list(map(str, cells[keys[0]] if keys else cells.index)), object)
    is_text = keys and isinstance(cells[keys[0]].dtype, pd.CategoricalDtype)
    return cells.drop(columns=keys[0]) if is_text else cells


def _write_h5ad(file: IO[bytes], table: Table) -> None:
    import pandas as pd

    anndata, genes = library("anndata", "anndata"), pd.DataFrame(index=pd.Index([], object))
    with _hdf5_file(file) as container:
        container.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for name, element in {"obs": _obs(table), "var": genes, "obsm": {}}.items():
            with _holding():
                anndata.io.write_elem(container, name, element)
        points = _write_rows(container, RESULT, table)
        points.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})


def write(file: IO[bytes], path: Path, table: Table) -> None:
    """Write `table` to `file`, which will be named `path`."""
    kind = kind_of(path)
    writers: dict[str, Callable[[IO[bytes], Table], None]]
    writers = {
        "npy": _write_npy,
        "npz": _write_npz,
        "parquet": _write_parquet,
        "hdf5": _write_hdf5,
        "h5ad": _write_h5ad,
    }
    if kind in writers:
        writers[kind](file, table)
    else:
        _write_delimited(file, table, "," if kind == "csv" else "\t", path.suffix.lower() == ".gz")


class Output:
    """A command's file of points. A .npy takes the rows as they are computed, sparing a copy."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._path, self._kind = file, path, kind_of(path)
        self._has_rows = False

    @property
    def sink(self) -> base.Sink | None:
        return self if self._kind == "npy" else None

    def start(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> IO[bytes]:
        self._file.truncate(self._file.seek(0))
        _write_npy_header(self._file, shape, dtype)
        self._has_rows = True
        return self._file

    def finish(self, table: Table) -> list[str]:
        """Write `table`, unless its rows came through `sink`, and return notes on any loss."""
        if not self._has_rows:
            write(self._file, self._path, table)
        if table.carried and self._kind in ("npy", "npz"):
            return [f"A .{self._kind} file holds no ids or labels; CSV, Parquet and HDF5 do."]
        return []


def write_arrays(
    file: IO[bytes],
    path: Path,
    arrays: dict[str, Any],
    table: Callable[[], Table],
    **ids: Labels | None,
) -> None:
    """Write named arrays, only the first in a .npy, or the same results as a table.

    HDF5 also gets the first column of each of the `ids`.
    """
    kind = kind_of(path)
    if kind == "npy":
        np.save(file, next(iter(arrays.values())))
    elif kind == "npz":
        np.savez(file, **arrays)
    elif kind == "hdf5":
        with _hdf5_file(file) as container:
            container.update(arrays)
            for name, labels in ids.items():
                if labels:
                    _write_label(container, name, next(iter(labels.columns().values())))
    else:
        write(file, path, table())
