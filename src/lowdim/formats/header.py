"""Where a table's titles end, whether it has a header, and what that calls its columns."""

from collections.abc import Sequence

import numpy as np

from lowdim.errors import InputError
from lowdim.formats.cells import (
    FRACTION,
    TEXT,
    WHOLE,
    Record,
    classes_of,
    integers,
    numeric_columns,
)
from lowdim.formats.options import is_id_name
from lowdim.rows.points import Array

_LEAST_RISING = 8  # numbers in order; fewer could be data by chance


def _is_ordered(cells: list[str]) -> bool:
    """Whether they are numbers that only rise or only fall, as years and wavelengths do."""
    try:
        steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return False
    return bool((steps > 0).all() or (steps < 0).all())


def _is_comment(row: Record) -> bool:
    return row.cells[0] == "#" or row.cells[0].startswith("# ")


class Rows:
    """The first records of a table whose later rows have `width` cells."""

    def __init__(self, rows: list[Record], width: int) -> None:
        self._rows, self._width = rows, width
        self._classes = classes_of(rows, width)
        self._numeric = numeric_columns(self._classes[len(rows) // 2 :])
        self._values = (self._classes[:, self._numeric] >= WHOLE).sum(axis=1)
        self._texts = (self._classes[:, self._numeric] == TEXT).sum(axis=1)

    def _is_full(self, at: int) -> bool:
        """Whether a row spans the table, as a header or data does and a title does not."""
        width, cells = self._width, self._rows[at].cells
        cells = cells[cells[0] == "#" :] or [""]
        fits = len(cells) >= width - 1 and not any(cells[width:])
        return fits and (
            sum(map(bool, cells)) > max(1, (width - 1) / 2) or not cells[0] or width == 1
        )

    def _is_data(self, at: int) -> bool:
        values, texts = self._values[at], self._texts[at]
        if self._is_full(at):
            return bool(values >= texts) and not _is_comment(self._rows[at])
        return bool((self._classes[at, 0] >= WHOLE and not texts) or values > max(2, texts))

    def _has_row_names(self, start: int) -> bool:
        """Whether the first column is text, or whole numbers that all differ."""
        body = self._rows[start:]
        return not self._numeric[0] or len(set(integers(body, 0))) == len(body)

    def _numbers_are_a_header(self, at: int) -> bool:
        """As pandas writes for unnamed columns, and people for years."""
        first, rest = self._rows[at], self._rows[at + 1 :]
        columns = [c for c in np.flatnonzero(self._numeric).tolist() if first.cell(c)]
        if not rest or not columns:
            return False
        own, all_whole = (
            [first.cells[c] for c in columns],
            (self._classes[at, columns] == WHOLE).all(),
        )
        counts = own == list(map(str, range(len(own))))
        names_one_less = len(first.cells) == self._width - 1 and any(
            row.cell(self._width - 1) for row in rest
        )
        if names_one_less:
            return not self._numeric[0] and _is_ordered(first.cells)
        blank_corner = not first.cells[0] and (counts or not self._numeric[0])
        if (blank_corner or is_id_name(first.cells[0])) and self._has_row_names(at + 1):
            return bool(all_whole or (len(own) >= _LEAST_RISING and _is_ordered(own)))
        fractions_below = (self._classes[at + 1 :, columns] == FRACTION).mean() > 0.9
        stands_out = all_whole and len(set(own)) == len(own) > 1 and fractions_below
        if counts and stands_out:
            return True
        rises = _is_ordered(own) and not any(
            _is_ordered(list(map(row.cell, columns))) for row in rest[:5]
        )
        if (rises and (counts or len(own) >= _LEAST_RISING)) or (stands_out and len(own) > 2):
            raise InputError(
                f"line {first.line} holds numbers that are unlike those below it, so it may be a "
                "header; pass --header or --no-header"
            )
        return False

    def split(self, header: bool | None) -> tuple[int, bool]:
        """Return how many rows are titles, and whether the next is a header."""
        rows = self._rows
        start = next(filter(self._is_data, range(len(rows))), None)
        if start is None:
            raise InputError("it has no rows of numbers")
        full = [at for at in range(start) if self._is_full(at) and not _is_comment(rows[at])]
        if full[-2:-1] == [start - 2] and len(rows[start - 2].cells) >= len(rows[start - 1].cells):
            raise InputError(
                f"lines {rows[start - 2].line} and {rows[start - 1].line} both look like headers; "
                f"pass --skip {rows[start - 1].line - 1} to use the second"
            )
        if header is None and not full and self._numbers_are_a_header(start):
            return start, True
        if start and _is_comment(rows[start - 1]) and self._is_full(start - 1) and header is None:
            full = full or [start - 1]  # as NumPy's savetxt writes a header
        if full:
            return full[-1], header is not False
        # A row of data with most of its cells missing must not pass for a title.
        gappy = (
            at for at in range(start) if self._values[at] and len(rows[at].cells) == self._width
        )
        return start if header else next(gappy, start), bool(header)

    def names(self, at: int, has_ids: bool) -> list[str]:
        """Return the names in the header at this row. `has_ids` if the user chose some."""
        width, (line, cells) = self._width, self._rows[at]
        cells = cells[1:] if cells[0] == "#" and len(cells) > width else cells
        names = [cells[0].removeprefix("# "), *cells[1:]]
        if len(names) != width - 1 or not any(row.cell(width - 1) for row in self._rows[at + 1 :]):
            return (names + [""] * width)[:width]
        if not (has_ids or self._has_row_names(at + 1)):
            raise InputError(
                f"line {line} has one name fewer than there are columns; pass --id 1 if the first "
                f"column names the rows, or --skip {line} if the line is a title"
            )
        return ["", *names]  # R leaves its row names without a heading

    def body(self, start: int) -> tuple[Sequence[Record], Array]:
        return self._rows[start:], self._classes[start:]
