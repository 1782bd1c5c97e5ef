import csv
import math
import subprocess
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import worst_distortion
from scipy import stats
from scipy.spatial.distance import pdist

import lowdim
from lowdim.bounds import chi_square, textbook
from lowdim.bounds.bound import Problem
from lowdim.maps.families import BOUNDS

# Computed at 50 digits.
KNOWN = list(csv.DictReader((Path(__file__).parent / "data/min_dim.csv").read_text().splitlines()))
EXAMPLE = {"n": 10_000, "d": 16_384, "eps": 0.2}


@pytest.mark.parametrize("row", KNOWN, ids=lambda row: "-".join(row.values()))
def test_known_dimensions(row):
    n, d, eps, delta = int(row["n"]), int(row["d"]), float(row["eps"]), float(row["delta"])
    if row["family"] == "textbook":
        assert lowdim.textbook_dim(n, eps, delta) == int(row["k"])
    else:
        assert lowdim.plan(n, d, eps, delta, row["family"]).k == int(row["k"])


@pytest.mark.parametrize(
    ("family", "k"), [("gaussian", 1974), ("orthogonal", 1763), ("rademacher", 2235)]
)
def test_optimal_scale(family, k):
    plan = lowdim.plan(**EXAMPLE, family=family, unbiased=False)
    assert plan.k == k
    assert plan.projection().scale == plan.scale < 1 / math.sqrt(k)


@given(
    family=st.sampled_from(["gaussian", "rademacher", "orthogonal"]),
    n=st.integers(2, 10**9),
    d=st.integers(2, 10**7),
    eps=st.floats(0.01, 0.95),
    delta=st.floats(1e-12, 0.5),
)
def test_k_is_least_and_buys_its_eps_back(family, n, d, eps, delta):
    common = {"n": n, "d": d, "delta": delta, "family": family}
    plan = lowdim.plan(eps=eps, **common)
    assert plan.proven
    assert plan.k <= lowdim.textbook_dim(n, eps, delta)
    assert lowdim.plan(k=plan.k, **common).eps <= eps * (1 + 1e-9)
    assert plan.k == 1 or not lowdim.plan(k=plan.k - 1, eps=eps, **common).proven


@pytest.mark.parametrize("k", [10, 2000, 2 * 10**7, 2 * 10**9])
def test_chi_square_tails_stay_accurate_for_huge_k(k):
    with mpmath.workdps(30):
        a, gap = mpmath.mpf(k) / 2, min(0.9, 6 * math.sqrt(2 / k))

        def density(t):
            return mpmath.exp((a - 1) * mpmath.log(t) - t - mpmath.loggamma(a))

        lower = mpmath.quad(density, mpmath.linspace(max(0, a * (1 - 3 * gap)), a * (1 - gap), 20))
    assert chi_square.below(k, k * (1 - gap)) == pytest.approx(float(lower), rel=1e-7, abs=0)


@pytest.mark.parametrize("k", [5, 50, 500])
@pytest.mark.parametrize("eps", [0.1, 0.5, 0.9])
def test_chernoff_bounds_lie_between_the_exact_tails_and_the_textbook(k, eps):
    loosest = math.exp(-k * eps**2 / 8)
    assert stats.chi2.sf(k * (1 + eps), k) <= textbook.chernoff_upper(k, eps) <= loosest
    assert stats.chi2.cdf(k * (1 - eps), k) <= textbook.chernoff_lower(k, eps) <= loosest
    fourth = textbook.chernoff_lower_fourth_moment(k, eps)
    assert stats.binom.cdf(k * (1 - eps) / 3, k, 1 / 3) <= fourth <= math.exp(-k * eps**2 / 4)


@pytest.mark.parametrize("unbiased", [True, False])
@pytest.mark.parametrize("ones", [2, 3, 8, 30])
@pytest.mark.parametrize(("k", "eps"), [(20, 0.8), (100, 0.5), (200, 0.3)])
def test_sign_bound_covers_the_exact_tails_of_flat_vectors(unbiased, ones, k, eps):
    one_row = np.zeros(ones**2 + 1)
    for plus in range(ones + 1):
        one_row[(2 * plus - ones) ** 2] += stats.binom.pmf(plus, ones, 0.5)
    size = k * ones**2 + 1
    law = np.fft.irfft(np.fft.rfft(one_row, size) ** k, size)
    design = BOUNDS["rademacher"].design(Problem(1000, 1, unbiased), k, eps)
    exact = law[np.abs(np.arange(size) / ones / design.divisor - 1) >= eps].sum()
    assert exact <= design.failure
    assert ones < 30 or exact >= design.failure / 40  # and it is not far off


def test_queries_count_as_pairs():
    with_queries = lowdim.plan(100, 10**5, 0.2, queries=1000)
    assert with_queries.pairs == 4950 + 100_000
    assert with_queries.k == lowdim.plan(100, 10**5, 0.2, 0.01 * 4950 / 104_950).k


def test_plain_distances():
    plain = lowdim.plan(1000, 10**5, 0.1, squared=False)
    assert (plain.eps, plain.k) == (0.1, lowdim.plan(1000, 10**5, 0.19).k)
    assert lowdim.plan(1000, 10**5, k=plain.k, squared=False).eps == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "rademacher", "orthogonal"])
def test_the_lemma_in_its_usual_form(family, rng):
    n, draws = 20, 200
    X = rng.standard_normal((n, 300))
    plan = lowdim.plan(n, 300, eps=0.3, delta=1 / n, family=family, squared=False)
    changes = [pdist(plan.projection(seed).apply(X)) / pdist(X) - 1 for seed in range(draws)]
    failures = (np.abs(changes).max(axis=1) > 0.3).sum()
    assert failures <= stats.binom.isf(1e-4, draws, 1 / n)


@pytest.mark.parametrize("family", ["gaussian", "orthogonal"])
@pytest.mark.parametrize("unbiased", [True, False])
def test_exact_bounds_match_the_failure_rate(family, unbiased):
    plan, draws = lowdim.plan(2, 60, 0.4, 0.2, family, unbiased=unbiased), 1000
    X = np.vstack([np.zeros(60), np.arange(60)])
    failures = sum(worst_distortion(X, plan.projection(s).apply(X)) > 0.4 for s in range(draws))
    assert stats.binomtest(int(failures), draws, plan.failure).pvalue > 1e-4


@pytest.mark.parametrize("n", [2, 100, 10**4, 10**9])
@pytest.mark.parametrize("eps", [0.02, 0.05, 0.1, 0.3])
@pytest.mark.parametrize("d", [384, 3000, 6000, 12_288, 50_000])
def test_auto_never_draws_a_dear_matrix(n, eps, d):
    plan = lowdim.plan(n, d, eps)
    if plan.family == "orthogonal" and plan.reduces:
        assert plan.k * d <= 2**25
        assert plan.k**2 * d <= max(7e10, n * plan.k * d)


def test_a_plan_for_few_wide_rows_says_what_is_cheaper():
    plan = lowdim.plan(100, 12_288, 0.05)
    assert not plan.reduces
    assert "n - 1 = 99 dimensions: smallest=True" in str(plan)
    assert "hadamard family is quick" in str(plan)


def test_auto():
    assert lowdim.plan(**EXAMPLE).family == "rademacher"
    embeddings = lowdim.plan(1000, 768, 0.1)
    assert (embeddings.family, embeddings.proven, embeddings.reduces) == ("orthogonal", True, True)
    assert lowdim.plan(1000, 768, k=embeddings.k).family == "orthogonal"
    assert lowdim.plan(1000, 10**6, k=500).family == "rademacher"
    assert lowdim.plan(1000, 768).eps == 0.1


def test_k_too_small_for_any_eps():
    plan = lowdim.plan(10_000, 5000, k=8)
    assert (plan.eps, plan.proven) == (None, False)
    assert "Proven" not in plan.explain()


def test_no_gain_is_said():
    gaussian = lowdim.plan(1000, 768, 0.1, family="gaussian")
    assert not gaussian.reduces
    assert f"orthogonal family would, with k = {lowdim.plan(1000, 768, 0.1).k}" in str(gaussian)
    assert "n - 1 = 99" in str(lowdim.plan(100, 10**5, 0.2))
    assert "larger than the sparse input" in str(lowdim.plan(**EXAMPLE, sparse_bytes=10**6))
    assert lowdim.plan(**EXAMPLE).notes == ()
    assert lowdim.plan(**EXAMPLE, dtype=np.float64).output_bytes == 10_000 * 2374 * 8


def test_extreme_requests_do_not_overflow():
    assert lowdim.plan(100, 1000, 1e-10).k == 1000
    with pytest.raises(ValueError, match="larger eps"):
        lowdim.plan(100, 1000, 1e-10, family="gaussian")
    with pytest.raises(ValueError, match="too small"):
        lowdim.textbook_dim(100, 1e-200, 0.01)
    assert lowdim.plan(2**63, 2**63, 0.5, 1e-100).proven


@pytest.mark.parametrize(
    ("family", "phrases"),
    [
        ("gaussian", ["One row", "Chi-square", "Markov and the MGF", "Both tails", "2,206"]),
        ("rademacher", ["One row", "Moment comparison", "Fourth-moment lower tail", "2,374"]),
        ("orthogonal", ["One row", "Beta(958.0, 7,234.0)", "1,916"]),
    ],
)
def test_explain_walks_the_proof_with_the_numbers(family, phrases):
    text = " ".join(lowdim.plan(**EXAMPLE, family=family).explain().split())
    for phrase in [*phrases, "Union bound", "49,995,000", "4,744"]:
        assert phrase in text


def test_planning_loads_no_heavy_library():
    program = """
import sys, lowdim
assert "numpy" not in sys.modules
lowdim.plan(1000, 5000, 0.2).explain()
assert not {"numba", "sklearn", "torch"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
