"""JSON Lines and JSON arrays, of records or of vectors. Arrow parses them a piece at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from lowdim.errors import InputError
from lowdim.formats import columnar
from lowdim.formats.options import Options
from lowdim.formats.table import KeptBatches, Table
from lowdim.formats.text import LONGEST_LINE, Piece, Text, parsed
from lowdim.rows import base

_ELEMENT = re.compile(r"\s*+,?+\s*+(?=[^\]])")  # what comes before one


def _elements(text: Text) -> Iterator[Piece]:
    """Yield the elements of one array as lines, which are counted in place of the file's."""
    size, decoder, count = base.BLOCK_BYTES // 16, json.JSONDecoder(), 0
    with text.opened() as file:
        rest, more = file.read(size).lstrip()[1:], "?"
        while more:
            more, at = file.read(max(size, len(rest))), 0
            rest += more
            lines: list[str] = []
            while start := _ELEMENT.match(rest, at):
                try:
                    at = decoder.raw_decode(rest, start.end())[1]
                except json.JSONDecodeError as error:
                    if more and len(rest) - at < LONGEST_LINE:  # its end is yet to come
                        break
                    number = count + len(lines) + 1
                    raise InputError(f"element {number:,} is not JSON: {error.msg}") from error
                lines.append(rest[start.end() : at].replace("\n", " "))
            yield Piece(count + 1, "\n".join(lines))
            rest, count = rest[at:], count + len(lines)
    if rest.strip() != "]":
        raise InputError("its JSON array is cut short, or more follows it")


def _as_written(field: Any, text: str) -> Any:
    """Arrow takes some text for times, and large integers for floats. Ids must stay as they are."""
    kind, long_integer = field.type, rf'"{re.escape(field.name)}":\s*\d{{16,}}\s*[,}}]'
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(_as_written(each, text) for each in kind))
    if pa.types.is_timestamp(kind):
        return field.with_type(pa.string())
    is_rounded = pa.types.is_floating(kind) and re.search(long_integer, text)
    return field.with_type(pa.uint64()) if is_rounded else field


def _by_arrow(text: str) -> Any:
    content = text.encode()
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1)
    table = pyarrow.json.read_json(pa.BufferReader(content), whole)
    changed = [each for field in table.schema if (each := _as_written(field, text)) != field]
    if not changed:
        return table
    parsing = pyarrow.json.ParseOptions(pa.schema(changed))
    return pyarrow.json.read_json(pa.BufferReader(content), whole, parsing).select(
        table.schema.names
    )


def _column(values: list[Any]) -> Any:
    try:
        return pa.array(values, from_pandas=True)  # NaN is a null
    except (ValueError, TypeError, OverflowError):  # of several kinds, which only text holds
        texts = (each if isinstance(each, str | None) else json.dumps(each) for each in values)
        return pa.array(
            [each and each.encode(errors="backslashreplace") for each in texts], pa.string()
        )


def _by_python(text: str, first_line: int) -> Any:
    """For what Python writes and Arrow refuses, such as NaN; and to name a bad line."""
    records = []
    for number, line in enumerate(text.split("\n"), first_line):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(
                f"line {number:,} is not a whole record of JSON: {error.msg}"
            ) from error
        if records and not isinstance(records[-1], dict):
            raise InputError(f"line {number:,} is JSON, but no record")
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({name: _column([record.get(name) for record in records]) for name in names})


def _parse(piece: Piece) -> Any:
    text = piece.text
    if text.lstrip().startswith("["):
        text = "\n".join(line.strip() and f'{{"vector":{line}}}' for line in text.split("\n"))
    try:
        return _by_arrow(text)
    except pa.ArrowInvalid:
        return _by_python(text, piece.first_line)


def read(text: Text, options: Options) -> Table:
    with text.opened() as file:
        is_array = bool(re.match(r"\s*\[\s*[\[{\]]", file.read(4096)))
    kept, schemas, n = KeptBatches(options.scratch), [], 0
    for table in parsed(_parse, _elements(text) if is_array else text.pieces(text.first_line)):
        if len(table):
            kept.append(table)
            schemas.append(table.schema)
            n += len(table)
    if n == 1 and not is_array and not text.name.removesuffix(".gz").endswith(("jsonl", "ndjson")):
        raise InputError(
            'it is one JSON object; save an array of records, as orient="records" does'
        )
    part = columnar.Part(n, schemas, lambda *_: iter(kept))
    return columnar.table_of(text.name, [part], options)[0]
