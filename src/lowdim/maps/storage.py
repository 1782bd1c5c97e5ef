"""A map as a small JSON document, in a .npz beside its basis if it is fitted.

docs/maps.md describes the format.
"""

import dataclasses
import json
from typing import Any

import numpy as np

from lowdim.maps.fitted import Fit, Fitted
from lowdim.maps.spec import Spec
from lowdim.runtime.files import DAMAGE, PathLike, replacing

FORMAT = "lowdim map"
VERSION = 1
LARGEST_FILE = 1 << 24
_FIELDS = [field.name for field in dataclasses.fields(Spec) if field.name != "fit"]
_FIT_FIELDS = ["eps", "basis"]


def describe(spec: Spec) -> dict[str, Any]:
    fields = {name: getattr(spec, name) for name in _FIELDS}
    fit = {name: getattr(spec.fit, name) for name in _FIT_FIELDS} if spec.fit else {}
    return {"format": FORMAT, "version": VERSION} | fields | fit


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
    extra = _FIT_FIELDS if description.get("family") == Fitted.name else []
    if odd := description.keys() ^ {"format", "version", *_FIELDS, *extra}:
        raise ValueError(f"it has missing or unknown fields: {', '.join(sorted(odd))}")
    if description["scale"] is None:
        raise ValueError("it has no scale")
    fit = Fit(np.asarray(description["basis"]), description["eps"]) if extra else None
    return {name: description[name] for name in _FIELDS} | {"fit": fit}


def write(spec: Spec, path: PathLike) -> None:
    description = describe(spec)
    basis = description.pop("basis", None)
    text = json.dumps(description, indent=2).encode() + b"\n"
    with replacing(path) as file:
        if basis is None:
            file.write(text)
        else:
            np.savez(file, description=np.frombuffer(text, np.uint8), basis=basis)


def _parse(content: bytes) -> Any:
    if len(content) > LARGEST_FILE:
        raise ValueError("it is far larger than any map file")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON, or is cut short ({error})") from error


def read(path: PathLike) -> Any:
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            file.seek(0)
            return _parse(file.read(LARGEST_FILE + 1))
        file.seek(0)
        try:
            with np.load(file) as archive:
                text, basis = archive["description"].tobytes(), archive["basis"]
        except DAMAGE as error:
            raise ValueError(f"it is not a whole fitted map ({error})") from error
    return _parse(text) | {"basis": basis}
