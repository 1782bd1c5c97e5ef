"""Compile every tiling for a compute capability. It needs no card, but no interpreter either."""

import sys
from concurrent.futures import ThreadPoolExecutor

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lowdim.kernels.gpu import launch, signs

POINTERS = {torch.bfloat16: "*bf16", torch.float16: "*fp16", torch.float32: "*fp32"}
SHARED_MEMORY = {80: 99 << 10, 90: 227 << 10}  # the least among the cards of each generation
ALIGNED = ("x", "out", "inner", "outer", "span", "row_stride")


def compile_one(capability, dtype, adjoint, tiling):
    constants = {"column_stride": 1, "stream": 0, "adjoint": adjoint, "widen": False}
    constants |= {"points": tiling.points, "columns": tiling.columns}
    types = dict.fromkeys(signs.multiply.arg_names, "i32") | dict.fromkeys(constants, "constexpr")
    types |= {"x": POINTERS[dtype], "out": "*fp32", "seed": "u64", "scale": "fp32"}
    types |= {"offset": "i64", "n": "i64"}
    hints = {(list(types).index(name),): [["tt.divisibility", 16]] for name in ALIGNED}
    kernel = triton.compile(
        ASTSource(signs.multiply, types, constants, hints),
        GPUTarget("cuda", capability, 32),
        {"num_warps": tiling.warps, "num_stages": tiling.stages},
    )
    assert ("wgmma" if capability == 90 else "mma.sync") in kernel.asm["ptx"], tiling
    assert "tf32" not in kernel.asm["ptx"], tiling
    assert kernel.metadata.shared <= SHARED_MEMORY[capability], (tiling, kernel.metadata.shared)


if __name__ == "__main__":
    capability = int(sys.argv[1])
    cases = {
        (
            capability,
            dtype,
            adjoint,
            launch.choose_tiling(1 << power, dtype, adjoint, capability == 90),
        )
        for power in range(14)
        for dtype in launch.DTYPES
        for adjoint in (False, True)
    }
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda case: compile_one(*case), cases))
