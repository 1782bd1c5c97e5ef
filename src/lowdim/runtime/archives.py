"""What lowdim saves: a JSON description with a format and a version, and arrays beside it.

Without arrays the file is the JSON itself. With them it is a .npz, with no pickle in it.
"""

import contextlib
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowdim.runtime.files import DAMAGE, Destination, PathLike, replacing
from lowdim.runtime.memory import require_memory

LARGEST_DESCRIPTION = 1 << 27  # room for the names of several million columns
_LOADERS = {
    "lowdim map": "lowdim.load",
    "lowdim index": "lowdim.NeighborIndex.load",
    "lowdim sketch": "lowdim.Sketch.load",
}


def write(path: Destination, description: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps(description, indent=2).encode() + b"\n"
    with replacing(path) as file:
        if arrays:
            np.savez(file, description=np.frombuffer(text, np.uint8), **arrays)
        else:
            file.write(text)


def require_room(archive: zipfile.ZipFile, skipping: tuple[str, ...] = ()) -> None:
    """Refuse a .npz that would not fit once unpacked."""
    members = archive.infolist()
    size = sum(member.file_size for member in members if member.filename[:-4] not in skipping)
    require_memory(size, "unpacking it", "keep large arrays in .npy files")


def _parse(content: bytes) -> Any:
    if len(content) > LARGEST_DESCRIPTION:
        raise ValueError("it is far larger than any description")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON, or is cut short ({error})") from error


def _require_format(description: Any, expected: str) -> None:
    found = description.get("format") if isinstance(description, dict) else None
    if found != expected:
        if isinstance(found, str) and found in _LOADERS:
            raise ValueError(f"it holds a {found}; read it with {_LOADERS[found]}")
        raise ValueError(f"it does not describe a {expected}")


def read(
    path: PathLike, expected: str, skipping: tuple[str, ...] = ()
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the description of a file in the `expected` format, and its arrays."""
    with open(path, "rb") as file:
        if file.peek(2)[:2] != b"PK":
            description = _parse(file.read(LARGEST_DESCRIPTION + 1))
            _require_format(description, expected)
            return description, {}
        with _whole():
            archive = np.load(file)
            require_room(archive.zip, skipping)
            text = archive["description"].tobytes()
        description = _parse(text)
        _require_format(description, expected)
        with _whole():
            names = set(archive) - {"description", *skipping}
            return description, {name: archive[name] for name in names}


@contextlib.contextmanager
def _whole() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ValueError(f"it is not a whole file of lowdim's ({error})") from error


def version_of(description: Any, expected: str, newest: int) -> int:
    """Return the version of a description in the `expected` format, if this lowdim reads it."""
    _require_format(description, expected)
    version = description.get("version")
    if version not in range(1, newest + 1):
        raise ValueError(
            f"it has format version {version!r} and this lowdim reads up to version {newest}; "
            "upgrade lowdim"
        )
    return int(version)


def require_fields(description: dict[str, Any], fields: list[str]) -> None:
    if odd := description.keys() ^ {"format", "version", *fields}:
        raise ValueError(f"it has missing or unknown fields: {', '.join(sorted(odd))}")
