"""Parquet, a file or a folder of them: a column for each feature, or one column of lists."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from lowdim.formats import arrow
from lowdim.formats.errors import require_backed
from lowdim.formats.options import (
    Kind,
    Options,
    Roles,
    assign_roles,
    describe,
    kind_of_integers,
    label_names,
)
from lowdim.formats.table import Labels, Table, listing
from lowdim.inputs import sources
from lowdim.inputs.points import Array

SUFFIXES = (".parquet", ".pq", ".parq")


def files_in(path: Path) -> list[Path]:
    """The parts of a folder, with part.2 before part.10."""
    if not path.is_dir():
        return [path]
    parts = [
        file
        for file in path.rglob("*")
        if file.suffix in SUFFIXES
        and file.is_file()
        and not any(name[0] in "._" for name in file.relative_to(path).parts)
    ]
    if not parts:
        raise ValueError("it is a folder with no Parquet files, and is no Zarr store")
    return sorted(parts, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def open_file(path: Path) -> Any:
    """Opened so that a huge row group is not read whole."""
    return pyarrow.parquet.ParquetFile(path, buffer_size=1 << 14, pre_buffer=False)


def _is_list_of_numbers(kind: Any) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests) and arrow.is_number(kind.value_type)


def _roles(file: Any, options: Options) -> Roles:
    schema = file.schema_arrow
    names, types = schema.names, schema.types
    index = [
        name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in names
    ]
    lists = [at for at, kind in enumerate(types) if _is_list_of_numbers(kind)]
    is_feature = _is_list_of_numbers if lists else arrow.is_number
    kinds = np.array([Kind.NUMBER if is_feature(kind) else Kind.LABEL for kind in types])
    whole = [] if lists else [at for at, kind in enumerate(types) if pa.types.is_integer(kind)]
    if whole and file.metadata.num_rows:
        first = next(file.iter_batches(50, columns=[names[at] for at in whole]))
        for at, values in zip(whole, first.columns, strict=True):
            if not values.null_count:
                kinds[at] = kind_of_integers(names[at], at, len(names), values.to_pylist())
    kinds[[names.index(name) for name in index]] = Kind.LABEL
    roles = assign_roles(names, kinds, options)
    if len(roles.features) > 1 and set(lists) & set(roles.features):
        chosen = listing(names[at] for at in roles.features)
        raise ValueError(
            f"a column of lists must be the only feature; choose among {chosen} with --features"
        )
    for at in roles.features:
        if not (arrow.is_number(types[at]) or at in lists):
            raise ValueError(f"column {names[at]!r} holds {types[at]}, not numbers")
    return roles


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Turns batches of a file's feature columns into rows."""

    features: list[str]
    labels: list[str]
    is_list: bool
    width: int
    dtype: np.dtype[Any]

    def rows(self, batch: Any, first: int) -> Array:
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            if values.null_count:
                raise ValueError(
                    f"column {name!r} is empty at row {first + _first_null(values)} "
                    "(counted from 0)"
                )
        if not self.is_list:
            return arrow.as_rows(batch.select(self.features), self.dtype)
        lists = batch.column(0)
        if pa.types.is_fixed_size_list(lists.type):
            ends = np.arange(lists.offset, lists.offset + len(lists) + 1) * lists.type.list_size
        else:
            ends = arrow.as_vector(lists.offsets, arrow.dtype_of(lists.offsets.type))
        for at in np.flatnonzero(np.diff(ends) != self.width)[:1]:
            raise ValueError(
                f"row {first + at} (counted from 0) has {ends[at + 1] - ends[at]:,} values, "
                f"but the first has {self.width:,}"
            )
        values = lists.values[int(ends[0]) : int(ends[-1])]
        if values.null_count:
            row, column = divmod(_first_null(values), self.width)
            raise ValueError(f"row {first + row} is empty at position {column} (counted from 0)")
        return arrow.as_vector(values, self.dtype).reshape(len(lists), self.width)

    def blocks(self, files: list[Path], groups: list[int] | None = None) -> Iterator[Array]:
        height, done = sources.height(4 * self.width * self.dtype.itemsize), 0
        for path in files:
            for batch in open_file(path).iter_batches(height, groups, self.features):
                yield self.rows(batch, done)
                done += batch.num_rows

    def label_batches(
        self, files: list[Path], groups: list[int] | None = None
    ) -> Iterator[list[Any]]:
        for path in files:
            for batch in open_file(path).iter_batches(8192, groups, self.labels):
                yield [batch.column(name) for name in self.labels]


def _first_null(values: Any) -> int:
    return int(values.is_null().index(True).as_py())


def open_table(path: Path, options: Options) -> tuple[Table, Decoder, list[Path]]:
    sizes = {part: open_file(part).metadata.num_rows for part in files_in(path)}
    files, n = [part for part, size in sizes.items() if size], sum(sizes.values())
    if not files:
        raise ValueError("it has no rows")
    first = open_file(files[0])
    for part in files[1:]:
        if not open_file(part).schema_arrow.equals(first.schema_arrow):
            raise ValueError(f"{part.name} has other columns than {files[0].name}")
    roles, names, types = _roles(first, options), first.schema_arrow.names, first.schema_arrow.types
    features, kinds = ([each[at] for at in roles.features] for each in (names, types))
    is_list, width, fields = _is_list_of_numbers(kinds[0]), len(features), describe(names, roles)
    if is_list:
        lists = next(first.iter_batches(1, columns=features)).column(0)
        if lists.null_count:
            raise ValueError(f"column {features[0]!r} is empty at row 0 (counted from 0)")
        width, kinds = len(lists[0]), [kinds[0].value_type]
        fields |= {"headings": None, "list_name": features[0]}
    dtype = np.result_type(*map(arrow.dtype_of, set(kinds)))
    require_backed(n * width, sum(part.stat().st_size for part in files))
    decoder = Decoder(features, [names[at] for at in roles.labels], is_list, width, dtype)
    if roles.labels:
        fields["carried"] = Labels(label_names(names, roles), lambda: decoder.label_batches(files))
    return (
        Table(str(path), (n, width), dtype, lambda: decoder.blocks(files), **fields),
        decoder,
        files,
    )


def read(path: Path, options: Options) -> Table:
    return open_table(path, options)[0]
