"""Telling a file's format by its first bytes, and what all formats share."""

import codecs
import contextlib
import dataclasses
import gzip
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lowdim.errors import InputError
from lowdim.formats import arrays, sparse_text
from lowdim.formats.errors import reading
from lowdim.formats.options import (
    Options,
    Selection,
    assign_roles,
    describe,
    label_names,
)
from lowdim.formats.table import Labels, Table
from lowdim.formats.text import Piece, read_line, read_piece
from lowdim.runtime import scalars
from lowdim.runtime.files import PathLike
from lowdim.runtime.memory import require_memory

STANDARD_INPUT = Path("-")
_HEAD_SIZE, _HEAD_LINES = 1 << 16, 6  # the text that a layout is worked out from
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _selected(table: Table, options: Options) -> Table:
    """Apply the choice of columns to a format whose columns are all numbers."""
    if not options.selects:
        return table
    (n, d), names = table.shape, table.headings
    require_memory(64 * d, f"choosing among {d:,} columns", "choose them before saving")
    roles = assign_roles(names, np.zeros(d, np.int8), options)

    def batches() -> Iterator[list[Any]]:
        from lowdim.formats.arrow import from_vector

        for block in table.blocks():
            chosen = block[:, roles.labels]
            yield list(
                map(from_vector, (chosen if isinstance(chosen, np.ndarray) else chosen.toarray()).T)
            )

    carried = table.carried
    if roles.labels:
        carried = Labels(label_names(names, roles), batches)
    if roles.labels and table.carried:
        carried = Labels.of(dataclasses.replace(table, carried=carried).labels | table.labels)
    shape, fields = (n, len(roles.features)), describe(names, roles)
    return table.changed(
        lambda rows: rows[:, roles.features], shape=shape, carried=carried, **fields
    )


def _transposed(table: Table, options: Options) -> Table:
    """Turn the table: its header gives the ids, and its ids name the features."""
    ids, rest = table.ids, table.carried.names[1:] if table.carried else ()
    return dataclasses.replace(
        arrays.turned(table, options),
        headings=None if ids is None else ids.tolist(),
        carried=None if table.headings is None else Labels.of({"id": table.headings}),
        left_out=table.left_out + rest,
    )


def _read_text(name: str, file: Any, options: Options) -> Table:
    if file.peek(2)[:2] == b"\x1f\x8b":
        file = gzip.GzipFile(fileobj=file)
    utf8 = codecs.lookup(options.encoding).name == "utf-8"
    text = io.TextIOWrapper(file, "utf-8-sig" if utf8 else options.encoding)
    try:
        for _ in range(options.skip):
            if not read_line(text):
                break
        head = Piece(options.skip + 1, read_piece(text, _HEAD_SIZE, _HEAD_LINES))
        if "\0" in head.text:
            raise UnicodeDecodeError(options.encoding, b"\0", 0, 1, "a null character")
        if sparse_text.is_matrix_market(head.text):
            return _selected(sparse_text.read_matrix_market(name, head, text, options), options)
        if sparse_text.is_svmlight(head.text):
            return _selected(sparse_text.read_svmlight(name, head, text, options), options)
        from lowdim.formats import delimited

        return delimited.read(name, head, text, options)
    finally:
        text.detach()


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _read_binary(path: Path, start: bytes, options: Options) -> Table | None:
    suffix = path.suffix.lower()
    if start.startswith(b"PAR1") or (path.is_dir() and not is_zarr(path)):
        from lowdim.formats import parquet

        return parquet.read(path, options)
    if start.startswith(b"\x89HDF") or suffix in (".h5", ".hdf5", ".h5ad"):
        from lowdim.formats import hdf5

        return _selected(hdf5.read(path, options), options)
    reader = {".fvecs": arrays.read_fvecs, ".safetensors": arrays.read_safetensors}.get(suffix)
    if path.is_dir():
        reader = arrays.read_zarr
    elif start.startswith(np.lib.format.MAGIC_PREFIX):
        reader = arrays.read_npy
    elif start.startswith((b"PK\3\4", b"PK\5\6")) and not reader:
        reader = arrays.read_npz
    elif not reader and start[:1] == b"\x80":
        raise InputError("it is a pickle, and a pickle is never loaded")
    elif suffix in (".npy", ".npz", ".parquet"):
        raise InputError(f"it is not a {suffix} file" if start else "it is empty")
    return None if reader is None else _selected(reader(path, options), options)


def open_table(path: Path, options: Options) -> Table:
    name = "standard input" if path == STANDARD_INPUT else str(path)
    with reading(name), contextlib.ExitStack() as stack:
        if path == STANDARD_INPUT:
            table = _read_text(name, sys.stdin.buffer, options)
        elif path.is_dir():
            table = _read_binary(path, b"", options)  # type: ignore[assignment]
        else:
            file = stack.enter_context(path.open("rb"))
            binary = _read_binary(path, file.peek(8), options) if file.seekable() else None
            table = binary or _read_text(name, file, options)
        table.scratch = options.scratch
        return _transposed(table, options) if options.transpose else table


def checked_options(**given: Any) -> Options:
    options = Options(**given)
    delimiter = _DELIMITER_NAMES.get(options.delimiter or "", options.delimiter)
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(f"delimiter must be one character, tab or space; got {delimiter!r}")
    if options.decimal is not None:
        scalars.choice("decimal", options.decimal, (".", ","))
    if options.first_index is not None:
        scalars.integer("first_index", options.first_index, 0, 1)
    try:
        "".encode(options.encoding)
    except LookupError as error:
        raise InputError(f"encoding must be the name of one, got {options.encoding!r}") from error
    skip = scalars.integer("skip", options.skip, 0)
    return dataclasses.replace(options, delimiter=delimiter, skip=skip)


def read(
    path: PathLike,
    *,
    ids: Selection = None,
    drop: Selection = None,
    features: Selection = None,
    transpose: bool = False,
    dataset: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    encoding: str = "utf-8",
    first_index: int | None = None,
) -> Table:
    """Read a file of points, as the commands do. docs/files.md lists the formats.

    Parameters
    ----------
    ids, drop, features : optional
        The columns to carry along, to leave out and to use. Each is a name, an index from 0, or a
        list of those.
    transpose : bool
        The file has a column for each point.
    dataset : str, optional
        The matrix to take from a container.
    delimiter, decimal, header, skip, encoding : optional
        Settle the layout of a table in text. `skip` is a number of lines at its start.
    first_index : {0, 1}, optional
        Of the features in an svmlight file.
    """
    given = {name: value for name, value in locals().items() if name != "path"}
    return open_table(Path(path), checked_options(**given))
