"""`lowdim plan`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lowdim.cli import options, terminal
from lowdim.cli.files import Files, about
from lowdim.errors import InputError


@options.reads_files
def plan(
    layout: options.Layout,
    file: Annotated[Path | None, Argument(help="Points to take n and d from.")] = None,
    n: Annotated[int | None, Option("-n", help="The number of points.")] = None,
    d: Annotated[int | None, Option("-d", help="Their dimension.")] = None,
    eps: options.Eps = None,
    k: options.K = None,
    delta: options.Delta = 0.01,
    family: options.Family = "auto",
    queries: Annotated[int, Option(help="Also cover this many later queries.")] = 0,
    plain: Annotated[bool, Option("--plain", help="Read eps for plain distances.")] = False,
    biased: Annotated[bool, Option("--biased", help="Take the scale with the least k.")] = False,
    explain: Annotated[bool, Option("--explain", help="Walk through the proof.")] = False,
    as_json: options.Json = False,
) -> None:
    """Find the k that an eps needs, or the eps that a k buys."""
    from lowdim.planning import solve

    wanted: dict[str, Any] = {"eps": eps, "k": k, "delta": delta, "family": family}
    wanted |= {"queries": queries, "squared": not plain, "unbiased": not biased}
    if file is not None and n is None and d is None:
        table = Files([file], [], force=False).read(file, layout)
        result, lines = solve.plan_for(table, **wanted), [str(table)]
        extra: dict[str, Any] = {"input": about(table)}
    elif file is None and n is not None and d is not None:
        result, lines, extra = solve.plan(n, d, **wanted), [], {}
    else:
        raise InputError("give either a file, or both -n and -d")
    if explain:
        extra["explanation"] = result.explain()
    terminal.show(
        "\n".join([*lines, extra.get("explanation", str(result))]), as_json, result, **extra
    )
