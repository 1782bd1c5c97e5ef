"""Typed columns, as Arrow holds them: a column for each feature, or one column of vectors."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lowdim.errors import InputError
from lowdim.formats import roles, vector_columns
from lowdim.formats.census import PACKED, Census, Kind
from lowdim.formats.options import Options
from lowdim.formats.table import Labels, Table, as_text
from lowdim.rows import arrow_tables, base
from lowdim.rows.arrow_tables import first_null, is_number
from lowdim.rows.points import Array, Place, Points, dense

_FIRST_ROWS, _LABEL_ROWS = 64, 8192


class Part(NamedTuple):
    """Adjacent rows that can be read alone. `batches` takes the columns needed, and a height."""

    rows: int
    schemas: Sequence[Any]
    batches: Callable[[list[str], int], Iterable[Any]]


def _without_views(kind: Any) -> Any:
    """Polars writes text as views, which most of Arrow's functions do not take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _fields(schema: Iterable[Any], prefix: str = "") -> Iterator[Any]:
    """Yield the columns. A record that has vectors in it gives its own, as parent.child."""
    for field in schema:
        name, kind = prefix + field.name, field.type
        is_record = pa.types.is_struct(kind) and not vector_columns.is_spark(kind)
        inner = list(_fields(kind, f"{name}.")) if is_record else []
        if any(vector_columns.is_typed(each.type) for each in inner):
            yield from inner
        else:
            yield pa.field(name, _without_views(kind))


def _common_type(kinds: list[Any]) -> Any:
    """The type that holds a column's values in every part: text, if no other does."""
    if set(kinds) - {pa.null()} == {pa.int64(), pa.uint64()}:
        return pa.uint64()
    try:
        schemas = [pa.schema([("", kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.string()


def _schema(parts: list[Part]) -> Any:
    found: dict[str, list[Any]] = {}
    for schema in (schema for part in parts for schema in part.schemas):
        if len(set(schema.names)) < len(schema):
            raise InputError("several of its columns have one name; rename them")
        for field in _fields(schema):
            kinds = found.setdefault(field.name, [])
            kinds += [] if field.type in kinds else [field.type]
    return pa.schema(
        (name, _common_type(kinds) if kinds[1:] else kinds[0]) for name, kinds in found.items()
    )


def _column(table: Any, field: Any) -> Any:
    """Return a column in the type of `field`; nulls, if this table lacks it."""
    while table.schema.get_field_index(field.name) < 0:
        table, nested = table.flatten(), table
        if table.schema == nested.schema:
            return pa.nulls(len(table), field.type)
    column = table[field.name]
    return as_text(column) if field.type == pa.string() else column.cast(field.type)


def _tables(parts: Iterable[Part], schema: Any, height: int) -> Iterator[Any]:
    """Yield tables of just these columns, in these types."""
    for table in (
        pa.table(batch) for part in parts for batch in part.batches(schema.names, height)
    ):
        if table.schema != schema:
            table = pa.table([_column(table, field) for field in schema], schema=schema)
        yield from (table.slice(top, height) for top in range(0, len(table), height))


def _chosen(schema: Any, columns: Iterable[int]) -> Any:
    return pa.schema(schema.field(int(at)) for at in columns)


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Turns the columns of parts into rows and labels."""

    features: Any  # a schema
    labels: Any
    is_list: bool
    height: int = _FIRST_ROWS
    width: int | None = None
    is_sparse: bool = False

    def blocks(self, parts: list[Part], top: int = 0) -> Iterator[Points]:
        for table in _tables(parts, self.features, self.height):
            for name, column in zip(table.schema.names, table.columns, strict=True):
                if column.null_count:
                    row = top + first_null(column)
                    raise InputError(f"column {name!r} is empty at row {row} (counted from 0)")
            if self.is_list:
                rows = vector_columns.rows_of(table[0], top)
            else:
                rows = arrow_tables.table_values(table, Place("it", top), exact=True)[0]
            if self.width is not None and rows.shape[1] != self.width:
                raise vector_columns.other_width(top, rows.shape[1], self.width)
            yield rows if self.is_sparse else dense(rows)
            top += len(table)

    def label_batches(self, parts: list[Part]) -> Iterator[list[Any]]:
        return (table.columns for table in _tables(parts, self.labels, _LABEL_ROWS))


def _count_table(table: Any, numeric: Array, width: int) -> Census:
    values = np.column_stack([column.cast(pa.float64(), safe=False) for column in table.columns])
    return Census.empty(width, len(table)).count(numeric, values)


def _count_part(schema: Any, numeric: Array, part: Part) -> Census:
    tables = _tables([part], _chosen(schema, numeric), base.height(32 * len(numeric)))
    return functools.reduce(
        operator.add, (_count_table(each, numeric, len(schema)) for each in tables)
    )


def _survey(
    schema: Any, parts: list[Part], carried: Sequence[str], options: Options
) -> tuple[Array, Census]:
    """Return the columns' kinds. All rows are counted only if the first leave a doubt."""
    first, census = next(_tables(parts, schema, _FIRST_ROWS)), Census.empty(len(schema))
    numeric = np.flatnonzero(
        [is_number(field.type) and field.name not in carried for field in schema]
    )
    kinds = np.full(len(schema), Kind.LABEL)
    others = np.setdiff1d(np.arange(len(schema)), numeric)
    for at in others.tolist():
        if vector_columns.is_typed(first[at].type) or vector_columns.are_in_text(first[at]):
            kinds[at] = Kind.VECTOR
    if len(numeric) and options.features is None and (options.selects or Kind.VECTOR not in kinds):
        census = _count_table(first.select(numeric.tolist()), numeric, len(schema))
        if census.may_be_keys.any():
            counts = options.map(functools.partial(_count_part, schema, numeric), parts)
            census = functools.reduce(operator.add, counts)
    for at in others[kinds[others] == Kind.LABEL].tolist():
        census.counts[PACKED, at] = vector_columns.may_be_packed(first[at])
    kinds[numeric] = census.kinds(schema.names)[numeric]
    return kinds, census


def _count_spark_values(parts: list[Part], features: Any) -> int:
    """Return how many values are stored, or 0 if every row is dense."""
    stored, is_sparse = 0, False
    for table in _tables(parts, features, _LABEL_ROWS // 8):
        kinds, _, _, values = table[0].flatten()
        stored += len(pc.list_flatten(values))
        is_sparse |= pc.min(kinds).as_py() == 0
    return max(stored, 1) if is_sparse else 0


def table_of(
    name: str, parts: list[Part], options: Options, carried: Sequence[str] = ()
) -> tuple[Table, Decoder]:
    """`carried` are the columns that the format itself says are no features."""
    n, schema = sum(part.rows for part in parts), _schema(parts)
    if not n:
        raise InputError("it has no rows")
    kinds, census = _survey(schema, parts, carried, options)
    found = roles.assign(schema.names, kinds, options)
    roles.require_no_doubt(schema.names, found, census, options)
    features = _chosen(schema, found.features)
    for at, field in zip(found.features, features, strict=True):
        if not (is_number(field.type) or kinds[at] == Kind.VECTOR):
            raise InputError(f"column {field.name!r} holds {field.type}, not numbers")
    stored = (
        _count_spark_values(parts, features) if vector_columns.is_spark(features.types[0]) else 0
    )
    decoder = Decoder(
        features, _chosen(schema, found.labels), found.has_vectors, is_sparse=stored > 0
    )
    first = next(decoder.blocks(parts))
    row_bytes = 16 * stored / n if stored else first[0].nbytes
    decoder = dataclasses.replace(
        decoder, width=first.shape[1], height=base.height(4 * row_bytes + 8)
    )
    fields = roles.describe(schema.names, found, first.shape[1])
    if found.labels:
        names = roles.label_names(schema.names, found)
        fields["carried"] = Labels(names, lambda: decoder.label_batches(parts))
    fields |= {"is_sparse": decoder.is_sparse, "stored_values": stored}
    table = Table(name, (n, first.shape[1]), first.dtype, lambda: decoder.blocks(parts), **fields)
    return table, decoder
