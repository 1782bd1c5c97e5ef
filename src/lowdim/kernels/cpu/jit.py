"""The one way that kernels are compiled and cached.

Numba's cache misses changes in other files and in options, and two processes that compile
different signatures of one function can swap entries. So each signature gets a dispatcher of its
own, under a name that digests everything the machine code depends on.
"""

import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, TypeVar, cast, get_args

import numba
import numpy as np
from numba import types
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numpy.typing import DTypeLike, NDArray

from lowdim.errors import InputError
from lowdim.kernels.cpu import disk_cache
from lowdim.kernels.cpu.processor import description
from lowdim.kernels.cpu.simd import LINE_BYTES

# A kernel's annotations are its signature; only the arrays' dtype and rank come from the call.
In = Annotated[NDArray[Any], {"layout": "C", "readonly": True}]
Out = Annotated[NDArray[Any], {"layout": "C"}]
StridedIn = Annotated[NDArray[Any], {"layout": "A", "readonly": True}]
StridedOut = Annotated[NDArray[Any], {"layout": "A"}]
Tile = tuple[In, In, In, In, Out]  # the queries, the rows, the facts of each, and scratch for sums
Seed = Annotated[int, "uint64"]
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, Seed: types.uint64}

# Kernels never allocate, so reference counts (atomic, and shared between threads) can go.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

if hasattr(os, "register_at_fork"):  # or a child could inherit the lock from a compiling thread
    _release = global_compiler_lock.release
    os.register_at_fork(
        before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release
    )

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _environment_digest() -> bytes:
    versions = sys.version_info[:2], numba.__version__
    digest = hashlib.sha256(
        repr((description(), config.BOUNDSCHECK, config.OPT, versions)).encode()
    )
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()


def _annotations(function: Callable[..., Any]) -> list[Any]:
    return [parameter.annotation for parameter in inspect.signature(function).parameters.values()]


def _numba_type(annotation: Any, argument: Any) -> Any:
    if isinstance(argument, tuple):
        return types.Tuple(tuple(map(_numba_type, get_args(annotation), argument)))
    if isinstance(argument, np.ndarray):
        element = numba.from_dtype(argument.dtype)
        return types.Array(element, argument.ndim, **get_args(annotation)[1])
    return _SCALARS[annotation]


def _compile(function: FunctionType, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if config.DISABLE_JIT:
        raise InputError("lowdim's kernels run only when compiled; unset NUMBA_DISABLE_JIT")
    signature = tuple(map(_numba_type, _annotations(function), arguments))
    digest = hashlib.sha256(_environment_digest() + repr(signature).encode()).hexdigest()
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__name__}_{digest[:16]}"

    def make(cache: bool) -> Any:
        return numba.njit(nogil=True, no_cfunc_wrapper=True, cache=cache, **_OPTIONS, **options)(
            twin
        )

    dispatcher = disk_cache.compiled(make, twin.__qualname__, signature)
    dispatcher.disable_compile()
    return dispatcher


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on its first call with each combination of dtypes."""
    dispatchers: dict[tuple[Any, ...], Any] = {}
    kinds = list(enumerate(_annotations(function)))
    arrays = [at for at, kind in kinds if kind not in [*_SCALARS, Tile]]
    tiles = [at for at, kind in kinds if kind == Tile]

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        key = tuple([arguments[at].dtype for at in arrays])
        for at in tiles:
            key += tuple([array.dtype for array in arguments[at]])
        if key not in dispatchers:
            dispatchers[key] = _compile(cast("FunctionType", function), arguments, options)
        return dispatchers[key](*arguments)

    return cast("Function", call)


def reducing_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, and so vectorised. NaN and infinity still count."""
    return kernel(function, fastmath={"reassoc"})


def inlined(function: Function) -> Function:
    """Make `function` callable from kernels, at no cost."""
    return cast("Function", register_jitable(forceinline=True, **_OPTIONS)(function))


def reducing(function: Function) -> Function:
    """`inlined`, for a function whose sums may be reordered."""
    options = {"forceinline": True, "fastmath": {"reassoc"}} | _OPTIONS
    return cast("Function", register_jitable(**options)(function))


def exact(function: Function) -> Function:
    """`shared`, and computed as written even when a reducing kernel calls it."""
    return cast("Function", register_jitable(fastmath=False, **_OPTIONS)(function))


def shared(function: Function) -> Function:
    """Make `function` callable from kernels, without a copy of its code at each call."""
    return cast("Function", register_jitable(**_OPTIONS)(function))


def aligned(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return scratch space that starts on a cache line."""
    length = size * np.dtype(dtype).itemsize
    spare = np.empty(length + LINE_BYTES, np.uint8)
    start = -spare.ctypes.data % LINE_BYTES
    return spare[start : start + length].view(dtype)
