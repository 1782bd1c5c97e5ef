"""Where a table's titles end, whether it has a header, and what that calls its columns."""

import re

import numpy as np
import pyarrow.compute as pc

from lowdim.errors import InputError
from lowdim.formats import cells
from lowdim.formats.cells import ABSENT, FRACTION, WHOLE, Record
from lowdim.formats.census import ID_NAME

_LEAST_RISING = 8  # numbers in order; fewer could be data by chance
_CORNER = re.compile(rf"|names?|samples?|genes?|{ID_NAME.pattern}", re.IGNORECASE)


def _is_comment(row: Record) -> bool:
    return row.cells[0] == "#" or row.cells[0].startswith("# ")


class Head:
    """The first records of a table whose later rows have `width` cells."""

    def __init__(self, rows: list[Record], width: int) -> None:
        self.rows = [Record(line, [cell.strip() for cell in own]) for line, own in rows]
        self._width, self._cells = width, cells.flat(self.rows, width)
        self._classes = cells.classes_of(self._cells).reshape(-1, width)
        later = self._classes[len(rows) // 2 :]
        self._numeric = (later >= WHOLE).sum(axis=0) >= (later < ABSENT).sum(axis=0)
        self._values = (self._classes[:, self._numeric] >= WHOLE).sum(axis=1)
        self._texts = (self._classes[:, self._numeric] == cells.TEXT).sum(axis=1)

    def _is_full(self, at: int) -> bool:
        """Whether a row spans the table, as a header or data does and a title does not."""
        width, own = self._width, self.rows[at].cells
        own = own[own[0] == "#" :] or [""]
        fits = len(own) >= width - 1 and not any(own[width:])
        return fits and (sum(map(bool, own)) > max(1, (width - 1) / 2) or not own[0] or width == 1)

    def _is_data(self, at: int) -> bool:
        values, texts = self._values[at], self._texts[at]
        if self._is_full(at):
            return bool(values >= texts) and not _is_comment(self.rows[at])
        return bool((self._classes[at, 0] >= WHOLE and not texts) or values > max(2, texts))

    def _has_row_names(self, start: int) -> bool:
        """Whether the first column is text, or whole numbers that all differ."""
        firsts = {row.cells[0] for row in self.rows[start:]}
        are_whole = (self._classes[start:, 0] == WHOLE).all()
        return not self._numeric[0] or (are_whole and len(firsts) == len(self.rows) - start)

    def _numbers_are_a_header(self, at: int) -> bool:
        """As pandas writes for unnamed columns, and people for years and wavelengths."""
        first, classes = self.rows[at], self._classes[at:]
        columns = np.flatnonzero(self._numeric & np.isin(classes[0], (WHOLE, FRACTION)))
        marked = pc.replace_substring(self._cells, ",", ".")
        values = cells.values_of(marked, self._classes.ravel(), ".").reshape(-1, self._width)
        values, classes = values[at:, columns], classes[:, columns]
        if len(values) < 2 or not len(columns):
            return False
        own, steps, is_whole = values[0], np.diff(values), (classes[0] == WHOLE).all()
        ordered = np.asarray((steps > 0).all(axis=1) | (steps < 0).all(axis=1))
        counts = is_whole and (own == np.arange(len(own))).all()
        over_fractions = is_whole and (classes[1:] == FRACTION).mean() > 0.9
        is_short = len(first.cells) < self._width and not self._numeric[0]  # R's row names
        has_corner = (is_short or _CORNER.fullmatch(first.cells[0])) and self._has_row_names(at + 1)
        if has_corner and ordered[0] and (is_whole or is_short or len(own) >= _LEAST_RISING):
            return True
        if counts and over_fractions and len(own) > 1:
            return True
        are_years = np.asarray(((values >= 1800) & (values <= 2100)).all(axis=1))
        is_even = len(own) > 2 and len(set(steps[0])) == 1
        stands_out = ordered[0] and not ordered[1:].all() and (is_even or len(own) >= _LEAST_RISING)
        are_names = (
            is_whole
            and len(set(own)) == len(own)
            and (
                has_corner
                or (over_fractions and len(own) > 2)
                or (are_years[0] and not are_years[1:].any())
            )
        )
        if stands_out or are_names:
            raise InputError(
                f"line {first.line} holds numbers that are unlike those below it, so it may be a "
                "header; pass --header or --no-header"
            )
        return False

    def split(self, header: bool | None) -> tuple[int, bool]:
        """Return how many rows are titles, and whether the next is a header."""
        rows = self.rows
        start = next(filter(self._is_data, range(len(rows))), None)
        if start is None or (len(rows) == 1 and not self._values[0]):
            raise InputError("it has no rows of numbers")
        full = [at for at in range(start) if self._is_full(at) and not _is_comment(rows[at])]
        if full[-2:-1] == [start - 2] and len(rows[start - 2].cells) >= len(rows[start - 1].cells):
            raise InputError(
                f"lines {rows[start - 2].line} and {rows[start - 1].line} both look like headers; "
                f"pass --skip {rows[start - 1].line - 1} to use the second"
            )
        if header is None and not full:
            if self._numbers_are_a_header(start):
                return start, True
            if start and _is_comment(rows[start - 1]) and self._is_full(start - 1):
                return start - 1, True  # as NumPy's savetxt writes a header
        if full:
            return full[-1], header is not False
        # A row of data with most of its cells missing must not pass for a title.
        gappy = [
            at for at in range(start) if self._values[at] and len(rows[at].cells) == self._width
        ]
        return start if header or not gappy else gappy[0], bool(header)

    def names(self, at: int, has_ids: bool) -> list[str]:
        """Return the names in the header at this row. `has_ids` if the user chose some."""
        width, (line, own) = self._width, self.rows[at]
        own = own[1:] if own[0] == "#" and len(own) > width else own
        names = [own[0].removeprefix("# "), *own[1:]]
        if len(names) != width - 1 or not any(row.cell(width - 1) for row in self.rows[at + 1 :]):
            return (names + [""] * width)[:width]
        if not (has_ids or self._has_row_names(at + 1)):
            raise InputError(
                f"line {line} has one name fewer than there are columns; pass --id 1 if the first "
                f"column names the rows, or --skip {line} if the line is a title"
            )
        return ["", *names]  # R leaves its row names without a heading
