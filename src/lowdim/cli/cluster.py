"""`lowdim cluster`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about


@options.reads_files
def cluster(
    source: options.Input,
    output: options.Output,
    layout: options.Layout,
    clusters: Annotated[int, Option("--clusters", "-c", help="How many clusters.")],
    centers: Annotated[Path | None, Option(help="Also write the centres, a row each.")] = None,
    metric: options.Metric = "euclidean",
    weights: Annotated[Path | None, Option(help="A file with a weight for each point.")] = None,
    weight_column: Annotated[
        str | None, Option(help="The column of IN that holds the points' weights.")
    ] = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Split the points into clusters by k-means."""
    from lowdim.cli.weights import read_weighted
    from lowdim.formats import writing
    from lowdim.formats.table import Table

    files = Files([source, weights], [output, centers], force)
    for path in files.outputs:
        writing.kind_of(path, holds_points=False)
    with files.writing() as opened, terminal.progress_bar() as bar:
        data, weighing = read_weighted(files, source, layout, weights, weight_column)
        found = lowdim.kmeans(
            data, clusters, metric=metric, sample_weight=weighing, seed=seed, progress=bar
        )
        arrays = {"labels": found.labels, "centers": found.centers}
        table = Table.of(
            data.name, found.labels[:, None], headings=("cluster",), carried=data.carried
        )
        writing.write_arrays(opened[output], output, arrays, lambda: table, ids=data.carried)
        if centers is not None:
            writing.write(
                opened[centers], centers, Table.of(data.name, found.centers, headings=data.headings)
            )
    text = f"{data}\n{found}\n{files.wrote()}"
    terminal.show(text, as_json, found, clusters=clusters, input=about(data), output=str(output))
