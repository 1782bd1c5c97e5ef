"""Drawn entries kept between calls, up to a fixed size, least recently used out first."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable

from lowdim.rows.points import Array

CAPACITY = 256 << 20
SMALL_MAP = 1 << 23  # entries; a larger map that is cheap to draw again is not kept

_arrays: OrderedDict[Hashable, Array] = OrderedDict()
_lock = threading.Lock()
_used = 0
_owned: dict[int, dict[Hashable, Array]] = {}  # by the id of their owner

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def cached(key: Hashable, make: Callable[[], Array], owner: object = None) -> Array:
    """Return the read-only array for `key`, making it if it is not at hand.

    One that is too large for the cache is kept with its `owner`, if it has one.
    """
    global _used
    with _lock:
        array = _arrays.get(key)
        if array is not None:
            _arrays.move_to_end(key)
            return array
    array = _owned.get(id(owner), {}).get(key)
    if array is not None:
        return array
    array = make()
    array.flags.writeable = False
    if owner is not None and _cost(array) > CAPACITY:
        return cached_with(owner, key, lambda: array)
    with _lock:
        if _cost(array) <= CAPACITY and key not in _arrays:
            _arrays[key] = array
            _used += _cost(array)
            while _used > CAPACITY:
                _used -= _cost(_arrays.popitem(last=False)[1])
    return array


def cached_with(owner: object, key: Hashable, make: Callable[[], Array]) -> Array:
    """`cached`, for as long as `owner` lives."""
    if id(owner) not in _owned:
        weakref.finalize(owner, _owned.pop, id(owner), None)
    arrays = _owned.setdefault(id(owner), {})
    if key not in arrays:
        arrays[key] = make()
    return arrays[key]


def clear() -> None:
    global _used
    with _lock:
        _arrays.clear()
        _used = 0


def _cost(array: Array) -> int:
    return array.nbytes + 1024  # the key and the headers, which matter for tiny arrays
