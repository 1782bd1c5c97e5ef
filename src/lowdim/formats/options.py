"""What a user can say about a file, and which of its columns are features."""

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lowdim.errors import InputError
from lowdim.formats.table import listing
from lowdim.rows.names import OUTPUT_PREFIX
from lowdim.rows.points import Array

Selection: TypeAlias = str | int | Sequence[str | int] | None

_ID_NAME = re.compile(r"id|idx|index|row|.*[ _.]id|(?-i:.*[a-z]I[dD])", re.IGNORECASE)
_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_LABEL_NAME = re.compile(r"labels?|class|target|cluster", re.IGNORECASE)
_POSITIONS = re.compile(r"(-?\d+)|(-?\d*):(-?\d*)")
_LEAST_COUNTING = 4


@dataclass(frozen=True)
class Options:
    """The arguments of `lowdim.read`, and what the caller knows."""

    ids: Selection = None
    drop: Selection = None
    features: Selection = None
    transpose: bool = False
    dataset: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    encoding: str = "utf-8"
    first_index: int | None = None
    expected_columns: tuple[str, ...] | None = None  # those of the map that the file is for
    expected_width: int | None = None
    scratch: Path | None = None

    @property
    def selects(self) -> bool:
        return any(each is not None for each in (self.ids, self.drop, self.features))


class Kind(enum.IntEnum):
    NUMBER = 0
    LABEL = 1
    EMPTY = 2  # no name and no values: what a delimiter at the end of each line leaves
    COUNTING = 3  # 0, 1, 2, ...: a row number or a feature


class Roles(NamedTuple):
    features: Array
    labels: list[int]
    left_out: list[int]


def kind_of_integers(name: str | None, at: int, width: int, values: Sequence[int]) -> Kind:
    """Tell a column of row numbers, ids or classes from a feature, by its name and first values."""
    distinct = len(set(values)) == len(values)
    at_edge = at in (0, 1, width - 1)
    if name and (
        _INDEX_NAME.fullmatch(name)
        or (_ID_NAME.fullmatch(name) and (distinct or at_edge))
        or (_LABEL_NAME.fullmatch(name) and at_edge)
    ):
        return Kind.LABEL
    counts = at == 0 and list(values) == list(range(values[0], values[0] + len(values)))
    return Kind.COUNTING if counts and len(values) >= _LEAST_COUNTING else Kind.NUMBER


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name) or re.fullmatch(r"(?i)names?|samples?|genes?", name))


def _resolve(selection: Selection, names: Sequence[str] | None, width: int) -> Array:
    """Return positions from 0. Integers are those; text is a name, or counts from 1."""
    items = (
        [selection] if isinstance(selection, str | int) else [] if selection is None else selection
    )
    places: dict[str, list[int]] = {}
    for at, name in enumerate(names or ()):
        places.setdefault(name, []).append(at)

    def position(number: int, first: int) -> int:
        if not (-width <= number < 0 or first <= number < width + first):
            raise InputError(
                f"it has no column {number}; they run from {first} to {width - 1 + first:,}"
            )
        return number + width if number < 0 else number - first

    def find(item: Any) -> Any:
        if not isinstance(item, str):
            return [position(item, 0)]
        if len(places.get(item, ())) > 1:
            raise InputError(f"several columns are named {item!r}; give its number instead")
        if item in places:
            return places[item]
        if "," in item:
            return np.concatenate([find(part.strip()) for part in item.split(",")])
        if match := _POSITIONS.fullmatch(item):
            start, stop = (match[1], match[1]) if match[1] else (match[2] or 1, match[3] or -1)
            return np.arange(position(int(start), 1), position(int(stop), 1) + 1)
        known = f"they are {listing(names)}" if names else "they have no names, so use numbers"
        raise InputError(f"it has no column {item!r}; {known}")

    found = np.concatenate([np.zeros(0, int), *map(find, items)])
    return found[np.sort(np.unique(found, return_index=True)[1])]


def _is_output(names: Sequence[str] | None, options: Options) -> bool:
    return f"{OUTPUT_PREFIX}0" in (names or ()) and not options.selects


def _known_features(names: Sequence[str] | None, options: Options) -> Sequence[str] | None:
    """The columns that a map expects, or that lowdim itself wrote."""
    if names is None or options.transpose:
        return None
    if options.expected_columns and set(options.expected_columns) <= set(names):
        return options.expected_columns
    if _is_output(names, options):
        return [name for name in names if re.fullmatch(rf"{OUTPUT_PREFIX}\d+", name)]
    return None


def assign_roles(names: Sequence[str] | None, kinds: Array, options: Options) -> Roles:
    width = len(kinds)
    ids, drop = (_resolve(each, names, width) for each in (options.ids, options.drop))
    free = np.ones(width, bool)
    free[ids] = free[drop] = False
    chosen = _known_features(names, options) if options.features is None else options.features
    if chosen is not None:
        features = _resolve(chosen, names, width)
        features = features[free[features]]
        if options.features is None and _is_output(names, options):
            kinds = np.full(width, Kind.LABEL)  # even those that hold numbers
    elif kinds[0] == Kind.COUNTING and free[0]:
        raise InputError(
            f"{titles(names)(0)} counts up by one, so it may number the rows; pass --id 1 if it "
            "does, or --features 1: (which takes every column) if it is a feature"
        )
    else:
        features = np.flatnonzero(free & (kinds == Kind.NUMBER))
    if not len(features):
        raise InputError("it has no columns of numbers to use; check --delimiter and --features")
    free[features] = False
    labels = [*ids.tolist(), *np.flatnonzero(free & (kinds == Kind.LABEL)).tolist()]
    unused = np.flatnonzero(free & (kinds != Kind.LABEL) & (kinds != Kind.EMPTY))
    return Roles(features, labels, sorted({*drop.tolist(), *unused.tolist()} - {*labels}))


def titles(names: Sequence[str] | None) -> Callable[[int], str]:
    """Return what to call each column: its name, or else its number."""
    return lambda at: names[at] if names and names[at] else f"column {at + 1}"


def describe(names: Sequence[str] | None, roles: Roles) -> dict[str, Any]:
    """Return the fields of a `Table` that follow from its columns' roles."""
    chosen = names and [names[at] for at in roles.features]
    return {"headings": chosen, "left_out": tuple(map(titles(names), roles.left_out))}


def label_names(names: Sequence[str] | None, roles: Roles) -> tuple[str, ...]:
    title = titles(names)
    unnamed_first = bool(names and not names[0])
    return tuple(
        distinct(["id" if at == 0 and unnamed_first else title(at) for at in roles.labels])
    )


def distinct(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Return the names, with underscores added to any that repeat or are `taken`."""
    seen, result = set(taken), []
    for name in names:
        while name in seen:
            name += "_"
        seen.add(name)
        result.append(name)
    return result
