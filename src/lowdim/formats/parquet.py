"""Parquet and Arrow's own files, alone or as a folder."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from lowdim.formats import columnar
from lowdim.formats.columnar import Decoder, Part
from lowdim.formats.errors import require_backed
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
        rows = slice(top, top + batch.num_rows)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name, value in implied.items():
            some = value[rows] if isinstance(value, range) else None
            columns[name] = (
                pa.repeat(value, batch.num_rows)
                if some is None
                else np.arange(some.start, some.stop, some.step)
            )
        yield pa.table(columns)
        top = rows.stop


def _index_columns(schema: Any) -> list[Any]:
    return list((schema.pandas_metadata or {}).get("index_columns", ()))


def _implied_indexes(schemas: list[Any], sizes: list[int]) -> list[dict[str, range]]:
    """Return each file's RangeIndex, unless all only count their own rows."""
    found = [
        {
            each["name"] or _INDEX: range(each["start"], each["stop"], each["step"])
            for each in _index_columns(schema)
            if isinstance(each, dict)
        }
        for schema in schemas
    ]
    # Arrow keeps the description of an index when rows are filtered or split, and it is then wrong.
    found = [
        {name: ids for name, ids in own.items() if len(ids) == size}
        for own, size in zip(found, sizes, strict=True)
    ]
    is_stored = any(_INDEX in schema.names for schema in schemas)
    says_more = is_stored or any(
        own not in ({}, {_INDEX: range(size)}) for own, size in zip(found, sizes, strict=True)
    )
    return found if says_more else [{} for _ in found]


def _partitions(folder: Path, files: list[Path]) -> list[dict[str, Any]]:
    """Return the values that folders such as site=north give each file."""
    if not any("=" in str(file.parent.relative_to(folder)) for file in files if file != folder):
        return [{} for _ in files]
    import pyarrow.dataset as ds

    paths = [file.as_posix() for file in files]
    found = ds.dataset(paths, partitioning="hive", partition_base_dir=folder.as_posix())
    keys = {
        each.path: ds.get_partition_keys(each.partition_expression)
        for each in found.get_fragments()
    }
    return [
        {
            field.name: pa.scalar(keys[path].get(field.name), field.type)
            for field in found.partitioning.schema
        }
        for path in paths
    ]


def _table(
    path: Path, files: list[Path], stored: list[list[Part]], options: Options
) -> tuple[Table, Decoder, list[Part]]:
    schemas = [own[0].schemas[0] if own else pa.schema([]) for own in stored]
    indexes = _implied_indexes(schemas, [sum(part.rows for part in own) for own in stored])
    carried = [
        name for schema in schemas for name in _index_columns(schema) if isinstance(name, str)
    ]
    parts = []
    for own, schema, index, partition in zip(
        stored, schemas, indexes, _partitions(path, files), strict=True
    ):
        implied = {
            name: value for name, value in (index | partition).items() if name not in schema.names
        }
        fields = [(name, getattr(value, "type", pa.int64())) for name, value in implied.items()]
        carried, whole, top = [*carried, *implied], [pa.schema([*schema, *fields])], 0
        for part in own:
            read = functools.partial(_with_implied, part.batches, implied, top)
            parts.append(
                Part(part.rows, whole if not top else [], read if implied else part.batches)
            )
            top += part.rows
    table, decoder = columnar.table_of(str(path), parts, options, carried)
    if not table.is_sparse:
        require_backed(table.shape[0] * table.width, sum(file.stat().st_size for file in files))
    return table, decoder, [part for part in parts if part.rows]


def open_parquet(path: Path, options: Options) -> tuple[Table, Decoder, list[Part]]:
    """Return the table, and how a cluster can read it a row group at a time."""
    files, stored = files_in(path), []
    for each in files:
        file = _open(each)
        sizes, schemas = (
            [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)],
            [file.schema_arrow],
        )
        stored.append(
            [
                Part(size, schemas, functools.partial(_row_group, each, at))
                for at, size in enumerate(sizes)
            ]
        )
    return _table(path, files, stored, options)


def read_parquet(path: Path, options: Options) -> Table:
    return open_parquet(path, options)[0]


def read_arrow(path: Path, options: Options) -> Table:
    files = [file for file in files_in(path) if file == path or file.suffix != ".json"]
    if (path / "state.json").is_file():  # Hugging Face keeps its caches in the same folder
        files = [
            path / each["filename"]
            for each in json.loads((path / "state.json").read_bytes())["_data_files"]
        ]
    stored = []
    for file in files:
        sizes = [(batch.num_rows, batch.schema) for batch in _ipc_batches(pa.memory_map(str(file)))]

        def read(*_: Any, file: Path = file) -> Iterator[Any]:
            return _ipc_batches(pa.OSFile(str(file)))  # not mapped, so that its pages are let go

        stored.append([Part(sum(size for size, _ in sizes), [sizes[0][1]], read)] if sizes else [])
    return _table(path, files, stored, options)[0]
