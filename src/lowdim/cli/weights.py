"""Points with a weight each, from a column of their file or from another."""

import dataclasses
from pathlib import Path

import numpy as np

from lowdim.cli.files import Files
from lowdim.cli.options import Layout
from lowdim.clustering.weights import checked_weights
from lowdim.errors import InputError
from lowdim.formats.table import Table, as_text
from lowdim.rows.points import Array, dense

_OF_ANY_TEXT = ("delimiter", "decimal", "encoding")


def _numbers(files: Files, path: Path, layout: Layout, option: str) -> tuple[Table, Array]:
    try:
        table = files.read(path, layout, expected_width=1)
        values = dense(table.whole())
    except InputError as error:  # its advice is on the points' columns
        cause = str(error).partition("; ")[0]
        raise InputError(f"{option} needs a number for every point: {cause}") from error
    if table.shape[1] != 1 and not table.is_vector:
        raise InputError(
            f"{option} needs one column of numbers, but {path} gives {table.shape[1]:,}; "
            "if it has decimal commas, pass --decimal , and --delimiter ';'"
        )
    return table, values.ravel()


def _require_same_ids(data: Table, weights: Table) -> None:
    if not (data.carried and weights.carried):
        return
    own, theirs = data.carried.columns(), weights.carried.columns()
    for name in own.keys() & theirs.keys():
        first, second = (as_text(each[name]).to_numpy() for each in (own, theirs))
        differing = np.flatnonzero(first != second)
        if differing.size:
            at = differing[0]
            raise InputError(
                f"point {at} has {name} {first[at]!r} in {data.name}, but {second[at]!r} in "
                f"{weights.name}; put the weights in the points' order"
            )


def read_weighted(
    files: Files, source: Path, layout: Layout, path: Path | None, column: str | None
) -> tuple[Table, Array | None]:
    """Return the points, and the weights in the file at `path` or in their `column`."""
    if path is not None and column is not None:
        raise InputError("give --weights or --weight-column, not both")
    if path is not None:
        option, shared = "--weights", {name: layout[name] for name in _OF_ANY_TEXT}
        table, weights = _numbers(files, path, shared, option)
    elif column is not None:
        if source == Path("-") or source.is_fifo():
            raise InputError(
                "--weight-column reads IN twice, so IN cannot be a pipe; save it first"
            )
        option, alone = "--weight-column", {"features": [column], "ids": None, "drop": None}
        table, weights = _numbers(files, source, layout | alone, option)
        layout = layout | {"drop": [*(layout["drop"] or ()), column]}
    else:
        return files.read(source, layout), None
    data = files.read(source, layout)
    if len(weights) != data.shape[0]:
        raise InputError(
            f"{table.name} has {len(weights):,} weights for {data.shape[0]:,} points; a blank line "
            "is skipped, and a header that is a number counts as a weight"
        )
    if path is not None:
        _require_same_ids(data, table)
    note = f"Weights: {column or table.name}."
    weights = checked_weights(weights, len(weights), f"the weights in {table.name}")
    return dataclasses.replace(data, notes=(*data.notes, note)), weights
