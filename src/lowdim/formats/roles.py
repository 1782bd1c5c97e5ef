"""Which columns are features, which are carried along, and which are left out."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lowdim.errors import InputError
from lowdim.formats.census import PACKED, VECTORS, Census, Kind
from lowdim.formats.options import Options, Selection
from lowdim.formats.table import Labels, Table, listing
from lowdim.rows.names import OUTPUT_PREFIX
from lowdim.rows.points import Array, dense
from lowdim.runtime.memory import require_memory

_POSITIONS = re.compile(r"(-?\d+)|(-?\d*):(-?\d*)")
_FEW = 8  # features; fewer are more likely counts and scores than the points


class Roles(NamedTuple):
    features: Array
    labels: list[int]
    left_out: list[int]
    is_guess: bool  # nobody named the features
    has_vectors: bool
    loose: list[int]  # the columns of numbers that are carried because of those


def items_of(selection: Selection) -> Sequence[str | int]:
    return [selection] if isinstance(selection, str | int) else selection or []


def _resolve(selection: Selection, names: Sequence[str] | None, width: int) -> Array:
    """Return positions from 0. Integers are those; text is a name, or counts from 1."""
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

    found = np.concatenate([np.zeros(0, int), *map(find, items_of(selection))])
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


def assign(names: Sequence[str] | None, kinds: Array, options: Options) -> Roles:
    """A column of vectors beats any loose numbers, which are then carried."""
    width = len(kinds)
    ids, drop = (_resolve(each, names, width) for each in (options.ids, options.drop))
    free = np.ones(width, bool)
    free[ids] = free[drop] = False
    chosen = _known_features(names, options) if options.features is None else options.features
    if chosen is None:
        wanted = Kind.VECTOR if (kinds[free] == Kind.VECTOR).any() else Kind.NUMBER
        features = np.flatnonzero(free & (kinds == wanted))
    else:
        features = _resolve(chosen, names, width)
        features = features[free[features]]
    has_vectors = bool((kinds[features] == Kind.VECTOR).any())
    if has_vectors and len(features) > 1:
        listed = listing(title(names, at) for at in features.tolist())
        raise InputError(
            f"a column of vectors must be the only feature; choose among {listed} with --features"
        )
    free[features] = False
    carries_numbers = has_vectors or (options.features is None and _is_output(names, options))
    is_carried = (kinds == Kind.LABEL) | ((kinds == Kind.NUMBER) & carries_numbers)
    labels = [*ids.tolist(), *np.flatnonzero(free & is_carried).tolist()]
    left_out = sorted({*drop.tolist(), *np.flatnonzero(free).tolist()} - {*labels})
    loose = np.flatnonzero(free & (kinds == Kind.NUMBER) & has_vectors).tolist()
    return Roles(features, labels, left_out, chosen is None, has_vectors, loose)


def spans(columns: Sequence[int], names: Sequence[str] | None) -> str:
    """Return these columns as an option takes them, such as 2:5,8."""
    runs = np.split(np.add(columns, 1), np.flatnonzero(np.diff(columns) != 1) + 1)
    # A name wins over a number, but is never a range.
    return ",".join(
        str(run[0]) if len(run) == 1 and str(run[0]) not in (names or ()) else f"{run[0]}:{run[-1]}"
        for run in runs
    )


def require_no_doubt(
    names: Sequence[str] | None, roles: Roles, census: Census, options: Options
) -> None:
    features = roles.features
    packed = [at for at in roles.labels if census.counts[[VECTORS, PACKED], at].any()]
    if packed and roles.is_guess and not roles.has_vectors and len(features) < _FEW:
        other = f", or pass --features {spans(features.tolist(), names)}" if len(features) else ""
        raise InputError(
            f"{title(names, packed[0])} may hold the vectors, but not as a list of numbers in "
            f"every row; save them so{other}"
        )
    if not len(features):
        raise InputError("it has no columns of numbers to use; check --delimiter and --features")
    if not roles.is_guess or roles.has_vectors or len(features) == options.expected_width:
        return
    suspects, cause = (
        census.swamping(features),
        "would swamp all other columns, as ids and times do",
    )
    if features[0] == 0 and census.numbers_the_rows():
        suspects, cause = [0], "counts up by one, so it may number the rows"
    if suspects:
        listed = " and ".join(title(names, at) for at in suspects)
        raise InputError(
            f"{listed} {cause}; pass --id {spans(suspects, names)} to carry it, or "
            f"--features {spans(features.tolist(), names)} if it is a feature"
        )


def title(names: Sequence[str] | None, at: int) -> str:
    return names[at] if names and names[at] else f"column {at + 1}"


def describe(names: Sequence[str] | None, roles: Roles, width: int) -> dict[str, Any]:
    """Return the fields of a `Table` of this `width` that follow from its columns' roles."""
    if roles.is_guess and len(roles.loose) > width:  # as with a place or a box beside the features
        vectors, loose = spans(roles.features.tolist(), names), spans(roles.loose, names)
        raise InputError(
            f"it has {len(roles.loose):,} columns of numbers beside vectors of only {width:,}; "
            f"pass --features {loose} for the numbers, or --features {vectors} for the vectors"
        )
    fields: dict[str, Any] = {"left_out": tuple(title(names, at) for at in roles.left_out)}
    if roles.has_vectors:
        return fields | {"list_name": title(names, roles.features[0])}
    return fields | {"headings": names and [names[at] for at in roles.features]}


def label_names(names: Sequence[str] | None, roles: Roles) -> tuple[str, ...]:
    titles = [
        "id" if at == 0 and names and not names[0] else title(names, at) for at in roles.labels
    ]
    return tuple(distinct(titles))


def distinct(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Return the names, with underscores added to any that repeat or are `taken`."""
    seen, result = set(taken), []
    for name in names:
        while name in seen:
            name += "_"
        seen.add(name)
        result.append(name)
    return result


def selected(table: Table, options: Options) -> Table:
    """Apply the choice of columns to a format whose columns are all numbers."""
    if not options.selects:
        return table
    (n, d), names = table.shape, table.headings
    require_memory(64 * d, f"choosing among {d:,} columns", "choose them before saving")
    roles, carried = assign(names, np.zeros(d, np.int8), options), table.carried
    if roles.labels:
        values = np.concatenate([dense(block[:, roles.labels]) for block in table.blocks()])
        columns = dict(
            zip(
                label_names(names, roles),
                values.astype(values.dtype.newbyteorder("=")).T,
                strict=True,
            )
        )
        carried = Labels.of(columns | (carried.columns() if carried else {}))
    fields = describe(names, roles, d) | {"shape": (n, len(roles.features)), "carried": carried}
    return table.changed(lambda rows: rows[:, roles.features], **fields)
