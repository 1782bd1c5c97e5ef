"""What the check and the guard against rounding cost above plain arithmetic."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

import lowdim
from benchmarks import datasets
from benchmarks.harness import duration, header, line, peak_bytes, race, require_product
from lowdim.sklearn import RandomProjection


def many_rows():
    X = np.random.default_rng(0).standard_normal((1_000_000, 128), np.float32)
    result = lowdim.reduce(X, eps=0.5)
    require_product(result.projection, X, result.points)
    calls = {
        "`apply`": lambda: result.projection.apply(X),
        "`reduce`, eps 0.5": lambda: lowdim.reduce(X, eps=0.5),
        "the same with `check=False`": lambda: lowdim.reduce(X, eps=0.5, check=False),
        "the same k, given, which also seeks near pairs": lambda: lowdim.reduce(X, k=result.plan.k),
    }
    header("1,000,000 x 128", "time", "over `apply`", "memory above input and output")
    times = race(*calls.values())
    for (name, call), taken in zip(calls.items(), times, strict=True):
        extra = (peak_bytes(call) - result.points.nbytes) / 2**20
        line(name, duration(taken), f"{taken / times[0]:.1f}x", f"{extra:.0f} MiB")


def transform(name, X):
    model, keys = (
        RandomProjection(64, random_state=0).fit(X),
        np.random.default_rng(0).random(X.shape[0]),
    )
    values = X if isinstance(X, np.ndarray) else X.data

    def read_and_sort():
        np.isfinite(values).all(), np.argsort(keys)

    guarded, plain, read = race(
        lambda: model.transform(X), lambda: model.projection_.apply(X), read_and_sort, rounds=9
    )
    line(name, model.transform(X).dtype, *map(duration, (plain, guarded - plain, read)))


def forecast():
    X = datasets.load("minilm")
    result = lowdim.reduce(X[:10_000], eps=0.2, smallest=True)
    held, matrix = result.held_back, result.projection.matrix()
    old, new = X[:3000].astype(float), X[-3000:].astype(float)
    among = pdist(new @ matrix.T, "sqeuclidean") / pdist(new, "sqeuclidean")
    across = cdist(new @ matrix.T, old @ matrix.T, "sqeuclidean") / cdist(new, old, "sqeuclidean")
    header("pairs outside eps 0.2, fitted to 10,000 rows of `minilm`", "forecast", "3,000 new rows")
    for name, share, ratios in (
        ("two new rows", held.violations / held.pairs, among),
        ("a new and a fitted row", held.fitted_violations / held.fitted_pairs, across),
    ):
        line(name, f"{share:.2%}", f"{(np.abs(ratios - 1) > 0.2).mean():.2%}")


def run():
    many_rows()
    print()
    header("`transform` to 64", "output", "`apply`", "the guard", "`isfinite` and `argsort`")
    transform("1,000,000 x 128", np.random.default_rng(0).random((1_000_000, 128), np.float32))
    for name in ("fashion", "patches", "minilm", "leukemia", "fortunes", "onehot"):
        transform(f"`{name}`", datasets.load(name))
    print()
    forecast()
