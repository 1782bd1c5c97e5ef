"""CPU tensors, beside what gradient tools do without CUDA."""

import torch

import lowdim
from benchmarks.harness import header, race, report, require_close


def seeded_blocks(x, k, block=16_384):
    """Draw each block of signs from a seed with torch, and multiply."""
    generator, signs, out = torch.Generator(), torch.empty(block, k), torch.zeros(len(x), k)
    for start in range(0, x.shape[1], block):
        part = x[:, start : start + block]
        signs.random_(0, 2, generator=generator.manual_seed(start)).mul_(2).sub_(1)
        out.addmm_(part, signs[: part.shape[1]])
    return out / k**0.5


def run():
    x, p = torch.randn(16, 10**7), lowdim.Projection(10**7, 1024)
    require_close(p.apply(x).norm(dim=1).numpy(), x.norm(dim=1).numpy(), 0.05)
    header()
    ours, plain, peer = race(
        lambda: p.apply(x), lambda: p.apply(x.numpy()), lambda: seeded_blocks(x, p.k)
    )
    work = "tensor, 16 x 10,000,000 to 1,024, float32"
    report(work, "seeded blocks of signs in torch", ours, peer, 20)
    report(work, "the same call on an array", ours, plain)
