"""The harness's commands, which the Makefile calls: regress, isolation and psql."""

import signal
import subprocess
import sys

from harness.cluster import Cluster
from harness.installation import Installation
from harness.regress import run_suite


def scratch_psql(installation: Installation, arguments: list[str]) -> int:
    with Cluster(installation) as cluster:
        cluster.psql("CREATE EXTENSION selfheal")
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C belongs to psql.
        status = subprocess.call(["psql", "-X", *arguments], env=cluster.client_env())
        if status == 2:  # The connection was lost.
            print(cluster.log()[-4000:], file=sys.stderr)
        return status


def main(command: str, *arguments: str) -> int:
    if command != "psql" and not arguments:
        return 0
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with Installation() as installation:
        if command == "psql":
            return scratch_psql(installation, list(arguments))
        return run_suite(installation, command, list(arguments))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
