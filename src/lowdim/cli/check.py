"""`lowdim check`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import lowdim
from lowdim.cli import options, terminal


def check(
    original: Annotated[Path, Argument(help="The points before (X).")],
    reduced: Annotated[Path, Argument(help="The points after (Y), from any tool.")],
    eps: Annotated[float | None, Option(help="The allowed change; without it, measure.")] = None,
    pairs: Annotated[str, Option(help="auto, all, or the size of a random sample.")] = "auto",
    as_json: options.Json = False,
) -> None:
    """Measure how well one file keeps the distances of another."""
    from lowdim.formats import arrays

    before, after = arrays.read(original), arrays.read(reduced)
    with terminal.progress_bar() as bar:
        count = int(pairs) if pairs.isdecimal() else pairs
        certificate = lowdim.certify(before, after, eps, pairs=count, progress=bar)
    terminal.show(str(certificate), as_json, certificate)
    if certificate.ok is False:
        raise Exit(1)
