"""`lowdim neighbors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about

if TYPE_CHECKING:
    from lowdim.formats.table import Labels, Table


class _Indexed(NamedTuple):
    """What is searched: a table of points, or codes."""

    source: Any
    carried: "Labels | None"
    columns: tuple[str, ...] | None
    first_index: int | None = None


def _indexed(files: Files, path: Path, layout: options.Layout) -> _Indexed:
    from lowdim.formats.table import Labels
    from lowdim.runtime import archives

    if path.suffix != ".lowdim" and archives.format_in(path) != archives.CODES:
        table = files.read(path, layout)
        return _Indexed(table, table.carried, table.columns, table.first_index)
    codes = lowdim.Codes.load(path)
    carried = None if codes._ids is None else Labels.of({"id": codes._ids})
    return _Indexed(codes, carried, codes.encoder.columns)


def _as_table(queries: Any, data: Any, distances: Any, indices: Any, heading: str) -> "Table":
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
    return Table.of("the neighbours", rows, headings=(heading,), carried=Labels.of(columns))


@options.reads_files
def neighbors(
    source: options.Input,
    output: options.Output,
    layout: options.Layout,
    queries: Annotated[
        Path | None, Option(help="Points to search for; without it, those of IN themselves.")
    ] = None,
    count: Annotated[int, Option("--neighbors", "-n", help="How many for each query.")] = 10,
    metric: Annotated[
        str | None, Option(help="euclidean (the default) or cosine; codes have their own.")
    ] = None,
    recall: Annotated[
        float | None, Option(help="The least share of true neighbours to find; 0.99 by default.")
    ] = None,
    proven: Annotated[
        bool, Option("--proven", help="Be exact with probability 1 - delta instead.")
    ] = False,
    delta: options.Delta = 0.01,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Find each point's nearest neighbours. IN may also be codes, whose distances are estimates."""
    from lowdim.formats import writing

    files = Files([source, queries], [output], force)
    kind = writing.kind_of(output, holds_points=False)
    with files.writing() as opened, terminal.progress_bar() as bar:
        data, table = _indexed(files, source, layout), None
        is_codes, width = isinstance(data.source, lowdim.Codes), data.source.shape[1]
        if queries is not None:
            known: dict[str, Any] = {"expected_columns": data.columns, "expected_width": width}
            known["expected_first_index"] = data.first_index
            table = files.read(queries, layout, **known).matched(data.columns, width, str(source))
        given = {"recall": recall, "metric": metric} | (
            {} if is_codes else {"delta": delta, "seed": seed}
        )
        wanted: Any = {name: value for name, value in given.items() if value is not None}
        index = lowdim.NeighborIndex(data.source, proven=proven, **wanted)
        distances, indices = index.query(table, count, progress=bar)
        asked, heading = table or data, "product" if index.metric == "inner_product" else "distance"
        writing.write_arrays(
            opened[output],
            output,
            {"indices": indices, f"{heading}s": distances},
            lambda: _as_table(asked, data, distances, indices, heading),
            ids=data.carried,
            query_ids=asked.carried,
        )
    lines = [repr(data.source)[1:-1] + "." if is_codes else str(data.source)]
    if table is not None:
        lines.append(str(table))
    lines += [f"Found {count:,} neighbour{'s' * (count > 1)} for each of {len(indices):,} points."]
    lines += [str(index.last_search), files.wrote()]
    if kind == "npy":
        lines.append("A .npy file holds only the indices; the other formats add distances.")
    read = {"shape": data.source.shape} if is_codes else about(data.source)
    terminal.show("\n".join(lines), as_json, index.last_search, input=read, output=str(output))
