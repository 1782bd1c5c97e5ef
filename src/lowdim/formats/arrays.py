"""NumPy's .npy and .npz, and SciPy's sparse .npz. No pickle is ever loaded."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from lowdim.inputs.points import Points, as_points_or_vector
from lowdim.runtime.files import DAMAGE
from lowdim.runtime.memory import allocate


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(len(np.lib.format.MAGIC_PREFIX))
    if start == np.lib.format.MAGIC_PREFIX:
        return np.load(path, mmap_mode="r")
    if not start.startswith(b"PK"):
        raise ValueError("it is not a .npy or .npz file" if start else "it is empty")
    with path.open("rb") as file, np.load(file) as archive:
        if {"format", "shape", "data"} <= set(archive):
            return sparse.load_npz(path)
        if len(archive) != 1:
            raise ValueError(
                f"it holds {len(archive)} arrays ({', '.join(archive)}); save the points alone"
            )
        return archive[archive.files[0]]


def read(path: Path) -> Any:
    """Return the validated rows, or the one vector, in a file. A .npy file is memory-mapped."""
    try:
        data = _load(path)
    except DAMAGE as error:
        cause = "it is cut short" if "mmap length" in str(error) else error
        raise ValueError(f"cannot read {path}: {cause}") from error
    points, is_vector = as_points_or_vector(data, str(path))
    return data if is_vector else points


def check_output_name(path: Path) -> None:
    if path.suffix.lower() not in (".npy", ".npz"):
        raise ValueError(f"cannot tell what format {path} should have; end it in .npy or .npz")


def write(file: BinaryIO, path: Path, points: Points) -> None:
    """Write `points` to `file`, in the format that the name `path` stands for."""
    as_archive = path.suffix.lower() == ".npz"
    if isinstance(points, np.ndarray):
        if as_archive:
            np.savez(file, points=points)
        else:
            np.save(file, points)
    elif as_archive:
        sparse.save_npz(file, points)
    else:  # a .npy file cannot be sparse
        n, width = points.shape if points.ndim == 2 else (1, *points.shape)
        np.save(file, points.toarray(out=allocate(n, width, points.dtype).reshape(points.shape)))
