"""HDF5: dense data sets, and the sparse matrices and names of AnnData and 10x Genomics."""

import dataclasses
from pathlib import Path
from typing import Any

from lowdim.errors import InputError
from lowdim.formats import arrays
from lowdim.formats.errors import library, require_backed
from lowdim.formats.options import Options
from lowdim.formats.table import Labels, Table, listing
from lowdim.runtime.blocks import blocks

h5py = library("h5py", "hdf5")
_SPARSE_PARTS = ("data", "indices", "indptr")


def _is_matrix(item: Any) -> bool:
    if isinstance(item, h5py.Group):
        return all(part in item for part in _SPARSE_PARTS)
    return isinstance(item, h5py.Dataset) and item.ndim == 2 and item.dtype.kind in "fiub"


def _checked(dataset: Any) -> Any:
    if dataset.external:
        raise InputError(f"the values of {dataset.name} are in other files, which are not followed")
    if not dataset.is_virtual:
        require_backed(dataset.nbytes, dataset.id.get_storage_size())
    return dataset


def _text(values: Any) -> list[Any]:
    return [value.decode() if isinstance(value, bytes) else value for value in values.tolist()]


def _index(frame: Any) -> Any:
    """Return the row names of an AnnData frame, in its present or its older layout."""
    if isinstance(frame, h5py.Dataset):
        return _checked(frame).fields(frame.dtype.names[0]) if frame.dtype.names else None
    index = None if frame is None else frame.get(frame.attrs.get("_index", "_index"))
    index = index.get("values") if isinstance(index, h5py.Group) else index
    return None if index is None else _checked(index)


def _names(file: Any, chosen: str) -> tuple[dict[str, Any], Any]:
    """Return the data sets that label the matrix's rows, and the one that names its columns."""
    if "barcodes" in (group := file[chosen]) if isinstance(file[chosen], h5py.Group) else False:
        return {"feature": group.get("features/id", group.get("genes"))}, group["barcodes"]
    if "labels" in file and "names" in file["labels"].attrs:  # as lowdim writes them
        names = _text(file["labels"].attrs["names"])
        return {name: file["labels"].get(str(at)) for at, name in enumerate(names)}, None
    in_layers = chosen == "X" or chosen.startswith("layers/")
    variables = (
        "var" if in_layers else chosen[:-1] + "var" if chosen in ("raw/X", "raw.X") else None
    )
    return {"id": _index(file.get("obs"))}, variables and _index(file.get(variables))


def _sparse(name: str, group: Any, options: Options) -> Table:
    attributes = group.attrs
    kind = attributes.get("encoding-type", attributes.get("h5sparse_format", "csc"))
    shape = attributes.get("shape", attributes.get("h5sparse_shape", group.get("shape")))
    if shape is None or len(shape) != 2:
        raise InputError(f"{group.name} is a sparse matrix with no shape")
    parts = {part: _checked(group[part]) for part in _SPARSE_PARTS}
    return arrays.compressed(name, parts, shape[:], "csr" in str(kind), options)


def read(path: Path, options: Options) -> Table:
    file, matrices = h5py.File(path, "r"), []
    file.visititems(lambda name, item: matrices.append(name) if _is_matrix(item) else None)
    chosen = arrays.choose(matrices, options, default="X" if "obs" in file else None)
    item = file[chosen]
    if isinstance(item, h5py.Group):
        table = _sparse(str(path), item, options)
    else:
        table = arrays.sliced(str(path), item.shape, item.dtype, _checked(item).__getitem__)
    (n, d), (labels, columns) = table.shape, _names(file, chosen)
    labels = {name: each for name, each in labels.items() if each is not None and len(each) == n}

    def batches() -> Any:
        import pyarrow as pa

        return (
            [pa.array(_text(each[rows])) for each in labels.values()] for rows in blocks(n, 1 << 16)
        )

    others = [name for name in matrices if name != chosen]
    note = f"Took {chosen}; --dataset can choose {listing(others)}."
    return dataclasses.replace(
        table,
        carried=Labels(tuple(labels), batches) if labels else None,
        headings=_text(columns[:]) if columns and len(columns) == d else None,
        notes=(note,) if others and options.dataset is None else (),
    )
