"""Plain arrays: NumPy's and SciPy's files, .fvecs, safetensors and Zarr. No pickle is loaded."""

import dataclasses
import zipfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.formats.errors import library, require_backed
from lowdim.formats.options import Options
from lowdim.formats.table import Table, listing
from lowdim.rows import base, spool
from lowdim.rows.door import as_rows
from lowdim.rows.points import Array, check_dtype, check_shape
from lowdim.rows.spool import DenseFile, SparseFile
from lowdim.runtime.archives import require_room


def choose(matrices: Collection[str], options: Options, default: str | None = None) -> str:
    """Return the name of the data set to read, among those in a container."""
    wanted = options.dataset and options.dataset.strip("/")
    if not matrices:
        raise InputError("it holds no matrix of numbers")
    if wanted is None and (default in matrices or len(matrices) == 1):
        return default if default is not None and default in matrices else next(iter(matrices))
    if wanted is None or wanted not in matrices:
        lack = "" if wanted is None else f"has no matrix {wanted!r}, but "
        raise InputError(
            f"it {lack}holds {len(matrices)} array{'s' * (len(matrices) > 1)} "
            f"({listing(matrices, 20)}); choose one with --dataset"
        )
    return wanted


def turned(table: Table, options: Options) -> Table:
    """Return the table with its rows as columns, and no names."""

    def stream() -> Iterator[Any]:
        return spool.transposed(table.blocks(), options.scratch)

    fields: dict[str, Any] = {
        "headings": None,
        "carried": None,
        "is_vector": False,
        "list_name": None,
    }
    return dataclasses.replace(table, shape=table.shape[::-1], stream=stream, rows=None, **fields)


def sliced(name: str, shape: tuple[int, ...], dtype: Any, read: Callable[[slice], Any]) -> Table:
    """Return a table that reads slices of an array along its first axis, in order."""
    check_shape(shape, "it")
    if len(shape) == 1:
        return Table.of(name, np.asarray(read(slice(0, shape[0])))[None], is_vector=True)
    n, d = map(int, shape)
    height = base.height(d * np.dtype(dtype).itemsize)

    def stream() -> Iterator[Array]:
        return (np.asarray(read(slice(top, min(top + height, n)))) for top in range(0, n, height))

    return Table(name, (n, d), np.dtype(dtype), stream)


def compressed(name: str, parts: Any, shape: Any, by_rows: bool, options: Options) -> Table:
    """Return CSR or CSC rows whose `parts` (data, indices, indptr) are read in order."""
    n, d = map(int, shape)
    rows = SparseFile(
        parts["data"], parts["indices"], parts["indptr"], (n, d) if by_rows else (d, n)
    )
    check_shape((n, d), "it")
    table = dataclasses.replace(Table.of(name, rows), rows=None)
    return table if by_rows else turned(table, options)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = np.lib.format.read_magic(file)
    read = (
        np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    )
    shape, fortran, dtype = read(file)
    return shape, fortran, dtype


def read_npy(path: Path, options: Options) -> Table:
    file = spool.closing_later(path.open("rb"))
    shape, fortran, dtype = _header(file)
    check_dtype(dtype, "it")
    check_shape(shape, "it")
    n, d = (1, *shape)[-2:]
    rows = spool.held_if_small(DenseFile(file, file.tell(), (d, n) if fortran else (n, d), dtype))
    if fortran and rows.held is None:
        return turned(Table.of(str(path), rows), options)
    return Table.of(str(path), rows.whole().T if fortran else rows, is_vector=len(shape) == 1)


class _Member:
    """An array inside a .npz, unpacked as it is sliced. Going back starts again."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._file = archive.open(f"{name}.npy")
        shape, self.is_fortran, self.dtype = _header(self._file)
        self.shape, self._start = shape[::-1] if self.is_fortran else shape, self._file.tell()
        self._row_bytes = int(np.prod(self.shape[1:], dtype=object)) * self.dtype.itemsize
        self._size = archive.getinfo(f"{name}.npy").file_size
        self._last_row = -1, b""

    def __getitem__(self, rows: slice) -> Array:
        if self._start + self.shape[0] * self._row_bytes > self._size:
            raise InputError(f"it is cut short of the shape that it claims, {self.shape}")
        repeated = self._last_row[1] if self._last_row[0] == rows.start else b""  # as in indptr
        self._file.seek(self._start + rows.start * self._row_bytes + len(repeated))
        content = self._file.read(
            max(0, (rows.stop - rows.start) * self._row_bytes - len(repeated))
        )
        content = repeated + content if rows.stop > rows.start else b""
        self._last_row = rows.stop - 1, content[len(content) - self._row_bytes :]
        return np.frombuffer(content, self.dtype).reshape(-1, *self.shape[1:])


def read_npz(path: Path, options: Options) -> Table:
    packed = zipfile.ZipFile(spool.closing_later(path.open("rb")))
    names = [name[:-4] for name in packed.namelist() if name.endswith(".npy")]
    if not names:
        raise InputError("it is a zip file with no arrays in it; save a spreadsheet as CSV")
    members = {name: _Member(packed, name) for name in names}
    if {"format", "shape", "data"} <= set(names):
        layout, shape = (np.load(packed.open(f"{name}.npy")) for name in ("format", "shape"))
        kind = layout.astype(str).item()
        if kind in ("csr", "csc") and len(shape) == 2:
            return compressed(str(path), members, shape, kind == "csr", options)
        require_room(packed)
        rows = as_rows(sparse.load_npz(path), "it", exact=False, or_vector=True)
        return Table.of(str(path), rows, is_vector=rows.is_vector)
    matrices = [name for name in names if len(members[name].shape) == 2]
    member = members[choose(names if options.dataset else matrices or names, options)]
    table = sliced(str(path), member.shape, member.dtype, member.__getitem__)
    return turned(table, options) if member.is_fortran else table


def read_fvecs(path: Path, options: Options) -> Table:
    """Each row is its length, as a 32-bit integer, and then that many float32."""
    file, size = spool.closing_later(path.open("rb")), path.stat().st_size
    d = int.from_bytes(file.read(4), "little", signed=True)
    if d < 1 or size % (4 * d + 4):
        raise InputError(f"it is cut short, or is not rows of the {d:,} values that it claims")
    stored = DenseFile(file, 0, (size // (4 * d + 4), d + 1), "<f4")

    def read(rows: slice) -> Array:
        block = stored[rows]
        for at in np.flatnonzero(block[:, 0].view("<i4") != d)[:1]:
            raise InputError(f"row {rows.start + at} (counted from 0) is not {d:,} values long")
        return block[:, 1:]

    return sliced(str(path), (stored.shape[0], d), "<f4", read)


def read_safetensors(path: Path, options: Options) -> Table:
    safetensors = library("safetensors", "safetensors")
    library("ml_dtypes", "safetensors")  # gives NumPy bfloat16

    def opened() -> Any:
        try:
            return safetensors.safe_open(path, "np")
        except safetensors.SafetensorError as error:
            raise InputError(error) from error

    file = opened()
    shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    chosen = choose([name for name, shape in shapes.items() if len(shape) == 2], options)
    if (kind := file.get_slice(chosen).get_dtype()).startswith(("F8", "F6", "F4")):
        raise InputError(f"it holds {kind} values; save them as 16 bits or more")

    def read(rows: slice) -> Any:
        block = opened().get_slice(chosen)[rows]  # opened again, so that its pages are let go
        return block.astype(np.float32) if kind == "BF16" else block

    check_shape(shapes[chosen], "it")
    return sliced(str(path), shapes[chosen], read(slice(0, 1)).dtype, read)


def open_zarr(path: Path, options: Options) -> Any:
    zarr = library("zarr", "dask")
    array = zarr.open(path, mode="r")
    if isinstance(array, zarr.Group):
        found = dict(array.members(max_depth=None))
        matrices = [name for name, each in found.items() if getattr(each, "ndim", 0) == 2]
        array = found[choose(sorted(matrices), options, default="X")]
    check_dtype(array.dtype, "it")  # before any chunk is decoded: an object array may be pickled
    codecs = [*getattr(array.metadata, "codecs", ()), *array.filters, *array.compressors]
    if any("pickle" in type(codec).__name__.lower() for codec in codecs):
        raise InputError("its chunks are pickled, and a pickle is never loaded")
    return array


def read_zarr(path: Path, options: Options) -> Table:
    array = open_zarr(path, options)
    if array.nbytes > 1 << 30:
        require_backed(array.nbytes, array.nbytes_stored())
    return sliced(str(path), array.shape, array.dtype, array.__getitem__)
