import os

import numpy as np
import pytest
import torch
from hypothesis import settings
from scipy import sparse

from lowdim.cli.app import main

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when a kernel is defined

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("deep", deadline=None, max_examples=2000, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--deep", action="store_true", help="many more seeds and examples")


def pytest_configure(config):
    if config.getoption("--deep"):
        settings.load_profile("deep")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make small files take every path that files larger than memory take."""
    monkeypatch.setattr("lowdim.rows.base.BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr("lowdim.rows.base.HELD_BYTES", 0)
    monkeypatch.setattr("lowdim.rows.spool._WORTH_MAPPING", 1 << 13)
    monkeypatch.setattr("lowdim.formats.text._HEAD_SIZE", 256)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, rng):
    """Run a command in a folder that holds in.npy and in.npz."""
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", rng.standard_normal((40, 2000), np.float32))
    sparse.save_npz("in.npz", sparse.random_array((40, 2000), density=0.01, rng=rng))

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(params=["one block", "many blocks"])
def in_a_folder(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if request.param == "many blocks":
        request.getfixturevalue("tiny_blocks")
