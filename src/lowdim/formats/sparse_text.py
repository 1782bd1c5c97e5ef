"""Matrix Market through SciPy and svmlight through scikit-learn, a piece of text at a time."""

import dataclasses
import functools
import io
import operator
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.formats import arrays
from lowdim.formats.errors import reading, require_plausible
from lowdim.formats.options import Options
from lowdim.formats.table import Labels, Table
from lowdim.formats.text import Piece, Text
from lowdim.rows import spool
from lowdim.rows.points import Points
from lowdim.runtime.memory import require_memory

_LABEL = r"[-+]?[\d.]+([eE][-+]?\d+)?"
_SVMLIGHT_LINE = re.compile(rf"({_LABEL}(,{_LABEL})*)?(\s+(qid|\d+):[-+.\w]+)+\s*(#.*)?")


def is_matrix_market(text: str) -> bool:
    return text[:14].lower() == "%%matrixmarket"


def is_svmlight(text: str) -> bool:
    lines = [line for line in text.split("\n", 30)[:30] if ":" in line and line[0] != "#"]
    return bool(lines) and bool(_SVMLIGHT_LINE.fullmatch(lines[0]))


def _parse_market(header: str, body: str, line: int) -> Any:
    """Parse `body`, which starts at this `line` of the file, under a header of two lines."""
    from scipy.io import mmread

    # SciPy stops at the first character that it does not expect, and would read 0,5 as 0.
    kind = header.lower().split()
    stray = r"[^0-9\s+-]" if "integer" in kind else r"[^0-9\s.eE+-]"
    if found := re.search(stray, body):
        line += body.count("\n", 0, found.start())
        raise InputError(f"line {line:,} has {found[0]!r}, which its header does not allow")
    first, _, _ = body.lstrip().partition("\n")
    expected = 2 * ("coordinate" in kind) + ("pattern" not in kind) + ("complex" in kind)
    if len(first.split()) > expected:
        raise InputError(
            f"line {line:,} has more than the {expected} numbers that its header allows"
        )
    try:
        return mmread(io.BytesIO(f"{header}\n{body.rstrip()}\n".encode()), spmatrix=False)
    except ValueError as error:
        message = re.sub(r"Line (\d+)", lambda at: f"line {int(at[1]) + line - 3:,}", str(error))
        raise InputError(message) from error


def _count_lines(text: str) -> int:
    if "\n\n" in text or " \n" in text or text[:1] == "\n":
        return sum(1 for line in text.split("\n") if line.strip())
    return text.count("\n") + bool(text[text.rfind("\n") + 1 :].strip())


def read_matrix_market(source: Text, options: Options) -> Table:
    with source.opened() as file:
        banner, name = file.readline(1024).strip(), source.name
        numbered = enumerate(map(str.strip, file), source.first_line + 1)
        number, line = next(((at, line) for at, line in numbered if line[:1] not in "%"), (0, ""))
    if not (is_matrix_market(banner) and line):
        raise InputError("it lacks Matrix Market's first line, or the one that gives its size")
    if not re.fullmatch(r"\d+\s+\d+(\s+\d+)?", line):
        raise InputError(f"line {number} should give its size, but is {line!r:.60}")
    n, d, *entries = map(int, line.split())
    require_plausible((n, d), bool(entries))
    body = source.pieces(number + 1, share=1 / 2)
    if not entries:  # dense, and by columns
        require_memory(40 * n * d, f"its {n:,} x {d:,} values", "save it as .npy")
        text = "".join(piece.text for piece in body)
        return Table.of(name, _parse_market(f"{banner}\n{n} {d}", text, number + 1))
    require_memory(32 * (max(n, d) if options.transpose else n), f"its {n:,} rows", "split it")

    def runs() -> Iterator[Points]:
        total = 0
        for piece in body:
            total += (count := _count_lines(piece.text))
            yield _parse_market(f"{banner}\n{n} {d} {count}", piece.text, piece.first_line).tocsr()
        if total != entries[0]:
            cause = "it is cut short: " if total < entries[0] else ""
            raise InputError(f"{cause}it claims {entries[0]:,} entries but has {total:,}")
        if not total:
            yield sparse.csr_array((n, d))

    rows = spool.merged(runs(), functools.partial(functools.reduce, operator.add), options.scratch)
    is_10x = name.removesuffix(".gz").endswith("matrix.mtx") and not options.transpose
    note = "If it is 10x Genomics's, its rows are genes; read its folder, or pass --transpose."
    return Table.of(name, spool.spooled(rows, options.scratch), notes=(note,) if is_10x else ())


def read_10x(folder: Path, options: Options) -> Table:
    """A matrix of genes by cells, with their names in files beside it."""
    plain = Options(transpose=True, scratch=options.scratch)

    def read(reader: Any, *names: str) -> Any:
        found = [
            path for name in names for end in ("", ".gz") for path in folder.glob(f"*{name}{end}")
        ]
        if len(found) != 1:
            raise InputError(
                f"a folder of 10x Genomics needs one {names[0]}, and it has {len(found)}"
            )
        with reading(str(found[0])), found[0].open("rb") as file:
            return reader(Text(str(folder), file, plain), plain)

    def first_cells(source: Text, _: Options) -> list[str]:
        with source.opened() as file:
            return [line.rstrip("\n").partition("\t")[0] for line in file if line.strip()]

    genes, cells = read(first_cells, "features.tsv", "genes.tsv"), read(first_cells, "barcodes.tsv")
    table = arrays.turned(read(read_matrix_market, "matrix.mtx"), options)
    if table.shape != (len(cells), len(genes)):
        raise InputError(f"its matrix does not have {len(genes):,} genes and {len(cells):,} cells")
    return dataclasses.replace(
        table, headings=genes, carried=Labels.of({"id": cells}), may_turn=False
    )


def _parse_svmlight(piece: Piece) -> tuple[Any, list[Any]]:
    from sklearn.datasets import load_svmlight_file

    def load(text: str) -> Any:
        return load_svmlight_file(io.BytesIO(text.encode()), zero_based=True, multilabel=True)

    try:
        return load(piece.text)  # type: ignore[no-any-return]
    except (ValueError, OverflowError):
        for number, line in enumerate(piece.text.split("\n"), piece.first_line):
            try:
                load(line)
            except (ValueError, OverflowError) as error:
                raise InputError(f"line {number:,} is not svmlight ({error})") from error
        raise


def _first_index(head: str, uses_zero: bool, largest: int, options: Options) -> int:
    """Files count from 0 or from 1, and the two files of one job must count alike."""
    stated = re.search(r"(?m)^# Column indices are (zero|one)-based", head)  # by scikit-learn
    own = (
        options.first_index
        if options.first_index is not None or not stated
        else int(stated[1] == "one")
    )
    if own == 1 and uses_zero:
        raise InputError("it uses index 0, so --first-index cannot be 1")
    expected = options.expected_first_index
    if own is None and uses_zero and expected == 1:
        raise InputError(
            "it counts its features from 0, but the other file was read as counting from 1; "
            "pass --first-index 0, and with it make any map again"
        )
    if own is not None or uses_zero or expected is not None:
        return own if own is not None else 0 if uses_zero else expected or 0
    if options.expected_width is not None and largest < options.expected_width:
        raise InputError(
            "it may count its features from 0 or from 1, as it uses neither the first nor the "
            "last; pass --first-index 0 or --first-index 1"
        )
    return 1


def read_svmlight(source: Text, options: Options) -> Table:
    import pyarrow as pa

    labels, uses_zero, head = [], False, source.head()

    def parsed() -> Iterator[Points]:
        nonlocal uses_zero
        for rows, targets in map(_parse_svmlight, source.pieces(source.first_line)):
            if targets:
                texts = [",".join(f"{value:.15g}" for value in each) for each in targets]
                labels.append([pa.chunked_array([texts])])
                uses_zero |= bool(rows.nnz and rows.indices.min() == 0)
                yield sparse.csr_array(rows)

    table = Table.of(source.name, spool.spooled(parsed(), options.scratch))
    n, largest = table.shape[0], table.shape[1] - 1
    first = _first_index(head, uses_zero, largest, options)
    d = max(largest + 1 - first, options.expected_width or 0)

    def shifted(rows: Any) -> Points:
        indices = rows.indices.astype(np.int64) - first
        return sparse.csr_array((rows.data, indices, rows.indptr), (rows.shape[0], d))

    carried, note = Labels(("label",), lambda: labels), f"Its features count from {first}."
    return table.changed(
        shifted,
        shape=(n, d),
        carried=carried,
        notes=(note,),
        first_index=first,
        left_out=("qid",) if "qid:" in head else (),
    )
