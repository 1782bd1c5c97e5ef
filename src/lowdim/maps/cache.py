"""Drawn entries kept between calls, up to a fixed size, least recently used out first."""

import contextlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar

from lowdim.inputs.points import Array

CAPACITY = 256 << 20
SMALL_MAP = 1 << 23  # entries; a larger map that is cheap to draw again is not kept

_arrays: OrderedDict[Hashable, Array] = OrderedDict()
_lock = threading.Lock()
_used = 0
_held: ContextVar[dict[Hashable, Array] | None] = ContextVar("held", default=None)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def cached(key: Hashable, make: Callable[[], Array]) -> Array:
    """Return the read-only array for `key`, making it if it is not at hand."""
    global _used
    with _lock:
        array = _arrays.get(key)
        if array is not None:
            _arrays.move_to_end(key)
            return array
    held = _held.get()
    array = held[key] if held and key in held else make()
    array.flags.writeable = False
    if held is not None and _cost(array) > CAPACITY:
        held[key] = array
    with _lock:
        if _cost(array) <= CAPACITY and key not in _arrays:
            _arrays[key] = array
            _used += _cost(array)
            while _used > CAPACITY:
                _used -= _cost(_arrays.popitem(last=False)[1])
    return array


@contextlib.contextmanager
def holding() -> Iterator[None]:
    """Meanwhile, keep this thread's arrays that are too large to cache, for block after block."""
    token = _held.set({})
    try:
        yield
    finally:
        _held.reset(token)


def clear() -> None:
    global _used
    with _lock:
        _arrays.clear()
        _used = 0


def _cost(array: Array) -> int:
    return array.nbytes + 1024  # the key and the headers, which matter for tiny arrays
