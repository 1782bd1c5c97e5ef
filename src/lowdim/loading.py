"""Opening whatever lowdim saved."""

from typing import Any

import lowdim
from lowdim.runtime import archives
from lowdim.runtime.files import PathLike

_CLASSES = {
    archives.MAP: "Projection",
    archives.INDEX: "NeighborIndex",
    archives.SKETCH: "Sketch",
    archives.CODES: "Codes",
    archives.ENCODER: "Encoder",
}


def load(path: PathLike) -> Any:
    """Read a map, codes, an encoder, an index or a sketch. Nothing in the file is executed."""
    with archives.loading(path, *_CLASSES) as description:
        return getattr(lowdim, _CLASSES[description["format"]])._restore(description)
