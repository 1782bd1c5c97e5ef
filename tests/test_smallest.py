import io
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_product, pair_ratios, worst_distortion
from scipy import sparse

import lowdim
from lowdim.fitting import originals, search
from lowdim.fitting.scan import Scanner
from lowdim.geometry.choose import geometry_of
from lowdim.runtime.threads import Workers
from lowdim.torch import RandomProjection

RANDOM = np.random.default_rng(0)
# Like real data: a few directions matter most, and none is negligible.
STRUCTURED = (RANDOM.standard_normal((300, 400)) / np.arange(1, 401) ** 0.7).astype(np.float32)
TEXT = sparse.random_array((150, 30_000), density=0.001, rng=RANDOM, dtype=np.float32).tocsr()


@pytest.fixture(scope="module", params=["dense", "sparse"])
def fitted(request):
    X = STRUCTURED if request.param == "dense" else TEXT
    return X, lowdim.reduce(X, eps=0.3, smallest=True)


def test_far_below_the_plan_certified_and_never_proven(fitted):
    X, result = fitted
    assert result.points.shape[1] == result.plan.k < lowdim.plan(*X.shape, eps=0.3).k / 5
    assert (result.certificate.ok, result.certificate.exact, result.plan.proven) == (
        True,
        True,
        False,
    )
    assert result.certificate.distortion == pytest.approx(worst_distortion(X, result.points))
    assert "Proven" not in str(result) + result.plan.explain()
    np.testing.assert_array_equal(result.projection.apply(X), result.points)


def test_it_is_a_linear_map_like_any_other(fitted):
    (X, result), p = fitted, fitted[1].projection
    assert_product(p.apply(X[:, :100], offset=0) + p.apply(X[:, 100:], offset=100), X, p.matrix())
    assert_product(p.adjoint(result.points[:5]), result.points[:5], p.matrix().T)


def test_it_saves_pickles_and_is_a_layer(fitted, tmp_path):
    (X, result), p, file = fitted, fitted[1].projection, io.BytesIO()
    p.save(tmp_path / "map")
    torch.save(RandomProjection(p).state_dict(), file)
    layer = RandomProjection(lowdim.Projection(p.d, p.k))
    layer.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for copy in (lowdim.load(tmp_path / "map"), pickle.loads(pickle.dumps(p)), layer.projection):
        assert copy == p
        np.testing.assert_array_equal(copy.apply(X), result.points)
    (tmp_path / "short").write_bytes((tmp_path / "map").read_bytes()[:-100])
    with pytest.raises(ValueError, match="not a whole file"):
        lowdim.load(tmp_path / "short")


def test_rows_held_back_foretell_new_rows(rng):
    X = (rng.standard_normal((5000, 100)) / np.arange(1, 101) ** 0.7).astype(np.float32)
    result = lowdim.reduce(X[:4000], eps=0.3, smallest=True)
    pairs, ratios, _ = pair_ratios(X, X @ result.projection.matrix().T)
    outside, new_rows = np.abs(ratios - 1) > 0.3, (pairs >= 4000).sum(axis=1)
    held = result.held_back
    assert (held.rows, held.pairs, held.fitted_pairs) == (200, 200 * 199 // 2, 200 * 3800)
    # A few unusual rows have most of the violations, so both counts are noisy.
    assert 1 / 3 < held.violations / held.pairs / outside[new_rows == 2].mean() < 3
    assert 1 / 3 < held.fitted_violations / held.fitted_pairs / outside[new_rows == 1].mean() < 3


@pytest.mark.parametrize("stored", [0, 1, 256])
def test_a_scan_counts_what_brute_force_does(stored, rng, monkeypatch):
    monkeypatch.setattr(originals, "STORED_TILES", stored)
    X = rng.standard_normal((1300, 64), np.float32)
    X[1299] = X[3]
    y = lowdim.Projection(64, 48).apply(X)
    pairs, ratios, _ = pair_ratios(X, y)
    errors, unseen = np.abs(ratios - 1), (pairs >= 1100).sum(axis=1)
    scanner = Scanner(geometry_of(X, Workers()), 64, rng, Workers())
    expected = [np.sum((errors > 0.6) & (unseen == count)) for count in (2, 1)]
    own, across, worst = scanner.count_outside(y, 0.6, 1100)
    assert [own, across] == pytest.approx(expected, abs=3)
    assert worst == pytest.approx(errors[unseen > 0].max(), 0.01)
    assert scanner.scan(y, 0.6).violations == pytest.approx(np.sum(errors > 0.6), abs=5)


def test_effort_trades_time_for_k_and_repeats(monkeypatch):
    def run(effort, threads=None):
        return lowdim.reduce(STRUCTURED, eps=0.3, smallest=True, effort=effort, threads=threads)

    lowest, usual = run(0), run(1)
    assert usual.plan.k < lowest.plan.k < lowdim.plan(300, 400, 0.3).k
    assert lowest.held_back is None
    assert run(1, threads=1).projection == usual.projection
    monkeypatch.setattr(originals, "STORED_TILES", 0)  # as if no distances fitted in memory
    assert run(1).plan.k <= usual.plan.k + 1


def test_at_a_given_k_it_lowers_the_distortion():
    random, start, best = (
        lowdim.reduce(STRUCTURED, k=40, **options)
        for options in ({}, {"smallest": True, "effort": 0}, {"smallest": True})
    )
    assert best.points.shape == (300, 40)
    assert worst_distortion(STRUCTURED, best.points) <= best.projection.fit.eps
    assert best.certificate.distortion < 0.3 * min(
        r.certificate.distortion for r in (random, start)
    )
    with pytest.raises(lowdim.DistortionError, match="larger k"):
        lowdim.reduce(STRUCTURED, k=3, eps=0.1, smallest=True)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "rank"), [(2, 1), (40, 39), (200, 7), (400, 350)])
def test_never_above_the_affine_rank(store, n, rank, rng):
    X = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, 2500)) + 5
    result = lowdim.reduce(store(X), eps=0.02, smallest=True, effort=0)
    assert result.plan.k <= rank
    assert worst_distortion(X, result.points) <= 0.02


def _with_near_duplicates(X):
    return np.vstack([X, X[:20], X[20:40] * np.float32(1 + 2e-7), X[40:60] + np.float32(1e-4)])


@pytest.mark.parametrize(
    "X",
    [
        _with_near_duplicates(STRUCTURED[:100]),
        STRUCTURED[:100] + np.float32(1e5),
        STRUCTURED[:100].astype(float) * 1e200,
        STRUCTURED[:100] * np.float32(1e-30),
        RANDOM.standard_normal((150, 400)),
        RANDOM.integers(0, 2, (100, 400)).astype(bool),
    ],
    ids=["near-duplicates", "offset", "huge", "tiny", "noise", "booleans"],
)
def test_awkward_data(X):
    result = lowdim.reduce(X, eps=0.3, smallest=True)
    size = float(np.abs(X).max())
    assert worst_distortion(X.astype(float) / size, result.points.astype(float) / size) <= 0.3
    assert result.plan.k < 60


@pytest.mark.parametrize("shape", [(1, 50), (30, 50), (30, 1)])
def test_one_point_or_only_equal_points(shape):
    assert lowdim.reduce(np.full(shape, 0.1), smallest=True).points.shape == (shape[0], 1)


def test_where_no_fit_helps_the_plan_stands(rng):
    result = lowdim.reduce(rng.standard_normal((200, 3)), eps=0.05, smallest=True)
    assert (result.projection.family, result.certificate.ok) == ("identity", True)
    assert "No fitted map" in str(result)


def test_ctrl_c_keeps_the_best_so_far():
    def interrupt(stage, _):
        if "best certified k" in stage:
            seen.append(stage)
            raise KeyboardInterrupt

    seen = []
    with pytest.raises(lowdim.Interrupted) as stop:
        lowdim.reduce(STRUCTURED, eps=0.3, smallest=True, progress=interrupt)
    assert pickle.loads(pickle.dumps(stop.value)).result.plan == stop.value.result.plan
    assert seen[0].endswith(f"k = {stop.value.result.plan.k}")
    assert worst_distortion(STRUCTURED, stop.value.result.points) <= 0.3


def test_too_much_work_is_refused_up_front(monkeypatch):
    with pytest.raises(ValueError, match="sample of at most"):
        lowdim.reduce(np.ones((300_000, 8), np.float32), smallest=True)
    assert search._MOST_WORK > 70_000**2 / 2 * (2 * 784 + 300)  # all of Fashion-MNIST
    with pytest.raises(ValueError, match="needs the check"):
        lowdim.reduce(STRUCTURED, smallest=True, check=False)


@settings(max_examples=40)
@given(
    n=st.integers(1, 45),
    d=st.sampled_from([1, 2, 3, 9, 60, 3000]),
    density=st.sampled_from([0.02, 1]),
    store=st.sampled_from([np.asarray, sparse.csr_array]),
    wanted=st.sampled_from([{"eps": 0.05}, {"eps": 0.6}, {"k": 1}, {"k": 2}, {"k": 8}, {"k": 50}]),
    effort=st.integers(0, 1),
    seed=st.integers(0, 2**32),
)
def test_any_small_input_is_delivered_as_certified(n, d, density, store, wanted, effort, seed):
    random = np.random.default_rng(seed)
    X = random.integers(-3, 4, (n, d)).astype(np.float32) * (random.random((n, d)) < density)
    result = lowdim.reduce(store(X), smallest=True, effort=effort, seed=seed, **wanted)
    distortion = np.abs(pair_ratios(X, result.points)[1] - 1).max(initial=0)
    assert result.certificate.distortion == pytest.approx(distortion, abs=1e-9)
    if "k" in wanted:
        assert result.points.shape == (n, wanted["k"])
    else:
        assert distortion <= wanted["eps"]
        assert result.points.shape[1] <= max(1, np.linalg.matrix_rank((X - X[0]).astype(float)))
