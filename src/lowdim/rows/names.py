"""The names of columns, and finding by them the columns that a map or an index was made from."""

import collections
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from lowdim.errors import InputError

OUTPUT_PREFIX = "lowdim"  # where columns need names, projected ones are lowdim0, lowdim1, ...


def output_names(width: int) -> list[str]:
    return [f"{OUTPUT_PREFIX}{at}" for at in range(width)]


def _only_count(labels: Sequence[Any]) -> bool:
    """Whether they are 0, 1, 2, ..., which pandas gives to columns that have no names."""
    return all(isinstance(label, Integral) and label == at for at, label in enumerate(labels))


def names_of(labels: Sequence[Any] | None) -> tuple[str, ...] | None:
    """Return the columns' labels as text, if they are names. Repeats become a, a#2, a#3, ..."""
    if labels is None or _only_count(labels):
        return None
    names: dict[str, None] = {}
    seen: collections.Counter[str] = collections.Counter()
    for label in map(str, labels):
        name = label
        while name in names:
            seen[label] += 1
            name = f"{label}#{seen[label] + 1}"
        names[name] = None
    return tuple(names)


def positions_of(
    wanted: Sequence[str] | None, labels: Sequence[Any] | None, name: str
) -> list[int] | None:
    """Return where each `wanted` column is among `labels`, or None to take them as they come."""
    if wanted is None or labels is None or names_of(labels) == tuple(wanted):
        return None
    given = list(map(str, labels))
    counts = collections.Counter(given)
    repeated = [column for column in wanted if counts[column] > 1]
    if repeated:
        raise InputError(
            f"{name} has several columns named {repeated[0]!r}, so they cannot be matched by name; "
            "give them in their first order, or rename them"
        )
    missing = [column for column in wanted if not counts[column]]
    if missing and _only_count(labels):
        return None  # these are positions, and no names
    if missing:
        raise InputError(
            f"{name} lacks {len(missing):,} of the {len(wanted):,} columns needed, such as "
            + ", ".join(map(repr, missing[:3]))
        )
    places = {column: at for at, column in enumerate(given)}
    return [places[column] for column in wanted]
