import json
import pickle
import subprocess
import sys

import numpy as np
import oracles
import pytest

import lowdim
from lowdim.maps.families import BOUNDS

VERSION_1 = {
    "format": "lowdim map",
    "version": 1,
    "d": 300,
    "k": 20,
    "family": "gaussian",
    "seed": 18446744073709551615,
    "scale": 0.25,
    "sparsity": None,
    "precision": "float64",
}


def test_a_version_1_file_opens(tmp_path):
    (tmp_path / "map").write_text(json.dumps(VERSION_1))
    expected = lowdim.Projection(300, 20, "gaussian", 2**64 - 1, scale=0.25, precision="float64")
    assert lowdim.load(tmp_path / "map") == expected


def test_a_version_1_fitted_file_opens(tmp_path):
    fields = VERSION_1 | {"family": "fitted", "k": 2, "scale": 1.0, "seed": 7, "eps": 0.2}
    basis = np.arange(10.0).reshape(2, 5)
    text = np.frombuffer(json.dumps(fields).encode(), np.uint8)
    np.savez(tmp_path / "map.npz", description=text, basis=basis)
    signs = oracles.independent_entries(oracles.signs, 7, 5, range(300))
    p = lowdim.load(tmp_path / "map.npz")
    np.testing.assert_allclose(p.matrix(), basis @ signs / 5**0.5, atol=1e-12)
    assert p.fit.eps == 0.2


def test_saved_and_pickled_maps_are_small_and_work_in_a_new_process(tmp_path, rng):
    X = rng.standard_normal((5, 200))
    np.save(tmp_path / "X.npy", X)
    expected = []
    for family in BOUNDS:
        p = lowdim.Projection(200, 64, family, seed=11, scale=1 / 3)
        expected += [p.apply(X)] * 2
        p.save(tmp_path / f"{family}.json")
        (tmp_path / f"{family}.pickle").write_bytes(pickle.dumps(p))
    assert all(path.stat().st_size < 1000 for path in tmp_path.glob("[a-z]*"))
    program = f"""
import pickle, numpy, lowdim
maps = [p for f in {list(BOUNDS)}
        for p in (lowdim.load(f + ".json"), pickle.load(open(f + ".pickle", "rb")))]
numpy.save("Y.npy", [p.apply(numpy.load("X.npy")) for p in maps])
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "Y.npy"), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(VERSION_1 | {"version": 99}), "version 99.*upgrade"),
        (json.dumps(VERSION_1 | {"k": 10**30}), "k must be at most"),
        (json.dumps(VERSION_1 | {"seed": 1.5}), "seed must be an integer"),
        (json.dumps(VERSION_1 | {"scale": None}), "no scale"),
        (json.dumps(VERSION_1 | {"sede": 1}), "unknown fields: sede"),
        (json.dumps(VERSION_1)[:50], "cut short"),
        ("[" * 100_000, "not JSON"),
        ("[1]", "does not describe a lowdim map"),
        ("", "not JSON"),
    ],
    ids=range(9),
)
def test_bad_files_are_refused_by_name(tmp_path, content, cause):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(ValueError, match=f"bad.json.*{cause}"):
        lowdim.load(tmp_path / "bad.json")


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    from lowdim.runtime.files import replacing

    def interrupted_write():
        with replacing(tmp_path / "out") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted_write()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]
