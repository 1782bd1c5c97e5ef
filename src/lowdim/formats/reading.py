"""Telling a file's format, by its name's ending or else by its first bytes."""

import contextlib
import dataclasses
import importlib
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Any

from lowdim.errors import InputError
from lowdim.formats import arrays, roles, sparse_text, words
from lowdim.formats.errors import reading
from lowdim.formats.folders import files_in, is_zarr
from lowdim.formats.options import Options, Selection, checked_options
from lowdim.formats.table import Labels, Table, listing
from lowdim.formats.text import Text
from lowdim.runtime import archives, scalars
from lowdim.runtime.files import PathLike
from lowdim.runtime.threads import thread_limit

STANDARD_INPUT = Path("-")

# Each reader, as module.function; the endings that mean it; and what such a file starts with.
_BINARY = {
    "arrays.read_npy": (".npy", rb"\x93NUMPY"),
    "arrays.read_npz": (".npz", rb"PK(\x03\x04|\x05\x06)"),
    "arrays.read_vecs": (".fvecs .ivecs .bvecs", None),
    "arrays.read_bin": (".fbin .ibin .u8bin .i8bin", None),
    "arrays.read_safetensors": (".safetensors", rb'.{4}\0{4}\{"'),
    "parquet.read_parquet": (".parquet .parq .pq", rb"PAR1"),
    "parquet.read_arrow": (".arrow .arrows .feather .ipc", rb"ARROW1|\xff{4}"),
    "containers.read_hdf5": (".h5 .hdf5 .h5ad", rb"(|.{512}|.{1024}|.{2048})\x89HDF"),
    "containers.read_zarr": (".zarr", None),
}
_TEXT = {
    "delimited.read": ".csv .tsv .tab",
    "json_text.read": ".json .jsonl .ndjson",
    "words.read": ".vec .emb .emd",
    "sparse_text.read_matrix_market": ".mtx",
    "sparse_text.read_svmlight": ".svm .svmlight .libsvm",
}
_SAVE, _UNPACK = "load it and save the points as .npy, CSV or Parquet", "unpack it, or use gzip"
_REFUSED = {
    "a PyTorch file, which is a pickle": (
        ".pt .pth .ckpt",
        rb"PK.{28}[^/]*/data\.pkl",
        "save it as .safetensors",
    ),
    "a pickle, and a pickle is never loaded": (".pkl .pickle .joblib", rb"\x80[\x02-\x05]", _SAVE),
    "a spreadsheet": (
        ".xlsx .xls .ods",
        rb"PK.{28}(\[Content_Types\]|xl/|docProps/)",
        "save it as CSV",
    ),
    "a file of R's": (".rds .rdata .rda", None, _SAVE),
    "a MATLAB file from before version 7.3": ("", rb"MATLAB 5", "save it with -v7.3"),
    "binary word2vec": ("", rb"\d+ \d+\n[^\n]*[\x00-\x08]", "save it as text, with binary=False"),
    "compressed with bzip2, xz or Zstandard": (
        ".bz2 .xz .zst",
        rb"BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd",
        _UNPACK,
    ),
}
_TABLE_FORMATS = {
    "_delta_log": "Delta",
    "metadata/*.metadata.json": "Iceberg",
    ".hoodie": "Hudi",
    "_versions": "Lance",
}


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _call(reader: str, source: Any, options: Options) -> Table:
    module, function = reader.split(".")  # imported now, as most need a library of their own
    table: Table = getattr(importlib.import_module(f"lowdim.formats.{module}"), function)(
        source, options
    )
    return roles.selected(table, options) if module in ("arrays", "sparse_text") else table


def _binary_reader(path: Path, start: bytes) -> str | None:
    """Return the reader of a binary file, or None for text. What we do not read is refused."""
    ending = path.suffix.lower()
    for reader, (endings, mark) in _BINARY.items():
        if ending in endings.split():
            if (
                mark
                and "hdf5" not in reader
                and "safetensors" not in reader
                and not re.match(mark, start, re.DOTALL)
            ):
                raise InputError(f"it is not a {ending} file" if start else "it is empty")
            return reader
    is_named = any(_ending(path) in endings.split() for endings in _TEXT.values())
    for kind, (endings, mark, way_out) in _REFUSED.items():
        if ending in endings.split() or (mark and re.match(mark, start, re.DOTALL)):
            raise InputError(f"it is {kind}; {way_out}")
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if {"zarr.json", ".zgroup", ".zarray"} & set(archive.namelist()):
                return "containers.read_zarr"
    found = next(
        (
            reader
            for reader, (_, mark) in _BINARY.items()
            if mark and re.match(mark, start, re.DOTALL)
        ),
        None,
    )
    if found and is_named:
        likely = _BINARY[found][0].split()[0]
        raise InputError(f"its name says {_ending(path)}, but it is a {likely} file; rename it")
    return found


def _read_text(name: str, file: IO[bytes], ending: str, options: Options) -> Table:
    text = Text(name, file, options)
    reader = next((each for each, endings in _TEXT.items() if ending in endings.split()), None)
    if reader is None:
        with text.opened() as opened:
            is_json = re.match(r'\s*(\{\s*"|\[\s*[-\d\[{])', opened.read(4096))
        head = "" if is_json else text.head()
        tests = {
            "json_text.read": lambda _: is_json,
            "sparse_text.read_matrix_market": sparse_text.is_matrix_market,
            "sparse_text.read_svmlight": sparse_text.is_svmlight,
            "words.read": words.are_word_vectors,
        }
        reader = next((each for each, test in tests.items() if test(head)), "delimited.read")
    return _call(reader, text, options)


def refuse_table_formats(path: Path) -> None:
    for pattern, kind in _TABLE_FORMATS.items():
        if any(path.glob(pattern)):
            raise InputError(
                f"it is a {kind} table, whose files also hold old rows; export it to Parquet"
            )


def _read_folder(path: Path, options: Options) -> Table:
    refuse_table_formats(path)
    if is_zarr(path):
        return _call("containers.read_zarr", path, options)
    if (path / "dataset_dict.json").is_file():
        splits = [each.parent.name for each in sorted(path.glob("*/state.json"))]
        if options.dataset not in splits:
            raise InputError(f"it holds the splits {listing(splits)}; choose one with --dataset")
        path = path / str(options.dataset)
    files = files_in(path)
    tenx = {file.parent for file in files if file.name.removesuffix(".gz").endswith("matrix.mtx")}
    if tenx and path not in tenx:
        raise InputError(
            f"it has matrices of 10x Genomics in {listing(sorted(map(str, tenx)))}; name one"
        )
    if tenx:
        return _call("sparse_text.read_10x", path, options)
    endings = {file.suffix.lower() for file in files}
    if not files:
        raise InputError("it is a folder with no files")
    for reader in ("parquet.read_parquet", "parquet.read_arrow"):
        if endings & set(_BINARY[reader][0].split()):
            return _call(reader, path, options)
    return _call(
        "arrays.read_shards" if ".npy" in endings else "parquet.read_parquet", path, options
    )


def _read(name: str, path: Path, options: Options) -> Table:
    if path != STANDARD_INPUT and path.is_dir():
        return _read_folder(path, options)
    with contextlib.ExitStack() as stack:
        file: IO[bytes] = (
            sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
        )
        if path == STANDARD_INPUT or not file.seekable():  # text may have to be read twice
            source, file = file, stack.enter_context(tempfile.TemporaryFile(dir=options.scratch))
            shutil.copyfileobj(source, file)
        elif reader := _binary_reader(path, file.read(4096)):
            return _call(reader, path, options)
        return _read_text(name, file, _ending(path), options)


def _transposed(table: Table, options: Options) -> Table:
    """Turn the table: its header gives the ids, and its ids name the features."""
    ids, rest = table.ids, table.carried.names[1:] if table.carried else ()
    return dataclasses.replace(
        arrays.turned(table, options),
        headings=None if ids is None else ids.tolist(),
        carried=None if table.headings is None else Labels.of({"id": table.headings}),
        left_out=table.left_out + rest,
    )


def open_table(path: Path, options: Options) -> Table:
    name = "standard input" if path == STANDARD_INPUT else str(path)
    with reading(name):
        if archives.format_in(path) == archives.CODES:
            raise InputError("it holds codes, which `lowdim neighbors` and lowdim.load take")
        table = _read(name, path, options)
        table.scratch = options.scratch
        return _transposed(table, options) if options.transpose and table.may_turn else table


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
    quotes: bool | None = None,
    skip: int = 0,
    encoding: str = "utf-8",
    first_index: int | None = None,
    threads: int | None = None,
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
    delimiter, decimal, header, quotes, skip, encoding : optional
        Settle the layout of a table in text. `skip` is a number of lines at its start.
    first_index : {0, 1}, optional
        Of the features in an svmlight file.
    threads : int, optional
        For parsing text, which is done now. Other formats are read by the call that uses them.
    """
    given = {name: value for name, value in locals().items() if name not in ("path", "threads")}
    with thread_limit(scalars.threads(threads)):
        return open_table(Path(path), checked_options(**given))
