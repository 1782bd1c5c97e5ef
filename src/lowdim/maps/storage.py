"""A map's description. docs/maps.md defines the format."""

import dataclasses
from typing import Any

import numpy as np

from lowdim.errors import InputError
from lowdim.maps.fitted import Fit, Fitted
from lowdim.maps.spec import Spec
from lowdim.runtime import archives, scalars
from lowdim.runtime.archives import MAP, Description

VERSION = 3  # a map is written in the least version that has all its fields
_FIELDS = [field.name for field in dataclasses.fields(Spec) if field.repr]
_FIT_FIELDS = ["eps", "basis"]


def describe(spec: Spec) -> Description:
    description = {"format": MAP, "version": 1} | {name: getattr(spec, name) for name in _FIELDS}
    if spec.columns is not None:
        description |= {"version": 2, "columns": list(spec.columns)}
    if spec.first_index is not None:
        description |= {"version": 3, "first_index": spec.first_index}
    if spec.fit is not None:
        description |= {name: getattr(spec.fit, name) for name in _FIT_FIELDS}
        if spec.fit.anchors is not None:
            description |= {"version": 3} | archives.describe_rows("anchors", spec.fit.anchors)
    return description


def arguments_of(description: Any) -> dict[str, Any]:
    """Return the arguments of `Projection` that a description holds."""
    version = archives.version_of(description, MAP, VERSION)
    fitted = description.get("family") == Fitted.name
    required = _FIELDS + (_FIT_FIELDS if fitted else []) + (["columns"] if version == 2 else [])
    optional = ["columns", "first_index", *archives.row_fields("anchors")] if version > 2 else []
    archives.require_fields(description, required, optional)
    if description["scale"] is None:
        raise InputError("it has no scale")
    fit = None
    if fitted:
        anchors = archives.restore_rows(
            description, "anchors", scalars.integer("d", description["d"])
        )
        fit = Fit(np.asarray(description["basis"]), description["eps"], anchors)
    arguments = {name: description[name] for name in _FIELDS}
    return (
        arguments
        | {"fit": fit}
        | {name: description.get(name) for name in ("columns", "first_index")}
    )
