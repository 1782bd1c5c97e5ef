"""Pickles of an index from release 0.2.0, which held its attributes and not its description.

They name these private classes, which must stay importable: `Scaled`, `Searcher`, `DenseSpace`,
`SparseSpace`, `SparseBlock`, `SmallSpace`, `SplitEmbedding`, `ProvenEmbedding`, `Precision`, `Tree`
and `Search`. Only their plain attributes are read here, so an empty class of each name would do.
"""

from typing import Any

from lowdim.neighbors.embedding import SplitEmbedding
from lowdim.neighbors.storage import OPTIONS, Stored


def stored_in(state: dict[str, Any]) -> Stored:
    old = {} if state["_small"] is None else vars(state["_small"].embedding)
    embedding = None
    if "basis" in old:  # a proven index has none, and draws its map again
        width, seed = old["projection"].k, old["projection"].seed
        embedding = SplitEmbedding(old["centre"], old["basis"], width, seed, old["margin"])
    options = {name: state[name] for name in OPTIONS}
    return Stored(state["_data"].points, options, state["_columns"], state["_expected"], embedding)
