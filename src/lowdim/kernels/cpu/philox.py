"""Philox4x32-10, the source of every random bit. docs/maps.md defines the counters."""

from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, Seed, inlined, kernel

COLUMNS_AT_ONCE = 288  # whole look-up steps; long enough to vectorise, short enough for L1
_U32, _U64 = np.uint32, np.uint64


def scratch_words(*blocks: int) -> Out:
    """Room for the words of COLUMNS_AT_ONCE columns, which kernels that draw take as `words`."""
    return np.empty((*blocks, 4, COLUMNS_AT_ONCE), np.uint32)


@inlined
def philox(c0: Any, c1: Any, c2: Any, c3: Any, seed: Seed) -> tuple[Any, Any, Any, Any]:
    """Return the four words of one counter. All values are uint64 that hold 32 bits."""
    half, low = _U64(32), _U64(0xFFFFFFFF)
    k0, k1 = _U64(seed) & low, _U64(seed) >> half
    for _ in range(10):
        p0, p1 = _U64(0xD2511F53) * (c0 & low), _U64(0xCD9E8D57) * (c2 & low)
        c0, c1, c2, c3 = (p1 >> half) ^ c1 ^ k0, p1, (p0 >> half) ^ c3 ^ k1, p0
        k0, k1 = k0 + _U64(0x9E3779B9), k1 + _U64(0xBB67AE85)
    return _U32(c0), _U32(c1), _U32(c2), _U32(c3)


@inlined
def draw_block(seed: Seed, stream: int, block: int, columns: In, words: Out) -> None:
    """Set ``words[:, i]`` to the words of ``columns[i]``. LLVM vectorises across columns."""
    w0, w1, w2, w3 = words[0], words[1], words[2], words[3]
    for i in range(len(columns)):
        column = _U64(columns[i])
        w0[i], w1[i], w2[i], w3[i] = philox(
            column, column >> _U64(32), _U64(block), _U64(stream), seed
        )


@kernel
def draw_blocks(seed: Seed, stream: int, first_block: int, columns: In, words: Out) -> None:
    """Fill `words`, of shape (blocks, 4, columns)."""
    for block in range(len(words)):
        draw_block(seed, stream, first_block + block, columns, words[block])
