"""Parquet and Arrow's own files, alone or as a folder."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from lowdim.errors import InputError
from lowdim.formats import columnar
from lowdim.formats.columnar import Decoder, Part
from lowdim.formats.errors import reading, require_backed
from lowdim.formats.folders import files_in
from lowdim.formats.options import Options
from lowdim.formats.table import Table
from lowdim.runtime.threads import default_threads

_INDEX = "__index_level_0__"  # pandas's name for an index that has none


def _open(path: Path) -> Any:
    """Opened so that a huge row group is not read whole."""
    return pyarrow.parquet.ParquetFile(path, buffer_size=1 << 14, pre_buffer=False)


def _row_group(path: Path, group: int, names: list[str], height: int) -> Iterator[Any]:
    file = _open(path)
    stored = set(file.schema_arrow.names)
    wanted = dict.fromkeys(name if name in stored else name.partition(".")[0] for name in names)
    columns = [name for name in wanted if name in stored]
    return file.iter_batches(height, [group], columns, use_threads=default_threads() > 1)  # type: ignore[no-any-return]


def _ipc_batches(source: Any) -> Iterator[Any]:
    with source:
        is_file = source.read(6) == b"ARROW1"
        source.seek(0)
        reader = pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)
        yield from map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader


def _with_implied(
    read: Any, implied: dict[str, Any], top: int, names: list[str], height: int
) -> Iterator[Any]:
    """Add the columns that are not stored: a range of row numbers, or a value from the path."""
    for batch in read(names, height):
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name, value in implied.items():
            if isinstance(value, range):
                columns[name] = value.start + value.step * np.arange(top, top + batch.num_rows)
            else:
                columns[name] = pa.repeat(value, batch.num_rows)
        yield pa.table(columns)
        top += batch.num_rows


def _index_columns(schema: Any) -> list[Any]:
    return list((schema.pandas_metadata or {}).get("index_columns", ()))


def _range_index(schema: Any, size: int) -> dict[str, range]:
    for index in _index_columns(schema):
        if isinstance(index, dict):
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == size:  # Arrow keeps the description when rows are filtered or split
                return {str(index["name"] or _INDEX): ids}
    return {}


def _implied_indexes(schemas: list[Any], sizes: list[int]) -> list[dict[str, range]]:
    """Return each file's RangeIndex, unless all only count their own rows."""
    found = list(map(_range_index, schemas, sizes))
    only_count = all(
        own in ({}, {_INDEX: range(size)}) for own, size in zip(found, sizes, strict=True)
    )
    is_stored = any(_INDEX in schema.names for schema in schemas)
    return [{} for _ in found] if only_count and not is_stored else found


def _partitions(folder: Path, files: list[Path]) -> list[dict[str, Any]]:
    """Return the values that folders such as site=north give each file."""
    if not any("=" in str(file.parent.relative_to(folder)) for file in files if file != folder):
        return [{} for _ in files]
    import pyarrow.dataset as ds

    paths = [file.as_posix() for file in files]
    found = ds.dataset(paths, partitioning="hive", partition_base_dir=folder.as_posix())
    keys = {part.path: part.partition_expression for part in found.get_fragments()}
    values, fields = (
        (ds.get_partition_keys(keys[path]) for path in paths),
        found.partitioning.schema,
    )
    return [{f.name: pa.scalar(own.get(f.name), f.type) for f in fields} for own in values]


def _table(
    path: Path, stored: dict[Path, list[Part]], options: Options
) -> tuple[Table, Decoder, list[Part]]:
    unread = tuple(file.name for file in files_in(path) if file not in stored)
    stored = {file: own for file, own in stored.items() if sum(part.rows for part in own)}
    schemas = [own[0].schemas[0] for own in stored.values()]
    indexes = _implied_indexes(schemas, [sum(part.rows for part in own) for own in stored.values()])
    carried = [name for each in schemas for name in _index_columns(each) if isinstance(name, str)]
    parts, files = [], zip(stored.values(), indexes, _partitions(path, list(stored)), strict=True)
    for schema, (own, index, partition) in zip(schemas, files, strict=True):
        implied = {
            name: value for name, value in (index | partition).items() if name not in schema.names
        }
        fields = [(name, getattr(value, "type", pa.int64())) for name, value in implied.items()]
        carried, whole, top = [*carried, *implied], [pa.schema([*schema, *fields])], 0
        for rows, _, read in (part for part in own if part.rows):
            read = functools.partial(_with_implied, read, implied, top) if implied else read
            parts.append(Part(rows, [] if top else whole, read))
            top += rows
    table, decoder = columnar.table_of(str(path), parts, options, carried)
    if not table.is_sparse:
        require_backed(table.shape[0] * table.width, sum(file.stat().st_size for file in stored))
    table.left_out += unread
    return table, decoder, parts


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" or bool({".parquet", ".parq", ".pq"} & set(path.suffixes))


def open_parquet(path: Path, options: Options) -> tuple[Table, Decoder, list[Part]]:
    """Return the table, and how a cluster can read it a row group at a time."""
    stored = {}
    for each in filter(_is_parquet, files_in(path)):
        with reading(str(each)):
            file = _open(each)
        sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
        schemas, read = [file.schema_arrow], functools.partial(_row_group, each)
        stored[each] = [
            Part(size, schemas, functools.partial(read, at)) for at, size in enumerate(sizes)
        ]
    if not stored:
        raise InputError("it is a folder of no kind that lowdim reads; name a file in it")
    return _table(path, stored, options)


def read_parquet(path: Path, options: Options) -> Table:
    return open_parquet(path, options)[0]


def _arrow_parts(file: Path) -> list[Part]:
    shapes = [(batch.num_rows, batch.schema) for batch in _ipc_batches(pa.memory_map(str(file)))]

    def read(*_: Any) -> Iterator[Any]:
        return _ipc_batches(pa.OSFile(str(file)))  # not mapped, so that its pages are let go

    return [Part(sum(rows for rows, _ in shapes), [shapes[0][1]], read)] if shapes else []


def read_arrow(path: Path, options: Options) -> Table:
    files = [file for file in files_in(path) if file == path or file.suffix not in (".json", ".md")]
    if (path / "state.json").is_file():  # Hugging Face keeps its caches in the same folder
        state = json.loads((path / "state.json").read_bytes())
        files = [path / each["filename"] for each in state["_data_files"]]
    return _table(path, {file: _arrow_parts(file) for file in files}, options)[0]
