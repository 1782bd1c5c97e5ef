"""Whole commands on files in the page cache, beside the script that a user would write.

It needs 12 GB of disk under $LOWDIM_DATA, and 10 GB of memory.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import lowdim
from benchmarks import datasets
from benchmarks.harness import duration, header, line, race, report, require_close, require_product

SCRIPT = """
import sys, numpy as np, pandas as pd
from sklearn.random_projection import GaussianRandomProjection
source, output, k = sys.argv[1:]
if source.endswith(".parquet"):
    X = np.stack(pd.read_parquet(source)["embedding"])
else:
    X = pd.read_csv(source, index_col=0).to_numpy()
np.save(output, GaussianRandomProjection(int(k)).fit_transform(X))
"""
PEAK = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read()))
from lowdim.cli.app import main
main()
"""


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def command(*arguments):
    return lambda: python("-m", "lowdim", *arguments)


def reducing(source, k, *more):
    return "reduce", source, "-o", source.with_suffix(".out.npy"), "-k", k, "--force", *more


def require_output(source, X, k):
    projection = lowdim.plan(*X.shape, k=k).projection()
    require_product(projection, X, np.load(source.with_suffix(".out.npy"), mmap_mode="r"))


def beside_script(work, source, X, k, target, *more):
    ids = [f"row{at}" for at in range(len(X))]
    if source.suffix == ".parquet":
        pd.DataFrame({"id": ids, "embedding": list(X)}).to_parquet(source)
    else:
        columns = {f"x{at}": column for at, column in enumerate(X.T)}
        pyarrow.csv.write_csv(pa.table({"id": ids} | columns), source)
    ours = command(*reducing(source, k, *more))
    ours()
    require_output(source, X, k)
    times = race(
        ours, lambda: python("-c", SCRIPT, source, source.with_name("peer.npy"), k), patience=20
    )
    report(f"{work} ({source.stat().st_size / 1e6:.3g} MB) to {k}", "the script", *times, target)
    source.unlink()


def read_with_pandas(path):
    if path.suffix == ".csv":
        return np.array(pd.read_csv(path)["embedding"].map(json.loads).tolist())
    with path.open() as lines:
        return np.array(pd.DataFrame(map(json.loads, lines))["embedding"].tolist())


def vectors_as_text(work, source, X):
    frame = pd.DataFrame({"id": range(len(X)), "text": "a short note", "embedding": X.tolist()})
    if source.suffix == ".csv":
        frame.to_csv(source, index=False)
    else:
        source.write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
    contenders = lambda: np.asarray(lowdim.read(source)), lambda: read_with_pandas(source)
    for contender in contenders:
        require_close(contender(), X, 1e-15)
    size = f"{source.stat().st_size / 1e6:.3g} MB"
    report(f"read {work} ({size})", "pandas with `json.loads`", *race(*contenders, patience=15), 3)
    source.unlink()


def large_array(folder, n, d, k, random):
    source, tiny = folder / "large.npy", folder / "tiny.npy"
    X = np.empty((n, d), np.float32)
    for top in range(0, n, 10_000):
        random.random(dtype=np.float32, out=X[top : top + 10_000])
    np.save(source, X), np.save(tiny, X[:1000])
    projection, work = lowdim.plan(n, d, k=k).projection(), f"8 GB .npy, {n:,} x {d:,}, to {k}"
    commands = (command(*reducing(path, k, "--no-check")) for path in (tiny, source))
    start, whole, in_memory = race(*commands, lambda: projection.apply(X), rounds=3, patience=40)
    require_output(source, X, k)
    ratio = f"{(whole - start) / in_memory:.2f}x its time; target 1.5x"
    line(
        f"{work}, `--no-check`",
        duration(whole),
        f"start-up {duration(start)}, `apply` {duration(in_memory)}: {ratio}",
    )
    done = []
    (taken,) = race(lambda: done.append(python("-c", PEAK, *reducing(source, k))), rounds=1)
    peak = int(done[0].stdout.split(b"VmHWM:")[1].split()[0]) / 1024
    line(f"{work}, checked", duration(taken), f"peak resident memory {peak:.0f} MiB; target 1,024")


def run():
    random = np.random.default_rng(0)

    def values(n, d):
        return random.standard_normal((n, d), np.float32)

    with tempfile.TemporaryDirectory(dir=datasets.folder()) as name:
        folder = Path(name)
        header()
        beside_script(
            "CSV, 60,000 x 768", folder / "a.csv", values(60_000, 768), 256, 1.5, "--no-check"
        )
        beside_script(
            "Parquet, 163,000 x 768",
            folder / "a.parquet",
            values(163_000, 768),
            256,
            2,
            "--no-check",
        )
        beside_script("CSV, 100 x 50,000, checked", folder / "a.csv", values(100, 50_000), 256, 1)
        beside_script("CSV, 200 x 1,000, checked", folder / "a.csv", values(200, 1000), 256, 1)
        vectors_as_text("list text in CSV, 30,000 x 768", folder / "a.csv", values(30_000, 768))
        vectors_as_text("JSON Lines, 30,000 x 768", folder / "a.jsonl", values(30_000, 768))
        print()
        header("work", "whole command", "note")
        times = race(command("--help"), command("plan", "-n", 10_000, "-d", 16_384))
        for work, taken, target in zip(("--help", "plan"), times, (0.3, 0.6), strict=True):
            line(f"`lowdim {work}`", duration(taken), f"target {duration(target)}")
        large_array(folder, 500_000, 4000, 512, random)
        large_array(folder, 2_600_000, 768, 512, random)
        large_array(folder, 16_000_000, 128, 64, random)
