"""A fitted map says how it does on rows that it has not seen."""

import json
import pickle
import re
import warnings

import dask.array as da
import numpy as np
import pytest
import torch
from oracles import dense, pair_ratios
from scipy import sparse

import lowdim
from lowdim.sklearn import RandomProjection

pytestmark = pytest.mark.filterwarnings("error::lowdim.DistortionWarning")

X = (np.random.default_rng(0).standard_normal((1500, 300)) / np.arange(1, 301) ** 0.5).astype("f4")
OLD, NEW = X[:200], X[200:]


@pytest.fixture(scope="module", params=[np.asarray, sparse.csr_array])
def fitted(request):
    return lowdim.reduce(request.param(OLD), eps=0.2, smallest=True).projection


def shares_in(call):
    with pytest.warns(lowdim.DistortionWarning) as caught:
        call()
    (warning,) = caught
    return [float(share) / 100 for share in re.findall(r"([\d.]+)%", str(warning.message))]


WAYS = {
    "array": lambda p, rows: p.apply(rows),
    "sparse": lambda p, rows: p.apply(sparse.csr_array(rows)),
    "out": lambda p, rows: p.apply(rows, out=np.empty((len(rows), p.k), "f4")),
    "tensor": lambda p, rows: p.apply(torch.from_numpy(rows)),
    "dask": lambda p, rows: p.apply(da.from_array(rows, (-1, 100))).compute(),
    "pickled": lambda p, rows: pickle.loads(pickle.dumps(p)).apply(rows),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_warns_with_the_true_shares_and_not_of_its_own_rows(fitted, way):
    WAYS[way](fitted, OLD)
    pairs, ratios, _ = pair_ratios(X, X @ fitted.matrix().T)
    outside, new_rows = np.abs(ratios - 1) > 0.2, (pairs >= len(OLD)).sum(axis=1)
    expected = [outside[new_rows == count].mean() for count in (2, 1)]
    assert shares_in(lambda: WAYS[way](fitted, NEW)) == pytest.approx(expected, rel=0.25)


def test_one_row_is_measured_against_the_stored_ones(fitted, tmp_path):
    fitted.save(tmp_path / "map")
    saved = lowdim.load(tmp_path / "map")
    anchors = dense(saved.fit.anchors)
    assert len(anchors) == 64
    assert {row.tobytes() for row in anchors} <= {row.tobytes() for row in dense(OLD)}
    gaps = anchors - NEW[0]
    ratios = np.square(gaps @ fitted.matrix().T).sum(axis=1) / np.square(gaps).sum(axis=1)
    expected = [(np.abs(ratios - 1) > 0.2).mean()]
    assert shares_in(lambda: saved.apply(NEW[0])) == pytest.approx(expected, rel=0.01)
    assert json.loads(np.load(tmp_path / "map")["description"].tobytes())["version"] == 3


def test_the_warning_names_the_callers_line(fitted):
    with pytest.warns(lowdim.DistortionWarning) as caught:
        fitted.apply(NEW)
    assert caught[0].filename == __file__


def test_the_estimator():
    model = RandomProjection(eps=0.2, smallest=True, random_state=0)
    np.testing.assert_array_equal(model.fit_transform(OLD), model.transform(OLD))
    assert min(shares_in(lambda: model.transform(NEW))) > 0.05


def test_the_command_on_one_row(fitted, run):
    warnings.simplefilter("always")
    fitted.save("map")
    np.save("one.npy", NEW[:1])
    status, text, message = run("apply map one.npy -o out.npy --json")
    assert status == 0, message
    found = json.loads(text)["new_rows"]
    assert (status, found["pairs"], found["fitted_pairs"]) == (0, 0, 64)
    assert f"{100 * found['fitted_violations'] / 64:.3g}% of 64 distances" in message
