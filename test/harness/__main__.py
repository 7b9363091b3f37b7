"""The harness's commands, which the Makefile calls."""

import os
import signal
import subprocess
import sys

from harness.cluster import Cluster
from harness.installation import Installation
from harness.suites import SUITES, run_pytest, run_suite


def scratch_psql(arguments: list[str]) -> int:
    """Run psql on a scratch server; with STAY=1, go on to a prompt on the same server."""
    with Installation() as installation, Cluster(installation) as cluster:
        cluster.psql("CREATE EXTENSION selfheal")
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C belongs to psql.
        status = subprocess.call(["psql", "-X", *arguments], env=cluster.client_env())
        if status == 0 and arguments and os.environ.get("STAY", "") not in ("", "0"):
            status = subprocess.call(["psql", "-X"], env=cluster.client_env())
        return status


def main(command: str, *rest: str) -> int:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    arguments = list(rest)
    if command == "psql":
        return scratch_psql(arguments)
    if command in SUITES:
        counts = run_suite(command, arguments)
    elif command == "test":
        counts = run_suite("regress", []) + run_suite("isolation", []) + run_pytest(arguments)
    else:
        sys.exit("usage: python3 -m harness test|regress|isolation|psql [argument ...]")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
