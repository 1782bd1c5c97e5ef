"""`lowdim reduce`."""

import gc
import importlib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Exit, Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about
from lowdim.errors import InputError


class _Job(NamedTuple):
    source: Path
    output: Path
    save_map: Path | None
    layout: options.Layout
    wanted: dict[str, Any]  # the arguments of `lowdim.reduce`


class _Outcome(NamedTuple):
    table: Any
    result: "lowdim.Reduction"
    lines: list[str]  # on what was written
    status: int = 0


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
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Plan, project and check: the main job."""
    wanted: dict[str, Any] = {"eps": eps, "k": k, "delta": delta, "family": family}
    lowdim.plan(2, 2, **wanted)  # a bad option is found before the work
    wanted |= {"seed": seed, "check": check, "smallest": smallest, "effort": effort}
    job = _Job(source, output, save_map, layout, wanted)
    if scheduler is None:
        table, result, lines, status = _reduce_here(job, report, force)
    elif smallest or report is not None:
        raise InputError("--smallest and --report do not run on a cluster")
    else:
        table, result, lines, status = _reduce_on_cluster(job, scheduler, force)
    text = "\n".join([str(table), str(result), *lines])
    terminal.show(text, as_json, result, input=about(table), output=str(output))
    raise Exit(status)


def _reduce_here(job: _Job, report: Path | None, force: bool) -> _Outcome:
    from lowdim.formats import writing

    source, output, save_map, layout, wanted = job
    files = Files([source], [output, save_map, report], force)
    writing.kind_of(output)
    status = 0
    if report is not None:
        importlib.import_module("lowdim.report")  # a missing extra is found before the work
    with files.writing() as opened, terminal.progress_bar() as bar:
        table = files.read(source, layout)
        target = writing.Output(opened[output], output)
        try:
            result = lowdim.reduce(table, **wanted, progress=bar, _into=target.sink)
        except lowdim.Interrupted as stop:
            result, status = stop.result, 130
        notes = target.finish(result.points)
        if save_map is not None:
            result.projection.save(opened[save_map])
        if report is not None:
            result.report(source.name, table.ids).save(opened[report])
            gc.collect()  # the plots hold a map of the output, which Windows could not rename
    return _Outcome(table, result, [files.wrote(), *notes], status)


def _reduce_on_cluster(job: _Job, scheduler: str, force: bool) -> _Outcome:
    from lowdim.formats.errors import library
    from lowdim.formats.options import checked_options

    library("distributed", "dask")
    from lowdim.formats import cluster

    source, output, save_map, layout, wanted = job
    files = Files([source], [save_map], force, folder=output)
    cluster.require_replaceable(source, output)
    with (
        files.writing() as opened,
        cluster.replacing_folder(output) as folder,
        cluster.connected(scheduler),
    ):
        on_cluster = cluster.open_job(source, checked_options(**layout))
        result = lowdim.reduce(on_cluster.rows, **wanted)
        on_cluster.store(result.points, folder)
        if save_map is not None:
            result.projection.save(opened[save_map])
        files.check(output)  # another program may have made it since
    return _Outcome(on_cluster.table, result, [files.wrote()])
