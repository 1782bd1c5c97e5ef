"""The entries that a seed stands for. Saved maps depend on these for ever: never update a value."""

import functools

import numpy as np
import oracles
import pytest

import lowdim
from lowdim.kernels.cpu.philox import draw_blocks
from lowdim.maps.families import BOUNDS

# Rows 0, 1 and 199 of column 299, and the sum of entry * (1 + row) * (1 + column), at scale 1.
GOLDEN = {
    "achlioptas": [0.0, 0.0, -1.73205080757, -1389681.52059],
    "sparse": [0.0, 0.0, 0.0, -1245565.0],
    "hadamard": [-0.565725198307, 1.27008661122, 0.664112189317, 25285.1369319],
    "gaussian": [-0.776881692466, -1.26421149173, 0.679538184653, -1120622.59163],
    "rademacher": [1.0, 1.0, -1.0, 1761358.0],
    "orthogonal": [0.0458091138836, 0.62707394708, 1.06122008117, 3217231.05309],
}


@pytest.mark.parametrize(("counter", "key", "expected"), oracles.KNOWN_ANSWERS)
def test_philox_known_answers(counter, key, expected):
    assert oracles.philox(counter, key) == expected
    columns = np.full(37, counter[0] | counter[1] << 32, np.uint64).view(np.int64)
    words = np.empty((1, 4, 37), np.uint32)
    draw_blocks(key[0] | key[1] << 32, counter[3], counter[2], columns, words)
    assert (expected == words[0].T).all()


@pytest.mark.parametrize("family", BOUNDS)
@pytest.mark.parametrize(
    ("d", "k", "seed"),
    [(150, 131, 0), (40, 40, 2**64 - 1), (600, 5, 7), (1, 1, 3), (1000, 700, 1), (2000, 9, 2)],
)
def test_matrix_follows_the_written_definition(family, d, k, seed):
    p = lowdim.Projection(d, k, family, seed, scale=1)
    np.testing.assert_allclose(p.matrix(), oracles.unscaled_matrix(p), rtol=0, atol=1e-11)


@pytest.mark.parametrize("family", BOUNDS)
def test_golden_values(family):
    matrix = lowdim.Projection(300, 200, family, seed=2**40 + 5, scale=1).matrix()
    found = [*matrix[[0, 1, 199], 299], np.arange(1, 201) @ matrix @ np.arange(1, 301)]
    np.testing.assert_allclose(found, GOLDEN[family], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "draw"),
    [
        ("rademacher", oracles.signs),
        ("gaussian", oracles.normals),
        ("achlioptas", oracles.ternary),
        ("sparse", functools.partial(oracles.block_signs, height=140, sparsity=8)),
    ],
)
@pytest.mark.parametrize("offset", [2**32 - 2, 2**63 - 4])
def test_columns_beyond_32_bits(family, draw, offset):
    from scipy import sparse

    p = lowdim.Projection(2**63, 140, family, seed=9, scale=1)
    expected = oracles.independent_entries(draw, 9, 140, range(offset, offset + 4)).T
    for block in (np.eye(4), sparse.eye_array(4)):
        np.testing.assert_allclose(p.apply(block, offset=offset), expected, atol=1e-13)
    np.testing.assert_allclose(
        p.adjoint(np.eye(140), offset=offset, width=4), expected.T, atol=1e-13
    )
