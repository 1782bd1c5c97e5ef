"""Codes beside other quantisers: recall@10 from the codes alone, on 1,000 held-out queries."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import lowdim
from benchmarks import datasets, faiss_peer, files
from benchmarks.harness import duration, header, line, race, report, timed
from benchmarks.tasks import COUNT, recall_meter
from benchmarks.untuned import mixture

SIZES = 48, 96, 192
TARGETS = {
    "minilm": (0.78, 0.905, 0.975),
    "mpnet": (0.77, 0.89, 0.965),
    "fashion": (0.83, 0.915, 0.968),
}


def split(name, rows=30_000):
    X = np.random.default_rng(0).permutation(datasets.load(name))[:rows]
    return X[1000:], X[:1000]


def found_in(codes, Q):
    return lowdim.NeighborIndex(codes).query(Q, COUNT)[1]


def recipes(d):
    """FAISS's quantisers at about our sizes. PQ needs a size that divides the width."""
    sizes = [next(size for size in range(least, d + 1) if d % size == 0) for least in SIZES]
    yield "FAISS RaBitQ", ["RR,RaBitQ", "RR,RaBitQ2", "RR,RaBitQ4"]
    yield "FAISS PQ", [f"PQ{size}np" for size in sizes]
    yield "FAISS OPQ", [f"OPQ{size},PQ{size}np" for size in sizes[:2]]
    yield "FAISS SQ", ["SQ4"]


def at_equal_bytes(name):
    X, Q = split(name)
    recall, cells = recall_meter(X, Q), []
    for size, target in zip(SIZES, TARGETS.get(name, [0] * 3), strict=True):
        found = np.mean(
            [
                recall(found_in(lowdim.compress(X, bytes_per_row=size, seed=seed), Q))
                for seed in range(3)
            ]
        )
        cells.append(
            f"{found:.3f} at {size}" + f" (target {target}, missed)" * bool(found < target)
        )
    line(f"`{name}`", "lowdim", "; ".join(cells))
    faiss_peer.call(faiss_peer.hold, X, Q)
    peers = [(peer, faiss_peer.quantised, each) for peer, each in recipes(X.shape[1])]
    if name != "fashion":  # whose rows are not of length 1
        peers.append(("turbovec", faiss_peer.turbo, [2, 4]))
    for peer, build, options in peers if name in TARGETS else [peers[0], peers[-1]]:
        results = [faiss_peer.call(build, option, COUNT) for option in options]
        line("", peer, "; ".join(f"{recall(found):.3f} at {size}" for size, *_, found in results))


def encoding(d):
    X = mixture(20_000, d, np.random.default_rng(0))
    faiss_peer.call(faiss_peer.hold, X, X[:1])
    encoder = lowdim.compress(X, bytes_per_row=d // 2).encoder
    (mine,) = race(lambda: encoder.encode(X))
    peers = (
        ("FAISS RaBitQ", faiss_peer.quantised, "RR,RaBitQ4", 2),
        ("turbovec", faiss_peer.turbo, 4, None),
    )
    for peer, build, option, target in peers:
        theirs = min(faiss_peer.call(build, option, 1)[2] for _ in range(2))
        report(f"encode 20,000 x {d:,} at 4 bits", peer, mine, theirs, target)


def as_asked(name, X, Q, wanted=0.95):
    recall = recall_meter(X, Q)
    runs = [timed(lambda seed=seed: lowdim.compress(X, wanted, seed=seed)) for seed in range(10)]
    found, sizes = zip(
        *((recall(found_in(codes, Q)), codes.bytes_per_row) for _, codes in runs), strict=True
    )
    truth, shares, widths = cdist(Q[:100], X[:3000]), [], []
    for _, codes in runs:
        estimate, low, high = codes[:3000].distances(Q[:100])
        shares.append(np.mean((low <= truth) & (truth <= high)))
        widths.append(np.mean(high - low) / np.std(estimate - truth))
    line(
        name,
        f"{min(sizes)} to {max(sizes)}",
        duration(np.median([seconds for seconds, _ in runs])),
        f"{min(found):.3f} to {max(found):.3f}",
        f"{np.mean(shares):.3%}",
        f"{np.mean(widths):.1f}",
    )


def large_file(folder):
    X, random = datasets.load("minilm"), np.random.default_rng(0)
    out = np.lib.format.open_memmap(folder / "in.npy", "w+", np.float32, (174 * len(X), X.shape[1]))
    for part in np.split(out, 174):
        part[:] = X + 0.6 * random.permutation(X) + 0.4 * random.permutation(X)
    out.flush()
    words = "compress", folder / "in.npy", "-o", folder / "out.lowdim", "--bytes", 96
    seconds, done = timed(lambda: files.python("-c", files.PEAK, *words))
    peak = int(done.stdout.split(b"VmHWM:")[1].split()[0]) / 1024
    print(
        f"\n8 GB to 96 bytes a row: {duration(seconds)}, and {peak:.0f} MiB resident; target 1,024."
    )


def run():
    header("data", "codes", "recall at bytes a row")
    for name in (*TARGETS, "e5"):
        at_equal_bytes(name)
    print()
    header()
    for d in (384, 768, 1536):
        encoding(d)
    print()
    header("data", "bytes", "whole call", "fresh recall", "inside 99% intervals", "their width")
    for name in (*TARGETS, "e5"):
        as_asked(f"`{name}`", *split(name))
    X = mixture(21_000, 96, np.random.default_rng(0))
    as_asked("clusters, 20,000 x 96", X[1000:], X[:1000])
    with tempfile.TemporaryDirectory() as name:
        large_file(Path(name))
