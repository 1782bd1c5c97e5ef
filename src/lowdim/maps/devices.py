"""Products on a GPU: signs by the Triton kernel, anything else by tiles and `torch.matmul`."""

import dataclasses
import functools
import importlib.util
from typing import Any

import numpy as np
import torch

from lowdim.maps import streams, tiles
from lowdim.maps.families import FAMILIES
from lowdim.maps.product import Product
from lowdim.maps.spec import Spec
from lowdim.rows.points import FLOAT32, FLOAT64
from lowdim.runtime.blocks import blocks
from lowdim.runtime.threads import Workers


@functools.cache
def _generation(device: torch.device) -> int:
    """The card's major compute capability, or 0 if the kernel cannot run on it."""
    usable = device.type == "cuda" and importlib.util.find_spec("triton") is not None
    return torch.cuda.get_device_capability(device)[0] if usable else 0


def _launch(product: Product, x: torch.Tensor, tiling: Any) -> torch.Tensor:
    from lowdim.kernels.gpu import launch

    spec, stream = product.spec, streams.RADEMACHER
    return launch.multiply(
        x, spec.seed, stream, product.offset, spec.scale, product.outer, product.adjoint, tiling
    )


@functools.cache
def _require_same_signs(
    device: torch.device, dtype: torch.dtype, adjoint: bool, tiling: Any
) -> None:
    """Compare one product with the CPU's. Small integers make both exact."""
    spec = Spec(1 << 40, 256, "rademacher", 0xFEDCBA9876543210, 1.0, None, "auto")
    product = Product(spec, (1 << 32) - 100, 256, adjoint)
    x = np.random.default_rng(0).integers(-8, 9, (tiling.points, 256)).astype(np.float32)
    entries = FAMILIES[spec.family].entries(spec, FLOAT32, Workers())
    matrix = entries.draw(slice(0, spec.k), tiles.indices(product.columns))
    found = _launch(product, torch.from_numpy(x).to(device, dtype), tiling)
    if not np.array_equal(found.cpu().numpy(), x @ (matrix if adjoint else matrix.T)):
        raise RuntimeError(
            f"the kernel on {device} does not give the CPU's map, so its results cannot be "
            "trusted; try another version of Triton, or move the tensor to the CPU"
        )


def by_kernel(product: Product, x: torch.Tensor) -> torch.Tensor:
    from lowdim.kernels.gpu import launch

    if x.dtype not in launch.DTYPES:
        x = x.to(torch.float32)
    tiling = launch.choose_tiling(len(x), x.dtype, product.adjoint, _generation(x.device) == 9)
    with torch.cuda.device_of(x):
        _require_same_signs(x.device, x.dtype, product.adjoint, tiling)
        return _launch(product, x, tiling)


def by_tiles(product: Product, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The CPU draws each tile, on all its threads, and the device multiplies."""
    spec, workers = dataclasses.replace(product.spec, scale=1.0), product.workers.silent()
    coarse = x.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
    wide = torch.float64 if coarse else dtype  # the caller's TF32 setting must not change the map
    host_dtype = FLOAT64 if dtype == torch.float64 else FLOAT32
    entries = FAMILIES[spec.family].entries(spec, host_dtype, workers)
    out = torch.zeros((len(x), product.outer), dtype=wide, device=x.device)
    for part in blocks(product.width, max(1, 4 * tiles.TILE // max(spec.k, len(x)))):
        drawn = np.empty((spec.k, part.stop - part.start), host_dtype)
        tiles.fill_matrix(spec, entries, drawn, workers, product.offset + part.start)
        tile = torch.from_numpy(drawn).to(x.device, wide)
        if product.adjoint:
            out[:, part].addmm_(x.to(wide), tile)
        else:
            out.addmm_(x[:, part].to(wide), tile.T)
    return out.mul_(product.spec.scale).to(dtype)


def multiply(product: Product, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    with torch.autocast(x.device.type, enabled=False):
        signs = product.spec.family == "rademacher" and dtype == torch.float32
        if signs and _generation(x.device) >= 8:
            return by_kernel(product, x)
        return by_tiles(product, x, dtype)
