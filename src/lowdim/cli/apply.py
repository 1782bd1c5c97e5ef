"""`lowdim apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.outputs import check_outputs
from lowdim.runtime.files import replacing


def apply(
    map_file: Annotated[Path, Argument(metavar="MAP", help="From `reduce --save-map`.")],
    source: options.Input,
    output: options.Output,
    check: Annotated[bool, Option(help="Check a fitted map's output against its eps.")] = True,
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
    n, certificate = points.shape[0] if points.ndim == 2 else 1, None
    with terminal.progress_bar() as bar:
        projected = projection.apply(points, progress=bar)
        if check and projection.fit is not None and n > 1:
            certificate = lowdim.certify(points, projected, projection.fit.eps, progress=bar)
    holds = certificate is None or certificate.ok is not False
    if holds:
        with replacing(output) as file:
            arrays.write(file, output, projected)
    lines = [
        f"{n:,} points from {projection.d:,} to {projection.k:,} dimensions.",
        str(certificate or "Not checked."),
        f"Wrote {output}." if holds else "Nothing was written; --no-check writes it regardless.",
    ]
    fields = {"n": n, "projection": projection, "certificate": certificate}
    terminal.show("\n".join(lines), as_json, fields, output=str(output) if holds else None)
    raise Exit(0 if holds else 1)
