"""Working out, from its first lines, how a table was saved.

Where two readings are both plausible, the error names the option that settles it.
"""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lowdim.formats.options import Kind, Options, is_id_name, kind_of_integers
from lowdim.inputs.points import Array

DELIMITERS = ("\t", ";", ",", "|", " ")  # where they read equally well, the first
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?", "#div/0!", "#value!"}
TRUTHS = ("true", "false")
# Also numbers with units or grouped digits, so that they are refused and not taken for text.
_NUMBER = re.compile(
    r"[-+\u2212(']?[$€£]? ?[-+]?"
    r"(?:(?:\d{1,3}(?:[,.' \xa0\u202f]\d{3})+|\d+)(?:[.,]\d*)?|[.,]\d+|inf|infinity)"
    r"(?:e[-+]?\d+)?\s?[%$€£)-]?",
    re.IGNORECASE,
)
_INTEGER = re.compile(r"-?\d{1,18}")
_TEXT, _ABSENT, _WHOLE, _FRACTION, _TRUTH = range(5)

csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # a label may be a whole document


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]


class Layout(NamedTuple):
    delimiter: str
    decimal: str
    names: list[str] | None
    kinds: Array
    truths: set[int]  # the columns of true and false
    first_line: int  # of the data
    notes: tuple[str, ...]


def single_spaced(text: str, delimiter: str) -> str:
    if delimiter != " " or not (text[:1] == " " or any(x in text for x in ("  ", " \n", "\n "))):
        return text
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def records(text: str, delimiter: str, first_line: int, strict: bool = False) -> Iterator[Record]:
    """Yield the records that are not blank, with their cells stripped."""
    lines = io.StringIO(single_spaced(text, delimiter))
    reader = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict
    )
    line = first_line
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Record(line, stripped)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line:,} has a quote that is not closed properly") from error


def _classify(cell: str) -> int:
    if _NUMBER.fullmatch(cell):
        if not _INTEGER.fullmatch(cell):
            return _FRACTION
        return _TEXT if cell[0] == "0" and len(cell) > 1 else _WHOLE  # 007 is a code
    lowered = cell.lower()
    return _ABSENT if lowered in MISSING else _TRUTH if lowered in TRUTHS else _TEXT


def _classes(rows: Sequence[Record], width: int) -> Array:
    padded = ((row.cells + [""] * width)[:width] for row in rows)
    return np.array([list(map(_classify, cells)) for cells in padded]).reshape(-1, width)


def _numeric(classes: Array) -> Array:
    """Which columns are of numbers, allowing for bad cells among them."""
    texts, fractions = (classes == _TEXT).sum(axis=0), (classes == _FRACTION).sum(axis=0)
    return np.asarray(((classes >= _WHOLE).sum(axis=0) >= texts) | (4 * fractions >= texts))


def _choose_delimiter(text: str) -> str:
    """Take the one that leaves the most of the last lines as numbers, in rows of equal length."""

    def merit(delimiter: str) -> tuple[float, float]:
        rows = [row.cells for row in records(text, delimiter, 1)]
        width = collections.Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
        cells = [cell for row in rows[-20:] for cell in row[:50]]
        numbers = sum(_classify(cell) >= _WHOLE for cell in cells) / len(cells)
        even = sum(len(row) == width for row in rows[len(rows) // 2 :]) / (
            len(rows) - len(rows) // 2
        )
        header_fits = any(
            len(row) in (width, width - 1) for row in rows[: max(1, len(rows) // 2)][:1]
        )
        usable = width > 1 and numbers > 0 and (delimiter != " " or not present[1:] or even == 1)
        return usable * (1 + round(even) + header_fits / 2), numbers

    present = [each for each in DELIMITERS if each in text and next(records(text, each, 1), None)]
    if len(present) < 2:
        return present[0] if present else ","
    return max(present, key=merit)


def _choose_decimal(cells: list[str], delimiter: str) -> str:
    marked = {mark: [cell for cell in cells if mark in cell] for mark in ",."}
    mark = "," if len(marked[","]) > len(marked["."]) else "."
    grouped = re.compile(rf"-?[1-9]\d{{0,2}}\{mark}\d{{3}}")
    if (
        marked[mark]
        and (mark == "," or delimiter == ";")
        and all(map(grouped.fullmatch, marked[mark]))
    ):
        raise ValueError(
            f"the {mark!r} in numbers such as {marked[mark][0]} may mark decimals or thousands; "
            f"pass --decimal {mark} for decimals, or save it again without thousands separators"
        )
    return mark


def _numbers_are_a_header(first: Record, rest: Sequence[Record], numeric: Array) -> bool:
    """Whether a first row of numbers is a header, as pandas writes for unnamed columns."""
    width, cells = len(numeric), first.cells
    later = _classes(rest, width)
    if len(cells) == width - 1 and rest and (later[:, -1] != _ABSENT).any():
        has_row_names = not numeric[0] or kind_of_integers(
            None, 0, width, _integers(rest, 0) or [0]
        )
        return bool(has_row_names)
    if is_id_name(cells[0]) or (not cells[0] and (not numeric[0] or (later[:, 0] == _WHOLE).all())):
        return bool(
            cells[0] or not numeric[0] or _integers(rest, 0)[:1] in ([0], [1]) or cells[1] == "0"
        )
    columns = [at for at in np.flatnonzero(numeric) if at < len(cells) and cells[at]]
    if len(columns) < 2 or not rest:
        return False
    own = [cells[at] for at in columns]
    whole_above_fractions = (
        all(map(_INTEGER.fullmatch, own))
        and len(set(own)) == len(own)
        and (later[:, columns] == _FRACTION).mean() > 0.9
    )
    counts = own == list(map(str, range(len(own))))
    if counts and whole_above_fractions:
        return True
    rises = _rises(own) and not any(
        _rises([row.cells[at] for at in columns if at < len(row.cells)]) for row in rest[:5]
    )
    if (rises and (counts or len(own) >= 8)) or (whole_above_fractions and len(own) >= 3):
        raise ValueError(
            f"line {first.line} holds numbers that are unlike those below it, so it may be a "
            "header; pass --header or --no-header"
        )
    return False


def _rises(cells: list[str]) -> bool:
    """Whether they are numbers that only rise or only fall, as years and wavelengths do."""
    try:
        steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return False
    return bool((steps > 0).all() or (steps < 0).all())


def _integers(rows: Sequence[Record], at: int) -> list[int]:
    cells = [row.cells[at] if at < len(row.cells) else "" for row in rows]
    return list(map(int, cells)) if all(map(_INTEGER.fullmatch, cells)) else []


def _split(rows: list[Record], width: int, header: bool | None) -> tuple[int, bool]:
    """Return how many rows are titles, and whether the next is a header."""
    numeric = _numeric(_classes(rows[len(rows) // 2 :][-4:], width))

    def is_full(row: Record) -> bool:
        cells = row.cells[row.cells[0] == "#" :]
        filled = sum(map(bool, cells))
        fits = len(cells) >= width - 1 and not any(cells[width:])
        return fits and (filled > max(1, (width - 1) / 2) or not cells[0] or width == 1)

    def is_data(row: Record) -> bool:
        classes = _classes([row], width)[0][numeric]
        values, texts = np.sum(classes >= _WHOLE), np.sum(classes == _TEXT)
        if is_full(row):
            return bool(values >= texts) and not row.cells[0].startswith("# ")
        return bool(_classify(row.cells[0]) >= _WHOLE and not texts) or values > max(2, texts)

    start = next((at for at, row in enumerate(rows) if is_data(row)), None)
    if start is None:
        raise ValueError("it has no rows of numbers")
    if (
        start
        and is_full(rows[start - 1])
        and not (header is False and rows[start - 1].cells[0][:1] == "#")
    ):
        before = rows[start - 2] if start > 1 else None
        if (
            before
            and is_full(before)
            and len(before.cells) >= len(rows[start - 1].cells)
            and before.cells[0][:1] != "#"
        ):
            raise ValueError(
                f"lines {before.line} and {rows[start - 1].line} both look like headers; pass "
                f"--skip {rows[start - 1].line - 1} to use the second"
            )
        return start - 1, header is not False
    if header is None:
        return start, _numbers_are_a_header(rows[start], rows[start + 1 :], numeric)
    return start, header


def _names(header: list[str], body: Sequence[Record], width: int) -> list[str]:
    if header[0] == "#" and len(header) > width:  # NumPy's savetxt, with spaces
        header = header[1:]
    header = [header[0].removeprefix("# "), *header[1:]]
    ends_filled = any(len(row.cells) >= width and row.cells[width - 1] for row in body)
    if len(header) == width - 1 and ends_filled:  # R leaves its row names without a heading
        return ["", *header]
    return (header + [""] * width)[:width]


def _kinds(names: list[str] | None, body: Sequence[Record], classes: Array) -> Array:
    width = classes.shape[1]
    kinds = np.where(_numeric(classes), Kind.NUMBER, Kind.LABEL)
    for at in np.flatnonzero((classes == _WHOLE).all(axis=0)).tolist():
        if at == 0 or (names and not names[at].isdigit()):
            kinds[at] = kind_of_integers(
                names[at] if names else None, at, width, _integers(body, at)
            )
    for at in range(width - 1, 0, -1):
        if (names and names[at]) or any(at < len(row.cells) and row.cells[at] for row in body):
            break
        kinds[at] = Kind.EMPTY
    if names and not names[0]:
        kinds[0] = Kind.LABEL
    return kinds


def work_out(text: str, first_line: int, options: Options) -> Layout:
    """Return the layout of the table that starts with `text`, which ends at the end of a record."""
    delimiter = options.delimiter or _choose_delimiter(text)
    rows = list(records(text, delimiter, first_line))
    if not rows:
        raise ValueError("it is empty")
    width = collections.Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][
        0
    ]
    titles, has_header = _split(rows, width, options.header)
    body = rows[titles + has_header :]
    if not body:
        raise ValueError("it has a header and no rows")
    names = _names(rows[titles].cells, body, width) if has_header else None
    classes = _classes(body, width)
    kinds = _kinds(names, body, classes)
    numeric = (kinds == Kind.NUMBER).tolist()
    numbers = [cell for row in body for cell in itertools.compress(row.cells, numeric)]
    is_truth = (classes == _TRUTH).any(axis=0) & (classes != _FRACTION).all(axis=0)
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
