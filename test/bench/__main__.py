"""Runs the benchmarks on a throwaway cluster, and prints each section as a Markdown table."""

import argparse
from pathlib import Path

from bench import loading, operations, parsing, repairing, validating
from bench.timing import Bench
from harness import ROOT, Cluster, Installation
from harness.database import Database

SECTIONS = {
    "validate": validating.incident,
    "corpus": validating.corpus,
    "repair": repairing.without_writing,
    "parse": parsing.texts,
    "load": loading.bulk,
    "pydantic": loading.beside_pydantic,
    "single": loading.single_rows,
    "release": operations.release,
    "undo": operations.undo_and_erase,
    "history": operations.large_log,
}

# The data fits in memory, and nothing else starts in the middle of a run.
SETTINGS = {
    "fsync": "on",
    "shared_buffers": "4GB",
    "max_wal_size": "32GB",
    "checkpoint_timeout": "1d",
    "autovacuum": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": 0,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--rows", type=int, default=100_000, help="of the incident's size")
    parser.add_argument("--runs", type=int, default=5, help="of which the median counts")
    parser.add_argument("--only", default="", help="a pattern for the lines to measure")
    parser.add_argument(
        "--cpu", action="store_true", help="count processor time, for a machine that is not quiet"
    )
    parser.add_argument(
        "--corpus",
        type=Path,
        default=ROOT.parent / "shared" / "validation-corpus",
        help="folders that each hold a schema.json and an instances.jsonl",
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")

    with Installation() as installation:
        for name in options.sections or SECTIONS:
            print(f"\n### {name}\n")
            with Cluster(installation, SETTINGS) as cluster, Database.create(cluster) as db:
                SECTIONS[name](Bench(db, options))


main()
