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

_GAP = re.compile(r"\s*,?\s*")


def _elements(text: Text) -> Iterator[Piece]:
    """Yield the elements of one array as lines, which are counted in place of the file's."""
    size, decoder, count = base.BLOCK_BYTES // 16, json.JSONDecoder(), 0
    with text.opened() as file:
        rest = file.read(size).lstrip()[1:]
        while True:
            more, at = file.read(max(size, len(rest))), 0
            lines: list[str] = []
            rest += more
            while (at := _GAP.match(rest, at).end()) < len(rest) and rest[at] != "]":  # type: ignore[union-attr]
                try:
                    end = decoder.raw_decode(rest, at)[1]
                except json.JSONDecodeError as error:
                    if more and len(rest) - at < LONGEST_LINE:  # its end is yet to come
                        break
                    raise InputError(
                        f"element {count + len(lines) + 1:,} is not JSON: {error.msg}"
                    ) from error
                lines.append(rest[at:end].replace("\n", " "))
                at = end
            yield Piece(count + 1, "\n".join(lines))
            rest, count = rest[at:], count + len(lines)
            if not more:
                break
    if rest.strip() != "]":
        raise InputError("its JSON array is cut short, or more follows it")


def _parse(piece: Piece) -> Any:
    text = piece.text
    if text.lstrip().startswith("["):
        text = "\n".join(line.strip() and f'{{"vector":{line}}}' for line in text.split("\n"))
    content = text.encode()
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1)

    def read(*fields: Any) -> Any:
        parsing = pyarrow.json.ParseOptions(pa.schema(fields))
        return pyarrow.json.read_json(pa.BufferReader(content), whole, parsing)

    try:
        table = read() if text.strip() else pa.table({})
        # Arrow takes text for times, and large integers for floats. Ids must stay as they are.
        kept = [
            field.with_type(pa.string())
            for field in table.schema
            if field.type == pa.timestamp("s")
        ]
        kept += [
            field.with_type(pa.uint64())
            for field in table.schema
            if field.type == pa.float64()
            and re.search(rf'"{re.escape(field.name)}":\s*\d{{19,}}\s*[,}}]', text)
        ]
        return read(*kept).select(table.schema.names) if kept else table
    except pa.ArrowInvalid as error:
        cause = re.sub(
            r"row (\d+)", lambda at: f"record {piece.first_line + int(at[1]):,}", str(error)
        )
        raise InputError(cause) from error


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
    return columnar.table_of(
        text.name, [columnar.Part(n, schemas, lambda *_: iter(kept))], options
    )[0]
