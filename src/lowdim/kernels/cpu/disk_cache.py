"""Compiling through Numba's cache on disk, which may be damaged, full or missing.

Numba runs whatever bytes it finds there. So each kernel's files are sealed with a checksum, and
files that no longer match it are compiled again.
"""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_KNOWN_VERSIONS = ((0, 62, 0), (0, 68, 1))  # the first and last whose private cache we have read


def _files(folder: Path, name: str) -> list[Path]:
    return sorted(folder.glob(f"*.{name}-*.nb[ic]"))


def _checksum(folder: Path, name: str) -> bytes:
    return hashlib.sha256(b"".join(file.read_bytes() for file in _files(folder, name))).digest()


def _discard_if_damaged(seal: Path) -> None:
    with contextlib.suppress(OSError):
        if seal.read_bytes() == _checksum(seal.parent, seal.stem):
            return
    for file in _files(seal.parent, seal.stem):
        file.unlink(missing_ok=True)


def _load_without_compiler(dispatcher: Any) -> None:
    """Numba would first import its whole compiler, which is 0.15 seconds of every process.

    This is no public interface, so any other version of Numba keeps its own way.
    """
    if not _KNOWN_VERSIONS[0] <= tuple(numba.version_info.full[:3]) <= _KNOWN_VERSIONS[1]:
        return
    from numba.core.runtime import rtsys

    cache = dispatcher._cache

    def load_overload(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return cache._load_overload(signature, context)

    cache.load_overload = load_overload


def compiled(make: Callable[..., Any], name: str, signature: Any) -> Any:
    """Return ``make(cache=...)``, a dispatcher for the function `name`, ready for `signature`."""
    try:
        dispatcher = make(cache=True)
        seal = Path(dispatcher.stats.cache_path, f"{name}.seal")
        _discard_if_damaged(seal)
    except (RuntimeError, OSError):  # no folder that we can write: compile in every process
        dispatcher = make(cache=False)
        dispatcher.compile(signature)
        return dispatcher
    _load_without_compiler(dispatcher)
    try:
        dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            seal.write_bytes(_checksum(seal.parent, name))
    except OSError:  # a full disk must not stop work that is in memory
        if not dispatcher.signatures:
            raise
    return dispatcher
