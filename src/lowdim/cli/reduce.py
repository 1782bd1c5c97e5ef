"""`lowdim reduce`."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
    save_map: Annotated[Path | None, Option(help="Also write the map, for `apply`.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Plan, project and check: the main job."""
    from lowdim.formats import arrays

    outputs = [output] if save_map is None else [output, save_map]
    check_outputs(outputs, [source], force)
    arrays.check_output_name(output)
    points = arrays.read(source)
    with terminal.progress_bar() as bar:
        result = lowdim.reduce(
            points, eps=eps, k=k, delta=delta, family=family, seed=seed, check=check, progress=bar
        )
    with replacing(output) as file:
        arrays.write(file, output, result.points)
        if save_map is not None:
            result.projection.save(save_map)
    written = " and ".join(map(str, outputs))
    terminal.show(f"{result}\nWrote {written}.", as_json, result, output=str(output))
