"""A map as a small JSON document, in a .npz beside its basis if it is fitted.

docs/maps.md describes the format.
"""

import dataclasses
from typing import Any

import numpy as np

from lowdim.maps.fitted import Fit, Fitted
from lowdim.maps.spec import Spec
from lowdim.runtime import archives
from lowdim.runtime.files import Destination, PathLike

FORMAT = "lowdim map"
VERSION = 2  # adds `columns`; a map without them is still written as version 1
_FIELDS = [field.name for field in dataclasses.fields(Spec) if field.repr]
_FIT_FIELDS = ["eps", "basis"]


def describe(spec: Spec) -> dict[str, Any]:
    fields = {name: getattr(spec, name) for name in _FIELDS}
    fit = {name: getattr(spec.fit, name) for name in _FIT_FIELDS} if spec.fit else {}
    names = {} if spec.columns is None else {"version": 2, "columns": list(spec.columns)}
    return {"format": FORMAT, "version": 1} | fields | fit | names


def arguments_of(description: Any) -> dict[str, Any]:
    """Return the arguments of `Projection` that a description holds."""
    fields = _FIELDS + (
        ["columns"] if archives.version_of(description, FORMAT, VERSION) > 1 else []
    )
    fitted = description.get("family") == Fitted.name
    archives.require_fields(description, fields + (_FIT_FIELDS if fitted else []))
    if description["scale"] is None:
        raise ValueError("it has no scale")
    fit = Fit(np.asarray(description["basis"]), description["eps"]) if fitted else None
    return {name: description[name] for name in fields} | {"fit": fit}


def write(spec: Spec, path: Destination) -> None:
    description = describe(spec)
    archives.write(path, description, {"basis": description.pop("basis")} if spec.fit else {})


def read(path: PathLike) -> Any:
    description, arrays = archives.read(path, FORMAT)
    return description | arrays
