"""Shrink sentence embeddings, and search them.

Usage: python examples/search_embeddings.py SENTENCES.txt "a question"

The file has a sentence on each line. It needs `pip install sentence-transformers`.
"""

import sys
from pathlib import Path

import numpy as np

import lowdim

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def main(sentences, question, embed):
    # A repeated sentence comes out a rounding apart, and keeping that distance would take float64.
    sentences = list(dict.fromkeys(sentence.lower() for sentence in sentences))
    vectors, query = embed(sentences), embed([question])

    # To store less: every distance is kept within eps, but close ranks can swap.
    small = lowdim.reduce(vectors, eps=0.4)
    print(small)
    some = slice(None, None, len(vectors) // 500 + 1)
    index = lowdim.NeighborIndex(vectors, metric="cosine")
    truth = index.query(vectors[some])[1]
    rough = lowdim.NeighborIndex(small.points).query(small.points[some])[1]
    shared = np.mean([len({*a} & {*b}) / len(a) for a, b in zip(truth, rough, strict=True)])
    print(f"Searching the small vectors alone finds {shared:.0%} of the ten nearest.\n")

    # To search: the index shortlists in a small space of its own, and ranks on the originals.
    print(index.tune())
    distances, rows = index.query(query, n_neighbors=3)
    for distance, row in zip(distances[0], rows[0], strict=True):
        print(f"{1 - distance:.2f}  {sentences[row]}")


if __name__ == "__main__":
    from sentence_transformers import SentenceTransformer

    lines = Path(sys.argv[1]).read_text("utf-8-sig").splitlines()
    main([line for line in lines if line.strip()], sys.argv[2], SentenceTransformer(MODEL).encode)
