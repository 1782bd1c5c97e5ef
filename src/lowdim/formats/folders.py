"""The files of a folder."""

import re
from collections.abc import Iterator
from pathlib import Path


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name[0] in "._":
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:  # a link may lead back up
            yield from _files(path, above | {path.resolve()})


def files_in(path: Path) -> list[Path]:
    """Return a folder's parts, part.2 before part.10, but no name that starts with . or _."""
    parts = _files(path, frozenset([path.resolve()])) if path.is_dir() else [path]
    return sorted(parts, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))
