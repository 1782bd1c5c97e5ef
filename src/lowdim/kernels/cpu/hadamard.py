"""Rounds of random signs and a Walsh-Hadamard transform, a row at a time.

Three levels of butterflies run in registers for each pass over memory. The passes are ordered
depth first, so each runs on the smallest block that it can: that fits every level of cache.
"""

from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, StridedOut, inlined, kernel, shared
from lowdim.kernels.cpu.simd import (
    butterfly_lanes,
    line_lanes,
    load8,
    load_wide,
    prefetch,
    store,
    wide_lanes,
    widened,
)

LEAF = 64  # values transformed in registers


@inlined
def _four(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    a, b, c, d = a + b, a - b, c + d, c - d
    return a + c, b + d, a - c, b - d


@inlined
def _load_four(work: Out, at: int, step: int) -> tuple[Any, Any, Any, Any]:
    a, b = load_wide(work, at), load_wide(work, at + step)
    return _four(a, b, load_wide(work, at + 2 * step), load_wide(work, at + 3 * step))


@inlined
def _store_eight(work: Out, at: int, step: int, low: Any, high: Any) -> None:
    for i in range(4):
        store(work, at + i * step, low[i] + high[i])
        store(work, at + (i + 4) * step, low[i] - high[i])


@inlined
def _store_four(work: Out, at: int, step: int, values: Any) -> None:
    for i in range(4):
        store(work, at + i * step, values[i])


@inlined
def _signed(source: In, signs: In, byte_signs: In, at: int) -> Any:
    first, last = np.uintp(at >> 3), np.uintp((at >> 3) + wide_lanes(source) // 16)
    low = load8(byte_signs, 8 * np.intp(signs[first]))
    high = load8(byte_signs, 8 * np.intp(signs[last]))
    return butterfly_lanes(load_wide(source, at) * widened(low, high))


@inlined
def _signed_four(source: In, signs: In, byte_signs: In, at: int) -> tuple[Any, Any, Any, Any]:
    step = wide_lanes(source)
    a, b = _signed(source, signs, byte_signs, at), _signed(source, signs, byte_signs, at + step)
    c = _signed(source, signs, byte_signs, at + 2 * step)
    return _four(a, b, c, _signed(source, signs, byte_signs, at + 3 * step))


@inlined
def _leaf(source: In, signs: In, byte_signs: In, work: Out, at: int) -> None:
    low = _signed_four(source, signs, byte_signs, at)
    if wide_lanes(work) == 8:
        _store_eight(work, at, 8, low, _signed_four(source, signs, byte_signs, at + 32))
    else:
        _store_four(work, at, 16, low)


@inlined
def _fetch_half_leaf(later: In, at: int) -> None:
    if at < len(later):
        for ahead in range(0, LEAF // 2, line_lanes(later)):
            prefetch(later, at + ahead)


@inlined
def _last_levels(work: Out, start: int, step: int, size: int) -> None:
    """The one or two levels that are left where `size` is not 64 times a power of 8."""
    if size == 4 * step:
        for at in range(start, start + step, wide_lanes(work)):
            _store_four(work, at, step, _load_four(work, at, step))
    elif size == 2 * step:
        for at in range(start, start + step, wide_lanes(work)):
            a, b = load_wide(work, at), load_wide(work, at + step)
            store(work, at, a + b)
            store(work, at + step, a - b)


@inlined
def _reflect(work: Out, size: int) -> None:
    """Mix the segments: take twice their mean from each."""
    share = work.dtype.type(2 * size / len(work))
    for at in range(0, size, wide_lanes(work)):
        total = load_wide(work, at)
        for other in range(at + size, len(work), size):
            total = total + load_wide(work, other)
        for other in range(at, len(work), size):
            store(work, other, load_wide(work, other) - total * share)


@shared
def _round(source: In, signs: In, byte_signs: In, work: Out, later: In) -> None:
    """Set `work` to the transform of `source` times the signs, which carry the normalisation.

    Meanwhile `later`, up to half as long, is fetched from memory.
    """
    size = len(work) & -len(work)  # of a segment: the largest power of two that divides it
    for start in range(0, len(work), size):
        step = LEAF
        for done in range(LEAF, size + 1, LEAF):
            _leaf(source, signs, byte_signs, work, start + done - LEAF)
            _fetch_half_leaf(later, (start + done - LEAF) >> 1)
            step = LEAF
            while done & (8 * step - 1) == 0:
                first = start + done - 8 * step
                for at in range(first, first + step, wide_lanes(work)):
                    low, high = _load_four(work, at, step), _load_four(work, at + 4 * step, step)
                    _store_eight(work, at, step, low, high)
                step *= 8
        _last_levels(work, start, step, size)
    if size < len(work):
        _reflect(work, size)


@kernel
def project(
    x: In,
    offset: int,
    signs: In,
    byte_signs: In,
    kept: In,
    scale: float,
    work: Out,
    out: StridedOut,
) -> None:
    factor = out.dtype.type(scale)
    for row in range(len(x)):
        source = x[row]
        if len(source) < len(work):
            before, inside, after = work[:offset], work[offset:], work[offset + len(source) :]
            for i in range(len(before)):
                before[i] = 0
            for i in range(len(source)):
                inside[i] = source[i]
            for i in range(len(after)):
                after[i] = 0
            source = work
        following, half = x[min(row + 1, len(x) - 1)], x.shape[1] // 2
        for turn in range(len(signs)):  # the first waits for its own row; the others fetch the next
            later = following[max(0, turn - 1) * half : turn * half]
            _round(source, signs[turn], byte_signs, work, later)
            source = work
        for j in range(len(kept)):
            out[row, j] = work[np.uintp(kept[j])] * factor


@kernel
def lift(
    y: In,
    offset: int,
    signs: In,
    byte_signs: In,
    kept: In,
    scale: float,
    work: Out,
    out: StridedOut,
) -> None:
    """The transpose of `project`. A round is symmetric but for the side that its signs are on."""
    factor, last = out.dtype.type(scale), len(signs) - 1
    for row in range(len(y)):
        for i in range(len(work)):
            work[i] = 0
        for j in range(len(kept)):  # the first round below applies these signs again
            at = kept[j]
            work[at] = y[row, j] if signs[0, at >> 3] >> (at & 7) & 1 else -y[row, j]
        for turn in range(len(signs)):
            own = signs[0 if turn == 0 else last + 1 - turn]
            _round(work, own, byte_signs, work, y[row, :0])
        for c in range(out.shape[1]):
            at = np.uintp(offset + c)
            positive = signs[0, at >> np.uintp(3)] >> (at & np.uintp(7)) & np.uintp(1)
            out[row, c] = work[at] * (factor if positive else -factor)
