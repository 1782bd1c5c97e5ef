"""`lowdim neighbors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about

if TYPE_CHECKING:
    from lowdim.formats.table import Table


def _as_table(queries: "Table", data: "Table", distances: Any, indices: Any) -> "Table":
    """A row for each query and neighbour."""
    import numpy as np

    from lowdim.formats.table import Labels, Table

    asking, ranks = np.divmod(np.arange(indices.size), indices.shape[1])
    columns = {"query": asking, "rank": ranks + 1, "neighbor": indices.ravel()}
    for name, table in (("query", queries), ("neighbor", data)):
        if table.carried:
            ids = next(iter(table.carried.columns().values()))
            columns[f"{name}_id"] = ids.take(columns[name])
    rows = distances.reshape(-1, 1)
    return Table.of("the neighbours", rows, headings=("distance",), carried=Labels.of(columns))


@options.reads_files
def neighbors(
    source: options.Input,
    output: options.Output,
    layout: options.Layout,
    queries: Annotated[
        Path | None, Option(help="Points to search for; without it, those of IN themselves.")
    ] = None,
    count: Annotated[int, Option("--neighbors", "-n", help="How many for each query.")] = 10,
    metric: options.Metric = "euclidean",
    recall: Annotated[float, Option(help="The least share of true neighbours to find.")] = 0.99,
    proven: Annotated[
        bool, Option("--proven", help="Be exact with probability 1 - delta instead.")
    ] = False,
    delta: options.Delta = 0.01,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Find each point's nearest neighbours, with their true distances."""
    from lowdim.formats import writing

    files, kind = (
        Files([source, queries], [output], force),
        writing.kind_of(output, holds_points=False),
    )
    with files.writing() as opened, terminal.progress_bar() as bar:
        asked = data = files.read(source, layout)
        if queries is not None:
            known: dict[str, Any] = {
                "expected_columns": data.columns,
                "expected_width": data.shape[1],
            }
            known["expected_first_index"] = data.first_index
            asked = files.read(queries, layout, **known).matched(
                data.columns, data.shape[1], data.name
            )
        index = lowdim.NeighborIndex(
            data, recall, metric=metric, proven=proven, delta=delta, seed=seed
        )
        distances, indices = index.query(None if queries is None else asked, count, progress=bar)
        arrays = {"indices": indices, "distances": distances}
        writing.write_arrays(
            opened[output],
            output,
            arrays,
            lambda: _as_table(asked, data, distances, indices),
            ids=data,
            query_ids=asked,
        )
    lines = [
        *map(str, dict.fromkeys([data, asked])),
        f"Found {count:,} neighbours for each of {len(indices):,} points.",
        str(index.last_search),
        files.wrote(),
        *["A .npy file holds only the indices; the other formats add distances."] * (kind == "npy"),
    ]
    terminal.show(
        "\n".join(lines), as_json, index.last_search, input=about(data), output=str(output)
    )
