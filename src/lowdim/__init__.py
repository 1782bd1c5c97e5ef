"""Shrink high-dimensional points, keep every pairwise distance, and check that it worked."""

import importlib
from typing import TYPE_CHECKING, Any

from lowdim.errors import DistortionError, DistortionWarning, DriftWarning

if TYPE_CHECKING:
    from lowdim.bounds.textbook import textbook_dim
    from lowdim.certification.certificate import Certificate, Quantiles
    from lowdim.certification.certify import certify
    from lowdim.clustering.kmeans import Clusters, kmeans
    from lowdim.compression.codes import Codes
    from lowdim.compression.compress import compress
    from lowdim.compression.encoder import Encoder
    from lowdim.formats.reading import read
    from lowdim.loading import load
    from lowdim.maps.projection import Projection
    from lowdim.neighbors.index import NeighborIndex
    from lowdim.planning.plan import Plan
    from lowdim.planning.solve import plan
    from lowdim.reduction.reduce import reduce
    from lowdim.reduction.result import Interrupted, Reduction
    from lowdim.streams.sketch import Sketch

__version__ = "0.3.0"
__all__ = [
    "Certificate",
    "Clusters",
    "Codes",
    "DistortionError",
    "DistortionWarning",
    "DriftWarning",
    "Encoder",
    "Interrupted",
    "NeighborIndex",
    "Plan",
    "Projection",
    "Quantiles",
    "Reduction",
    "Sketch",
    "certify",
    "compress",
    "kmeans",
    "load",
    "plan",
    "read",
    "reduce",
    "textbook_dim",
]

# Loaded on first use, so that `import lowdim` and `lowdim --help` are quick.
_MODULES = {
    "Certificate": "certification.certificate",
    "Clusters": "clustering.kmeans",
    "Codes": "compression.codes",
    "Encoder": "compression.encoder",
    "Interrupted": "reduction.result",
    "NeighborIndex": "neighbors.index",
    "Plan": "planning.plan",
    "Projection": "maps.projection",
    "Quantiles": "certification.certificate",
    "Reduction": "reduction.result",
    "Sketch": "streams.sketch",
    "certify": "certification.certify",
    "compress": "compression.compress",
    "kmeans": "clustering.kmeans",
    "load": "loading",
    "plan": "planning.solve",
    "read": "formats.reading",
    "reduce": "reduction.reduce",
    "textbook_dim": "bounds.textbook",
}


def __getattr__(name: str) -> Any:
    if name in ("report", "sklearn", "torch"):
        return importlib.import_module(f"lowdim.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'lowdim' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"lowdim.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
