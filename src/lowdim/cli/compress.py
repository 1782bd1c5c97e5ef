"""`lowdim compress`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import lowdim
from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about
from lowdim.errors import InputError


def _encoder_in(path: Path) -> "lowdim.Encoder":
    from lowdim.runtime import archives

    is_encoder = archives.format_in(path) == archives.ENCODER
    return lowdim.Encoder.load(path) if is_encoder else lowdim.Codes.load(path).encoder


@options.reads_files
def compress(
    source: options.Input,
    output: Annotated[Path, Option("--output", "-o", help="The .lowdim file to write.")],
    layout: options.Layout,
    recall: Annotated[
        float | None, Option(help="The share of true neighbours to keep; 0.95 without --bytes.")
    ] = None,
    size: Annotated[int | None, Option("--bytes", help="The bytes for each point.")] = None,
    metric: Annotated[
        str | None, Option(help="euclidean (the default), cosine or inner_product.")
    ] = None,
    count: Annotated[
        int | None, Option("--neighbors", "-n", help="How many the recall is of; 10 by default.")
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="CODES", help="Use the encoder of earlier codes; fit nothing.")
    ] = None,
    seed: Annotated[int | None, Option(help="Decides every random choice; 0 by default.")] = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Store each point in a few bytes, with a measured recall."""
    given = {"recall": recall, "bytes_per_row": size, "metric": metric, "n_neighbors": count}
    wanted = {name: value for name, value in (given | {"seed": seed}).items() if value is not None}
    if like is not None and wanted:
        raise InputError("--like takes the size, the metric and the seed from the earlier codes")
    if output.suffix != ".lowdim":
        raise InputError(f"codes have a format of their own; end {output} in .lowdim")
    files = Files([source, like], [output], force)
    encoder = None if like is None else _encoder_in(like)
    known = (
        {}
        if encoder is None
        else {"expected_columns": encoder.columns, "expected_width": encoder.d}
    )
    with files.writing() as opened, terminal.progress_bar() as bar, contextlib.ExitStack() as stack:
        rows: Any
        if scheduler is None:
            table = files.read(source, layout, **known)
            if encoder is not None:
                table = table.matched(encoder.columns, encoder.d, str(like))
            rows = table
        else:
            from lowdim.formats.errors import library
            from lowdim.formats.options import checked_options

            library("distributed", "dask")
            from lowdim.formats import cluster

            stack.enter_context(cluster.connected(scheduler))
            job = cluster.open_job(source, checked_options(**layout, **known))
            table, rows = job.table, job.rows
        make: Any = lowdim.compress if encoder is None else encoder.encode
        ids = next(iter(table.carried.columns().values())) if table.carried else None
        codes = make(rows, ids=ids, progress=bar, **wanted)
        codes.save(opened[output])
    lines = [str(codes), str(table), files.wrote()]
    if table.carried and len(table.carried.names) > 1:
        lines.append(f"Codes keep one column of ids: {table.carried.names[0]}.")
    sizes = {"rows": len(codes), "bytes_per_row": codes.bytes_per_row, "nbytes": codes.nbytes}
    result = sizes | codes._about._asdict() | {"metric": codes.metric}
    terminal.show("\n".join(lines), as_json, result, input=about(table), output=str(output))
