"""What release eb19953 saved opens, and answers as it did."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import dense

import lowdim
from lowdim.torch import RandomProjection

FOLDER = Path(__file__).parent / "data/eb19953"
ANSWERS = dict(np.load(FOLDER / "answers.npz"))
X = ANSWERS["X"]
FRAME = pd.DataFrame(X).add_prefix("x")
QUERIES = {
    "exact": (FRAME[:5] + 1).iloc[:, ::-1],
    "sparse": X[:5],
    "proven": X[:5] + 1,
    "huge": ANSWERS["huge"][:5] * 1.01,
    "tree": ANSWERS["flat"][:5] + 0.3,
    "projected": ANSWERS["wide queries"],
}
OPTIONS = {
    "exact": {"recall": 0.9, "metric": "cosine"},
    "proven": {"proven": True, "eps": 0.4, "seed": 2},
    "projected": {"recall": 0.95, "seed": 5},
}

pytestmark = [
    pytest.mark.filterwarnings("error::lowdim.DistortionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def every_copy(name):
    """From the file, from the pickle, and from each of those pickled again."""
    copies = [lowdim.load(FOLDER / f"{name}.lowdim"), unpickled(name)]
    return copies + [pickle.loads(pickle.dumps(copy)) for copy in copies]


@pytest.mark.parametrize("name", [name for name in ANSWERS if name.startswith("map-")])
def test_maps(name):
    for projection in every_copy(name):
        given = FRAME.iloc[:, ::-1] if "named" in name else X
        np.testing.assert_allclose(projection.apply(given), ANSWERS[name], atol=1e-5)


@pytest.mark.parametrize("name", ["rademacher", "fitted"])
def test_states_of_the_layer(name):
    expected = ANSWERS[f"map-{name}"]
    layer = RandomProjection(lowdim.Projection(30, expected.shape[1], seed=99))
    layer.load_state_dict(torch.load(FOLDER / f"layer-{name}.pt", weights_only=True))
    np.testing.assert_allclose(layer(torch.from_numpy(X)), expected, atol=1e-5)


def test_a_sketch():
    for sketch in every_copy("sketch"):
        np.testing.assert_array_equal(sketch.vector, ANSWERS["sketch"])


def test_a_reduction():
    result = unpickled("reduction")
    np.testing.assert_array_equal(result.points, ANSWERS["map-fitted"])
    assert "Certified: all 780 pairs" in str(result)


@pytest.mark.parametrize("name", QUERIES)
def test_indexes(name):
    for index in every_copy(f"index-{name}"):
        distances, indices = index.query(QUERIES[name], 3)
        np.testing.assert_allclose(distances, ANSWERS[f"index-{name} distances"], rtol=1e-12)
        if name != "sparse":  # its empty rows tie
            np.testing.assert_array_equal(indices, ANSWERS[f"index-{name} indices"])
        assert OPTIONS.get(name, {}).items() <= vars(index).items()
        assert index.last_search.method == ("projected" if name == "projected" else "exact")


def test_a_pickled_index_keeps_its_threads():
    assert [index.threads for index in every_copy("index-exact")] == [None, 1, None, 1]


def test_an_index_without_its_rows():
    index = lowdim.NeighborIndex.load(FOLDER / "index-bare.lowdim", X)
    assert index.query(X[7:9], 1)[1].tolist() == [[7], [8]]


def names_in(content):
    strings = (value for _, value, _ in pickletools.genops(content) if isinstance(value, str))
    return {value for value in strings if value.startswith("lowdim.")}


@pytest.mark.parametrize(
    ("name", "modules"),
    [
        ("projection", {"sklearn.projection", "maps.projection", "planning.plan"}),
        ("smallest", {"sklearn.projection", "maps.projection", "planning.plan"}),
        ("neighbors", {"sklearn.neighbors", "neighbors.index"}),
        ("kmeans", {"sklearn.kmeans"}),
    ],
)
def test_estimators_open_and_pickle_again_without_private_classes(name, modules):
    old = unpickled(f"estimator-{name}")
    content = pickle.dumps(old)
    assert names_in(content) == {f"lowdim.{module}" for module in modules}
    for estimator in (old, pickle.loads(content)):
        found = dense(estimator.transform(FRAME))
        np.testing.assert_allclose(found, ANSWERS[f"estimator-{name}"], atol=1e-5)
