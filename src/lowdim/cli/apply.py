"""`lowdim apply`."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about


class _NotKeptError(Exception):
    """Abandons the output."""


@options.reads_files
def apply(
    map_file: Annotated[Path, Argument(metavar="MAP", help="From `reduce --save-map`.")],
    source: options.Input,
    output: options.Output,
    layout: options.Layout,
    check: Annotated[bool, Option(help="Check a fitted map's output against its eps.")] = True,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Project more points with a saved map. Named columns are matched by name."""
    from lowdim.formats import writing

    files, kind = Files([map_file, source], [output], force), writing.kind_of(output)
    projection, certificate, notes = lowdim.load(map_file), None, None
    with (
        contextlib.suppress(_NotKeptError),
        files.writing() as opened,
        terminal.progress_bar() as bar,
    ):
        known = {"expected_columns": projection.columns, "expected_width": projection.d}
        table = files.read(source, layout, **known).matched(
            projection.columns, projection.d, "the map"
        )
        table.destination = opened[output] if kind == "npy" else None
        projected, n = projection.apply(table, progress=bar), table.shape[0]
        if check and projection.fit is not None and n > 1:
            certificate = lowdim.certify(table, projected, projection.fit.eps, progress=bar)
            if certificate.ok is False:
                raise _NotKeptError
        notes = writing.write(opened[output], output, projected)
    lines = [
        str(table),
        f"{n:,} points from {projection.d:,} to {projection.k:,} dimensions.",
        str(certificate or "Not checked."),
        "Nothing was written; --no-check writes it regardless." if notes is None else files.wrote(),
        *(notes or ()),
    ]
    fields = {"n": n, "projection": projection, "certificate": certificate, "input": about(table)}
    terminal.show("\n".join(lines), as_json, fields, output=None if notes is None else str(output))
    raise Exit(1 if notes is None else 0)
