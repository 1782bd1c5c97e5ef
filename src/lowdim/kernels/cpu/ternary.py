"""The Achlioptas family's entries, 16 to a Philox call: as entries and as look-up codes."""

from typing import Any

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, Seed, inlined, kernel
from lowdim.kernels.cpu.lookup import RUN, TABLES, TERNARY_GROUP
from lowdim.kernels.cpu.philox import COLUMNS_AT_ONCE, draw_block

ROWS_PER_BLOCK = 16

# For each outcome of four dice, four bytes: 0 where a die shows 0, 2 where it shows 5, else 1.
_DICE = np.arange(6**4)[:, None] // 6 ** np.arange(3, -1, -1) % 6
_DIGITS = (1 + (_DICE == 5) - (_DICE == 0)).astype(np.uint8).view(np.uint32).ravel()


@inlined
def _digits(word: Any) -> Any:
    return _DIGITS[np.uint64(word) * np.uint64(6**4) >> np.uint64(32)]


@kernel
def fill_ternary(
    seed: Seed, stream: int, first_block: int, columns: In, words: Out, out: Out
) -> None:
    """Fill `out` with +sqrt(3), 0 and -sqrt(3)."""
    size = out.dtype.type(np.sqrt(3))
    for top in range(0, len(out), ROWS_PER_BLOCK):
        for left in range(0, len(columns), COLUMNS_AT_ONCE):
            some = columns[left : left + COLUMNS_AT_ONCE]
            draw_block(seed, stream, first_block + top // ROWS_PER_BLOCK, some, words)
            for row in range(min(ROWS_PER_BLOCK, len(out) - top)):
                source, target = words[row // 4], out[top + row, left:]
                earlier_dice = np.uint32(6 ** (row % 4))
                for i in range(len(some)):
                    share = np.uint32(source[i] * earlier_dice)  # its first digit is this die
                    low, high = share <= np.uint32(2**32 // 6), share > np.uint32(5 * 2**32 // 6)
                    target[i] = -size if low else size if high else 0


@kernel
def fill_ternary_codes(
    seed: Seed, stream: int, first_block: int, columns: In, words: Out, codes: Out
) -> None:
    """Fill the look-up `codes`, viewed as uint32, of `columns`, which are whole steps."""
    width, blocks_per_run = TABLES * TERNARY_GROUP, RUN // ROWS_PER_BLOCK
    for left in range(0, len(columns), COLUMNS_AT_ONCE):
        some = columns[left : left + COLUMNS_AT_ONCE]
        for block in range(codes.shape[1] * blocks_per_run):
            draw_block(seed, stream, first_block + block, some, words)
            for step in range(len(some) // width):
                target = codes[left // width + step, block // blocks_per_run]
                for word in range(4):
                    source, at = words[word, step * width :], block % blocks_per_run * 4 + word
                    for table in range(TABLES):
                        code = 0
                        for c in range(TERNARY_GROUP - 1, -1, -1):
                            code = 3 * code + _digits(source[table * TERNARY_GROUP + c])
                        target[table, at] = code
