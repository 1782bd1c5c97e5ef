"""A map as a small JSON document. docs/maps.md describes the format."""

import dataclasses
import json
from typing import Any

from lowdim.maps.spec import Spec
from lowdim.runtime.files import PathLike, replacing

FORMAT = "lowdim map"
VERSION = 1
LARGEST_FILE = 1 << 24
_FIELDS = [field.name for field in dataclasses.fields(Spec)]


def describe(spec: Spec) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION} | {name: getattr(spec, name) for name in _FIELDS}


def arguments_of(description: Any) -> dict[str, Any]:
    """Return the arguments of `Projection` that a description holds."""
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise ValueError("it does not describe a lowdim map")
    version = description.get("version")
    if version != VERSION:
        raise ValueError(
            f"it has format version {version!r} and this lowdim reads version {VERSION}; "
            "upgrade lowdim"
        )
    if odd := description.keys() ^ {"format", "version", *_FIELDS}:
        raise ValueError(f"it has missing or unknown fields: {', '.join(sorted(odd))}")
    if description["scale"] is None:
        raise ValueError("it has no scale")
    return {name: description[name] for name in _FIELDS}


def write(spec: Spec, path: PathLike) -> None:
    with replacing(path) as file:
        file.write(json.dumps(describe(spec), indent=2).encode() + b"\n")


def read(path: PathLike) -> Any:
    with open(path, "rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise ValueError("it is far larger than any map file")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON, or is cut short ({error})") from error
