"""What the estimator, Dask and the sketch cost above the direct call."""

import contextlib
import functools

import dask.array as da
import distributed
import numpy as np

import lowdim
from benchmarks import datasets
from benchmarks.harness import header, race, report, require_close, uncached
from lowdim.sklearn import RandomProjection


def estimator(name, k):
    X, model = datasets.load(name), RandomProjection(k, random_state=0)
    ours = uncached(lambda: model.fit_transform(X))
    direct = uncached(lambda: lowdim.Projection(X.shape[1], k).apply(X))
    require_close(ours(), direct())
    report(f"`fit_transform`, `{name}` to {k:,}", "`apply`", *race(ours, direct, rounds=9), 1 / 1.1)


def threaded(X, family, chunks, target):
    p = lowdim.Projection(X.shape[1], 512, family)
    lazy = da.from_array(X, chunks, name=False).persist()
    require_close(p.apply(lazy).compute(), p.apply(X))
    contenders = (
        lambda: p.apply(lazy).compute(),
        lambda: p.apply(lazy).persist(),
        lambda: p.apply(X),
    )
    joined, kept, direct = race(*contenders, patience=12)
    work = (
        f"Dask threads, 2 GB in {lazy.numblocks[0]} x {lazy.numblocks[1]} blocks, {family} to 512"
    )
    report(f"{work}, `compute`", "`apply`", joined, direct, target)
    report(f"{work}, `persist`", "`apply`", kept, direct, target)


def workers():
    lazy = da.random.default_rng(0).random((62_500, 8000), np.float32, chunks=(3907, -1))
    p, contenders = lowdim.Projection(8000, 2048), []
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with contextlib.ExitStack() as stack:
        for count in (2, 1):
            cluster = stack.enter_context(distributed.LocalCluster(n_workers=count, **options))
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            held = client.persist(lazy)
            first, images = client.gather(client.compute([held[:9], p.apply(held)[:9]]))
            require_close(images, p.apply(first))
            contenders.append(functools.partial(p.apply(held).sum().compute, scheduler=client))
        times = race(*contenders, patience=30)
    report("two single-threaded workers, 2 GB to 2,048", "one", *times, 1.7)


def sketch(family):
    X, count, rng = datasets.load("fortunes"), 100_000, np.random.default_rng(0)
    indices, values = rng.integers(2**63, size=count), rng.standard_normal(count)
    stream, p = (lowdim.Projection(d, 1024, family) for d in (2**63, X.shape[1]))
    ours, direct = race(lambda: lowdim.Sketch(stream).update(indices, values), lambda: p.apply(X))
    work = f"`Sketch.update`, 100,000 to 1,024, {family}"
    report(work, "as many non-zeros of `fortunes`", ours, direct * count / X.nnz, 0.5)


def run():
    header()
    estimator("patches", 2048)
    estimator("fortunes", 1024)
    for family in ("rademacher", "sparse", "gaussian"):
        sketch(family)
    X = np.random.default_rng(0).random((125_000, 4000), np.float32)
    threaded(X, "rademacher", ("auto", -1), 1 / 1.25)
    threaded(X, "rademacher", (15_625, 2000), 1 / 1.25)
    threaded(X, "gaussian", ("auto", -1), 1 / 1.25)
    del X
    workers()
