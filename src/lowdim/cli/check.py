"""`lowdim check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.outputs import check_outputs


def check(
    original: Annotated[Path, Argument(help="The points before (X).")],
    reduced: Annotated[Path, Argument(help="The points after (Y), from any tool.")],
    eps: Annotated[float | None, Option(help="The allowed change; without it, measure.")] = None,
    pairs: Annotated[str, Option(help="auto, all, or the size of a random sample.")] = "auto",
    report: options.Report = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Measure how well one file keeps the distances of another."""
    from lowdim.formats import arrays

    if report is not None:
        from lowdim.report import Report

        check_outputs([report], [original, reduced], force)
    before, after = arrays.read(original), arrays.read(reduced)
    with terminal.progress_bar() as bar:
        count = int(pairs) if pairs.isdecimal() else pairs
        certificate = lowdim.certify(before, after, eps, pairs=count, progress=bar)
    if report is not None:
        title = f"{reduced.name} beside {original.name}"
        Report(before, after, certificate=certificate, title=title).save(report)
    terminal.show(str(certificate), as_json, certificate)
    if certificate.ok is False:
        raise Exit(1)
