"""The Triton kernel itself: on a CUDA card if there is one, and otherwise in the interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from oracles import KNOWN_ANSWERS, assert_product

from lowdim import Projection
from lowdim.maps import devices
from lowdim.maps.product import Product

triton = pytest.importorskip("triton")
import triton.language as tl  # noqa: E402

from lowdim.kernels.gpu import launch  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def _philox(seed: tl.uint64, counter, out):
    c0, c1, c2, c3 = (
        tl.load(counter),
        tl.load(counter + 1),
        tl.load(counter + 2),
        tl.load(counter + 3),
    )
    words = tl.philox(seed, c0, c1, c2, c3)
    for i in tl.static_range(4):
        tl.store(out + i, words[i])


@pytest.mark.parametrize(("counter", "key", "expected"), KNOWN_ANSWERS)
def test_philox_known_answers(counter, key, expected):
    out = torch.empty(4, dtype=torch.uint32, device=DEVICE)
    _philox[(1,)](key[0] | key[1] << 32, torch.tensor(counter, dtype=out.dtype, device=DEVICE), out)
    assert tuple(out.tolist()) == expected


def check(n, width, k, dtype, adjoint, offset=0, seed=0, size=1.0, transposed=False):
    torch.manual_seed(0)
    p, inner = Projection(offset + width, k, seed=seed), k if adjoint else width
    x = torch.randn(inner, n).T if transposed else torch.randn(n, inner)
    x = (x * size).to(DEVICE, dtype)
    result = devices.by_kernel(Product(p, offset, width, adjoint), x)
    matrix = p.apply(np.eye(width), offset=offset)
    assert_product(result.cpu().numpy(), x.cpu().double().numpy(), matrix if adjoint else matrix.T)
    assert torch.equal(devices.by_kernel(Product(p, offset, width, adjoint), x), result)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("dtype", launch.DTYPES)
@pytest.mark.parametrize(
    ("n", "width", "k"), [(1, 1, 1), (20, 301, 130), (60, 64, 7), (270, 160, 256)]
)
def test_the_kernel_gives_the_cpu_map(n, width, k, dtype, adjoint):
    check(n, width, k, dtype, adjoint)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize(
    ("offset", "seed"), [(2**32 - 77, 2**64 - 1), (2**63 - 200, 1), (1, 2**31)]
)
def test_large_offsets_and_seeds(offset, seed, adjoint):
    check(3, 200, 140, torch.float32, adjoint, offset, seed, transposed=True)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_float32_keeps_its_range(size):
    check(3, 200, 140, torch.float32, False, size=size)


@pytest.mark.parametrize("adjoint", [False, True])
def test_sums_split_among_programs_and_launches(adjoint, monkeypatch):
    monkeypatch.setattr(launch, "_SHORTEST_SPAN", 256)
    monkeypatch.setattr(launch, "_LONGEST_SPAN", 256)
    monkeypatch.setattr(launch, "_PARTIAL_BYTES", 2 * 4 * 3 * 20)
    check(3, 20 if adjoint else 1300, 1300 if adjoint else 20, torch.float32, adjoint)


def test_a_device_that_draws_other_signs_is_refused(monkeypatch):
    honest = launch.multiply
    monkeypatch.setattr(launch, "multiply", lambda x, seed, *rest: honest(x, seed ^ 1, *rest))
    devices._require_same_signs.cache_clear()
    with pytest.raises(RuntimeError, match="does not give the CPU's map"):
        check(1, 9, 9, torch.float32, False)


@pytest.mark.skipif(DEVICE != "cuda", reason="no CUDA card")
def test_more_than_2_to_the_31_values():
    x = torch.zeros(3, 2**30 + 16, dtype=torch.bfloat16, device=DEVICE)
    x[2, -1], p = 1, Projection(x.shape[1], 8)
    expected = [np.zeros(8), np.zeros(8), p.apply([1.0], offset=p.d - 1)]
    np.testing.assert_allclose(p.apply(x).cpu(), expected, rtol=1e-6)


@pytest.mark.parametrize("capability", [80, 90])
def test_every_tiling_compiles_for_real_cards(capability):
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_for_card.py")
    assert subprocess.run([sys.executable, script, str(capability)], env=env).returncode == 0
