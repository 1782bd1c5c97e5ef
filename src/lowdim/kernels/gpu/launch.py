"""Choosing the kernel's tiles, and splitting a long sum among programs in a repeatable way."""

from typing import NamedTuple

import torch
import triton

from lowdim.kernels.gpu import signs
from lowdim.runtime.blocks import blocks, ceil_div, length, round_up

DTYPES = (torch.bfloat16, torch.float16, torch.float32)
_PROGRAMS = 2048  # several waves on any card; a constant, so that sums do not depend on its size
_SHORTEST_SPAN = 1024  # columns; shorter ones spend their time starting and storing
_LONGEST_SPAN = 1 << 16  # the matrix units truncate, so their error grows with the span
_PARTIAL_BYTES = 32 << 20


class Tiling(NamedTuple):
    points: int
    columns: int
    warps: int
    stages: int


def choose_tiling(n: int, dtype: torch.dtype, adjoint: bool, hopper: bool) -> Tiling:
    """Tall tiles share each drawn sign among more points. All but Hopper's fit in 99 KiB."""
    if n <= 16:
        return Tiling(16, 128, 4, 3)
    if n <= 32:
        return Tiling(32, 128, 4, 3)
    if n <= 64 or dtype == torch.float32 or adjoint:
        return Tiling(64, 64, 4, 2)
    return Tiling(256, 64, 8, 3) if hopper and n > 128 else Tiling(128, 64, 4, 3)


def multiply(
    x: torch.Tensor,
    seed: int,
    stream: int,
    offset: int,
    scale: float,
    outer: int,
    adjoint: bool,
    tiling: Tiling,
) -> torch.Tensor:
    """Return the float32 product, `outer` wide, of `x` with the signs from column `offset` on."""
    n, inner = x.shape
    tiles = ceil_div(n, tiling.points) * ceil_div(outer, tiling.columns if adjoint else signs.BLOCK)
    most_splits = max(1, min(_PARTIAL_BYTES // (4 * n * outer), 4 * _PROGRAMS))
    splits = min(max(1, _PROGRAMS // tiles), most_splits)
    span = min(round_up(max(ceil_div(inner, splits), _SHORTEST_SPAN), 256), _LONGEST_SPAN)
    if adjoint and ceil_div(inner, span) > most_splits:  # the map's rows have no offset
        span = round_up(ceil_div(inner, most_splits), 256)

    total = None
    for part in blocks(inner, span * most_splits):
        shape = (ceil_div(length(part), span), n, outer)
        partial = torch.empty(shape, dtype=torch.float32, device=x.device)
        signs.multiply[tiles, len(partial)](
            x[:, part],
            partial,
            seed,
            offset + part.start,
            scale,
            n,
            length(part),
            outer,
            span,
            *x.stride(),
            stream,
            adjoint,
            tiling.points,
            tiling.columns,
            triton.knobs.runtime.interpret,
            num_warps=tiling.warps,
            num_stages=tiling.stages,
        )
        product = partial.sum(0) if len(partial) > 1 else partial[0]  # a fixed order, no atomics
        total = product if total is None else total.add_(product)
    assert total is not None
    return total
