"""`lowdim apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.outputs import check_outputs
from lowdim.runtime.files import replacing


def apply(
    map_file: Annotated[Path, Argument(metavar="MAP", help="From `reduce --save-map`.")],
    source: options.Input,
    output: options.Output,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Project more points with a saved map."""
    from lowdim.formats import arrays

    check_outputs([output], [map_file, source], force)
    arrays.check_output_name(output)
    projection, points = lowdim.load(map_file), arrays.read(source)
    if points.shape[-1] != projection.d:
        raise ValueError(
            f"{source} has {points.shape[-1]:,} columns but the map takes {projection.d:,}"
        )
    with terminal.progress_bar() as bar:
        projected = projection.apply(points, progress=bar)
    with replacing(output) as file:
        arrays.write(file, output, projected)
    n = points.shape[0] if points.ndim == 2 else 1
    text = (
        f"{n:,} points from {projection.d:,} to {projection.k:,} dimensions. Not checked.\n"
        f"Wrote {output}."
    )
    terminal.show(text, as_json, {"n": n, "projection": projection, "output": str(output)})
