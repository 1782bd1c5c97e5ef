"""Plain arrays: NumPy's, SciPy's, the vector benchmarks' and safetensors. No pickle is loaded."""

import dataclasses
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.formats.errors import library, reading
from lowdim.formats.folders import files_in
from lowdim.formats.options import Options
from lowdim.formats.table import Table, listing
from lowdim.rows import base, spool
from lowdim.rows.door import as_rows
from lowdim.rows.points import Array, check_dtype, check_shape
from lowdim.rows.spool import DenseFile, SparseFile
from lowdim.runtime.archives import require_room

_BENCHMARK_TYPES = {
    ".fvecs": "<f4",
    ".ivecs": "<i4",
    ".bvecs": "u1",
    ".fbin": "<f4",
    ".ibin": "<i4",
    ".u8bin": "u1",
    ".i8bin": "i1",
}


def choose(arrays: Mapping[str, tuple[Any, Any]], options: Options) -> tuple[str, tuple[str, ...]]:
    """Given the arrays' shapes and types, return which to read and a note on the rest.

    That is the user's, or X, or the only one beside plain vectors.
    """
    chosen = options.dataset and options.dataset.strip("/")
    # Records and Python's objects may be whole rows, though they have one axis.
    rivals = [
        name for name, (shape, dtype) in arrays.items() if len(shape) > 1 or dtype.kind == "V"
    ]
    if not arrays:
        raise InputError("it holds no arrays")
    if chosen is None and ("X" in arrays or len(rivals or arrays) == 1):
        chosen = "X" if "X" in arrays else next(iter(rivals or arrays))
    if chosen not in arrays:
        lack, names = (
            "" if chosen is None else f"has no array {chosen!r}, but ",
            rivals or list(arrays),
        )
        raise InputError(
            f"it {lack}holds {len(names)} array{'s' * (len(names) > 1)} "
            f"({listing(names, 20)}); choose one with --dataset"
        )
    others = sorted(
        (name for name in arrays if name != chosen), key=lambda name: name not in rivals
    )
    return str(chosen), (
        f"Took {chosen}; --dataset can choose {listing(others)}.",
    ) if others else ()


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
        raise InputError("it is a zip file with no arrays in it; unpack it first")
    members = {name: _Member(packed, name) for name in names}
    if {"format", "shape", "data"} <= set(names):
        layout, shape = (np.load(packed.open(f"{name}.npy")) for name in ("format", "shape"))
        kind = layout.astype(str).item()
        if kind in ("csr", "csc") and len(shape) == 2:
            return compressed(str(path), members, shape, kind == "csr", options)
        require_room(packed)
        rows = as_rows(sparse.load_npz(path), "it", exact=False, or_vector=True)
        return Table.of(str(path), rows, is_vector=rows.is_vector)
    chosen, notes = choose(
        {name: (each.shape, each.dtype) for name, each in members.items()}, options
    )
    member = members[chosen]
    table = sliced(str(path), member.shape, member.dtype, member.__getitem__)
    return dataclasses.replace(turned(table, options) if member.is_fortran else table, notes=notes)


def read_shards(path: Path, options: Options) -> Table:
    """A folder of .npy files is their rows, in the order of the numbers in their names."""
    every, shapes, dtypes = files_in(path), [], set()
    files = [file for file in every if file.suffix.lower() == ".npy"]
    series = {re.sub(r"\d+", "N", str(file.relative_to(path))) for file in files}
    if len(series) > 1:
        raise InputError(
            f"its files differ by more than their numbers ({listing(sorted(series), 4)}), so they "
            "may not be parts of one array; put those that are in a folder of their own"
        )
    for file in files:
        with reading(str(file)), file.open("rb") as opened:
            shape, _, dtype = _header(opened)
            check_dtype(dtype, "it")
            shapes.append((1, *shape) if len(shape) == 1 else shape)
            if len(shapes[-1]) != 2 or shape[-1] != shapes[0][1]:
                raise InputError(
                    f"its shape is {shape}, but that of {files[0].name} is {shapes[0]}"
                )
            dtypes.add(dtype)
    if len(dtypes) > 1 and any(dtype.kind != "f" for dtype in dtypes):
        raise InputError(f"its files hold different types ({listing(sorted(map(str, dtypes)))})")
    dtype, filled = (
        np.result_type(*dtypes),
        [file for file, shape in zip(files, shapes, strict=True) if shape[0]],
    )

    def stream() -> Iterator[Array]:
        for file in filled:
            yield from (
                block.astype(dtype, copy=False) for block in read_npy(file, options).blocks()
            )

    others = tuple(file.name for file in every if file.suffix.lower() != ".npy")
    note = f"Joined {listing((file.name for file in files), 4)}."
    shape = sum(shape[0] for shape in shapes), shapes[0][1]
    return Table(str(path), shape, dtype, stream, left_out=others, notes=(note,))


def read_vecs(path: Path, options: Options) -> Table:
    """Each row is its length, as a 32-bit integer, and then its values."""
    file, size = spool.closing_later(path.open("rb")), path.stat().st_size
    d, dtype = (
        int.from_bytes(file.read(4), "little", signed=True),
        _BENCHMARK_TYPES[path.suffix.lower()],
    )
    row_bytes = 4 + d * np.dtype(dtype).itemsize
    if d < 1 or size % row_bytes:
        raise InputError(f"it is cut short, or is not rows of the {d:,} values that it claims")
    stored = DenseFile(file, 0, (size // row_bytes, row_bytes), np.uint8)

    def read(rows: slice) -> Array:
        block = stored[rows]
        uneven = np.flatnonzero(block[:, :4].view("<i4") != d)
        if uneven.size:
            raise InputError(
                f"row {rows.start + uneven[0]} (counted from 0) is not {d:,} values long"
            )
        return block[:, 4:].view(dtype)

    return sliced(str(path), (stored.shape[0], d), dtype, read)


def read_bin(path: Path, options: Options) -> Table:
    """The rows and the columns, as two 32-bit integers, and then the values."""
    file, dtype = (
        spool.closing_later(path.open("rb")),
        np.dtype(_BENCHMARK_TYPES[path.suffix.lower()]),
    )
    n, d = (int.from_bytes(file.read(4), "little") for _ in range(2))
    if path.stat().st_size > 8 + n * d * dtype.itemsize:
        raise InputError(f"it is longer than the {n:,} x {d:,} values of {dtype} that it claims")
    check_shape((n, d), "it")
    return Table.of(str(path), spool.held_if_small(DenseFile(file, 8, (n, d), dtype)))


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
    chosen, notes = choose(
        {name: (shape, np.dtype(float)) for name, shape in shapes.items()}, options
    )
    if (kind := file.get_slice(chosen).get_dtype()).startswith(("F8_", "F6_", "F4")):
        raise InputError(f"it holds {kind} values; save them as 16 bits or more")

    def read(rows: slice) -> Any:
        block = opened().get_slice(chosen)[rows]  # opened again, so that its pages are let go
        return block.astype(np.float32) if kind == "BF16" else block

    check_shape(shapes[chosen], "it")
    table = sliced(str(path), shapes[chosen], read(slice(0, 1)).dtype, read)
    return dataclasses.replace(table, notes=notes)
