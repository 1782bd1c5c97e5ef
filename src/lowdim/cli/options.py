"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Input = Annotated[
    Path,
    Argument(
        metavar="IN",
        help="Points: NumPy, CSV, JSON, Parquet, Arrow, HDF5, AnnData, 10x, Zarr, word vectors and "
        "more; - for standard input.",
    ),
]
Output = Annotated[
    Path,
    Option(
        "--output", "-o", help="A .npy, .npz, .csv, .tsv, .parquet, .h5 or .h5ad file to write."
    ),
]
Eps = Annotated[
    float | None, Option("--eps", help="Keep squared distances within 1 +- eps; 0.1 without -k.")
]
K = Annotated[int | None, Option("-k", help="The output's dimension; planned if left out.")]
Delta = Annotated[float, Option("--delta", help="The chance that a map fails any pair.")]
Family = Annotated[str, Option("--family", help="auto, or a family of maps by name.")]
Seed = Annotated[int, Option("--seed", help="Decides every random choice.")]
Metric = Annotated[str, Option("--metric", help="euclidean or cosine.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on a Dask cluster, from a Parquet folder or Zarr store."),
]
Force = Annotated[bool, Option("--force", help="Replace existing output files.")]
Report = Annotated[Path | None, Option("--report", help="Also write an HTML report.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

Layout = dict[str, Any]
"""The arguments of `lowdim.read`, as given."""

_COLUMNS = "names, numbers from 1, or ranges such as 2:10, with commas between"
_LAYOUT: dict[str, tuple[Any, Any, str, str]] = {
    "ids": (
        list[str] | None,
        None,
        "--id",
        f"Columns to carry along, also of an AnnData obs: {_COLUMNS}.",
    ),
    "drop": (list[str] | None, None, "--drop", "Columns to leave out."),
    "features": (list[str] | None, None, "--features", "The only columns to use."),
    "transpose": (bool, False, "--transpose", "The file has a column for each point."),
    "dataset": (str | None, None, "--dataset", "The matrix to take from a container."),
    "delimiter": (str | None, None, "--delimiter", "Between cells: a character, tab or space."),
    "decimal": (str | None, None, "--decimal", "The decimal mark, . or ,"),
    "header": (bool | None, None, "--header/--no-header", "Whether the first row names columns."),
    "quotes": (bool | None, None, "--quotes/--no-quotes", "Whether quotes enclose cells."),
    "skip": (int, 0, "--skip", "Lines to skip at the start of a text file."),
    "encoding": (str, "utf-8", "--encoding", "Of a text file."),
    "first_index": (int | None, None, "--first-index", "Of svmlight features, 0 or 1."),
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that describe its input, which it receives as `layout`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(layout={name: given.pop(name) for name in _LAYOUT}, **given)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "layout"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[kind, Option(flag, help=text)],
        )
        for name, (kind, default, flag, text) in _LAYOUT.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in [*own, *added]}
    return run
