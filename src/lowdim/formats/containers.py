"""HDF5 files and Zarr stores: plain arrays, AnnData, and 10x Genomics."""

import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lowdim.errors import InputError
from lowdim.formats import arrays, roles
from lowdim.formats.errors import library, require_backed
from lowdim.formats.options import Options
from lowdim.formats.table import Labels, Table, listing
from lowdim.rows.points import check_dtype

RESULT = "obsm/X_lowdim"  # in an .h5ad that lowdim writes
_SPARSE_PARTS = ("data", "indices", "indptr")


def _is_array(item: Any) -> bool:
    return hasattr(item, "dtype")


def _arrays(group: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the arrays and sparse matrices, by their paths."""
    for name in sorted(group.keys()):
        item = group.get(name)  # None for a broken link
        if item is None or depth > 16:
            continue
        if _is_array(item) or all(part in item for part in _SPARSE_PARTS):
            yield prefix + name, item
        else:
            yield from _arrays(item, f"{prefix}{name}/", depth + 1)


def checked(array: Any) -> Any:
    """Refuse values that lie in other files, are pickled, or are not there."""
    if not hasattr(array, "compressors"):
        if array.external:
            raise InputError(
                f"the values of {array.name} are in other files, which are not followed"
            )
        if not array.is_virtual:
            require_backed(array.nbytes, array.id.get_storage_size())
        return array
    codecs = [*getattr(array.metadata, "codecs", ()), *array.filters, *array.compressors]
    if any("pickle" in type(codec).__name__.lower() for codec in codecs):
        raise InputError("its chunks are pickled, and a pickle is never loaded")
    if array.nbytes > 1 << 30:
        require_backed(array.nbytes, array.nbytes_stored())
    return array


def _texts(array: Any) -> list[Any]:
    return [
        each.decode() if isinstance(each, bytes) else each for each in checked(array)[:].tolist()
    ]


def _frame(element: Any) -> Any:
    """Read AnnData's obs or var, in its present or an older layout."""
    for _, array in [("", element)] if _is_array(element) else _arrays(element):
        checked(array)
    with warnings.catch_warnings(action="ignore"):  # of older layouts
        frame = library("anndata", "anndata").io.read_elem(element)
    pandas = library("pandas", "anndata")
    return (
        pandas.DataFrame(frame).set_index(frame.dtype.names[0])
        if isinstance(frame, np.ndarray)
        else frame
    )


def _matrix(name: str, item: Any, options: Options) -> Table:
    if _is_array(item):
        check_dtype(item.dtype, "it")  # before any chunk is decoded
        return arrays.sliced(name, item.shape, item.dtype, checked(item).__getitem__)
    attributes, parts = item.attrs, {part: checked(item[part]) for part in _SPARSE_PARTS}
    if "barcodes" in item:  # 10x Genomics stores genes by cells, and by columns
        return arrays.compressed(name, parts, item["shape"][:][::-1], True, options)
    kind = attributes.get("encoding-type", attributes.get("h5sparse_format", "csc"))
    shape = attributes.get("shape", attributes.get("h5sparse_shape", item.get("shape")))
    if shape is None or len(shape[:]) != 2:
        raise InputError(f"{item.name} is a sparse matrix with no shape")
    return arrays.compressed(name, parts, shape[:], "csr" in str(kind), options)


def _with_cells(table: Table, root: Any, chosen: str, options: Options) -> Table:
    """Give an AnnData matrix its names, and the columns of obs that the user asked for."""
    variables = {"X": "var", "layers": "var", "raw": "raw/var", "raw.X": "raw.var"}.get(
        chosen.partition("/")[0]
    )
    if variables is not None and variables in root:
        table = dataclasses.replace(table, headings=_frame(root[variables]).index.tolist())
    if variables is None and not chosen.startswith(("obsm/", "obsp/")):
        return roles.selected(table, options)
    cells, given = _frame(root["obs"]), roles.items_of(options.ids)
    given = [
        part
        for each in given
        for part in (each.split(",") if isinstance(each, str) and each not in cells else [each])
    ]
    wanted = [each for each in given if isinstance(each, str) and each in cells]
    for each in given:
        if (
            isinstance(each, str)
            and each[:1].isalpha()
            and each not in (*wanted, *(table.headings or ()))
        ):
            raise InputError(f"it has no column {each!r}; those of obs are {listing(cells, 20)}")
    unused = [name for name in cells if name not in wanted]
    labels = {name: cells[name] for name in wanted}
    labels[roles.distinct(["id"], wanted)[0]] = cells.index.astype(str)
    notes = (f"--id can carry these columns of obs: {listing(unused)}.",) if unused else ()
    table = dataclasses.replace(table, carried=Labels.of(labels), notes=notes)
    return roles.selected(
        table,
        dataclasses.replace(options, ids=[each for each in given if each not in wanted] or None),
    )


def choose(root: Any, options: Options) -> tuple[str, Any, tuple[str, ...]]:
    """Return the matrix to read: its path, itself, and a note on the others."""
    if _is_array(root):
        return "", root, ()
    found = dict(_arrays(root))
    if "obs" in root and "var" in root:
        found = {
            name: each
            for name, each in found.items()
            if name.partition("/")[0] not in ("obs", "var") and not name.startswith("raw/var")
        }
        if options.dataset is None and "X" not in found and RESULT not in found:
            raise InputError(
                f"it has no X; choose among {listing(found, 20) or 'nothing'} with --dataset"
            )
        options = dataclasses.replace(
            options, dataset=options.dataset or ("X" if "X" in found else RESULT)
        )
    kinds = {
        name: (each.shape or (), each.dtype) if _is_array(each) else ((1, 1), np.dtype(float))
        for name, each in found.items()
        if not name.startswith("labels/")
    }
    chosen, notes = arrays.choose(kinds, options)
    return chosen, found[chosen], notes


def _read(path: Path, root: Any, options: Options) -> Table:
    chosen, item, notes = choose(root, options)
    table = _matrix(str(path), item, options)
    if chosen and "obs" in root and "var" in root:
        table = _with_cells(table, root, chosen, options)
        return dataclasses.replace(table, notes=notes + table.notes)
    if not _is_array(item) and "barcodes" in item:
        genes, cells = _texts(item.get("features/id", item.get("genes"))), _texts(item["barcodes"])
        table = dataclasses.replace(
            table, headings=genes, carried=Labels.of({"id": cells}), may_turn=False
        )
    elif chosen and "labels" in root and "names" in root["labels"].attrs:  # as lowdim writes them
        names = enumerate(root["labels"].attrs["names"])
        table.carried = Labels.of({name: _texts(root[f"labels/{at}"]) for at, name in names})
    return roles.selected(dataclasses.replace(table, notes=notes), options)


def open_zarr(path: Path) -> Any:
    zarr = library("zarr", "dask")
    return zarr.open(zarr.storage.ZipStore(path, mode="r") if path.is_file() else path, mode="r")


def read_zarr(path: Path, options: Options) -> Table:
    return _read(path, open_zarr(path), options)


def read_hdf5(path: Path, options: Options) -> Table:
    return _read(path, library("h5py", "hdf5").File(path, "r"), options)
