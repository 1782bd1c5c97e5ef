"""One small table, which the tests of files save in many ways."""

import json
from pathlib import Path

import numpy as np

X = np.random.default_rng(0).integers(-400, 400, (150, 24)) / 8
X[np.random.default_rng(1).random(X.shape) < 0.4] = 0
IDS, GENES = [f"w{at}" for at in range(150)], [f"g{at}" for at in range(24)]


def lines_of(rows):
    rows = list(rows)
    return lambda path: Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
