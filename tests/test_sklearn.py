import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import worst_distortion
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.exceptions import DataDimensionalityWarning
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import lowdim
from lowdim.sklearn import KMeans, NeighborsTransformer, RandomProjection

X, LABELS = make_blobs(120, 1500, centers=3, cluster_std=8, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        RandomProjection(),
        RandomProjection(2, compute_inverse_components=True),
        RandomProjection(1, family="sparse"),
        NeighborsTransformer(),
        NeighborsTransformer(mode="connectivity", metric="cosine"),
        KMeans(2),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    # They want the very same random start from weights as from repeats; its own k-means fails too.
    failed = {name: error for name, error in failed.items() if "weight_equivalence" not in name}
    assert failed == {}
    assert len(results) > 40


def test_it_is_the_librarys_map_and_pickles_small():
    model = RandomProjection(eps=0.4, random_state=5)
    Y = model.fit_transform(X)
    np.testing.assert_array_equal(Y, lowdim.reduce(X, eps=0.4, seed=5).points)
    np.testing.assert_allclose(Y, X @ model.components_.T, atol=1e-10)
    content = pickle.dumps(model)
    assert len(content) < 2000
    np.testing.assert_array_equal(pickle.loads(content).transform(X), Y)
    np.testing.assert_array_equal(clone(model).fit(X).transform(X), Y)


def test_displaying_it_does_not_draw_its_matrix(monkeypatch):
    model = RandomProjection(8).fit(X)
    monkeypatch.setattr(lowdim.Projection, "matrix", lambda *_: pytest.fail("it was drawn"))
    assert "RandomProjection" in model._repr_mimebundle_()["text/html"]


def test_a_first_batch_plans_for_all_rows():
    model = RandomProjection(eps=0.5, n_samples=10**6).fit(X[:5])
    assert model.n_components_ == lowdim.plan(10**6, 1500, 0.5).k > lowdim.plan(5, 1500, 0.5).k


def test_sparse_input_loses_no_row():
    one_hot = sparse.eye_array(60, 10**5, format="csr")
    assert (
        worst_distortion(one_hot, RandomProjection(eps=0.5, random_state=0).fit_transform(one_hot))
        < 0.5
    )


def test_smallest():
    model = RandomProjection(eps=0.4, smallest=True, random_state=0)
    assert worst_distortion(X[:30], model.fit_transform(X[:30])) <= 0.4
    assert model.n_components_ < 29


def test_where_nothing_is_gained_the_features_are_kept():
    with pytest.warns(DataDimensionalityWarning, match="not fewer than 20"):
        Y = RandomProjection(family="gaussian").fit_transform(sparse.csr_array(X[:, :20]))
    np.testing.assert_array_equal(Y, X[:, :20])


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("d", "k"), [(300, 40), (41, 40), (4, 3)])
@pytest.mark.parametrize("family", ["rademacher", "hadamard", "orthogonal"])
def test_the_inverse_is_the_pseudo_inverse(stored, d, k, family):
    model = RandomProjection(k, family=family, compute_inverse_components=stored, random_state=1)
    Y, inverse = model.fit_transform(X[:, :d]), np.linalg.pinv(model.components_, 1e-10)
    np.testing.assert_allclose(model.inverse_transform(Y), Y @ inverse.T, atol=1e-7)
    assert hasattr(model, "inverse_components_") == stored


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_in_and_out(library):
    frame = library.DataFrame({f"x{at}": column for at, column in enumerate(X.T)})
    model = RandomProjection(eps=0.5, random_state=0).set_output(transform=library.__name__)
    out = model.fit_transform(frame)
    assert isinstance(out, library.DataFrame)
    assert list(out.columns) == [f"randomprojection{at}" for at in range(model.n_components_)]
    direct = model.projection_.apply(frame)
    assert isinstance(direct, library.DataFrame)
    np.testing.assert_array_equal(direct.to_numpy(), out.to_numpy())
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame[list(frame.columns)[::-1]])


def test_a_grid_search_in_two_processes():
    pipeline = make_pipeline(RandomProjection(random_state=0), KNeighborsClassifier())
    grid = {"randomprojection__n_components": [1, 200]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, LABELS)
    assert (search.best_estimator_[0].n_components_, search.best_score_) == (200, 1)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_is_scikit_learns(mode):
    for queries in (X[:80], X[80:]):
        ours, theirs = (
            kind(mode=mode).fit(X[:80]).transform(queries)
            for kind in (NeighborsTransformer, KNeighborsTransformer)
        )
        np.testing.assert_array_equal(ours.indices, theirs.indices)
        np.testing.assert_allclose(ours.data, theirs.data, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_t_sne_and_spectral_clustering_take_the_graph():
    graph = NeighborsTransformer(n_neighbors=31)
    embed = TSNE(perplexity=10, metric="precomputed", init="random", max_iter=400, random_state=0)
    assert trustworthiness(X, make_pipeline(graph, embed).fit_transform(X)) > 0.9
    spectral = SpectralClustering(3, affinity="precomputed_nearest_neighbors", random_state=0)
    assert adjusted_rand_score(LABELS, make_pipeline(graph, spectral).fit_predict(X)) == 1


def test_k_means():
    model = KMeans(3, random_state=0).fit(X)
    assert adjusted_rand_score(LABELS, model.predict(X)) == 1
    assert -model.score(X) == model.inertia_ == lowdim.kmeans(X, 3).inertia
    assert np.square(model.transform(X).min(axis=1)).sum() == pytest.approx(model.inertia_)
