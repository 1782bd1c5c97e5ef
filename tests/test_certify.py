import dataclasses
import tracemalloc

import numpy as np
import pytest
from hard_rows import DATA, LADDERS, using
from hypothesis import given
from hypothesis import strategies as st
from oracles import pair_ratios
from scipy import sparse, stats

from lowdim import Projection, certify
from lowdim.geometry import triangle


def assert_as_direct(found, X, Y, eps):
    pairs, ratios, duplicates = pair_ratios(X, Y)
    violations = int(((ratios < 1 - eps) | (ratios > 1 + eps)).sum())
    assert (found.exact, found.pairs) == (True, len(ratios) + duplicates)
    assert (found.violations, found.duplicates, found.ok) == (
        violations,
        duplicates,
        not violations,
    )
    if len(ratios):
        assert found.min_ratio == pytest.approx(ratios.min(), rel=2e-10, abs=0)
        assert found.max_ratio == pytest.approx(ratios.max(), rel=2e-10, abs=0)
        (named,) = ratios[(pairs == found.worst_pair).all(axis=1)]
        assert abs(named - 1) == pytest.approx(np.abs(ratios - 1).max(), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("kind", DATA)
@given(
    n=st.integers(2, 150),
    d=st.sampled_from([1, 7, 100, 2100]),
    dtype=st.sampled_from([np.float32, np.float64]),
    store=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    eps=st.sampled_from([0.0503, 0.3001, 0.7003]),
    strip=st.sampled_from([20_000, 1 << 26]),
    ladder=st.sampled_from(LADDERS),
    seed=st.integers(0, 2**32),
)
def test_verdict_and_extremes_are_those_of_direct_sums(
    kind, n, d, dtype, store, eps, strip, ladder, seed
):
    random = np.random.default_rng(seed)
    X = DATA[kind](random, random.standard_normal((n, d))).astype(dtype)
    Y = Projection(d, 40, seed=seed).apply(sparse.csr_array(X))
    with pytest.MonkeyPatch.context() as patch, using(ladder):
        patch.setattr(triangle, "STRIP_BYTES", strip)
        patch.setattr(triangle, "TALLEST", 31)
        assert_as_direct(certify(store(X), Y, eps), X, Y, eps)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("power", [-1000, -600, 600, 1000])
def test_sizes_whose_squares_leave_float64(store, power, rng):
    X = rng.standard_normal((60, 50))
    Y = Projection(50, 20).apply(X)
    assert_as_direct(certify(store(np.ldexp(X, power)), np.ldexp(Y, power), 0.5), X, Y, 0.5)
    assert certify(store(np.ldexp(X, power)), Y, 0.5).violations == 1770


def test_a_hair_inside_and_outside_the_band(rng):
    X = rng.standard_normal((200, 300), np.float32)
    Y = Projection(300, 100).apply(X)
    distortion = certify(X, Y).distortion
    assert certify(X, Y, distortion + 1e-12).ok
    assert certify(X, Y, distortion - 1e-12).violations == 1


def test_an_exact_copy_and_integers(rng):
    X = rng.integers(0, 256, (300, 40), np.uint8)
    found = certify(X, sparse.csr_array(X), 1e-9)
    assert (found.ok, found.min_ratio, found.max_ratio) == (True, 1, 1)


def test_all_zero_output_fails_and_names_a_pair(rng):
    found = certify(rng.random((20, 9)), np.zeros((20, 3)), 0.5)
    assert (found.ok, found.violations, found.distortion) == (False, 190, 1)
    assert "rows 0 and 1" in str(found)


def test_without_eps_it_only_measures():
    found = certify([[0], [1]], [[0], [2]])
    assert (found.ok, found.violations, found.distortion) == (None, 0, 3)
    assert "Certified" not in str(found)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_equal_rows_violate_only_if_their_images_part_beyond_rounding(store):
    X, Y = (
        np.float32([[1, 2], [1, 2], [0, 0], [0, 0]]),
        np.float32([[2, 1], [2, 1], [0, 0], [0, 0]]),
    )
    Y[1, 0] = np.nextafter(Y[1, 0], 3)
    found = certify(store(X), store(Y), 0.1)
    assert (found.ok, found.duplicates) == (True, 2)
    Y[1, 0] = 2.001
    found = certify(store(X), store(Y), 0.1)
    assert (found.violations, found.worst_pair, found.max_ratio) == (1, (0, 1), np.inf)


@pytest.mark.parametrize("n", [1, 400])
def test_one_point_or_only_equal_points(n):
    found = certify(np.full((n, 9), 0.1), np.full((n, 4), 0.3), 0.1)
    assert (found.ok, found.distortion, found.worst_pair) == (True, 0, None)
    assert found.duplicates == found.pairs == n * (n - 1) // 2


def test_threads_do_not_change_the_certificate(rng):
    X = rng.standard_normal((1500, 200), np.float32)
    Y = Projection(200, 64).apply(X)
    assert certify(X, Y, 0.4, threads=1) == certify(X, Y, 0.4, threads=3)


def test_memory_does_not_grow_with_the_pairs(rng):
    def peak(n):
        X = rng.standard_normal((n, 16), np.float32)
        tracemalloc.start()
        certify(X, X[:, :8], 0.5, pairs="all", threads=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(20_000) < 4.5 * peak(5000)  # it would be 16 times


def test_a_sample_bounds_the_violating_share(rng):
    X = rng.standard_normal((400, 100))
    Y = Projection(100, 50).apply(X)
    share = (np.abs(pair_ratios(X, Y)[1] - 1) > 0.4).mean()
    samples = [certify(X, Y, 0.4, pairs=2000, seed=seed) for seed in range(200)]
    found = samples[0]
    assert (found.exact, found.pairs) == (False, 2000)
    expected = stats.beta.ppf(0.95, found.violations + 1, 2000 - found.violations)
    assert found.violating_share == pytest.approx(expected)
    assert sum(s.violating_share < share for s in samples) <= stats.binom.isf(1e-4, 200, 0.05)
    assert stats.binomtest(sum(s.violations for s in samples), 400_000, share).pvalue > 1e-4


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fault", ["near before", "collapsed after", "equal rows parted"])
def test_auto_finds_the_one_bad_pair_that_a_sample_misses(store, fault, rng, monkeypatch):
    monkeypatch.setattr("lowdim.certification.sampling.ALL_PAIRS_WORK", 1e6)
    monkeypatch.setattr("lowdim.certification.sampling._MOST_SAMPLE", 1)
    X = rng.standard_normal((5000, 100))
    if fault != "collapsed after":
        X[4321] = X[123] + (fault == "near before") * 1e-4
    Y = X.copy()
    clean = certify(store(X), Y, 0.9)
    assert (clean.ok, clean.exact) == (True, False)
    assert "Sampled" in str(clean)
    assert "Certified" not in str(clean)
    Y[4321] = Y[123] + 1e-2
    assert certify(store(X), Y, 0.9, pairs=10_000).ok
    found = certify(store(X), Y, 0.9)
    assert (found.ok, found.worst_pair) == (False, (123, 4321))


@pytest.mark.parametrize("ladder", LADDERS, ids=str)
@pytest.mark.parametrize("eps", [0.05, 0.3, 0.9])
def test_many_tiles_with_few_or_many_violations(ladder, eps, rng):
    X = rng.standard_normal((20, 100))[rng.integers(20, size=1300)] + rng.random((1300, 100))
    X[700:900] = X[700] + 1e-4 * rng.random((200, 100))  # only float64 tells these apart
    Y = Projection(100, 64).apply(X)
    with using(ladder):
        assert_as_direct(certify(X, Y, eps), X, Y, eps)


def test_ties_name_the_same_pair_whatever_the_threads(rng):
    X = rng.integers(0, 2, (1500, 64)).astype(np.float32)
    for Y in (X.copy(), X[:, :48]):
        assert len({certify(X, Y, 0.5, threads=threads) for threads in (1, 2, 5)}) == 1


def test_quantiles_of_few_pairs_are_exact(rng):
    X = rng.standard_normal((40, 50))
    X[1] = X[0]
    Y = Projection(50, 20).apply(X)
    found, ratios = certify(X, Y), np.sort(pair_ratios(X, Y)[1])
    assert dataclasses.astuple(found.quantiles) == pytest.approx(
        (*ratios[[7, 389, 771]], 779, False)
    )
    assert "sampled" not in str(found)


@pytest.mark.parametrize("pairs", ["all", 3000])
def test_quantiles_of_many_pairs_are_sampled_and_say_so(pairs, rng):
    X = rng.standard_normal((900, 50))
    Y = Projection(50, 20).apply(X)
    found, ratios = certify(X, Y, pairs=pairs), pair_ratios(X, Y)[1]
    *values, count, sampled = dataclasses.astuple(found.quantiles)
    assert sampled
    assert f"sampled: {count:,} random pairs" in str(found)
    for share, value in zip((0.01, 0.5, 0.99), values, strict=True):
        error = np.sqrt(share * (1 - share) / count)
        assert (ratios <= value).mean() == pytest.approx(share, abs=4 * error)
