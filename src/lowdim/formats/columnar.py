"""Typed columns, as Arrow holds them: a column for each feature, or one column of vectors."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lowdim.errors import InputError
from lowdim.formats import roles
from lowdim.formats.census import FRACTIONS, Census, Kind
from lowdim.formats.options import Options
from lowdim.formats.table import Labels, Table
from lowdim.rows import arrow_tables, base
from lowdim.rows.arrow_tables import first_null, is_number, is_vector
from lowdim.rows.points import Place, Points
from lowdim.rows.sparse import as_csr

_FIRST_ROWS, _LABEL_ROWS = 64, 8192


class Part(NamedTuple):
    """Adjacent rows that can be read alone."""

    rows: int
    schemas: Sequence[Any]  # of its batches
    batches: Callable[
        [list[str], int], Iterable[Any]
    ]  # with at least these columns; a hint of their height


def _is_spark_vector(kind: Any) -> bool:
    return pa.types.is_struct(kind) and [*(f.name for f in kind)] == [
        "type",
        "size",
        "indices",
        "values",
    ]


def _holds_vectors(kind: Any) -> bool:
    return is_vector(kind) or _is_spark_vector(kind)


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
        inner = list(_fields(kind, f"{name}.")) if pa.types.is_struct(kind) else []
        if not _is_spark_vector(kind) and any(_holds_vectors(each.type) for each in inner):
            yield from inner
        else:
            yield pa.field(name, _without_views(kind))


def _batches(part: Part, schema: Any, height: int) -> Iterator[Any]:
    """Yield tables of just these columns, in these types."""
    for batch in part.batches(schema.names, height):
        table = pa.table(batch)
        if table.schema != schema:
            while (
                not set(schema.names) <= set(table.schema.names)
                and table.flatten().schema != table.schema
            ):
                table = table.flatten()
            given = set(table.schema.names)
            columns = [
                table[name] if name in given else pa.nulls(len(table)) for name in schema.names
            ]
            table = pa.table(columns, schema.names).cast(schema)
        yield from (table.slice(top, height) for top in range(0, len(table), height))


def _other_width(row: int, width: int, expected: Any) -> InputError:
    return InputError(f"row {row} (counted from 0) has {width:,} values, and not {expected:,}")


def _spark_rows(vectors: Any, place: Place) -> Any:
    """Spark keeps each row as a dense or a sparse vector, whichever is shorter."""
    kinds, sizes, indices, values = vectors.combine_chunks().flatten()
    lengths, is_dense = np.asarray(pc.list_value_length(values)), np.asarray(kinds) == 1
    widths, ends = (
        np.where(is_dense, lengths, np.asarray(sizes.fill_null(0))),
        np.cumsum([0, *lengths]),
    )
    uneven = np.flatnonzero(widths != widths[0])
    if uneven.size:
        raise _other_width(place.top + uneven[0], widths[uneven[0]], widths[0])
    columns = np.arange(ends[-1]) - np.repeat(ends[:-1], lengths)
    columns[np.repeat(~is_dense, lengths)] = indices.filter(~is_dense).flatten()
    return as_csr(
        sparse.csr_array((values.flatten(), columns, ends), (len(lengths), widths[0])), "it"
    )


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Turns a part's columns into rows and labels."""

    features: Any  # a schema
    labels: Any
    height: int = _FIRST_ROWS
    width: int | None = None
    is_sparse: bool = False

    @property
    def is_list(self) -> bool:
        return _holds_vectors(self.features.types[0])

    def blocks(self, part: Part, top: int = 0) -> Iterator[Points]:
        for table in _batches(part, self.features, self.height):
            for name, column in zip(table.schema.names, table.columns, strict=True):
                if column.null_count:
                    row = top + first_null(column)
                    raise InputError(f"column {name!r} is empty at row {row} (counted from 0)")
            if _is_spark_vector(table[0].type):
                rows = _spark_rows(table[0], Place("it", top))
                rows = rows if self.is_sparse else rows.toarray()
            else:
                rows = arrow_tables.table_values(table, Place("it", top), exact=True)[0]
            if self.width not in (None, rows.shape[1]):
                raise _other_width(top, rows.shape[1], self.width)
            yield rows
            top += len(table)

    def label_batches(self, part: Part) -> Iterator[list[Any]]:
        return (table.columns for table in _batches(part, self.labels, _LABEL_ROWS))


def _counts(part: Part, schema: Any, numeric: Any, height: int) -> Iterator[Census]:
    for table in _batches(part, pa.schema(map(schema.field, numeric.tolist())), height):
        values = np.column_stack(
            [column.cast(pa.float64(), safe=False) for column in table.columns]
        )
        yield Census.empty(len(schema), len(table)).count(numeric, values)


def _count(schema: Any, numeric: Any, part: Part) -> Census:
    return functools.reduce(
        operator.add, _counts(part, schema, numeric, base.height(32 * len(numeric)))
    )


def _roles(schema: Any, parts: list[Part], carried: Sequence[str], options: Options) -> roles.Roles:
    names, types = schema.names, schema.types
    numeric = np.flatnonzero(
        [is_number(kind) and name not in carried for name, kind in zip(names, types, strict=True)]
    )
    vectors, known = np.array(list(map(_holds_vectors, types)), bool), Census.empty(len(names))
    if len(numeric) and options.features is None and not (vectors.any() and not options.selects):
        known = next(_counts(parts[0], schema, numeric, _FIRST_ROWS))
        if (
            known.counts[FRACTIONS, numeric] == 0
        ).any():  # only whole numbers can be ids, or swamp the rest
            known = functools.reduce(
                operator.add, options.map(functools.partial(_count, schema, numeric), parts)
            )
    kinds = np.where(vectors, Kind.VECTOR, Kind.LABEL)
    kinds[numeric] = known.kinds(names)[numeric]
    found = roles.assign(names, kinds, options)
    roles.require_no_doubt(names, found, known, options)
    for at in found.features:
        if not (is_number(types[at]) or vectors[at]):
            raise InputError(f"column {names[at]!r} holds {types[at]}, not numbers")
    return found


def table_of(
    name: str, parts: list[Part], options: Options, carried: Sequence[str] = ()
) -> tuple[Table, Decoder]:
    """`carried` are the columns that the format itself says are no features."""
    parts = [part for part in parts if part.rows]
    if not parts:
        raise InputError("it has no rows")
    schemas = list(dict.fromkeys(each.remove_metadata() for part in parts for each in part.schemas))
    schema = pa.schema(_fields(pa.unify_schemas(schemas, promote_options="permissive")))
    found = _roles(schema, parts, carried, options)
    decoder = Decoder(*(pa.schema([schema.field(int(at)) for at in each]) for each in found[:2]))
    stored = 0
    if _is_spark_vector(decoder.features.types[0]):
        for table in (
            each for part in parts for each in _batches(part, decoder.features, _LABEL_ROWS)
        ):
            kinds, _, _, values = table[0].flatten()
            stored += len(pc.list_flatten(values))
            decoder = dataclasses.replace(
                decoder, is_sparse=decoder.is_sparse or pc.min(kinds).as_py() == 0
            )
    first, n = next(decoder.blocks(parts[0])), sum(part.rows for part in parts)
    height = base.height(64 * stored / n + 8 if decoder.is_sparse else 4 * first[0].nbytes + 8)
    decoder = dataclasses.replace(decoder, width=first.shape[1], height=height)

    def stream() -> Iterator[Points]:
        for part, top in zip(
            parts, np.cumsum([0, *(part.rows for part in parts)]).tolist(), strict=False
        ):
            yield from decoder.blocks(part, top)

    fields = roles.describe(schema.names, found, decoder.is_list)
    if found.labels:
        names = roles.label_names(schema.names, found)
        fields["carried"] = Labels(
            names, lambda: (each for part in parts for each in decoder.label_batches(part))
        )
    shape = n, first.shape[1]
    return Table(
        name, shape, first.dtype, stream, None, decoder.is_sparse, stored, **fields
    ), decoder
