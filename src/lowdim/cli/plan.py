"""`lowdim plan`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lowdim.cli import options, terminal


def plan(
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
    from lowdim.formats import arrays
    from lowdim.inputs.points import as_points
    from lowdim.planning import solve

    wanted: dict[str, Any] = {"eps": eps, "k": k, "delta": delta, "family": family}
    wanted |= {"queries": queries, "squared": not plain, "unbiased": not biased}
    if file is not None and n is None and d is None:
        result = solve.plan_for(as_points(arrays.read(file), str(file)), **wanted)
    elif file is None and n is not None and d is not None:
        result = solve.plan(n, d, **wanted)
    else:
        raise ValueError("give either a file, or both -n and -d")
    if explain:
        terminal.show(result.explain(), as_json, result, explanation=result.explain())
    else:
        terminal.show(str(result), as_json, result)
