"""For PyTorch users: a map as a layer, and per-example gradients without joining them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lowdim.errors import InputError, InputTypeError, MissingExtraError
from lowdim.maps.projection import Projection

try:
    import torch
except ModuleNotFoundError as error:
    raise MissingExtraError(
        'lowdim.torch needs PyTorch; in lowdim\'s folder, run: pip install ".[torch]"'
    ) from error

__all__ = ["RandomProjection", "project_gradients"]


class RandomProjection(torch.nn.Module):
    """A layer that projects the last axis. It has no weights: its state is the map's description.

    Examples
    --------
    >>> RandomProjection(Projection(1000, 64))(torch.ones(2, 3, 1000)).shape
    torch.Size([2, 3, 64])
    """

    def __init__(self, projection: Projection) -> None:
        super().__init__()
        if not isinstance(projection, Projection):
            raise InputTypeError(f"projection must be a lowdim.Projection, got {projection!r:.60}")
        self.projection = projection

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.projection.apply(x.flatten(0, -2) if x.ndim > 2 else x)
        return result.unflatten(0, x.shape[:-1]) if x.ndim > 2 else result

    def get_extra_state(self) -> dict[str, Any]:
        # `torch.load` takes tensors, but not arrays.
        return {
            name: torch.tensor(value) if isinstance(value, np.ndarray) else value
            for name, value in self.projection._describe().items()
        }

    def set_extra_state(self, state: Any) -> None:
        description = {
            name: value.cpu().numpy() if isinstance(value, torch.Tensor) else value
            for name, value in state.items()
        }
        stored, own = Projection._restore(description), self.projection
        if (stored.d, stored.k) != (own.d, own.k):
            raise InputError(
                f"the saved map takes {stored.d:,} to {stored.k:,} dimensions, "
                f"but this layer takes {own.d:,} to {own.k:,}"
            )
        self.projection = stored

    def extra_repr(self) -> str:
        return repr(self.projection)


def project_gradients(
    projection: Projection, gradients: Mapping[str, torch.Tensor]
) -> torch.Tensor:
    """Project per-example gradients as if they were flattened and joined, in the dict's order.

    Parameters
    ----------
    projection : Projection
        Its `d` is the total size of the parameters.
    gradients : dict of tensors
        Each has the examples on its first axis, as ``torch.func.vmap(torch.func.grad(...))``
        gives. Keep the order the same in every call: it decides each parameter's columns.

    Returns
    -------
    Tensor of (examples, k), on the first gradient's device.
    """
    counts: dict[int, str] = {}
    for name, gradient in gradients.items():
        if not isinstance(gradient, torch.Tensor) or gradient.ndim == 0:
            raise InputTypeError(
                f"gradient {name!r} must be a tensor with the examples on its first axis"
            )
        counts.setdefault(len(gradient), name)
    if len(counts) > 1:
        found = ", ".join(f"{name!r} has {count}" for count, name in counts.items())
        raise InputError(f"all gradients must have the same number of examples, but {found}")
    widths = {name: gradient.shape[1:].numel() for name, gradient in gradients.items()}
    if sum(widths.values()) != projection.d:
        raise InputError(
            f"the gradients have {sum(widths.values()):,} values an example, "
            f"but this map's d is {projection.d:,}"
        )
    total: torch.Tensor | None = None
    offset = 0
    for name, width in widths.items():
        if width:
            rows = gradients[name].reshape(len(gradients[name]), width)
            try:
                part = projection.apply(rows, offset=offset)
            except ValueError as error:
                raise InputError(f"gradient {name!r}: {error}") from error
            total = part if total is None else total + part.to(total.device)
            offset += width
    assert total is not None
    return total
