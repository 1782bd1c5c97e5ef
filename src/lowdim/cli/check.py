"""`lowdim check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about


@options.reads_files
def check(
    original: Annotated[
        Path, Argument(help="The points before (X). The options on files describe this one.")
    ],
    reduced: Annotated[Path, Argument(help="The points after (Y), from any tool.")],
    layout: options.Layout,
    eps: Annotated[float | None, Option(help="The allowed change; without it, measure.")] = None,
    pairs: Annotated[str, Option(help="auto, all, or the size of a random sample.")] = "auto",
    report: options.Report = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Measure how well one file keeps the distances of another."""
    files = Files([original, reduced], [report], force)
    if report is not None:
        from lowdim.report import Report
    with files.writing() as opened, terminal.progress_bar() as bar:
        before, after = files.read(original, layout), files.read(reduced, {})
        count = int(pairs) if pairs.isdecimal() else pairs
        certificate = lowdim.certify(before, after, eps, pairs=count, progress=bar)
        if report is not None:
            title = f"{reduced.name} beside {original.name}"
            page = Report(before, after, certificate=certificate, title=title, ids=before.ids)
            page.save(opened[report])
    text = f"{certificate}\n{before}\n{after}"
    terminal.show(text, as_json, certificate, original=about(before), reduced=about(after))
    if certificate.ok is False:
        raise Exit(1)
