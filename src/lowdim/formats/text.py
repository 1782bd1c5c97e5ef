"""Text in pieces of whole lines, and runs of numbers in it."""

import codecs
import contextlib
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, TextIO

import numpy as np

from lowdim.errors import InputError
from lowdim.formats.options import Options
from lowdim.rows import base
from lowdim.rows.points import Array
from lowdim.runtime.pipeline import mapped
from lowdim.runtime.threads import default_threads

LONGEST_LINE = 1 << 28
_LONGEST_QUOTE = 1 << 24  # a quote that is still open after this much was a stray one
_HEAD_SIZE, _HEAD_LINES = 1 << 16, 6  # the text that a layout is worked out from
_MOST_PARSERS = 4  # each holds several copies of its piece
_AS_LINES = bytes.maketrans(b",; \t", b"\n\n\n\n")


class Piece(NamedTuple):
    first_line: int  # from 1
    text: str


def occurrences(text: str, mark: str) -> int:
    """`str.count`, which is ten times slower and stops the other threads."""
    if mark not in text:
        return 0
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord(mark)))


def _read_line(file: TextIO) -> str:
    line = file.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise InputError(f"it has a line of more than {LONGEST_LINE:,} characters")
    return line


def _read_piece(file: TextIO, size: int, quoted: bool, least_lines: int = 1) -> str:
    """Read about `size` characters, on to the end of a line that is not inside quotes."""
    parts = [file.read(size), *(_read_line(file) for _ in range(least_lines))]
    quotes, extra = sum(occurrences(part, '"') for part in parts if quoted), 0
    while quotes % 2 and extra < _LONGEST_QUOTE and (line := _read_line(file)):
        parts.append(line)
        quotes, extra = quotes + line.count('"'), extra + len(line)
    return "".join(parts)


class Text:
    """A file of text, perhaps gzipped, that can be read more than once."""

    def __init__(self, name: str, file: IO[bytes], options: Options) -> None:
        self.name, self._file, self._options = name, file, options
        self.first_line = options.skip + 1

    @contextlib.contextmanager
    def opened(self, line: int | None = None) -> Iterator[TextIO]:
        self._file.seek(0)
        is_zipped, encoding = self._file.read(2) == b"\x1f\x8b", self._options.encoding
        self._file.seek(0)
        content: Any = gzip.GzipFile(fileobj=self._file, mode="rb") if is_zipped else self._file
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        text = io.TextIOWrapper(content, "utf-8-sig" if is_utf8 else encoding)
        try:
            for _ in range((line or self.first_line) - 1):
                if not _read_line(text):
                    break
            yield text
        finally:
            if not text.closed:
                text.detach()

    def head(self, quoted: bool = False) -> str:
        with self.opened() as file:
            head = _read_piece(file, _HEAD_SIZE, quoted, _HEAD_LINES)
        if "\0" in head:
            raise UnicodeDecodeError(self._options.encoding, b"\0", 0, 1, "a null character")
        return head

    def pieces(self, line: int, quoted: bool = False, share: float = 1 / 16) -> Iterator[Piece]:
        """Yield the text from this `line` on, in pieces that are this `share` of a block."""
        with self.opened(line) as file:
            while text := _read_piece(file, int(share * base.BLOCK_BYTES), quoted):
                yield Piece(line, text)
                line += occurrences(text, "\n")


def parsed(parse: Any, pieces: Iterable[Any]) -> Iterator[Any]:
    return mapped(parse, pieces, min(default_threads(), _MOST_PARSERS))


def read_csv(content: bytes, names: list[str], converting: Any, **parsing: Any) -> Any:
    import pyarrow as pa
    from pyarrow import csv

    whole = csv.ReadOptions(use_threads=False, block_size=len(content) + 2, column_names=names)
    return csv.read_csv(
        pa.py_buffer(content or b"\n"), whole, csv.ParseOptions(**parsing), converting
    )


def vectors_in(texts: list[str], width: int | None = None) -> Array | None:
    """Parse lists such as "[0.1, 2]" as rows. None unless all hold `width` finite numbers."""
    import pyarrow.csv

    # Arrow reads one column, with a null after each list.
    content = "\n#\n".join([*texts, ""]).encode()
    if b";" in content and b"," in content:  # the commas may be decimal marks
        return None
    if b"(" in content:  # as NumPy prints its numbers and arrays
        content = re.sub(rb"np\.float\d+|array|dtype=float\d+", b"", content)
    kinds = pyarrow.csv.ConvertOptions(column_types={"": "float64"}, null_values=["#"])
    try:
        column = read_csv(content.translate(_AS_LINES, b"[](){}"), [""], kinds, quote_char=False)[0]
        rows = np.asarray(column.to_numpy()).reshape(len(texts), -1)
    except ValueError:
        return None
    fits = column.null_count == len(texts) and np.isfinite(rows[:, :-1]).all()
    return rows[:, :-1] if fits and width in (None, rows.shape[1] - 1) else None


def vector_fault(texts: list[str], width: int | None, places: list[str]) -> InputError:
    """Return the error for the first of the lists that `vectors_in` does not take."""
    for text, where in zip(texts, places, strict=True):
        row, place = vectors_in([text]), f"the vector in {where}"
        if row is None:
            cause = (
                "was shortened to '...' when saved" if "..." in text else "is not finite numbers"
            )
            return InputError(f"{place} {cause}: {text:.60}")
        width = row.size if width is None else width
        if row.size != width:
            return InputError(f"{place} has {row.size:,} values, and not {width:,}")
    return InputError("its vectors are not all written alike")
