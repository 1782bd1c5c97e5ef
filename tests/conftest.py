import os

import numpy as np
import pytest
import torch
from hypothesis import settings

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
