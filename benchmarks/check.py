"""`certify` on all pairs at eps 0.2, beside scikit-learn's distances on both sides."""

import numpy as np
from sklearn.metrics import euclidean_distances

import lowdim
from benchmarks import datasets
from benchmarks.harness import header, peak_bytes, race, ratio_range, report, require_close

BLOCK = 5000  # rows; the peer takes more in blocks, and skips those below the diagonal


def peer(X, Y):
    least, most = np.inf, 0
    for top in range(0, X.shape[0], BLOCK):
        for left in range(top, X.shape[0], BLOCK):
            before, after = (
                euclidean_distances(
                    Z[top : top + BLOCK],
                    Z[left : left + BLOCK] if left > top else None,
                    squared=True,
                )
                for Z in (X, Y)
            )
            with np.errstate(all="ignore"):
                ratios = after / before
            least, most = min(least, np.nanmin(ratios)), max(most, np.nanmax(ratios))
    return least, most


def cases():
    yield "`patches`", datasets.load("patches"), 8
    random = np.random.default_rng(0)
    yield "noise, 3,000 x 30,000", random.standard_normal((3000, 30_000), np.float32), 8
    decaying = (
        random.standard_normal((8000, 5000), np.float32) / np.arange(1, 5001, dtype="f4") ** 0.5
    )
    yield "a decaying spectrum, 8,000 x 5,000", decaying, 8
    for name in ("leukemia", "fortunes", "minilm", "fashion"):
        yield f"`{name}`", datasets.load(name), None


def beside_peer(name, X, target):
    Y = lowdim.plan(*X.shape, eps=0.2).projection().apply(X)

    def ours():
        return lowdim.certify(X, Y, 0.2, pairs="all")

    found = ours()
    require_close(np.array([found.min_ratio, found.max_ratio]), np.array(ratio_range(X, Y)), 1e-9)
    report(
        f"{name} to {Y.shape[1]:,}",
        "`euclidean_distances`",
        *race(ours, lambda: peer(X, Y)),
        target,
    )
    return f"{name} {peak_bytes(ours) / 1e6:.0f} MB"


def run():
    header()
    sizes = [beside_peer(*case) for case in cases()]
    print(f"\nMemory above the input: {'; '.join(sizes)}.")
