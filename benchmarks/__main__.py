"""Run one benchmark. Each describes itself and its options with --help."""

import argparse
import sys
from importlib import import_module

NAMES = (
    "retrieval",
    "costs",
    "crowd",
    "trust",
    "verdict",
    "marks",
    "groups",
    "feedback",
    "updates",
    "scale",
    "million",
    "interfaces",
    "features",
    "methods",
    "neighbours",
    "duplicates",
    "documents",
    "semantic",
    "keywords",
    "crashes",
    "thumbnails",
    "server",
    "service",
    "sources",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=NAMES)
    name = parser.parse_args(sys.argv[1:2]).name
    sys.argv[:2] = [f"{parser.prog} {name}"]
    import_module(f"benchmarks.{name}").main()
