"""Pickles of an index from release 0.2.0, which held its attributes and not its description.

They name private classes, of which only the plain attributes are read here. Those that still exist
must stay importable: `SparseBlock`, `SmallSpace`, `SplitEmbedding`, `ProvenEmbedding`,
`Tree` and `Search`. The others get a stand-in below, before a pickle comes to them.
"""

import sys
import types
from typing import Any

from lowdim.neighbors.embedding import SplitEmbedding
from lowdim.neighbors.storage import OPTIONS, Stored


class _Retired:
    def __init__(self, *_: object) -> None:  # an enum is pickled as a call
        pass


def _stand_in(module: str, *names: str) -> None:
    sys.modules[module] = types.ModuleType(module)
    vars(sys.modules[module]).update(dict.fromkeys(names, _Retired))


_stand_in("lowdim.neighbors.scaled", "Scaled")
_stand_in("lowdim.neighbors.products", "Precision")
_stand_in("lowdim.neighbors.search", "Searcher")
_stand_in("lowdim.neighbors.spaces", "DenseSpace", "SparseSpace")


def stored_in(state: dict[str, Any]) -> Stored:
    old = {} if state["_small"] is None else vars(state["_small"].embedding)
    embedding = None
    if "basis" in old:  # a proven index has none, and draws its map again
        width, seed = old["projection"].k, old["projection"].seed
        embedding = SplitEmbedding(old["centre"], old["basis"], width, seed, old["margin"])
    options = {name: state[name] for name in OPTIONS}
    return Stored(state["_data"].points, options, state["_columns"], state["_expected"], embedding)
