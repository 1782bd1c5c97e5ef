"""CSV and its relatives.

The first rows suggest each column's role. The whole file is counted as it is read, and is read
again if that says otherwise.
"""

import re
from collections.abc import Iterator

import numpy as np

from lowdim.errors import InputError
from lowdim.formats import cells, census, layout, roles
from lowdim.formats.census import Census
from lowdim.formats.options import Options
from lowdim.formats.parsing import Count, Parsed, Parser
from lowdim.formats.table import KeptBatches, Table
from lowdim.formats.text import Text, parsed
from lowdim.rows.points import Array
from lowdim.rows.spool import spooled

MOST_COLUMNS = 2_000_000
_TOTAL = re.compile(r"(grand )?totals?|sum|mean|average|summe|gesamt", re.IGNORECASE)


class _Pass:
    """One reading. It goes on past a bad cell, whose column may yet prove to be text."""

    def __init__(self, text: Text, found: layout.Layout, parser: Parser, options: Options) -> None:
        self.count, self._decimal = Count(Census.empty(found.filled)), parser.decimal
        self.fault: InputError | None = None
        self.labels, self.last_id = KeptBatches(options.scratch), ""
        # Large pieces, because Arrow pays for each column of each.
        pieces = text.pieces(found.body[0].line, options.quotes is not False, share=1 / 8)
        self.rows = spooled(self._blocks(parsed(parser, pieces)), options.scratch)

    def _blocks(self, parts: Iterator[Parsed]) -> Iterator[Array]:
        has_rows = False
        for count, rows, labels, fault in parts:
            self.count += count
            if fault is not None:
                self.fault = self.fault or fault[1]
                fractions = self.count.columns.counts[census.FRACTIONS, fault[0]]
                if fractions >= census.SURELY_NUMBERS and self.count.decimal == self._decimal:
                    raise fault[1]
            if rows is not None and self.fault is None:
                self.labels.append(labels)
                self.last_id, has_rows = labels[0][-1].as_py() if labels else "", True
                yield rows
        if not has_rows:
            yield np.empty((1, 1))


def _count_head(found: layout.Layout, options: Options) -> Count:
    flat, columns = cells.flat(found.body, found.filled), np.arange(found.filled)
    for decimal in options.decimal or ".,":
        count = Count(Census.empty(found.filled, len(found.body)))
        count.enter(columns, flat, decimal, columns)
        if count.decimal == decimal:
            break
    return count


def read(text: Text, options: Options) -> Table:
    head = text.head(quoted=options.quotes is not False)
    if max(map(head.partition("\n")[0].count, layout.DELIMITERS)) > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns; use a binary format")
    found = layout.work_out(head, text.first_line, options)
    parser = Parser(found, _count_head(found, options), options)
    for _ in range(4):  # the roles and the decimal mark can each change the other
        done = _Pass(text, found, parser, options)
        guess, parser = parser.guess, Parser(found, done.count, options)
        if parser.guess == guess:
            break
    else:
        raise InputError("its columns fit either decimal mark; pass --decimal . or --decimal ,")
    if done.fault is not None:
        raise done.fault
    mark, is_doubtful = done.count.decimal, done.count.may_mark_thousands(found.delimiter)
    if is_doubtful and done.count.marks.any() and not options.decimal:
        raise InputError(
            f"the {mark!r} in numbers such as 1{mark}234 may mark decimals or thousands; pass "
            f"--decimal {mark} for decimals, or save it again without thousands separators"
        )
    if _TOTAL.fullmatch(done.last_id.strip(" :")) and options.ids is None:
        raise InputError(
            f"its last row, {done.last_id!r}, looks like a summary; delete it or, if it is a "
            f"point, pass --id {roles.spans(parser.roles.labels[:1], found.names)}"
        )
    roles.require_no_doubt(found.names, parser.roles, done.count.columns, options)
    carried = done.labels.as_labels(roles.label_names(found.names, parser.roles))
    fields = roles.describe(found.names, parser.roles, done.rows.width)
    return Table.of(text.name, done.rows, carried=carried, notes=found.notes, **fields)
