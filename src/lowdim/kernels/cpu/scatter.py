"""Sparse columns times a stored tile, added in place (SciPy would allocate an output a tile)."""

from lowdim.kernels.cpu.jit import In, Out, kernel


@kernel
def add_columns(starts: In, rows: In, values: In, images: In, out: Out) -> None:
    """Add each non-zero of column c, times ``images[c]``, to its row of `out`."""
    for column in range(len(images)):
        image = images[column]
        for at in range(starts[column], starts[column + 1]):
            target, value = out[rows[at]], values[at]
            for j in range(len(image)):
                target[j] += value * image[j]
