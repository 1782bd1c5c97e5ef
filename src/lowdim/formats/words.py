"""Word vectors as word2vec, fastText, GloVe and node2vec write them: a word, then its numbers."""

import collections
import dataclasses
import re
from collections.abc import Iterator

import numpy as np

from lowdim.errors import InputError
from lowdim.formats.options import Options
from lowdim.formats.roles import items_of
from lowdim.formats.table import KeptBatches, Table
from lowdim.formats.text import Piece, Text, parsed, vector_fault, vectors_in
from lowdim.rows.points import Array
from lowdim.rows.spool import spooled

_NUMBER = re.compile(r"[-+]?\.?\d[-+.\de]* ", re.IGNORECASE)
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
    """Whether a table of spaces has no header, and only fractions after a first column of text."""
    (claimed, width), lines = _shape(head), _lines(head)
    if claimed is not None or width < 2 or "\t" in head:
        return claimed is not None
    words = [line.partition(" ")[0] for line in lines]
    rows = vectors_in([" ".join(line.rsplit(" ", width)[1:]) for line in lines], width)
    if rows is None or vectors_in(words) is not None or all(word[:1] == '"' for word in words):
        return False  # R quotes the names of its rows
    rises = np.asarray((np.diff(rows) > 0).all(axis=1))
    only_first_rises = width > 2 and rises[0] and not rises[1:].any()  # as wavelengths do
    first_is_whole = rows[0].any() and not (rows[0] % 1).any()  # as years do
    columns_have_fractions = bool((rows % 1).any(axis=0).all())
    return columns_have_fractions and not (only_first_rises or first_is_whole)


def _as_table(text: Text, options: Options, has_counts: bool) -> Table:
    """Options that speak of columns count the words as the first."""
    from lowdim.formats import delimited

    text.first_line += has_counts
    return delimited.read(text, dataclasses.replace(options, quotes=options.quotes or False))


def read(text: Text, options: Options) -> Table:
    head = text.head()
    (claimed, width), kept = _shape(head), KeptBatches(options.scratch)
    firsts = [line.partition(" ")[0] for line in _lines(head)]
    has_no_words = claimed is None and (
        not width or "\t" in head or all(map(_FRACTION.fullmatch, firsts))
    )
    other_ids = set(items_of(options.ids)) - {"word", "1", 0}
    layout = options.drop, options.features, options.delimiter, options.header
    if has_no_words or other_ids or any(each is not None for each in layout):
        return _as_table(text, options, claimed is not None)

    def parse(piece: Piece) -> tuple[Array | None, list[str]]:
        words, lists = [], []
        for line in _lines(piece.text):
            word, _, rest = line.partition(" ")
            while rest.count(" ") >= width and not _NUMBER.match(rest):  # a word with spaces
                more, _, rest = rest.partition(" ")
                word = f"{word} {more}"
            words.append(word)
            lists.append(rest)
        rows = vectors_in(lists, width)
        if rows is None and lists:
            numbered = enumerate(piece.text.split("\n"), piece.first_line)
            raise vector_fault(
                lists, width, [f"line {at:,}" for at, line in numbered if line.strip(" ")]
            )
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
