"""CSV and its relatives. Arrow parses; the csv module reads a piece again only to find a fault."""

import csv
import io
import math
import operator
import re
import tempfile
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lowdim.errors import InputError
from lowdim.formats import arrow, layout
from lowdim.formats.cells import TRUTHS, records, single_spaced, split
from lowdim.formats.options import Kind, Options, assign_roles, describe, label_names, titles
from lowdim.formats.table import Labels, Table
from lowdim.formats.text import Piece, pieces
from lowdim.rows.exactness import ALWAYS_EXACT
from lowdim.rows.points import FLOAT64, Array
from lowdim.rows.spool import closing_later, spooled
from lowdim.runtime.pipeline import mapped
from lowdim.runtime.threads import default_threads

MOST_COLUMNS = 2_000_000
_WIDE = 10_000  # columns
_MOST_PARSERS = 4  # each holds several copies of its piece
_LONG_INTEGER = re.compile(r"(?<![\d.])\d{16,}(?![\d.eE])")
_TOTAL = re.compile(r"(grand )?totals?|sum|mean|average|summe|gesamt", re.IGNORECASE)


def _read_csv(text: str, names: list[str], converting: Any, **parsing: Any) -> Any:
    content = text.encode() or b"\n"
    return pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
        pyarrow.csv.ParseOptions(newlines_in_values=True, **parsing),
        converting,
    )


class _Parser:
    def __init__(self, found: layout.Layout, options: Options) -> None:
        roles = assign_roles(found.names, found.kinds, options)
        filled = roles.features[found.kinds[roles.features] != Kind.EMPTY]
        self.layout, self.roles = found, roles._replace(features=filled)
        self._width, self._features = len(found.kinds), filled.tolist()
        self._empty = np.flatnonzero(found.kinds == Kind.EMPTY).tolist()
        self._truths = found.truths.intersection(self._features)
        types = {at: pa.bool_() if at in self._truths else pa.float64() for at in self._features}
        types |= dict.fromkeys(self.roles.labels, pa.string()) | dict.fromkeys(
            self._empty, pa.null()
        )
        self._names = list(map(str, range(self._width)))
        self._converting = pyarrow.csv.ConvertOptions(
            column_types={str(at): kind for at, kind in types.items()},
            include_columns=list(map(str, types)),
            null_values=[""],
            decimal_point=found.decimal,
        )
        mark = re.escape(found.decimal)
        self._number = re.compile(rf"[-+]?(\d++{mark}?\d*+|{mark}\d+)([eE][-+]?\d+)?", re.ASCII)

    def _parse(self, text: str) -> tuple[Array, list[Any]]:
        text = single_spaced(text, self.layout.delimiter)
        by_rows = self._width > _WIDE and len(self._features) > 1 and not self._truths
        return self._parse_rows(text) if by_rows else self._parse_columns(text)

    def _parse_rows(self, text: str) -> tuple[Array, list[Any]]:
        """Arrow spends kilobytes on every column, so a wide table's numbers reach it as one."""
        pick, lines, labels = operator.itemgetter(*self._features), [], []
        for cells in filter(None, split(text, self.layout.delimiter)):
            if len(cells) != self._width or any(cells[at] for at in self._empty):
                raise pa.ArrowInvalid("a row of another width")
            lines.append("\n".join(pick(cells)))
            labels.append([cells[at] for at in self.roles.labels])
        kinds = pyarrow.csv.ConvertOptions(
            column_types={"0": pa.float64()}, decimal_point=self.layout.decimal
        )
        table = _read_csv("\n".join(lines), ["0"], kinds, delimiter="\x01", quote_char=False)
        if table.num_rows != len(lines) * len(self._features):
            raise pa.ArrowInvalid("an empty cell")
        numbers = arrow.as_rows(table, FLOAT64).reshape(len(lines), len(self._features))
        return numbers, [arrow.from_texts(column) for column in zip(*labels, strict=True)]

    def _parse_columns(self, text: str) -> tuple[Array, list[Any]]:
        table = _read_csv(text, self._names, self._converting, delimiter=self.layout.delimiter)
        count = len(self._features)
        numbers = arrow.as_rows(table.select(range(count)), FLOAT64)
        labels = [table.column(count + at).combine_chunks() for at in range(len(self.roles.labels))]
        return numbers, labels

    def __call__(self, piece: Piece) -> tuple[Array, list[Any]]:
        quotes = piece.text.count('"') if '"' in piece.text else 0
        padded = (
            quotes and self.layout.delimiter != " " and f'{self.layout.delimiter} "' in piece.text
        )
        if quotes % 2 == 0 and not padded:
            try:
                numbers, labels = self._parse(piece.text)
            except pa.ArrowInvalid:
                pass
            else:
                if np.abs(numbers).max(initial=0) < ALWAYS_EXACT:  # NaN fails too
                    return numbers, labels
                if np.isfinite(numbers).all() and not _LONG_INTEGER.search(piece.text):
                    return numbers, labels
        return self._parse(self._cleaned(piece))

    def _cleaned(self, piece: Piece) -> str:
        """Return the piece without blank rows and padding, or raise for its first bad cell."""
        clean = io.StringIO()
        writer = csv.writer(clean, delimiter=self.layout.delimiter)
        needed = self._width - len(self._empty)
        for line, cells in records(piece.text, self.layout.delimiter, piece.first_line, True):
            if len(cells) < needed or any(cells[needed:]):
                raise InputError(
                    f"line {line:,} has {len(cells):,} cells, but the table has {needed:,} columns"
                )
            for at in self._features:
                cells[at] = self._checked(cells[at], line, at)
            writer.writerow(cells[:needed] + [""] * len(self._empty))
        return clean.getvalue()

    def _checked(self, cell: str, line: int, at: int) -> str:
        if at in self._truths and cell.lower() in (*TRUTHS, "0", "1"):
            return cell.lower()
        is_number = at not in self._truths and self._number.fullmatch(cell)
        is_finite = is_number and math.isfinite(float(cell.replace(",", ".")))
        is_rounded = is_finite and cell.lstrip("+-").isdigit() and int(cell) != float(cell)
        if is_finite and not is_rounded:
            return cell.removeprefix("+")
        name = titles(self.layout.names)(at)
        place = f"line {line:,}, column {at + 1:,}" + (f" ({name})" if self.layout.names else "")
        found = f"holds {cell!r:.60}, which is not a plain, finite number" if cell else "is empty"
        found = f"holds {cell:.60}, which float64 cannot hold exactly" if is_rounded else found
        hints = [f"correct it, or leave the column out with --drop {at + 1}"]
        if re.fullmatch(r"[-+]?\d*[.,]\d+", cell) and self.layout.decimal not in cell:
            hints.append(
                f"decimals were read with {self.layout.decimal!r}, which --decimal changes"
            )
        if line == self.layout.first_line and not self.layout.names:
            hints.append("if the line is a header, pass --header")
        raise InputError(f"{place} {found}; {'; '.join(hints)}")


def read(name: str, head: Piece, file: TextIO, options: Options) -> Table:
    if max(map(head.text.partition("\n")[0].count, layout.DELIMITERS)) > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns; use a binary format")
    found = layout.work_out(head.text, head.first_line, options)
    parse = _Parser(found, options)
    names = label_names(found.names, parse.roles)
    folder = None if options.scratch is None else str(options.scratch)
    label_file = closing_later(tempfile.SpooledTemporaryFile(1 << 24, dir=folder))  # noqa: SIM115
    schema, sizes = pa.schema([(label, pa.string()) for label in names]), []

    def numbers() -> Iterator[Array]:
        body = pieces(head.after(found.first_line - head.first_line), file)
        last: list[str] = []
        for block, labels in mapped(parse, body, min(default_threads(), _MOST_PARSERS)):
            if len(block):
                last = [column[-1].as_py() for column in labels[:1]]
                if labels:
                    sizes.append(
                        label_file.write(pa.record_batch(labels, schema=schema).serialize())
                    )
                yield block
        if last and _TOTAL.fullmatch(last[0].strip(" :")) and options.ids is None:
            raise InputError(
                f"its last row, {last[0]!r}, looks like a summary; delete it or, if it is a point, "
                f"pass --id {parse.roles.labels[0] + 1}"
            )

    def batches() -> Iterator[list[Any]]:
        at = 0
        for size in sizes:
            label_file.seek(at)
            yield pa.ipc.read_record_batch(pa.py_buffer(label_file.read(size)), schema).columns
            at += size

    rows = spooled(numbers(), options.scratch)
    carried = Labels(names, batches) if names else None
    return Table.of(
        name, rows, carried=carried, notes=found.notes, **describe(found.names, parse.roles)
    )
