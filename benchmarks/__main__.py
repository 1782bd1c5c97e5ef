"""Run the named suites, or all of them, and print a table for each."""

import argparse
import importlib

SUITES = (
    "core",
    "families",
    "real",
    "smallest",
    "tasks",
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
    for name in chosen:
        print(f"\n## {name}\n")
        importlib.import_module(f"benchmarks.{name}").run()


if __name__ == "__main__":  # a cluster's workers import this module
    main()
