"""Refusing what cannot fit, before the system kills the process for it."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lowdim.errors import TooLargeError
from lowdim.runtime import container

_ALWAYS_FITS = 1 << 28


def describe_bytes(size: float) -> str:
    """Return a size as people write it, such as '41.0 MB'."""
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 1000:
            return f"{size:.0f} bytes" if unit == "bytes" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:,.1f} PB"


def _available_bytes() -> float:
    import psutil

    return float(min(psutil.virtual_memory().available, container.free_bytes()))


def can_spare(size: int) -> bool:
    """Whether this many bytes may be kept only to save time."""
    return size < _ALWAYS_FITS or size < _available_bytes() / 4


def require_memory(size: int, what: str, way_out: str) -> None:
    """Raise TooLargeError unless `size` more bytes are available."""
    if size < _ALWAYS_FITS:
        return
    available = _available_bytes()
    if size > available:
        raise TooLargeError(
            f"{what} needs {describe_bytes(size)} of memory and only "
            f"{describe_bytes(available)} is available; {way_out}"
        )


def allocate(n: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return an unfilled output, if it fits."""
    size = n * width * np.dtype(dtype).itemsize
    if size >= _ALWAYS_FITS:  # spares small calls the formatting
        way_out = "use a larger eps or a smaller k, or apply the map to a block at a time"
        require_memory(size, f"an output of {n:,} x {width:,}", way_out)
    return np.empty((n, width), dtype)


def _mapping(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def is_mapped(array: Any) -> bool:
    """Whether the array's values lie in a file."""
    return _mapping(array) is not None
