"""The files of a folder."""

import re
from pathlib import Path


def files_in(path: Path) -> list[Path]:
    """Return a folder's parts, part.2 before part.10, but no name that starts with . or _."""
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.is_file())
    parts = [
        file for file in found if not any(name[0] in "._" for name in file.relative_to(path).parts)
    ]
    return sorted(parts, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))
