"""Word vectors as word2vec, fastText, GloVe and node2vec write them: a word, then its numbers."""

import collections
import re
from collections.abc import Iterator

from lowdim.errors import InputError
from lowdim.formats.options import Options
from lowdim.formats.table import KeptBatches, Table
from lowdim.formats.text import Piece, Text, parsed, vector_fault, vectors_in
from lowdim.rows.points import Array
from lowdim.rows.spool import spooled

_FRACTION = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?|[-+]?\de-\d+", re.IGNORECASE)


def _lines(text: str) -> list[str]:
    return [line.rstrip(" ") for line in text.split("\n") if line.strip(" ")]


def _shape(head: str) -> tuple[int | None, int]:
    """Return the rows that a first line of counts claims, and the usual number of values."""
    lines = _lines(head) or [""]
    width = collections.Counter(line.count(" ") for line in lines[::-1]).most_common(1)[0][0]
    counts = re.fullmatch(r"(\d+) (\d+)", lines[0])
    return int(counts[1]) if counts and int(counts[2]) == width > 1 else None, width


def are_word_vectors(head: str) -> bool:
    (claimed, width), lines = _shape(head), _lines(head)
    if claimed is not None or width < 2:
        return claimed is not None
    words, rows = zip(
        *((line.partition(" ")[0], line.rsplit(" ", width)[1:]) for line in lines), strict=True
    )
    are_quoted = all(word[:1] == '"' for word in words)  # as R writes a table
    has_fractions = all(any(map(_FRACTION.fullmatch, row)) for row in rows)
    are_numbers = vectors_in([" ".join(row) for row in rows], width) is not None
    return are_numbers and has_fractions and not are_quoted and vectors_in(list(words)) is None


def read(text: Text, options: Options) -> Table:
    head = text.head()
    (claimed, width), kept = _shape(head), KeptBatches(options.scratch)

    def parse(piece: Piece) -> tuple[Array | None, list[str]]:
        words, lists = [], []
        for line in _lines(piece.text):
            word, _, rest = line.partition(" ")
            while rest.count(" ") >= width and not _FRACTION.match(rest):  # a word with spaces
                more, _, rest = rest.partition(" ")
                word = f"{word} {more}"
            words.append(word)
            lists.append(rest)
        rows = vectors_in(lists, width)
        if rows is None and lists:
            numbered = enumerate(piece.text.split("\n"), piece.first_line)
            raise vector_fault(lists, width, [at for at, line in numbered if line.strip(" ")])
        return rows, words

    def blocks() -> Iterator[Array]:
        above = 0 if claimed is None else head[: len(head) - len(head.lstrip())].count("\n") + 1
        for rows, words in parsed(parse, text.pieces(text.first_line + above)):
            if words:
                kept.append([words])
                yield rows

    rows = spooled(blocks(), options.scratch)
    if claimed not in (None, rows.shape[0]):
        raise InputError(f"its first line claims {claimed:,} words, but it has {rows.shape[0]:,}")
    return Table.of(text.name, rows, carried=kept.as_labels(("word",)))
