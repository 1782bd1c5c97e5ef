"""No path lets rounding break eps, and none gives up float32 for ordinary rows."""

import contextlib
import io
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import dense, pair_ratios, worst_distortion
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import lowdim
from lowdim.cli.app import main
from lowdim.geometry.fingerprints import Fingerprints
from lowdim.maps.families import BOUNDS
from lowdim.reduction.rounding import error_share
from lowdim.rows.door import as_rows
from lowdim.runtime.threads import Workers
from lowdim.sklearn import RandomProjection

N, D = 150, 500


def _offset_cluster(random, X):
    X[: random.integers(2, N)] += 10 ** random.uniform(3, 7.5)


def _large_column(random, X):
    X[:, random.integers(D)] = 10 ** random.uniform(4, 10)


def _twins(random, X):
    first, second = random.choice(N, 2, replace=False)
    X[second], some = X[first], random.choice(D, random.choice([1, 3, D]), replace=False)
    X[second, some] += np.spacing(X[first, some]) * np.rint(2 ** random.uniform(0, 9, len(some)))


def _wide_ranges(random, X):
    _twins(random, X)
    X *= np.float32(2) ** random.integers(-140, 110)
    X[N // 2 :] *= np.float32(2) ** random.integers(-8, 8, (N - N // 2, 1)).astype(np.float32)


def _twins_among_copies(random, X):
    _twins(random, X)
    X[:] = np.vstack([X[: N // 2], X[random.integers(2, size=N - N // 2)]])[random.permutation(N)]
    _twins(random, X)


FAULTS = [_offset_cluster, _large_column, _twins, _wide_ranges, _twins_among_copies]


def _of_result(result):
    points = result.points
    return result.projection, points.compute() if hasattr(points, "compute") else points


def _by_transform(X, **options):
    model = RandomProjection(**options, n_samples=X.shape[0]).fit(np.eye(2, D, dtype=np.float32))
    return model.projection_, model.transform(X)


def _by_fit(X, **options):
    projection = RandomProjection(**options).fit(X).projection_
    return projection, projection.apply(X)


def _by_fit_transform(X, **options):
    model = RandomProjection(**options)
    return model.fit_transform(X), model.projection_


def _command(X, *arguments):
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        with open("in", "wb") as file:
            sparse.save_npz(file, X) if sparse.issparse(X) else np.save(file, X)
        for line in arguments:
            with contextlib.redirect_stdout(io.StringIO()), pytest.raises(SystemExit) as stop:
                line() if callable(line) else main(line.split())
            assert stop.value.code == 0
        return lowdim.load("map"), np.load(Path("out.npy"))


def _by_apply(X, eps, family, seed):
    def save():
        lowdim.plan(N, D, eps, family=family).projection(seed).save("map")
        raise SystemExit(0)

    return _command(X, save, "apply map in -o out.npy")


def _by_reduce_command(more):
    def run(X, eps, family, seed):
        options = f"--eps {eps} --family {family} --seed {seed} --save-map map {more}"
        return _command(X, f"reduce in -o out.npy {options}")

    return run


def _estimator(function):
    return lambda X, seed, **options: function(X, random_state=seed, **options)


PATHS = {
    "sampled": lambda X, **options: _of_result(lowdim.reduce(X, **options)),
    "unchecked": lambda X, **options: _of_result(lowdim.reduce(X, check=False, **options)),
    "dask": lambda X, **options: _of_result(
        lowdim.reduce(da.from_array(X, (60, 300), asarray=False), **options)
    ),
    "fit": _estimator(_by_fit),
    "fit_transform": lambda X, **options: _estimator(_by_fit_transform)(X, **options)[::-1],
    "transform": _estimator(_by_transform),
    "apply command": _by_apply,
    "streamed file": _by_reduce_command(""),
    "streamed file, unchecked": _by_reduce_command("--no-check"),
}


@contextlib.contextmanager
def as_if_large():
    """Stream every file, and sample so few pairs that only the guard can find anything."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lowdim.certification.sampling.ALL_PAIRS_WORK", 0)
        for name in ("_LEAST_SAMPLE", "_MOST_SAMPLE", "_MOST_READ"):
            patch.setattr(f"lowdim.certification.sampling.{name}", 1)
        patch.setattr("lowdim.rows.base.HELD_BYTES", 0)
        patch.setattr("lowdim.rows.base.BLOCK_BYTES", 1 << 16)
        yield


@pytest.mark.parametrize("path", PATHS)
@settings(max_examples=settings().max_examples // 2)
@given(
    fault=st.sampled_from(FAULTS),
    store=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    family=st.sampled_from(["rademacher", "orthogonal", "hadamard", "gaussian"]),
    eps=st.sampled_from([0.45, 0.7]),
    seed=st.integers(0, 2**32),
)
def test_no_pair_leaves_eps_that_exact_arithmetic_keeps(path, fault, store, family, eps, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((N, D), np.float32)
    fault(random, X)
    with as_if_large():
        projection, Y = PATHS[path](store(X), eps=eps, family=family, seed=seed)
    assert projection.k < D
    pairs, ratios, _ = pair_ratios(X, Y)
    outside = pairs[np.abs(ratios - 1) > eps]
    differences = dense(X[outside[:, 0]]) - dense(X[outside[:, 1]])
    exact = np.square(differences @ projection.matrix().T).sum(1) / np.square(differences).sum(1)
    assert (np.abs(exact - 1) > 0.9 * eps).all()


ORDINARY = {
    "normal": lambda random: random.standard_normal((3000, D)),
    "positive": lambda random: random.random((3000, D)),
    "mean of 100": lambda random: 100 + random.standard_normal((3000, D)),
    "counts": lambda random: random.poisson(0.02, (3000, D)),
    "one-hot": lambda random: np.eye(D)[random.integers(D, size=3000)],
    "zeros and copies": lambda random: np.tril(np.ones((3, D)), -1)[random.integers(3, size=3000)],
    "many sizes": lambda random: (
        random.random((3000, D)) * 10 ** random.uniform(-25, 25, (3000, 1))
    ),
    "close, but not too close": lambda random: (
        random.random((1500, D)).repeat(2, axis=0) + 1e-4 * random.standard_normal((3000, D))
    )[:40],
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_rows_stay_float32(path, kind, rng):
    X = ORDINARY[kind](rng).astype(np.float32)
    X = sparse.csr_array(X) if kind == "one-hot" else X
    with as_if_large(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("lowdim.rows.base.BLOCK_BYTES", 1 << 21)
        assert PATHS[path](X, eps=0.6, family="rademacher", seed=0)[1].dtype == np.float32


@pytest.fixture
def float64_twins(rng):
    X = rng.standard_normal((20, 2000))
    X[11] = X[4]
    X[11, 7] = np.nextafter(X[4, 7], np.inf)
    return X


def test_what_float64_cannot_separate_is_an_error_wherever_eps_is_stated(float64_twins, run):
    X, model = float64_twins, RandomProjection(eps=0.5)
    calls = [
        model.fit,
        model.fit(X[:9]).transform,
        lambda X: lowdim.reduce(X, eps=0.5, check=False),
    ]
    for call in calls:
        with pytest.raises(lowdim.DistortionError, match=r"rows 4 and 11.*float64 rounding"):
            call(X)
    np.save("in.npy", X)
    model.projection_.save("map")
    assert (run("apply map in.npy -o out.npy")[0], Path("out.npy").exists()) == (1, False)
    status, _, message = run("apply map in.npy -o out.npy --no-check")
    assert (status, "rows 4 and 11" in message) == (0, True)


def test_with_k_alone_it_is_only_said(float64_twins):
    assert "Not every distance is kept" in str(lowdim.reduce(float64_twins, k=99, check=False))
    with pytest.warns(lowdim.DistortionWarning, match="rows 4 and 11"):
        RandomProjection(99).fit_transform(float64_twins)


@pytest.mark.parametrize("family", ["gaussian", "orthogonal"])
@pytest.mark.parametrize(("n", "d", "eps"), [(5, 5000, 0.3), (41, 700, 0.5)])
def test_errors_that_cancel_only_by_the_rows_places_in_a_block(family, n, d, eps):
    for seed, value in enumerate(np.geomspace(300, 60_000, 25).round()):
        X = np.full((n, d), value, np.float32)
        X[:, -n:] += np.eye(n, dtype=np.float32)
        result = lowdim.reduce(X, eps=eps, family=family, seed=seed % 2, check=False)
        exact = np.eye(n) @ result.projection.matrix()[:, -n:].T
        moves = pair_ratios(X, result.points)[1] - pair_ratios(X, exact)[1]
        assert np.abs(moves).max() <= 0.1 * eps


def test_float64_serves_a_column_of_milliseconds(rng):
    X = rng.standard_normal((1500, D))
    X[:, 0] = 1.7e12
    assert worst_distortion(X, lowdim.reduce(X, eps=0.5, check=False).points) <= 0.5


def test_overflow_is_found_before_lazy_rows_are_computed(rng):
    X = np.sign(rng.standard_normal((9, D), np.float32)) * np.float32(3e38)
    result = lowdim.reduce(da.from_array(X), eps=0.5, check=False)
    assert worst_distortion(X, result.points.compute()) <= 0.5


@pytest.mark.parametrize("in_file", [False, True])
@given(
    share=st.sampled_from([1e-5, 1e-3, 0.02]),
    spread=st.sampled_from([1e-4, 0.01, 1]),
    store=st.sampled_from([np.asarray, sparse.csr_array]),
    power=st.sampled_from([-900, -20, 0, 900]),
    seed=st.integers(0, 2**32),
)
def test_the_close_pairs_are_those_of_brute_force(in_file, share, spread, store, power, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal(30) + spread * random.standard_normal((300, 30))
    X[::3] = X[1::3] * (1 + share * random.uniform(0, 3, (100, 1)) * random.normal(size=(100, 30)))
    lengths = np.linalg.norm(X, axis=1)
    shares = squareform(pdist(X)) / (lengths + lengths[:, None])
    rows = as_rows(store(np.ldexp(X, power)))
    with as_if_large(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("lowdim.rows.base.BLOCK_BYTES", 1 << 13)
        rows = as_rows(da.from_array(rows.held, asarray=False)) if in_file else rows
        close = Fingerprints(rows, X.dtype).read(rows, Workers()).close_pairs(share, 10**6)
    found = np.zeros(shares.shape, bool)
    found[tuple(close.rows.T)] = True
    if close.complete:
        assert (found | found.T)[(shares > 0) & (shares <= 0.8 * share)].all()
    else:
        assert spread < 20 * share
    assert not found[shares > 100 * share].any()


@pytest.mark.parametrize("family", BOUNDS)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("d", "k"), [(8, 4), (128, 16), (1000, 500), (16_000, 24), (200_000, 40)])
def test_the_assumed_error_has_room_to_spare(family, store, d, k, rng):
    X = rng.standard_normal((6, d), np.float32)
    X[1], X[2], X[3, 0], X[4, 0], X[4, 1:], X[5, :50] = abs(X[1]), 1.1, 1e6, 1.05e7, 0.49, 1e4
    p = lowdim.Projection(d, k, family)
    exact = dense(X) @ dense(p.matrix(np.float32 if family == "orthogonal" else np.float64)).T
    errors = np.linalg.norm(p.apply(store(X)) - exact, axis=1) / np.linalg.norm(dense(X), axis=1)
    assert errors.max() < 0.7 * error_share(d, store is not np.asarray, k, X.dtype)


@pytest.mark.parametrize("options", [{"family": "hadamard", "eps": 0.9, "k": 100}, {"k": 100}])
@pytest.mark.parametrize("kind", ["collapsed", "near, and collapsed", "near, and stretched"])
@pytest.mark.parametrize(("nearness", "least"), [(0.01, 10), (0.1, 10), (0.3, 9)])
def test_a_sample_refutes_an_unproven_map_as_often_as_release_eb19953(
    options, kind, nearness, least, monkeypatch
):
    """Of these ten pairs made to break the map, it found 10, 10, and 6 to 10 by their kind."""
    monkeypatch.setattr("lowdim.certification.sampling.ALL_PAIRS_WORK", 0)
    monkeypatch.setattr("lowdim.certification.sampling._MOST_SAMPLE", 1)
    found = 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        X = random.standard_normal((6000, 512), np.float32)
        plan = lowdim.plan(6000, 512, **options)
        directions = np.linalg.svd(plan.projection(seed).matrix())[2] * 32  # a usual distance
        stretched, lost = nearness * directions[0], directions[-1]
        gaps = {"collapsed": lost + stretched / 2.3, "near, and collapsed": nearness * lost}
        X[777] = X[5000] + gaps.get(kind, stretched)
        result = lowdim.reduce(X, seed=seed, **options)
        extremes = result.certificate.min_pair, result.certificate.max_pair
        found += result.draws > 1 or (777, 5000) in extremes
    assert found >= (10 if kind == "near, and collapsed" else least)
