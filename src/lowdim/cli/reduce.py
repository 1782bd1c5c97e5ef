"""`lowdim reduce`."""

import importlib
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about

_Outcome = tuple[Any, "lowdim.Reduction", list[str], int]  # the input, the result, notes, status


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
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="Run on a Dask cluster, from a Parquet folder or Zarr store."
        ),
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Plan, project and check: the main job."""
    wanted: dict[str, Any] = {"eps": eps, "k": k, "delta": delta, "family": family}
    lowdim.plan(2, 2, **wanted)  # a bad option is found before the work
    wanted |= {"seed": seed, "check": check, "smallest": smallest, "effort": effort}
    if scheduler is None:
        files = Files([source], [output, save_map, report], force)
        outcome = _reduce_here(files, source, output, layout, wanted, save_map, report)
    elif smallest or report is not None:
        raise ValueError("--smallest and --report do not run on a cluster")
    else:
        files = Files([source], [save_map], force, folder=output)
        outcome = _reduce_on_cluster(files, source, output, layout, wanted, save_map, scheduler)
    table, result, notes, status = outcome
    text = "\n".join([str(table), str(result), files.wrote(), *notes])
    terminal.show(text, as_json, result, input=about(table), output=str(output))
    raise Exit(status)


def _reduce_here(
    files: Files,
    source: Path,
    output: Path,
    layout: options.Layout,
    wanted: dict[str, Any],
    save_map: Path | None,
    report: Path | None,
) -> _Outcome:
    from lowdim.formats import writing

    kind, status = writing.kind_of(output), 0
    if report is not None:
        importlib.import_module("lowdim.report")  # a missing extra is found before the work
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
    return table, result, notes, status


def _reduce_on_cluster(
    files: Files,
    source: Path,
    output: Path,
    layout: options.Layout,
    wanted: dict[str, Any],
    save_map: Path | None,
    scheduler: str,
) -> _Outcome:
    from lowdim.formats.errors import library
    from lowdim.formats.reading import checked_options

    library("distributed", "dask")
    from lowdim.formats import cluster

    rows = cluster.open_rows(source, output, checked_options(**layout))
    with (
        files.writing() as opened,
        cluster.replacing_folder(output) as folder,
        cluster.connected(scheduler),
    ):
        result = lowdim.reduce(rows, **wanted)
        rows.store(result.points, folder)
        if save_map is not None:
            result.projection.save(opened[save_map])
        files.check(output)  # another program may have made it since
    return rows.table, result, [], 0
