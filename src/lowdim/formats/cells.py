"""A table's text as records, and what each cell holds."""

import importlib.util
import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lowdim.errors import InputError
from lowdim.rows.points import Array

TEXT, PACKED, CODE, ABSENT, WHOLE, FRACTION, TRUTH, VECTOR = range(8)  # from WHOLE on, a value
PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_PATTERNS = {
    # Also numbers with units, brackets or grouped digits, so that they are not taken for text.
    FRACTION: r"(?i)^[-+\x{2212}('\[]?[$€£]? ?[-+]?"
    r"((\d{1,3}([,.' \xa0\x{202f}]\d{3})+|\d+)([.,]\d*)?|[.,]\d+|inf|infinity)"
    r"(e[-+]?\d+)?\s?[%$€£)\]-]?$",
    WHOLE: r"^-?\d+$",
    CODE: r"^0\d+$",  # 007
    ABSENT: r"(?i)^(|na|#?n/a|nan|null|none|-|\.|\?|#div/0!|#value!)$",
    TRUTH: r"(?i)^(true|false)$",
    PACKED: r"""^[A-Za-z0-9+/=]{100,}$|^\[+["'][-+]?\d*\.\d""",  # base64, or a list of numerals
    VECTOR: rf"^(\w+\()?([\[{{]+\s*(np\.\w+\()?{PLAIN}\)?[,\s]+(np|[-+.\d])|\({PLAIN}, )"
    rf"|^({PLAIN}[,; ]+){{7}}{PLAIN}",
}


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


def is_padded(text: str, delimiter: str) -> bool:
    """Whether a space stands before a cell's opening quote."""
    if delimiter == " " or " " not in text or '"' not in text:
        return False
    codes = np.frombuffer(text.encode(), np.uint8)  # searching for three characters is slow
    starts = np.flatnonzero(codes[2:] == ord('"'))
    return bool(((codes[starts] == ord(delimiter)) & (codes[starts + 1] == ord(" "))).any())


def records(
    text: str, delimiter: str, first_line: int, quoted: bool, strict: bool = False
) -> Iterator[Record]:
    """Yield the records that are not blank."""
    lines, line = io.StringIO(single_spaced(text, delimiter)), first_line
    dialect = {"skipinitialspace": is_padded(text, delimiter), "quotechar": '"' if quoted else None}
    reader = _PARSER.reader(lines, delimiter=delimiter, strict=strict, **dialect)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(line, cells)
            line = first_line + reader.line_num
    except _PARSER.Error as error:
        raise InputError(
            f"line {line:,} has a quote that is not closed properly; if quotes are plain text "
            "here, pass --no-quotes"
        ) from error


def flat(rows: Sequence[Record], width: int) -> Any:
    """Return `width` cells of each record, row after row, as one Arrow array."""
    cells: list[str] = []
    for row in rows:
        cells += row.cells if len(row.cells) == width else (row.cells + [""] * width)[:width]
    return pa.array(cells, pa.string())


def matching(cells: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def classes_of(cells: Any) -> Array:
    starts = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(cells, 0, 400))
    classes = np.full(len(cells), TEXT, np.int8)
    for kind, pattern in _PATTERNS.items():
        classes[matching(starts, pattern)] = kind
    return classes


def plain_values(cells: Any, decimal: str) -> Array | None:
    """Return the cells' values if all are finite numbers, which is the quick case."""
    if decimal == ",":  # a point is then no number
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "x"), ",", ".")
    try:
        values = np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).all() else None


def values_of(cells: Any, classes: Array, decimal: str) -> Array:
    """Return the cells' values, with NaN where they are neither plain numbers nor truths."""
    values, candidates = (
        np.full(len(cells), np.nan),
        np.flatnonzero(np.isin(classes, (CODE, WHOLE, FRACTION, TRUTH))),
    )
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.take(candidates)))
    for old, new in {
        ".": "x" if decimal == "," else ".",
        decimal: ".",
        "true": "1",
        "false": "0",
    }.items():
        text = pc.replace_substring(text, old, new)
    is_plain = matching(text, f"^{PLAIN}$")
    values[candidates[is_plain]] = text.filter(is_plain).cast(pa.float64())
    return np.where(np.isfinite(values), values, np.nan)
