"""Tensors through the public interface, on the CPU and on a CUDA card if there is one."""

import copy
import io
import tracemalloc

import numpy as np
import pytest
import torch
from oracles import assert_product, worst_distortion

import lowdim
from lowdim import Projection
from lowdim.kernels.cpu.processor import matches_blas_vectors
from lowdim.maps import devices
from lowdim.maps.families import BOUNDS
from lowdim.maps.product import Product
from lowdim.torch import RandomProjection, project_gradients


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA card")
    torch.manual_seed(0)
    return request.param


def host(tensor):
    return tensor.detach().cpu().double().numpy()


@pytest.mark.parametrize("family", BOUNDS)
@pytest.mark.parametrize(
    ("dtype", "result_dtype"),
    [(t, torch.float32) for t in (torch.float32, torch.float16, torch.bfloat16, torch.uint8)]
    + [(torch.float64, torch.float64), (torch.int64, torch.float64)],
)
def test_a_tensor_gets_the_same_map(device, family, dtype, result_dtype):
    p = Projection(333, 150, family, seed=2**63 + 1)
    x, y = ((torch.rand(width, 21, device=device) * 100).to(dtype).T for width in (333, 150))
    for result, given, matrix in [(p.apply(x), x, p.matrix()), (p.adjoint(y), y, p.matrix().T)]:
        assert (result.dtype, result.device) == (result_dtype, x.device)
        assert_product(result.cpu().numpy(), host(given), matrix)
    assert_product(p.apply(x[3, 5:], offset=5).cpu().numpy(), host(x[3, 5:]), p.matrix()[:, 5:])


@pytest.mark.parametrize("family", BOUNDS)
def test_the_path_by_tiles(family, monkeypatch):
    monkeypatch.setattr("lowdim.maps.tiles.TILE", 1000)
    p, x, y = Projection(300, 70, family), torch.randn(5, 200), torch.randn(5, 70)
    for adjoint, given in [(False, x), (True, y)]:
        with torch.autocast("cpu"):
            result = devices.multiply(Product(p, 33, 200, adjoint), given, torch.float32)
        block = p.matrix()[:, 33:233]
        assert_product(result.numpy(), host(given), block.T if adjoint else block)


def test_autocast_and_tf32_do_not_coarsen_the_map(device):
    p, x = Projection(512, 256, "gaussian"), torch.randn(64, 512, device=device)
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        with torch.autocast(device):
            result = p.apply(x)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    assert_product(result.cpu().numpy(), host(x), p.matrix())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.skipif(not matches_blas_vectors(), reason="BLAS's tiles are as large as this input")
def test_cpu_tensors_are_not_copied(dtype):
    p, x = Projection(10**6, 64), torch.ones(16, 10**6, dtype=dtype)
    p.apply(x[:, :10], offset=0)  # compile first
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        p.apply(x, threads=2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak + sum(max(0, event.cpu_memory_usage) for event in profile.events()) < x.nbytes / 3


def test_derivatives_of_both_modes_and_orders(device):
    p = Projection(12, 5)
    x = torch.randn(3, 7, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: p.apply(x, offset=2), x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: p.adjoint(x[:, :5]).square(), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_gradient_is_the_adjoint(device, dtype):
    p = Projection(500, 200)
    x = torch.randn(6, 500, dtype=dtype, device=device, requires_grad=True)
    p.apply(x).mul_(2).sum().backward()
    expected = torch.tensor(2 * p.matrix().sum(axis=0)).to(x).expand_as(x)
    torch.testing.assert_close(x.grad, expected)


def test_an_infinite_gradient_flows_back_for_loss_scaling(device):
    x = torch.ones(40, device=device, requires_grad=True)
    (Projection(40, 40).apply(x).sum() * torch.inf).backward()
    assert not x.grad.isfinite().any()


def test_vmap_and_jacobians(device):
    p, x = Projection(60, 40), torch.randn(4, 60, 3, device=device)
    matrix = torch.from_numpy(p.matrix(np.float32)).to(device)
    nested = torch.func.vmap(torch.func.vmap(p.apply, in_dims=1))(x)
    torch.testing.assert_close(nested, x.mT @ matrix.T)
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(jacobian(p.apply)(x[0, :, 0]), matrix)


def test_bad_tensors(device):
    p, x = Projection(50, 40), torch.ones(4, 50, dtype=torch.bfloat16, device=device)
    for data, error, cause in [
        (x[:, :49], ValueError, "49 columns"),
        (x[None], ValueError, "reshape"),
        (x[:0], ValueError, "no rows"),
        (x.to(torch.complex64), TypeError, "real numbers"),
        (x.to_sparse(), TypeError, "sparse tensor"),
        (x * 3e38, ValueError, "overflow"),
    ]:
        with pytest.raises(error, match=cause):
            p.apply(data)
    x[2, 17] = torch.nan
    with pytest.raises(ValueError, match="NaN at row 2, column 17"):
        p.apply(x)


def test_reduce_and_certify_take_tensors(device):
    x = torch.randn(30, 2000, dtype=torch.bfloat16, device=device, requires_grad=True)
    result = lowdim.reduce(x, eps=0.4)
    assert result.points.device == x.device
    expected = worst_distortion(host(x), host(result.points))
    assert lowdim.certify(x, result.points).distortion == pytest.approx(expected)


def test_the_layer_stores_its_description_and_nothing_else(device):
    layer = RandomProjection(Projection(300, 40, seed=2**64 - 1)).to(device)
    x, file = torch.randn(2, 3, 300, device=device), io.BytesIO()
    assert_product(layer(x).cpu().numpy(), host(x), layer.projection.matrix())
    torch.save(layer.state_dict(), file)
    assert file.tell() < 2000
    file.seek(0)
    other = RandomProjection(Projection(300, 40))
    other.load_state_dict(torch.load(file, weights_only=True))
    assert torch.equal(other(x), layer(x))
    assert torch.equal(copy.deepcopy(layer)(x), layer(x))
    with pytest.raises(ValueError, match="300 to 40"):
        RandomProjection(Projection(300, 41)).load_state_dict(layer.state_dict())


def test_inside_torch_compile(device):
    model = torch.nn.Sequential(torch.nn.Tanh(), RandomProjection(Projection(100, 40)))
    x = torch.randn(5, 100, device=device)
    assert torch.equal(torch.compile(model, backend="eager")(x), model(x))


def test_gradients_are_projected_as_if_joined(device):
    model = torch.nn.Sequential(torch.nn.Linear(9, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1))
    parameters = {name: p.detach().to(device) for name, p in model.named_parameters()}
    gradient = torch.func.grad(lambda p, x: torch.func.functional_call(model, p, x).sum())
    examples = torch.randn(5, 9, device=device)
    gradients = torch.func.vmap(gradient, in_dims=(None, 0))(parameters, examples)
    gradients |= {"scalar": examples[:, 0], "empty": examples[:, :0]}
    joined = torch.cat([g.reshape(5, g[0].numel()) for g in gradients.values()], dim=1)
    p = Projection(79, 33)
    assert_product(project_gradients(p, gradients).cpu().numpy(), host(joined), p.matrix())
    for changed, error, cause in [
        ({"0.bias": examples[:4, :7]}, ValueError, "'0.bias' has 4"),
        ({"0.bias": examples}, ValueError, "81 values"),
        ({"0.bias": None}, TypeError, "'0.bias'"),
        ({"0.bias": examples[:, :7] * torch.nan}, ValueError, "'0.bias'.*NaN"),
    ]:
        with pytest.raises(error, match=cause):
            project_gradients(p, gradients | changed)
