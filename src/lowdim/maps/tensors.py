"""Products with PyTorch tensors, as an operation that autograd and `torch.func` understand."""

from typing import Any

import numpy as np
import torch

from lowdim.maps import devices
from lowdim.maps.new_rows import MOST_ROWS, warn_of_new_rows
from lowdim.maps.product import Product
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import FLOAT32, FLOAT64, Place
from lowdim.rows.tensors import host_values, tensor_values
from lowdim.runtime.blocks import ceil_div
from lowdim.runtime.memory import allocate


def _watch_fit(product: Product, x: torch.Tensor, images: torch.Tensor) -> None:
    if product.spec.fit is not None and not product.adjoint and product.width == product.spec.d:
        some = slice(None, None, ceil_div(len(x), MOST_ROWS))  # only these leave the device
        before, after = (MemoryRows(host_values(each[some])) for each in (x, images))
        warn_of_new_rows(product.spec, before, after)


def _compute(product: Product, x: torch.Tensor, checked: bool) -> torch.Tensor:
    narrow = x.element_size() <= (4 if x.is_floating_point() else 2)
    dtype = product.spec.dtype_for(FLOAT32 if narrow else FLOAT64)
    torch_dtype = getattr(torch, dtype.name)
    if x.is_meta or not len(x):
        return x.new_empty((len(x), product.outer), dtype=torch_dtype)
    place = Place("Y" if product.adjoint else "X")
    if x.is_cpu:
        values, rows = tensor_values(x), allocate(len(x), product.outer, dtype)
        product.fill(values, rows)
        if checked:
            product.require_finite(values, rows, place)
            _watch_fit(product, x, torch.from_numpy(rows))
        return torch.from_numpy(rows)
    result = devices.multiply(product, x, torch_dtype)
    # Looking at the result waits for the device, which a CUDA graph's capture forbids.
    capturing = x.is_cuda and torch.cuda.is_current_stream_capturing()
    if checked and not capturing:
        if not np.isfinite(torch.stack(result.aminmax()).tolist()).all():
            product.explain_non_finite(tensor_values(x), dtype, place)
        _watch_fit(product, x, result)
    return result


class _Multiply(torch.autograd.Function):
    """Derivatives are never checked for infinities: loss scaling relies on seeing them."""

    @staticmethod
    def forward(x: torch.Tensor, product_of: Any, checked: bool) -> torch.Tensor:
        return _compute(product_of(), x, checked).detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.product = inputs[1]()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        transposed = ctx.product._replace(adjoint=not ctx.product.adjoint)
        return _rows(transposed, gradient, checked=False), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: Any) -> torch.Tensor:
        return _rows(ctx.product, tangent, checked=False)

    @staticmethod
    def vmap(
        _: Any, axes: tuple[Any, ...], x: torch.Tensor, product_of: Any, checked: bool
    ) -> tuple[torch.Tensor, int]:
        x = x.movedim(axes[0], 0)
        return _rows(product_of(), x.flatten(0, 1), checked).unflatten(0, x.shape[:2]), 0


def _rows(product: Product, x: torch.Tensor, checked: bool) -> torch.Tensor:
    # Behind a function, as torch.func would take a tuple apart in search of tensors.
    result: torch.Tensor = _Multiply.apply(x, lambda: product, checked)  # type: ignore[no-untyped-call]
    return result


def multiply(product: Product, x: torch.Tensor) -> torch.Tensor:
    """Multiply one vector or rows. `torch.compile` must call this, not trace into the kernels."""
    run = torch.compiler.disable(_rows) if torch.compiler.is_compiling() else _rows
    result: torch.Tensor = run(product, x if x.ndim == 2 else x[None], checked=True)
    return result if x.ndim == 2 else result[0]
