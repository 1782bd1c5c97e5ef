"""Made the files beside it, which pin version 1 of codes. They must never be made again."""

import pickle
from pathlib import Path

import numpy as np

import lowdim

folder, random = Path(__file__).parent, np.random.default_rng(0)
X, Q = np.split(
    random.standard_normal((124, 43), np.float32) / np.arange(1, 44, dtype="f4") + 1, [120]
)
X[5] = 0
answers = {"X": X, "Q": Q}
for metric, size in (("euclidean", 11), ("cosine", 23), ("inner_product", 36)):
    codes = lowdim.compress(
        X, bytes_per_row=size, metric=metric, ids=[f"row {at}" for at in range(120)]
    )
    codes.save(folder / f"{metric}.lowdim")
    (folder / f"{metric}.pickle").write_bytes(pickle.dumps(codes))
    answers[metric] = codes.decode()
np.savez(folder / "answers.npz", **answers)
