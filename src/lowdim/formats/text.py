"""Text in pieces of whole lines."""

from collections.abc import Iterator
from typing import NamedTuple, TextIO

from lowdim.errors import InputError
from lowdim.rows import base

LONGEST_LINE = 1 << 28
_LONGEST_QUOTE = 1 << 24  # a quote that is still open after this much was a stray one


class Piece(NamedTuple):
    first_line: int  # from 1
    text: str

    def after(self, lines: int) -> "Piece":
        """The piece without its first `lines`."""
        parts = self.text.split("\n", lines)
        return Piece(self.first_line + lines, parts[-1] if len(parts) > lines else "")

    @property
    def next_line(self) -> int:
        return self.first_line + self.text.count("\n")


def read_line(file: TextIO) -> str:
    line = file.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise InputError(f"it has a line of more than {LONGEST_LINE:,} characters")
    return line


def read_piece(file: TextIO, size: int, least_lines: int = 1, start: str = "") -> str:
    """Read about `size` characters, on to the end of a line that is not inside quotes."""
    parts = [start, file.read(size), *(read_line(file) for _ in range(least_lines))]
    quotes, extra = sum(part.count('"') for part in parts if '"' in part), 0
    while quotes % 2 and extra < _LONGEST_QUOTE and (line := read_line(file)):
        parts.append(line)
        quotes, extra = quotes + line.count('"'), extra + len(line)
    return "".join(parts)


def pieces(head: Piece, file: TextIO, share: float = 1 / 8) -> Iterator[Piece]:
    """Yield `head` and the rest of the file, in pieces that are this `share` of a block."""
    start, line = head.text, head.first_line
    while text := read_piece(file, int(share * base.BLOCK_BYTES), start=start):
        piece = Piece(line, text)
        yield piece
        start, line = "", piece.next_line
