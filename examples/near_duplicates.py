"""Find the near-duplicates among text files.

Usage: python examples/near_duplicates.py FILE...
"""

import sys

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

import lowdim

LEAST_SIMILARITY = 0.9


def main(paths):
    # Runs of three words, so that sharing a vocabulary is not enough.
    shingles = HashingVectorizer(
        input="filename", decode_error="replace", ngram_range=(3, 3), n_features=2**24, binary=True
    )
    index = lowdim.NeighborIndex(shingles.transform(paths), metric="cosine")
    distances, rows = index.query(n_neighbors=min(5, len(paths) - 1))
    print(index.last_search)

    close = distances <= 1 - LEAST_SIMILARITY
    links = np.ones(close.sum()), (np.nonzero(close)[0], rows[close])
    _, groups = sparse.csgraph.connected_components(sparse.coo_array(links, (len(paths),) * 2))
    sizes = np.bincount(groups)
    print(f"{sizes[sizes > 1].sum():,} of {len(paths):,} files have a near-duplicate.")
    for group in np.argsort(-sizes, kind="stable")[: min(5, np.sum(sizes > 1))]:
        print(f"{sizes[group]} alike:", *(paths[at] for at in np.flatnonzero(groups == group)[:3]))


if __name__ == "__main__":
    main(sys.argv[1:])
