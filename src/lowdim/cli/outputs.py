"""Finding, before the work starts, every reason why its result could not be kept."""

import os
from pathlib import Path


def _same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def check_outputs(outputs: list[Path], inputs: list[Path], force: bool) -> None:
    for position, path in enumerate(outputs):
        folder = path.resolve().parent
        if any(_same(path, source) for source in inputs):
            raise ValueError(f"{path} is also an input; choose another name for the output")
        if any(_same(path, other) for other in outputs[:position]):
            raise ValueError(f"{path} is named for two outputs; give each its own name")
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a regular file; give the name of a file to write")
        if path.exists() and not force:
            raise ValueError(f"{path} exists; add --force to replace it")
        if not folder.is_dir():
            raise ValueError(f"cannot write {path}: its folder does not exist")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise ValueError(f"cannot write {path}: its folder is not writable")
