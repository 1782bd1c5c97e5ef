"""Working out, from its first lines, how a table was saved.

Where two readings are both plausible, the error names the option that settles it.
"""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowdim.errors import InputError
from lowdim.formats import cells, header
from lowdim.formats.cells import Record
from lowdim.formats.options import Kind, Options, kind_of_integers
from lowdim.rows.points import Array

DELIMITERS = ("\t", ";", ",", "|", " ")  # where they read equally well, the first


class Layout(NamedTuple):
    delimiter: str
    decimal: str
    names: list[str] | None
    kinds: Array
    truths: set[int]  # the columns of true and false
    first_line: int  # of the data
    notes: tuple[str, ...]


def _usual_width(rows: Sequence[Record]) -> tuple[int, float]:
    """Return the commonest number of cells in the later rows, and the share that have it."""
    later = rows[len(rows) // 2 :]
    width, count = collections.Counter(len(row.cells) for row in later).most_common(1)[0]
    return width, count / len(later)


def _merit(rows: list[Record]) -> tuple[bool, int]:
    """Rows of equal length come first; then many numbers, the more so under a header that fits."""
    width, share = _usual_width(rows)
    numbers = [sum(cells.classify(cell) >= cells.WHOLE for cell in row.cells[:200]) for row in rows]
    above = list(itertools.takewhile(lambda at: not numbers[at], range(len(rows))))
    has_header = bool(above) and len(rows[above[-1]].cells) == width
    count = sum(numbers[len(rows) // 2 :]) * (width > 1)
    return count > 0 and share > 0.8, count * (4 if has_header else 1)


def _choose_delimiter(text: str) -> str:
    readings = {
        each: list(cells.records(text, each, 1))[:100] for each in DELIMITERS if each in text
    }
    present = [each for each, rows in readings.items() if rows]
    return max(present, key=lambda each: _merit(readings[each]), default=",")


def _choose_decimal(numbers: list[str], delimiter: str) -> str:
    commas, points = ([cell for cell in numbers if mark in cell] for mark in ",.")
    mark, marked = (",", commas) if len(commas) > len(points) else (".", points)
    grouped = re.compile(rf"-?[1-9]\d{{0,2}}\{mark}\d{{3}}")
    if marked and (mark == "," or delimiter == ";") and all(map(grouped.fullmatch, marked)):
        raise InputError(
            f"the {mark!r} in numbers such as {marked[0]} may mark decimals or thousands; "
            f"pass --decimal {mark} for decimals, or save it again without thousands separators"
        )
    return mark


def _kinds(names: list[str] | None, body: Sequence[Record], classes: Array) -> Array:
    width = classes.shape[1]
    kinds = np.where(cells.numeric_columns(classes), Kind.NUMBER, Kind.LABEL)
    for at in np.flatnonzero((classes == cells.WHOLE).all(axis=0)).tolist():
        name = names[at] if names else None
        if at == 0 or name:
            kinds[at] = kind_of_integers(name, at, width, cells.integers(body, at))
    for at in range(width - 1, 0, -1):
        if (names and names[at]) or any(row.cell(at) for row in body):
            break
        kinds[at] = Kind.EMPTY
    if names and not names[0]:
        kinds[0] = Kind.LABEL
    return kinds


def work_out(text: str, first_line: int, options: Options) -> Layout:
    """Return the layout of the table that starts with `text`, which ends with a whole record."""
    delimiter = options.delimiter or _choose_delimiter(text)
    records = list(cells.records(text, delimiter, first_line))
    if not records:
        raise InputError("it is empty")
    rows = header.Rows(records, _usual_width(records)[0])
    titles, has_header = rows.split(options.header)
    body, classes = rows.body(titles + has_header)
    if not body:
        raise InputError("it has a header and no rows")
    names = rows.names(titles, options.ids is not None) if has_header else None
    kinds = _kinds(names, body, classes)
    numeric = (kinds == Kind.NUMBER).tolist()
    numbers = [cell for row in body for cell in itertools.compress(row.cells, numeric)]
    is_truth = (classes == cells.TRUTH).any(axis=0) & (classes != cells.FRACTION).all(axis=0)
    skipped = f"Skipped {titles} line{'s' * (titles > 1)} above the table."
    return Layout(
        delimiter,
        options.decimal or _choose_decimal(numbers, delimiter),
        names,
        kinds,
        set(np.flatnonzero(is_truth).tolist()),
        body[0].line,
        (skipped,) if titles else (),
    )
