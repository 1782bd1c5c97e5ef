"""A table's text as records, and what kind of thing each cell holds."""

import importlib.util
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lowdim.errors import InputError
from lowdim.rows.points import Array

TRUTHS = ("true", "false")
TEXT, ABSENT, WHOLE, FRACTION, TRUTH = range(5)  # from WHOLE on, a value
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?", "#div/0!", "#value!"}
# Also numbers with units or grouped digits, so that they are refused and not taken for text.
_NUMBER = re.compile(
    r"[-+\u2212(']?[$€£]? ?[-+]?"
    r"(?:(?:\d{1,3}(?:[,.' \xa0\u202f]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+|inf|infinity)"
    r"(?:e[-+]?\d+)?\s?[%$€£)-]?",
    re.IGNORECASE,
)
_INTEGER = re.compile(r"-?\d{1,18}")


def _own_csv_parser() -> Any:
    """The csv module's limit on a cell is the whole process's, so load a copy of its parser."""
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(1 << 30)  # a label may be a whole document
    return parser


_PARSER = _own_csv_parser()


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    def cell(self, at: int) -> str:
        return self.cells[at] if at < len(self.cells) else ""


def single_spaced(text: str, delimiter: str) -> str:
    if delimiter != " " or not (text[:1] == " " or any(x in text for x in ("  ", " \n", "\n "))):
        return text
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def split(text: str, delimiter: str, **dialect: bool) -> Any:
    """Return a csv reader of the text."""
    return _PARSER.reader(io.StringIO(text), delimiter=delimiter, **dialect)


def records(text: str, delimiter: str, first_line: int, strict: bool = False) -> Iterator[Record]:
    """Yield the records that are not blank, with their cells stripped."""
    text, line = single_spaced(text, delimiter), first_line
    reader = split(text, delimiter, skipinitialspace=delimiter != " ", strict=strict)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Record(line, stripped)
            line = first_line + reader.line_num
    except _PARSER.Error as error:
        raise InputError(f"line {line:,} has a quote that is not closed properly") from error


def classify(cell: str) -> int:
    if _NUMBER.fullmatch(cell):
        if not _INTEGER.fullmatch(cell):
            return FRACTION
        return TEXT if cell[0] == "0" and len(cell) > 1 else WHOLE  # 007 is a code
    lowered = cell.lower()
    return ABSENT if lowered in _MISSING else TRUTH if lowered in TRUTHS else TEXT


def classes_of(rows: Sequence[Record], width: int) -> Array:
    padded = ((row.cells + [""] * width)[:width] for row in rows)
    return np.array([list(map(classify, cells)) for cells in padded], np.int8).reshape(-1, width)


def numeric_columns(classes: Array) -> Array:
    """Which columns are of numbers, allowing for bad cells among them."""
    texts, fractions = (classes == TEXT).sum(axis=0), (classes == FRACTION).sum(axis=0)
    return np.asarray(((classes >= WHOLE).sum(axis=0) >= texts) | (4 * fractions >= texts))


def integers(rows: Sequence[Record], at: int) -> list[int]:
    """Return a column's values if all are whole numbers, and otherwise none."""
    cells = [row.cell(at) for row in rows]
    return list(map(int, cells)) if all(map(_INTEGER.fullmatch, cells)) else []
