import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import dense, worst_distortion
from scipy import sparse
from scipy.spatial.distance import pdist

import lowdim
from lowdim.maps import cache, orthogonal
from lowdim.maps.families import BOUNDS


@pytest.mark.parametrize("family", ["auto", *BOUNDS])
def test_the_main_job(family, rng, capsys):
    X = rng.standard_normal((120, 3000), np.float32)
    result = lowdim.reduce(X, eps=0.4, family=family)
    assert (result.points.shape, result.points.dtype) == ((120, result.plan.k), np.float32)
    assert (result.certificate.ok, result.certificate.exact) == (True, True)
    assert result.certificate.distortion == pytest.approx(worst_distortion(X, result.points))
    np.testing.assert_array_equal(result.projection.apply(X), result.points)
    assert capsys.readouterr() == ("", "")


def test_one_hot_rows_in_a_million_columns(rng):
    columns = rng.choice(10**6, 200, replace=False)
    X = sparse.csr_array((np.ones(200), columns, np.arange(201)), shape=(200, 10**6))
    assert np.abs(pdist(lowdim.reduce(X, eps=0.5).points, "sqeuclidean") / 2 - 1).max() <= 0.5


def test_dense_rows_with_sparse_differences(rng):
    X = np.tile(rng.random(12_288, np.float32) * 255, (60, 1))
    X[:, :8] = rng.random((60, 8)) * 255
    assert worst_distortion(X, lowdim.reduce(X, eps=0.2).points) <= 0.2


def test_storage_does_not_change_the_map(rng):
    X = sparse.random_array((50, 4000), density=0.01, rng=rng)
    results = [lowdim.reduce(form, eps=0.3) for form in (X, X.toarray(), X.astype(np.float32))]
    assert len({result.projection for result in results}) == 1
    np.testing.assert_allclose(results[2].points, results[1].points, atol=1e-5)
    assert "sparse input" in str(results[0])


def test_a_failed_draw_is_replaced_and_its_seed_recorded(rng):
    X = rng.standard_normal((30, 2000))
    kept = [
        worst_distortion(X, lowdim.Projection(2000, 90, seed=s).apply(X)) <= 0.5 for s in range(30)
    ]
    start = next(s for s in range(29) if not kept[s] and kept[s + 1])
    result = lowdim.reduce(X, eps=0.5, k=90, seed=start, family="rademacher")
    assert (result.draws, result.projection.seed) == (2, start + 1)
    assert worst_distortion(X, result.points) <= 0.5
    assert not result.plan.proven


def test_a_hopeless_k_raises_with_eps_and_measures_without(rng):
    X = rng.standard_normal((50, 300))
    with pytest.raises(lowdim.DistortionError, match=r"rows \d+ and \d+.*larger k") as caught:
        lowdim.reduce(X, eps=0.1, k=5)
    assert pickle.loads(pickle.dumps(caught.value)).pair == caught.value.pair
    result = lowdim.reduce(X, k=5)
    assert (result.plan.eps, result.plan.proven, result.certificate.ok) == (None, False, None)
    assert result.certificate.distortion == pytest.approx(worst_distortion(X, result.points))


def _one_ulp_apart(X):
    X[1] = X[0]
    X[1, 7] = np.nextafter(X[1, 7], np.inf)
    return X


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "spoil",
    [lambda X: X / 20 + 1e6, _one_ulp_apart, lambda X: np.sign(X) * 3e38, lambda X: X / 3 * 1e-45],
    ids=["offset", "one ulp", "overflow", "underflow"],
)
def test_rounding_is_met_with_float64_and_the_map_records_it(store, spoil, rng, tmp_path):
    X = store(spoil(rng.standard_normal((40, 4000), np.float32)))
    result = lowdim.reduce(X, eps=0.2, family="rademacher")
    assert worst_distortion(X, result.points) <= 0.2
    assert result.points.dtype == np.float64
    assert "float64, because" in str(result)
    result.projection.save(tmp_path / "map")
    np.testing.assert_array_equal(lowdim.load(tmp_path / "map").apply(X), result.points)


def test_when_float64_fails_too_the_pair_is_named(rng):
    X = _one_ulp_apart(rng.standard_normal((20, 4000)))
    with pytest.raises(lowdim.DistortionError, match=r"rows 0 and 1.*float64 rounding"):
        lowdim.reduce(X, eps=0.2)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("options", "k"),
    [({"eps": 0.01}, 10), ({"k": 14}, 14), ({"k": 14, "family": "orthogonal"}, 14)],
)
def test_identity_where_k_is_not_below_d(store, options, k, rng, tmp_path):
    X = rng.standard_normal((30, 10), np.float32)
    result = lowdim.reduce(store(X), **options)
    assert sparse.issparse(result.points) == (store is not np.asarray)
    np.testing.assert_array_equal(dense(result.points), np.pad(X, [(0, 0), (0, k - 10)]))
    assert result.certificate.distortion < 1e-12
    assert "identity map" in str(result)
    result.projection.save(tmp_path / "map")
    assert lowdim.load(tmp_path / "map") == lowdim.Projection(10, k, "identity")


@pytest.mark.parametrize("family", ["auto", "gaussian"])
@pytest.mark.parametrize("n", [1, 37])
def test_one_point_or_only_equal_points(family, n, rng):
    X = np.tile(rng.standard_normal(5000, np.float32), (n, 1))
    result = lowdim.reduce(X, eps=0.3, family=family)
    assert result.certificate.ok
    assert result.points.dtype == np.float32


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_identity_is_certified_without_measuring_a_pair(store, rng, monkeypatch):
    monkeypatch.setattr("lowdim.certification.certify.Sides", None)
    X = rng.integers(-1, 2, (300_000, 6)) * rng.choice([-1.0, 1.0], 6)  # some zeros are -0.0
    X[::2] += 0.0
    found = lowdim.reduce(store(X), eps=0.01).certificate
    counts = np.unique(X + 0.0, axis=0, return_counts=True)[1]
    assert (found.ok, found.exact, found.distortion) == (True, True, 0)
    assert found.duplicates == (counts * (counts - 1) // 2).sum()


def test_a_map_too_large_to_cache_is_drawn_once_for_later_rows(rng, monkeypatch):
    draws, draw = [], orthogonal._draw
    monkeypatch.setattr(cache, "CAPACITY", 10)
    monkeypatch.setattr(orthogonal, "_draw", lambda *given: draws.append(1) or draw(*given))
    X = rng.standard_normal((9, 333))
    projection = lowdim.reduce(X, eps=0.5, family="orthogonal").projection
    projection.apply(X[0])
    assert len(draws) == 1
    owner = id(projection)
    del projection
    gc.collect()
    assert owner not in cache._owned


def test_without_the_check_nothing_is_called_certified(rng):
    result = lowdim.reduce(rng.random((9, 900)), eps=0.5, check=False)
    assert result.certificate is None
    assert "Not checked" in str(result)


def test_a_frame_comes_back_with_its_index(rng):
    frame = pd.DataFrame(rng.random((3, 900)), index=[7, 8, 9])
    assert list(lowdim.reduce(frame, eps=0.5).points.index) == [7, 8, 9]


def test_a_sampled_check_earns_its_confidence_over_all_its_tries(rng, monkeypatch):
    monkeypatch.setattr("lowdim.certification.sampling.ALL_PAIRS_WORK", 0)
    monkeypatch.setattr("lowdim.certification.sampling._MOST_SAMPLE", 1)
    found = lowdim.reduce(rng.standard_normal((300, 1000)), eps=0.5).certificate
    assert (found.exact, found.violations, found.confidence) == (False, 0, 0.95)
    missing_such_a_share = (1 - found.violating_share) ** found.pairs
    assert 16 * missing_such_a_share == pytest.approx(0.05)  # eight seeds, in two precisions
