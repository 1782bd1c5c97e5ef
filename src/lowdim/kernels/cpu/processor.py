"""What Numba compiles for, which is this processor unless its settings name another."""

import functools
import platform
import sys
from typing import cast

from numba.core.registry import cpu_target


@functools.cache
def description() -> tuple[str, str, str]:
    """Return the target triple, the processor's name and its features."""
    return cast("tuple[str, str, str]", cpu_target.target_context.codegen().magic_tuple())


@functools.cache
def has_avx2() -> bool:
    return "+avx2" in description()[2]


@functools.cache
def has_avx512() -> bool:
    return "+avx512bw" in description()[2]


@functools.cache
def has_vnni() -> bool:
    """Whether one instruction multiplies and adds bytes, at the width that kernels use."""
    return ("+avx512vnni" if has_avx512() else "+avxvnni") in description()[2].split(",")


@functools.cache
def matches_blas_vectors() -> bool:
    """Whether kernels get the processor's full width, as BLAS always does.

    They do not when compiled for a generic x86, nor beside Apple's matrix unit.
    """
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    return has_avx2() if x86 else sys.platform != "darwin"
