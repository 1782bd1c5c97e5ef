"""PyTorch's tensors. The library is looked up, never imported: a caller with a tensor has it."""

import sys
from typing import Any

import numpy as np

from lowdim.errors import InputTypeError


def is_tensor(data: Any) -> bool:
    return "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor)


def check_tensor(tensor: Any, name: str) -> None:
    if tensor.is_complex() or tensor.is_quantized:
        raise InputTypeError(f"{name} holds {tensor.dtype}; convert it to real numbers first")
    if tensor.layout != sys.modules["torch"].strided:
        raise InputTypeError(
            f"{name} is a sparse tensor; pass its to_dense(), or a SciPy sparse matrix"
        )


def tensor_values(tensor: Any) -> Any:
    """View a CPU tensor as an array. ml_dtypes supplies the small floats that NumPy lacks."""
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    if hasattr(np, name):
        return tensor.numpy(force=True)
    try:
        import ml_dtypes
    except ModuleNotFoundError:
        return host_values(tensor)  # a copy

    bits = tensor.detach().view(torch.int16 if tensor.element_size() == 2 else torch.int8)
    return bits.numpy(force=True).view(getattr(ml_dtypes, name))


def host_values(tensor: Any) -> Any:
    """Return any tensor's values in a type of NumPy's own."""
    small_float = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if small_float else tensor).numpy(force=True)
