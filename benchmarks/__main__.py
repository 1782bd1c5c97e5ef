"""Run the named suites, or all of them, and print a table for each."""

import argparse
import importlib
import subprocess
import sys

SUITES = (
    "core",
    "check",
    "families",
    "real",
    "guard",
    "smallest",
    "tasks",
    "clusters",
    "codes",
    "files",
    "interfaces",
    "untuned",
    "tensors",
    "sweep",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    chosen = parser.parse_args().suites or SUITES
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    if len(chosen) == 1:
        print(f"\n## {chosen[0]}\n")
        from benchmarks.harness import blas_kernels

        importlib.import_module(f"benchmarks.{chosen[0]}").run()
        return print(f"\nBLAS: {blas_kernels()}")
    for name in chosen:  # what one suite loads can change the threads of another's peers
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)


if __name__ == "__main__":  # a cluster's workers import this module
    main()
