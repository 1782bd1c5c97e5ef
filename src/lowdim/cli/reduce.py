"""`lowdim reduce`."""

import importlib
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.outputs import check_outputs
from lowdim.runtime.files import replacing


def reduce(
    source: options.Input,
    output: options.Output,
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
    from lowdim.formats import arrays

    outputs = [path for path in (output, save_map, report) if path is not None]
    check_outputs(outputs, [source], force)
    arrays.check_output_name(output)
    if report is not None:
        importlib.import_module("lowdim.report")  # a missing extra is found before the work
    points, status = arrays.read(source), 0
    wanted: dict[str, Any] = {"eps": eps, "k": k, "delta": delta, "family": family, "seed": seed}
    wanted |= {"check": check, "smallest": smallest, "effort": effort}
    try:
        with terminal.progress_bar() as bar:
            result = lowdim.reduce(points, **wanted, progress=bar)
    except lowdim.Interrupted as stop:
        result, status = stop.result, 130
    with replacing(output) as file:
        arrays.write(file, output, result.points)
        if save_map is not None:
            result.projection.save(save_map)
    if report is not None:
        result.report(source.name).save(report)
    written = ", ".join(map(str, outputs))
    terminal.show(f"{result}\nWrote {written}.", as_json, result, output=str(output))
    raise Exit(status)
