"""Rotated coordinates on even grids of 1 to 8 bits, packed with the lowest bit first.

A run is a row of four integers: its width, its coded coordinates, their bits, and its first byte.
"""

import math

import numpy as np

from lowdim.kernels.cpu.jit import In, Out, inlined, reducing, reducing_kernel

_STRETCHES = (0.8, 0.87, 0.94, 1.0, 1.07, 1.15, 1.25)  # of the usual step; a row takes its best


@reducing
def _product(a: In, b: In) -> float:
    total = 0.0
    for c in range(len(a)):
        total += a[c] * b[c]
    return total


@inlined
def _on_grid(value: float, per_step: float, top: float) -> float:
    return float(min(max(np.floor(value * per_step) + 0.5, -top), top))


@reducing
def _along_code(z: In, per_step: float, top: float) -> float:
    """The product of `z` with its code, at length 1."""
    product = squared = 0.0
    for c in range(len(z)):
        level = _on_grid(z[c], per_step, top)
        product += level * z[c]
        squared += level * level
    return product / math.sqrt(squared)


@inlined
def _pack(levels: In, bits: int, out: Out) -> None:
    """Eight levels fill `bits` bytes. The `levels` run on with zeros to a multiple of eight."""
    for group in range((len(out) + bits - 1) // bits):
        word = np.uint64(0)
        for i in range(8):
            word |= np.uint64(levels[np.uintp(8 * group + i)]) << np.uint64(i * bits)
        for i in range(min(bits, len(out) - group * bits)):
            out[np.uintp(group * bits + i)] = word >> np.uint64(8 * i)


@reducing_kernel
def encode_runs(
    z: In, totals: In, runs: In, steps: In, least: float, levels: Out, measures: Out, out: Out
) -> None:
    """Write each row's codes. `measures` gets, by run, the decoded length and the tangent.

    A partly coded run has what the others leave of the squared length in `totals`. Below the share
    `least` of it, that difference is too uncertain, and the run gets no length.
    """
    for row in range(len(z)):
        start, rest = 0, totals[row]
        for run in range(len(runs)):
            width, coded, bits, at = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
            own, top = z[row, start : start + coded], ((1 << bits) - 1) / 2
            squared = _product(own, own)
            usual = math.sqrt(coded / squared) / steps[bits] if squared > 1e-300 else 0.0
            per_step, along = usual, 0.0
            for stretch in _STRETCHES:
                if bits > 1 or stretch == 1:
                    trial = _along_code(own, usual / stretch, top)
                    if trial > along:
                        per_step, along = usual / stretch, trial
            for c in range(coded):
                levels[c] = np.int32(_on_grid(own[c], per_step, top) + top)
            for c in range(coded, coded + 8):
                levels[c] = 0
            _pack(levels, bits, out[row, at : at + (coded * bits + 7) // 8])
            whole = squared if coded == width else max(rest, squared)
            is_kept = usual > 0 and (coded == width or whole > least * totals[row])
            measures[0, row, run] = whole / along if is_kept else 0
            measures[1, row, run] = math.sqrt(max(whole / along / along - 1, 0)) if is_kept else 0
            start, rest = start + coded, rest - squared


@reducing_kernel
def decode_runs(data: In, runs: In, lengths: In, out: Out) -> None:
    """Set `out` to the rows' codes, each run at its length. Its rows have eight values to spare."""
    real = out.dtype.type
    for row in range(len(data)):
        start = 0
        for run in range(len(runs)):
            coded, bits, at = runs[run, 1], runs[run, 2], runs[run, 3]
            source, target = data[row, at : at + (coded * bits + 7) // 8], out[row, start:]
            mask, top = (1 << bits) - 1, real(((1 << bits) - 1) / 2)
            for group in range((coded + 7) // 8):
                word = np.int64(0)
                for i in range(min(bits, len(source) - group * bits)):
                    word |= np.int64(source[np.uintp(group * bits + i)]) << 8 * i
                for i in range(8):
                    target[np.uintp(8 * group + i)] = real(np.int32(word >> i * bits & mask)) - top
            own = target[:coded]
            factor = real(lengths[row, run] / math.sqrt(_product(own, own)))
            for c in range(coded):
                own[c] *= factor
            start += coded


@reducing_kernel
def subtract_centres(x: In, centres: In, labels: In, zero: In, out: Out, sums: Out) -> None:
    """Set `out` to the residuals, and `sums` to their squares and products with the centres.

    For those products the centres are measured from `zero`.
    """
    for row in range(len(x)):
        own, centre, residual = x[row], centres[labels[row]], out[row]
        squared = product = 0.0
        for c in range(len(own)):
            residual[c] = value = own[c] - centre[c]
            squared += value * value
            product += value * (centre[c] - zero[c])
        sums[0, row], sums[1, row] = squared, product
