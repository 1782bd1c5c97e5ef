"""Check and time everything on a CUDA card: python -m benchmarks.gpu"""

import statistics
import subprocess
import sys
import time

import torch
import triton

import lowdim
from benchmarks.harness import duration, header, line

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
CASES = [  # n, d, k, dtype, adjoint, target
    (16, 4_000_000, 4096, BF16, False, 2),
    (4096, 65_536, 4096, BF16, False, 1 / 1.5),
    (1, 1_000_000, 8192, F16, False, None),
    (16, 1_000_003, 4096, BF16, False, None),
    (64, 1_000_000, 2048, BF16, False, None),
    (128, 1_000_000, 4096, BF16, False, None),
    (16, 1_000_000, 4096, F32, False, None),
    (4096, 65_536, 4096, F32, False, None),
    (100_000, 768, 256, F32, False, None),
    (32, 4096, 512, F32, False, None),
    (16, 1_000_000, 4096, F32, True, None),
    (4096, 65_536, 4096, BF16, True, None),
]


def race(*contenders, rounds=15):
    """Median wall times of whole calls, taken in turns."""
    times = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, taken in zip(contenders, times, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            contender()
            torch.cuda.synchronize()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def stored_signs(p, dtype):
    """The map's own signs as a k x d matrix, which is what the peer multiplies by."""
    unit, matrix = (
        lowdim.Projection(p.d, p.k, scale=1),
        torch.empty(p.k, p.d, dtype=dtype, device=0),
    )
    rows = torch.eye(p.k, dtype=BF16, device=0)
    for start in range(0, p.d, 65_536):
        width = min(65_536, p.d - start)
        matrix[:, start : start + width] = unit.adjoint(rows, offset=start, width=width)
    return matrix


def measure(n, d, k, dtype, adjoint, target):
    p = lowdim.Projection(d, k)
    if 1.2 * d * k * dtype.itemsize > torch.cuda.mem_get_info()[0]:
        return line(f"{n:,} x {d:,} to {k:,}", "the stored matrix does not fit", *[""] * 5)
    x = torch.randn(n, k if adjoint else d, dtype=dtype, device=0)
    ours, matrix = (
        (p.adjoint, stored_signs(p, dtype)) if adjoint else (p.apply, stored_signs(p, dtype).T)
    )
    result, expected = ours(x), ours(x[-4:].cpu().double())
    error = ((result[-4:].cpu() - expected).norm() / expected.norm()).item()
    peer_error = ((x @ matrix).float() * p.scale - result).norm() / result.norm()
    if not (error < (2e-6 if dtype == F32 else 2e-4) and peer_error < 1e-2):
        raise SystemExit(f"wrong result: {error:.1e} from the CPU, {peer_error:.1e} from the peer")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    if not torch.equal(ours(x), result):
        raise SystemExit("the sum is not repeatable")
    torch.cuda.reset_peak_memory_stats()
    ours(x)
    extra = torch.cuda.max_memory_allocated() - before - result.nbytes
    mine, peer = race(lambda: ours(x), lambda: x @ matrix)
    shape = f"adjoint, {n:,} x {k:,} to {d:,}" if adjoint else f"{n:,} x {d:,} to {k:,}"
    verdict = (
        "" if target is None else f"{target:.2g}x{'' if peer / mine >= target else ', missed'}"
    )
    work = f"{shape}, {str(dtype).removeprefix('torch.')}"
    cells = duration(mine), duration(peer), f"{peer / mine:.2f}x", verdict
    return line(work, *cells, f"{extra / 1e6:.0f} MB", f"{error:.0e}")


def main():
    if not torch.cuda.is_available():
        raise SystemExit("this script needs a CUDA card")
    start = time.perf_counter()
    tests = ["tests/test_torch.py", "tests/test_gpu_kernel.py", "-k", "not compiles"]
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", "--tb=short", *tests]).returncode
    print(
        f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}"
    )
    header("work", "lowdim", "`torch.matmul`", "speed-up", "target", "extra memory", "error")
    for case in CASES:
        measure(*case)
        torch.cuda.empty_cache()
    verdict = "failed" if status else "passed"
    print(f"\nDone in {time.perf_counter() - start:.0f} s; the tests {verdict}.")
    sys.exit(status)


if __name__ == "__main__":
    main()
