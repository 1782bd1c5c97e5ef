"""`lowdim apply`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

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
    check: Annotated[bool, Option(help="Write nothing if the distances do not hold.")] = True,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Project more points with a saved map. Named columns are matched by name."""
    from lowdim.formats import writing
    from lowdim.maps.new_rows import warn_of_new_rows
    from lowdim.reduction.guard import Promise
    from lowdim.reduction.precision import project_guarded
    from lowdim.rows.door import as_rows
    from lowdim.runtime.threads import Workers

    files, certificate, notes = Files([map_file, source], [output], force), None, None
    writing.kind_of(output)
    projection = lowdim.Projection.load(map_file)
    with (
        contextlib.suppress(_NotKeptError),
        files.writing() as opened,
        terminal.progress_bar() as bar,
    ):
        known: dict[str, Any] = {
            "expected_columns": projection.columns,
            "expected_width": projection.d,
        }
        known["expected_first_index"] = projection.first_index
        table = files.read(source, layout, **known).matched(
            projection.columns, projection.d, "the map"
        )
        rows, target = as_rows(table, exact=check), writing.Output(opened[output], output)
        promise, n = Promise.of_map(projection, is_binding=check), rows.shape[0]
        result = project_guarded(projection, rows, promise, Workers(progress=bar), target.sink)
        for failure in result.failures:
            terminal.say(f"Warning: {failure}")
        projected, new_rows = (
            table.wrap(result.images),
            warn_of_new_rows(projection, rows, result.images),
        )
        if check and projection.fit is not None and n > 1:
            certificate = lowdim.certify(table, projected, projection.fit.eps, progress=bar)
            if certificate.ok is False:
                raise _NotKeptError
        notes = target.finish(projected)
    checks = [str(each) for each in (certificate, new_rows) if each is not None]
    lines = [
        str(table),
        f"{n:,} points from {projection.d:,} to {projection.k:,} dimensions.",
        *(checks or ["Not checked."]),
        *result.notes,
        "Nothing was written; --no-check writes it regardless." if notes is None else files.wrote(),
        *(notes or ()),
    ]
    fields = {"n": n, "projection": result.projection, "certificate": certificate}
    fields |= {"new_rows": new_rows, "notes": result.notes + result.failures, "input": about(table)}
    terminal.show("\n".join(lines), as_json, fields, output=None if notes is None else str(output))
    raise Exit(1 if notes is None else 0)
