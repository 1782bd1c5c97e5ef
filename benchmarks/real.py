"""`lowdim reduce --eps 0.2` on each real data set, with an independent check of 3,000 rows."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.harness import duration, header, line, ratio_range


def run():
    header("data", "n x d", "family", "k", "check", "whole command", "ratios of 3,000 rows")
    for name in ("fashion", "fortunes", "patches", "onehot", "minilm", "leukemia"):
        X = datasets.load(name)
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "out.npy"
            command = ["reduce", datasets.path(name), "-o", output, "--eps", "0.2", "--json"]
            start = time.perf_counter()
            result = json.loads(subprocess.check_output([sys.executable, "-m", "lowdim", *command]))
            seconds = time.perf_counter() - start
            rows = np.random.default_rng(0).permutation(X.shape[0])[:3000]
            least, most = ratio_range(X[rows], np.load(output, mmap_mode="r")[rows])
        if not 0.8 <= least <= most <= 1.2:
            raise SystemExit(f"{name}: ratios from {least} to {most}")
        line(
            f"`{name}`",
            f"{X.shape[0]:,} x {X.shape[1]:,}",
            result["projection"]["family"],
            f"{result['projection']['k']:,}",
            "certified" if result["certificate"]["exact"] else "sampled",
            duration(seconds),
            f"{least:.3f} to {most:.3f}",
        )
