"""`lowdim reduce`."""

import importlib
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about


@options.reads_files
def reduce(
    source: options.Input,
    output: options.Output,
    layout: options.Layout,
    eps: options.Eps = None,
    k: options.K = None,
    delta: options.Delta = 0.01,
    family: options.Family = "auto",
    seed: Annotated[int, Option(help="The first seed to try.")] = 0,
    check: Annotated[bool, Option(help="Check the distances, and draw again on failure.")] = True,
    smallest: Annotated[
        bool, Option("--smallest", help="Fit a map to these points, for the least k.")
    ] = False,
    effort: Annotated[int, Option(help="How hard --smallest searches, 0 to 3.")] = 1,
    report: options.Report = None,
    save_map: Annotated[Path | None, Option(help="Also write the map, for `apply`.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Plan, project and check: the main job."""
    from lowdim.formats import writing

    files, kind, status = (
        Files([source], [output, save_map, report], force),
        writing.kind_of(output),
        0,
    )
    if report is not None:
        importlib.import_module("lowdim.report")  # a missing extra is found before the work
    wanted: dict[str, Any] = {"eps": eps, "k": k, "delta": delta, "family": family}
    lowdim.plan(2, 2, **wanted)  # and so is a bad option
    wanted |= {"seed": seed, "check": check, "smallest": smallest, "effort": effort}
    with files.writing() as opened, terminal.progress_bar() as bar:
        table = files.read(source, layout)
        table.destination = opened[output] if kind == "npy" else None
        try:
            result = lowdim.reduce(table, **wanted, progress=bar)
        except lowdim.Interrupted as stop:
            result, status = stop.result, 130
        notes = writing.write(opened[output], output, result.points)
        if save_map is not None:
            result.projection.save(opened[save_map])
        if report is not None:
            result.report(source.name, table.ids).save(opened[report])
    text = "\n".join([str(table), str(result), files.wrote(), *notes])
    terminal.show(text, as_json, result, input=about(table), output=str(output))
    raise Exit(status)
