"""One piece of a table's text as numbers, labels and a count of what its columns hold."""

import dataclasses
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lowdim.errors import InputError
from lowdim.formats import cells, census, roles
from lowdim.formats.cells import Record
from lowdim.formats.census import Census, Kind
from lowdim.formats.layout import Layout
from lowdim.formats.options import Options
from lowdim.formats.text import Piece, occurrences, read_csv, vector_fault, vectors_in
from lowdim.rows.exactness import ALWAYS_EXACT
from lowdim.rows.points import Array

_WIDE = 10_000  # columns; Arrow spends kilobytes on each, so more are split by the csv module
_NARROW = 100  # columns; in wider tables only those at the edges are searched for codes like 007
_GROUPED = r"^\s*-?[1-9]\d{0,2}[.,]\d{3}\s*$"
_COUNTED = {
    census.TEXTS: cells.TEXT,
    census.CODES: cells.CODE,
    census.VECTORS: cells.VECTOR,
    census.PACKED: cells.PACKED,
}
MARKS = ",."


@dataclasses.dataclass
class Count:
    """Of some rows: their columns, and the commas and points in their numbers."""

    columns: Census
    marks: Array = dataclasses.field(default_factory=lambda: np.zeros(len(MARKS)))
    grouped: Array = dataclasses.field(default_factory=lambda: np.zeros(len(MARKS)))  # as in 1,234

    def __add__(self, other: "Count") -> "Count":
        marks, grouped = self.marks + other.marks, self.grouped + other.grouped
        return Count(self.columns + other.columns, marks, grouped)

    @property
    def decimal(self) -> str:
        return "," if self.marks[0] > self.marks[1] else "."

    def may_mark_thousands(self, delimiter: str) -> bool:
        at = MARKS.index(self.decimal)
        return self.marks[at] == self.grouped[at] and (self.decimal == "," or delimiter == ";")

    def enter(self, columns: Array, flat: Any, decimal: str, features: Array) -> Array:
        """Count these columns, whose cells are `flat`, and return their values."""
        classes = cells.classes_of(flat).reshape(self.columns.rows, len(columns))
        values = cells.values_of(flat, classes.ravel(), decimal).reshape(classes.shape)
        is_fraction, counts = classes == cells.FRACTION, self.columns.count(columns, values).counts
        not_plain = (is_fraction & np.isnan(values)).sum(axis=0)
        counts[census.NUMBERS, columns] += not_plain
        counts[census.FRACTIONS, columns] += not_plain
        for row, kind in _COUNTED.items():
            counts[row, columns] = (classes == kind).sum(axis=0)
        fractions = flat.filter((is_fraction & np.isin(columns, features)).ravel())
        for at, mark in enumerate(MARKS):
            marked = cells.matching(fractions, re.escape(mark))
            self.marks[at] += marked.sum()
            self.grouped[at] += (marked & cells.matching(fractions, _GROUPED)).sum()
        return values


class Parsed(NamedTuple):
    counted: Count
    rows: Array | None = None
    labels: tuple[Any, ...] = ()
    fault: tuple[int, InputError] | None = None  # a column, and the error if that is a feature


class _Split(NamedTuple):
    values: Array  # of the columns that are not `texts`
    texts: Array
    flat: Any  # their cells


class Parser:
    """Reads pieces with the roles that a `count` of the rows so far suggests."""

    def __init__(self, layout: Layout, count: Count, options: Options) -> None:
        self._layout, self._options, self._quoted = layout, options, options.quotes is not False
        self.decimal = options.decimal or count.decimal
        self._counts_marks = not options.decimal and count.may_mark_thousands(layout.delimiter)
        columns, known = np.arange(layout.filled), count.columns
        may_be_codes = np.isin(columns, (0, 1, layout.filled - 1)) | (layout.filled <= _NARROW)
        known.counts[census.CODES, ~may_be_codes] = 0
        kinds = known.kinds(layout.names)
        if layout.names and not layout.names[0]:
            kinds[0] = Kind.LABEL
        self.roles = roles.assign(layout.names, kinds, options)
        # Arrow converts the plain columns itself. The others come as text, which shows more.
        is_plain = (known.counts[census.NUMBERS] == known.rows) & ~(known.whole & may_be_codes)
        is_plain &= np.isin(columns, self.roles.features)
        self._plain, self._texts = columns[is_plain], columns[~is_plain]
        types = [pa.float64() if plain else pa.string() for plain in is_plain.tolist()]
        types += [pa.null()] * (layout.width - layout.filled)
        self._names = list(map(str, range(layout.width)))
        self._converting = pyarrow.csv.ConvertOptions(
            column_types=dict(zip(self._names, types, strict=True)),
            null_values=[""],
            decimal_point=self.decimal,
        )

    @property
    def guess(self) -> Any:
        return self.decimal, self.roles.features.tolist(), self.roles[1:]

    def _records(self, piece: Piece) -> list[Record]:
        delimiter, width = self._layout.delimiter, self._layout.filled
        rows = list(cells.records(piece.text, delimiter, piece.first_line, self._quoted, True))
        for line, own in rows:
            if len(own) < width or any(map(str.strip, own[width:])):
                raise InputError(
                    f"line {line:,} has {len(own):,} cells, but the table has {width:,} columns"
                )
        return rows

    def _by_arrow(self, text: str) -> _Split | None:
        """The quick way. It gives None where anything is odd."""
        delimiter = self._layout.delimiter
        quotes = occurrences(text, '"') if self._quoted else 0
        if (
            self._layout.width > _WIDE
            or quotes % 2
            or (quotes and cells.is_padded(text, delimiter))
        ):
            return None
        content = cells.single_spaced(text, delimiter).encode()
        dialect = {"delimiter": delimiter, "quote_char": self._quoted and '"'}
        try:
            table = read_csv(
                content, self._names, self._converting, newlines_in_values=True, **dialect
            )
        except pa.ArrowInvalid:
            return None
        if not len(table):
            return None
        (batch,), values = table.combine_chunks().to_batches(), np.empty((len(table), 0))
        columns = [batch[at] for at in self._texts.tolist()]
        if len(self._plain):
            values = np.asarray(batch.select(self._plain.tolist()).to_tensor(null_to_nan=True))
        elif np.all([cells.matching(column, r"^\s*$") for column in columns], axis=0).any():
            return None  # a blank row
        flat = pa.chunked_array(columns, pa.string()).combine_chunks()
        return _Split(
            values, self._texts, flat.take(np.arange(len(flat)).reshape(-1, len(table)).T.ravel())
        )

    def _is_plain(self, values: Array | None) -> bool:
        if values is None or not np.abs(values).max(initial=0) < ALWAYS_EXACT:  # NaN fails too
            return False
        return not (self._counts_marks and (values % 1).any())

    def _split(self, piece: Piece) -> _Split:
        quick, width = self._by_arrow(piece.text), self._layout.filled
        if quick is not None and self._is_plain(quick.values):
            return quick
        flat = cells.flat(self._records(piece), width)
        places = np.arange(len(flat)).reshape(-1, width)
        values = cells.plain_values(flat.take(places[:, self._plain].ravel()), self.decimal)
        if values is None or not self._is_plain(values):
            return _Split(np.empty((len(places), 0)), np.arange(width), flat)
        values = values.reshape(len(places), len(self._plain))
        return _Split(values, self._texts, flat.take(places[:, self._texts].ravel()))

    def __call__(self, piece: Piece) -> Parsed:
        (values, texts, flat), features = self._split(piece), self.roles.features
        n, plain = len(values), np.setdiff1d(np.arange(self._layout.filled), texts, True)
        count = Count(Census.empty(self._layout.filled, n))
        if not n:
            return Parsed(count)
        fractions = count.columns.count(plain, values).counts[census.FRACTIONS]
        count.marks[MARKS.index(self.decimal)] = fractions.sum()
        others = count.enter(texts, flat, self.decimal, features)

        def column(at: int) -> Any:
            return flat.take(np.arange(n) * len(texts) + texts.searchsorted(at))

        labels = tuple(map(column, self.roles.labels))
        self._require_no_rows_in_quotes(labels, piece)
        if self.roles.has_vectors:
            return self._with_vectors(Parsed(count, None, labels), column(features[0]), piece)
        if np.array_equal(features, plain):
            return Parsed(count, values, labels)
        order = np.argsort(np.concatenate([plain, texts]))
        values = np.hstack([values, others]).take(order[features], axis=1)
        return Parsed(count, values, labels, self._bad_cell(values, piece))

    def _with_vectors(self, parsed: Parsed, column: Any, piece: Piece) -> Parsed:
        at, lists = int(self.roles.features[0]), column.to_pylist()
        first = vectors_in([self._layout.body[0].cell(at)])
        width = None if first is None else first.size
        rows = vectors_in(lists, width)
        if rows is not None:
            return parsed._replace(rows=rows)
        lines = [f"line {record.line:,}" for record in self._records(piece)]
        return parsed._replace(fault=(at, vector_fault(lists, width, lines)))

    def _require_no_rows_in_quotes(self, labels: tuple[Any, ...], piece: Piece) -> None:
        """Two stray quotes make one cell of all the lines between them."""
        if self._options.quotes is not None or '"' not in piece.text:
            return
        gap, least = re.escape(self._layout.delimiter), min(3, len(self.roles.features))
        value = r"[-+.,\deE \[\]]{9,}" if self.roles.has_vectors else r"[-+]?[\d.,]+([eE][-+]?\d+)?"
        rows = rf"({gap}{value}){{{least}}}({gap}.*)?\n|\n({value}{gap}){{{least}}}"
        for column in labels:
            found = np.flatnonzero(cells.matching(column, rows))
            if found.size:
                raise InputError(
                    f"a quoted cell, {column[found[0]].as_py()!r:.50}, seems to hold whole rows; "
                    "pass --no-quotes if quotes are plain text here, or else --quotes"
                )

    def _bad_cell(self, values: Array, piece: Piece) -> tuple[int, InputError] | None:
        suspects = np.argwhere(~(np.abs(values) < ALWAYS_EXACT))
        records = self._records(piece) if len(suspects) else []
        for row, position in suspects:
            at, record = int(self.roles.features[position]), records[row]
            cell = record.cell(at).strip()
            if np.isnan(values[row, position]):
                found = f"holds {cell!r:.60}, which is not a plain, finite number"
                return at, self._error(record.line, at, cell, found if cell else "is empty")
            if cell.lstrip("+-").isdigit() and int(cell) != float(cell):
                found = f"holds {cell:.60}, which float64 cannot hold exactly"
                return at, self._error(record.line, at, cell, found)
        return None

    def _error(self, line: int, at: int, cell: str, found: str) -> InputError:
        names, chosen = self._layout.names, roles.spans([at], self._layout.names)
        place = f"line {line:,}, column {at + 1:,}" + (
            f" ({roles.title(names, at)})" if names else ""
        )
        hints = [f"correct it, or pass --id {chosen} to carry the column or --drop {chosen}"]
        if re.fullmatch(r"[-+]?\d*[.,]\d+", cell) and self.decimal not in cell:
            hints.append(f"decimals were read with {self.decimal!r}, which --decimal changes")
        if line == self._layout.body[0].line and not names:
            hints.append("if the line is a header, pass --header")
        return InputError(f"{place} {found}; {'; '.join(hints)}")
