"""Working out, from its first lines, how a table was saved."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowdim.errors import InputError
from lowdim.formats import cells
from lowdim.formats.cells import Record
from lowdim.formats.header import Head
from lowdim.formats.options import Options

DELIMITERS = ("\t", ";", ",", "|", " ")  # where they read equally well, the first
_CELLS_WEIGHED = 200  # in a row


class Layout(NamedTuple):
    delimiter: str
    names: list[str] | None
    width: int
    filled: int  # the columns before those that a delimiter at the end of each line leaves
    body: list[Record]  # the first rows of data
    notes: tuple[str, ...]


def _usual_width(rows: Sequence[Record]) -> tuple[int, float]:
    """Return the commonest number of cells in the later rows, and the share that have it."""
    later = rows[len(rows) // 2 :]
    width, count = collections.Counter(len(row.cells) for row in later).most_common(1)[0]
    return width, count / len(later)


def _merit(rows: list[Record], delimiter: str) -> tuple[bool, int]:
    """Rows of equal length come first; then many numbers, the more so under a header that fits."""
    width, share = _usual_width(rows)
    weighed = min(width, _CELLS_WEIGHED)
    classes = cells.classes_of(cells.flat(rows, weighed)).reshape(-1, weighed)
    # A vector outweighs its own numbers, unless it is only the rest of a line after a space.
    holds_vectors = delimiter != " " and (width > 1 or rows[-1].cells[0].startswith("["))
    is_number = ((classes >= cells.WHOLE) | (classes == cells.CODE)) & (width > 1)
    numbers = np.where(classes == cells.VECTOR, 1000 * holds_vectors, is_number).sum(axis=1)
    first = int(np.argmax(numbers > 0))
    has_header = first > 0 and len(rows[first - 1].cells) == width
    count = int(numbers[len(rows) // 2 :].sum())
    return count > 0 and share > 0.8, count * (4 if has_header else 1)


def work_out(text: str, first_line: int, options: Options) -> Layout:
    """Return the layout of the table that starts with `text`, which ends with a whole record."""
    # A lone column of lists has no delimiter of its own, so any that is absent will do.
    present = [each for each in DELIMITERS if each in text or (each == "\t" and "[" in text)]
    candidates = [options.delimiter] if options.delimiter else present
    readings = {
        each: list(cells.records(text, each, first_line, options.quotes is not False))
        for each in candidates or [","]
    }
    merits = {each: _merit(rows[:100], each) for each, rows in readings.items() if rows}
    if not merits:
        raise InputError("it is empty")
    delimiter = max(merits, key=merits.__getitem__)
    width = _usual_width(readings[delimiter])[0]
    head = Head(readings[delimiter], width)
    titles, has_header = head.split(options.header)
    body = head.rows[titles + has_header :]
    if not body:
        raise InputError("it has a header and no rows")
    names, filled = head.names(titles, options.ids is not None) if has_header else None, width
    while (
        filled > 1
        and not (names and names[filled - 1])
        and not any(row.cell(filled - 1) for row in body)
    ):
        filled -= 1
    skipped = f"Skipped {titles} line{'s' * (titles > 1)} above the table."
    return Layout(
        delimiter, names and names[:filled], width, filled, body, (skipped,) if titles else ()
    )
