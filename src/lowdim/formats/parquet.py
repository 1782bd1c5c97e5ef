"""Parquet, a file or a folder of them: a column for each feature, or one column of lists."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from lowdim.errors import InputError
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
from lowdim.rows import base, exactness
from lowdim.rows.arrow_tables import first_null, is_list_of_numbers, is_number
from lowdim.rows.points import FLOAT64, Array, Place
from lowdim.runtime.threads import default_threads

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
        raise InputError("it is a folder with no Parquet files, and is no Zarr store")
    return sorted(parts, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def open_file(path: Path) -> Any:
    """Opened so that a huge row group is not read whole."""
    return pyarrow.parquet.ParquetFile(path, buffer_size=1 << 14, pre_buffer=False)


def _batches(path: Path, height: int, groups: list[int] | None, columns: list[str]) -> Any:
    return open_file(path).iter_batches(height, groups, columns, use_threads=default_threads() > 1)


def _roles(file: Any, options: Options) -> Roles:
    schema = file.schema_arrow
    names, types = schema.names, schema.types
    index = [
        name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in names
    ]
    lists = [at for at, kind in enumerate(types) if is_list_of_numbers(kind)]
    is_feature = is_list_of_numbers if lists else is_number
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
        raise InputError(
            f"a column of lists must be the only feature; choose among {chosen} with --features"
        )
    for at in roles.features:
        if not (is_number(types[at]) or at in lists):
            raise InputError(f"column {names[at]!r} holds {types[at]}, not numbers")
    return roles


def _require_exact_integers(batch: Any, first: int) -> None:
    for at, kind in enumerate(batch.schema.types):
        if kind in (pa.int64(), pa.uint64()):
            integers = arrow.as_vector(batch.column(at), arrow.dtype_of(kind))
            exactness.require_exact(integers[:, None], Place("it", first, at))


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
                raise InputError(
                    f"column {name!r} is empty at row {first + first_null(values)} (counted from 0)"
                )
        if not self.is_list:
            features = batch.select(self.features)
            if self.dtype == FLOAT64:
                _require_exact_integers(features, first)
            return arrow.as_rows(features, self.dtype)
        lists = batch.column(0)
        if pa.types.is_fixed_size_list(lists.type):
            ends = np.arange(lists.offset, lists.offset + len(lists) + 1) * lists.type.list_size
        else:
            ends = arrow.as_vector(lists.offsets, arrow.dtype_of(lists.offsets.type))
        for at in np.flatnonzero(np.diff(ends) != self.width)[:1]:
            raise InputError(
                f"row {first + at} (counted from 0) has {ends[at + 1] - ends[at]:,} values, "
                f"but the first has {self.width:,}"
            )
        values = lists.values[int(ends[0]) : int(ends[-1])]
        if values.null_count:
            row, column = divmod(first_null(values), self.width)
            raise InputError(f"row {first + row} is empty at position {column} (counted from 0)")
        return arrow.as_vector(values, self.dtype).reshape(len(lists), self.width)

    def blocks(self, files: list[Path], groups: list[int] | None = None) -> Iterator[Array]:
        height, done = base.height(4 * self.width * self.dtype.itemsize), 0
        for path in files:
            for batch in _batches(path, height, groups, self.features):
                yield self.rows(batch, done)
                done += batch.num_rows

    def label_batches(
        self, files: list[Path], groups: list[int] | None = None
    ) -> Iterator[list[Any]]:
        for path in files:
            for batch in _batches(path, 8192, groups, self.labels):
                yield [batch.column(name) for name in self.labels]


def open_table(path: Path, options: Options) -> tuple[Table, Decoder, list[Path]]:
    sizes = {part: open_file(part).metadata.num_rows for part in files_in(path)}
    files, n = [part for part, size in sizes.items() if size], sum(sizes.values())
    if not files:
        raise InputError("it has no rows")
    first = open_file(files[0])
    for part in files[1:]:
        if not open_file(part).schema_arrow.equals(first.schema_arrow):
            raise InputError(f"{part.name} has other columns than {files[0].name}")
    roles, names, types = _roles(first, options), first.schema_arrow.names, first.schema_arrow.types
    features, kinds = ([each[at] for at in roles.features] for each in (names, types))
    is_list, width, fields = is_list_of_numbers(kinds[0]), len(features), describe(names, roles)
    if is_list:
        lists = next(first.iter_batches(1, columns=features)).column(0)
        if lists.null_count:
            raise InputError(f"column {features[0]!r} is empty at row 0 (counted from 0)")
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
