"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Input = Annotated[Path, Argument(metavar="IN", help="Points as rows, in .npy or .npz.")]
Output = Annotated[Path, Option("--output", "-o", help="The .npy or .npz file to write.")]
Eps = Annotated[
    float | None, Option("--eps", help="Keep squared distances within 1 +- eps; 0.1 without -k.")
]
K = Annotated[int | None, Option("-k", help="The output's dimension; planned if left out.")]
Delta = Annotated[float, Option("--delta", help="The chance that a map fails any pair.")]
Family = Annotated[str, Option("--family", help="auto, or a family of maps by name.")]
Force = Annotated[bool, Option("--force", help="Replace existing output files.")]
Report = Annotated[Path | None, Option("--report", help="Also write an HTML report.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
