"""Every family behaves as its bound assumes. Each test errs with chance about 1e-4 (LEVEL).

`--deep` takes twenty times the seeds, and `-s` prints each failure rate beside its bound.
"""

import functools
import math

import numpy as np
import pytest
from scipy import linalg, stats

import lowdim
from lowdim.bounds.bound import Problem
from lowdim.bounds.sparse_moments import failure_bound
from lowdim.maps import hadamard
from lowdim.maps.families import BOUNDS

LEVEL = 1e-4
each_family = pytest.mark.parametrize("family", BOUNDS)


@pytest.fixture
def seeds(request):
    return range(30_000 if request.config.getoption("--deep") else 1500)


def hard_vectors(d):
    """Unit vectors that break weak maps."""
    random, places, power = np.random.default_rng(1), np.arange(d), 1 << d.bit_length() - 1
    vectors = {
        "one-hot": places == d - 1,
        "2-sparse": places < 2,
        "2-sparse, far apart": (places == 0) | (places == d - 1),
        "4-sparse": places < 4,
        "8-sparse": places < 8,
        "24-sparse, scattered": random.permutation(d) < 24,
        "constant": np.ones(d),
        "Hadamard row": np.pad(linalg.hadamard(power)[37], (0, d - power)),
        "heavy-tailed": random.standard_cauchy(d),
    }
    rows = np.array(list(vectors.values()), float)
    return list(vectors), rows / np.linalg.norm(rows, axis=1, keepdims=True)


def excess_failures(project, d, eps, bound, seeds, label):
    """Return the vectors that fail significantly more often than `bound` allows."""
    names, vectors = hard_vectors(d)
    ratios = np.array([np.square(project(seed, vectors)).sum(axis=1) for seed in seeds])
    failures = (np.abs(ratios - 1) > eps).sum(axis=0)
    rates = failures / len(seeds) / bound
    print(
        f"\n{label}: bound {bound:.2g}; failure rates {rates.min():.2f} to {rates.max():.2f} of it"
    )
    allowed = stats.binom.isf(LEVEL / len(names), len(seeds), bound)
    return [name for name, count in zip(names, failures, strict=True) if count > allowed]


@pytest.mark.parametrize(
    ("family", "d"),
    [(family, 256) for family in BOUNDS] + [("hadamard", d) for d in (1024, 1025, 1500)],
)
def test_failure_rate_is_within_the_bound(family, d, seeds):
    eps, delta = 0.5, 0.01
    plan = lowdim.plan(2, d, eps, delta, family)
    bound = BOUNDS[family].design(Problem(d, delta, True), plan.k, eps).failure
    assert bound <= delta

    def project(seed, vectors):
        return plan.projection(seed).apply(vectors)

    assert not excess_failures(project, d, eps, bound, seeds, f"{family}, d={d}, k={plan.k}")


def test_the_failure_test_catches_weak_maps():
    def very_sparse(seed, vectors):
        entries = np.random.default_rng(seed).choice(
            [-4, 0, 4], (256, 90), p=[1 / 32, 15 / 16, 1 / 32]
        )
        return vectors @ entries / np.sqrt(90)

    assert "one-hot" in excess_failures(very_sparse, 256, 0.5, 0.01, range(300), "density 1/16")


def _standard_scores(samples, expected):
    return (samples.mean(axis=0) - expected) / (samples.std(axis=0) / np.sqrt(len(samples)) + 1e-9)


def moments_hold(matrices):
    """Each entry has mean 0 and variance 1, and the columns are orthonormal in expectation."""
    k, d = matrices.shape[1:]
    scores = [
        _standard_scores(matrices, 0),
        _standard_scores(matrices**2, 1),
        _standard_scores(matrices.mT @ matrices / k, np.eye(d)),
    ]
    # Scores of squares are skewed at this many seeds, hence the margin.
    return max(np.abs(s).max() for s in scores) < 1.2 * stats.norm.isf(LEVEL / (6 * k * d))


@each_family
def test_moments(family, seeds):
    draws = (lowdim.Projection(20, 16, family, seed, scale=1).matrix() for seed in seeds)
    matrices = np.array(list(draws))
    assert moments_hold(matrices)
    assert not moments_hold(matrices * 1.05)
    assert not moments_hold(matrices[:, :, [0, *range(19)]])


def test_entries_follow_their_laws():
    def entries(family):
        return lowdim.Projection(3000, 300, family, scale=1).matrix().ravel()

    assert stats.kstest(entries("gaussian"), "norm").pvalue > LEVEL
    for family, chances in [("rademacher", [1 / 2] * 2), ("achlioptas", [1 / 6, 2 / 3, 1 / 6])]:
        counts = np.unique(entries(family), return_counts=True)[1]
        assert stats.chisquare(counts, np.multiply(chances, counts.sum())).pvalue > LEVEL


@pytest.mark.parametrize(
    ("k", "given", "sparsity"),
    [(2048, None, 64), (100, None, 8), (5, None, 5), (50, 7, 7), (9, 1, 1)],
)
def test_every_sparse_column_has_its_non_zeros(k, given, sparsity, rng):
    p = lowdim.Projection(500, k, "sparse", sparsity=given)
    assert (np.count_nonzero(p.matrix(), axis=0) == sparsity).all()
    np.testing.assert_allclose(p.apply(np.eye(500)), p.matrix().T)
    np.testing.assert_allclose(np.linalg.norm(p.matrix(), axis=0), 1)


def _flat_vector_law(ones, k, sparsity):
    """The exact law of ones * sparsity * ratio, for a vector of that many equal values."""
    height, block = k // sparsity, np.zeros(ones**2 + 1)
    # Over the rows of one block: the law of (columns not yet placed, sum of squares so far).
    law = {(ones, 0): 1.0}
    for rows_left in range(height, 0, -1):
        following = {}
        for (free, total), chance in law.items():
            for here, landing in enumerate(stats.binom.pmf(range(free + 1), free, 1 / rows_left)):
                for plus in range(here + 1):
                    key = free - here, total + (2 * plus - here) ** 2
                    signs = math.comb(here, plus) / 2**here
                    following[key] = following.get(key, 0) + chance * landing * signs
        law = following
    for (_, total), chance in law.items():
        block[total] += chance
    return functools.reduce(np.convolve, [block] * sparsity)


@pytest.mark.parametrize("ones", [2, 3, 4, 8])
@pytest.mark.parametrize(
    ("k", "sparsity", "eps"), [(20, 1, 0.9), (64, 8, 0.5), (480, 24, 0.5), (3472, 112, 0.2)]
)
def test_sparse_bound_covers_the_exact_tails_of_flat_vectors(ones, k, sparsity, eps):
    law = _flat_vector_law(ones, k, sparsity)
    assert law.sum() == pytest.approx(1)
    exact = law[np.abs(np.arange(len(law)) / (ones * sparsity) - 1) >= eps - 1e-12].sum()
    assert 0 < exact <= failure_bound(k, sparsity, eps, 80) < 1


@pytest.mark.parametrize(("sparsity", "k"), [(16, 413_824), (64, 5568), (112, 3472), (256, 2816)])
def test_sparse_bound_known_answers(sparsity, k):
    budget = 0.01 / 49_995_000
    assert (
        failure_bound(k, sparsity, 0.2, 80)
        <= budget
        < failure_bound(k - sparsity, sparsity, 0.2, 80)
    )


def test_plans_of_the_further_families():
    example = {"n": 10_000, "d": 16_384, "eps": 0.2}
    assert lowdim.plan(**example, family="achlioptas").k == 2400
    planned = lowdim.plan(**example, family="sparse")
    assert (planned.k, planned.projection().sparsity, planned.proven) == (3472, 112, True)
    assert lowdim.plan(10_000, 16_384, k=3472, family="sparse").eps <= 0.2
    assert not lowdim.plan(**example, k=4001, family="sparse").proven  # a prime: no equal blocks
    fast = lowdim.plan(**example, family="hadamard")
    assert (fast.k, fast.proven) == (1916, False)
    assert "Proven" not in fast.explain()


@each_family
@pytest.mark.parametrize("d", [1, 3, 100, 10**6])
@pytest.mark.parametrize("wanted", [{"eps": 0.01}, {"eps": 0.99}, {"k": 1}, {"k": 97}, {"k": 4096}])
def test_every_plan_explains_itself(family, d, wanted):
    plan = lowdim.plan(50, d, family=family, unbiased=False, **wanted)
    assert ("Proven" in plan.explain()) == plan.proven
    assert not plan.proven or plan.failure <= plan.delta


def test_hadamard_padding_is_at_most_a_third():
    assert [hadamard.padded(d) for d in (1, 1024, 1025, 1281, 1537)] == [64, 1024, 1280, 1536, 2048]
    assert all(d <= hadamard.padded(d) <= d * 4 / 3 for d in range(200, 10**8, 99_991))


def test_reduce_says_what_was_checked_for_hadamard(rng):
    summary = str(lowdim.reduce(rng.random((50, 3000)), eps=0.4, family="hadamard"))
    assert "Not proven" in summary
    assert "Certified: all 1,225 pairs" in summary
