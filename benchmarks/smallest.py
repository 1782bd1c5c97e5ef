"""The least certified k at eps 0.2, with an independent float64 check of all pairs."""

import time

import numpy as np

import lowdim
from benchmarks import datasets
from benchmarks.harness import duration, header, line, ratio_range


def cases():
    yield "`patches`", datasets.load("patches"), 40
    yield "`fashion`, first 10,000", datasets.load("fashion")[:10_000], 48
    yield "`fashion`", datasets.load("fashion"), 86
    yield "`leukemia`", datasets.load("leukemia"), 16
    yield "`fortunes`", datasets.load("fortunes"), 327
    # The search was not tuned on these.
    yield "`onehot`, first 2,000", datasets.load("onehot")[:2000], None
    noise = np.random.default_rng(0).standard_normal((2000, 3000), np.float32)
    yield "Gaussian noise, 2,000 x 3,000", noise, None


def run():
    header("data", "planned k", "smallest k", "target", "time", "ratios", "unseen pairs outside")
    for name, X, target in cases():
        start = time.perf_counter()
        result = lowdim.reduce(X, eps=0.2, smallest=True)
        seconds, k, unseen = time.perf_counter() - start, result.plan.k, result.held_back
        least, most = ratio_range(X, result.points)
        if not 0.8 <= least <= most <= 1.2:
            raise SystemExit(f"{name}: ratios from {least} to {most}")
        line(
            name,
            f"{lowdim.plan(*X.shape, eps=0.2).k:,}",
            k,
            "" if target is None else f"{target}{'' if k <= target else ', missed'}",
            duration(seconds),
            f"{least:.3f} to {most:.3f}",
            f"{unseen.violations / unseen.pairs:.2%}" if unseen else "",
        )
