import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowdim
from lowdim import Projection, Sketch

FAMILIES = ["rademacher", "gaussian", "achlioptas", "sparse"]


def sketch_of(projection, indices, values):
    sketch = Sketch(projection)
    sketch.update(indices, values)
    return sketch


@given(
    st.integers(0, 2**32),
    st.sampled_from(FAMILIES),
    st.sampled_from([1, 33, 200]),
    st.sampled_from([0, 1, 50, 20_000]),
)
def test_updates_in_any_batches_project_their_sum(seed, family, k, count):
    rng, p = np.random.default_rng(seed), Projection(300, k, family, seed, scale=0.3)
    indices, values, cut = rng.integers(300, size=count), rng.standard_normal(count), count // 3
    first, second = (
        sketch_of(p, indices[:cut], values[:cut]),
        sketch_of(p, indices[cut:], values[cut:]),
    )
    expected = p.matrix() @ np.bincount(indices, values, 300)
    np.testing.assert_allclose(first.merge(second).vector, expected, atol=1e-9)
    first.update(indices[cut:], values[cut:])
    np.testing.assert_allclose(first.vector, expected, atol=1e-9)


@pytest.mark.parametrize("family", ["rademacher", "gaussian"])
def test_the_last_of_2_to_the_63_columns(family):
    column = {"rademacher": oracles.signs, "gaussian": oracles.normals}[family](7, 2**63 - 1)
    sketch = sketch_of(Projection(2**63, 64, family, 7), 2**63 - 1, 8)
    np.testing.assert_allclose(sketch.vector, [next(column) for _ in range(64)], atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_long_stream_that_cancels_leaves_no_residue(family, rng):
    p, indices = Projection(2**50, 64, family), rng.integers(2**50, size=300_000)
    values, order = rng.standard_normal(300_000).astype(np.float32), rng.permutation(300_000)
    sketch = sketch_of(p, indices, values)
    sketch.update(5, 1e30)
    sketch.update(3, 1)
    sketch.update(5, -1e30)
    for part in np.array_split(order, 20):
        sketch.update(indices[part], -values[part])
    np.testing.assert_allclose(sketch.vector, sketch_of(p, 3, 1).vector, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_cover_and_are_not_far_too_wide(family):
    """At 80%, more than 87 misses in 300 has a chance below 1e-4."""
    estimates = []
    for seed in range(300):
        p = Projection(2**40, 128, family, seed, scale=2)
        a, b = sketch_of(p, range(20), 3), sketch_of(p, range(4, 20), 1)
        estimates.append(a.distance(b, confidence=0.8))
    assert sum(not each.low <= 10 <= each.high for each in estimates) <= 87
    assert np.mean(np.square(estimates)) == pytest.approx(100, rel=0.03)
    assert estimates[0].high / estimates[0].low < 1.35


def test_a_tiny_sketch_admits_that_it_knows_little():
    norm = sketch_of(Projection(9, 1), [1, 2], [1, 1]).norm()
    assert (norm.high, "95% confidence" in repr(pickle.loads(pickle.dumps(norm)))) == (
        math.inf,
        True,
    )
    assert Sketch(Projection(9, 500)).norm().high == 0


def test_updates_from_many_threads_are_all_kept():
    sketch = Sketch(p := Projection(100, 64))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sketch.update, list(range(100)) * 4))
    np.testing.assert_array_equal(sketch.vector, p.apply(np.full(100, 4.0)))


@pytest.mark.parametrize(
    ("indices", "values", "cause"),
    [
        ([1, -1], 1, "from 0 to 99, got -1"),
        ([100], 1, "got 100"),
        ([2**63], 1, "from 0 to 99"),
        ([1.5], 1, "must be integers"),
        ([1, 2], [1, 2, 3], "one length"),
        ([1, 2], [1, np.nan], "nan at position 1"),
        ([1, 2], ["a", "b"], "text"),
        ([1, 1], 1.7e308, "overflow"),
    ],
)
def test_a_refused_batch_changes_nothing(indices, values, cause):
    sketch = sketch_of(Projection(100, 8), 3, 1)
    before = sketch.vector
    with pytest.raises((ValueError, TypeError), match=cause):
        sketch.update(indices, values)
    np.testing.assert_array_equal(sketch.vector, before)


def test_maps_must_suit():
    for other in (Projection(100, 8, seed=1), Projection(100, 8, scale=1), Projection(101, 8)):
        with pytest.raises(ValueError, match="different maps"):
            Sketch(Projection(100, 8)).merge(Sketch(other))
    with pytest.raises(ValueError, match="hadamard map cannot"):
        Sketch(Projection(100, 8, "hadamard"))


def test_saving(tmp_path):
    sketch = sketch_of(Projection(2**63, 100, "sparse", 4), [1, 2**62], [0.1, -7])
    sketch.save(tmp_path / "sketch")
    for copy in (Sketch.load(tmp_path / "sketch"), pickle.loads(pickle.dumps(sketch))):
        assert (copy.distance(sketch), repr(copy.norm())) == (0, repr(sketch.norm()))
    assert lowdim.load(tmp_path / "sketch").distance(sketch) == 0
    with pytest.raises(ValueError, match="holds a lowdim sketch"):
        Projection.load(tmp_path / "sketch")


@pytest.mark.parametrize("version", [1, 2])
def test_a_version_1_file_opens_and_a_newer_one_is_refused(tmp_path, version):
    text = b"""{"format": "lowdim sketch", "version": %d, "mass": 3, "map": {"format": "lowdim map",
        "version": 1, "d": 9, "k": 2, "family": "rademacher", "seed": 0, "scale": 0.5,
        "sparsity": null, "precision": "auto"}}"""
    description = np.frombuffer(text % version, np.uint8)
    np.savez(tmp_path / "sketch.npz", description=description, sums=[[3.0, -1], [0, 0.5]])
    if version == 1:
        assert Sketch.load(tmp_path / "sketch.npz").vector.tolist() == [1.5, -0.25]
    else:
        with pytest.raises(ValueError, match="upgrade lowdim"):
            Sketch.load(tmp_path / "sketch.npz")


def test_the_interval_covers_what_one_batch_loses_to_rounding():
    sketch = lowdim.Sketch(lowdim.Projection(10, 64))
    sketch.update([0, 1, 0], [1e20, 1, -1e20])
    norm = sketch.norm()
    assert norm == 0
    assert norm.low <= 1 <= norm.high
