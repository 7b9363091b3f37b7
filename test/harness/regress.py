"""pg_regress and the isolation tester, on a throwaway cluster without preloading."""

import shutil
import subprocess
from pathlib import Path

from harness.cluster import Cluster
from harness.installation import ROOT, Installation

DRIVERS = {"regress": "regress/pg_regress", "isolation": "isolation/pg_isolation_regress"}


def run_suite(installation: Installation, suite: str, names: list[str]) -> int:
    """Run the named tests and return the exit status. Their output stays in build/<suite>."""
    output = ROOT / "build" / suite
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    for name in names:
        # pg_regress gives up at a test that has no expected output yet.
        if not (expected := ROOT / "expected" / f"{name}.out").exists():
            expected.parent.mkdir(exist_ok=True)
            expected.touch()
    driver = Path(installation.config("pgxs")).parents[1] / "test" / DRIVERS[suite]
    options = [
        f"--bindir={installation.bindir}",
        f"--outputdir={output}",
        "--encoding=UTF8",
        "--load-extension=selfheal",
    ]
    with Cluster(installation, preload=False) as cluster:
        status = subprocess.call(
            [str(driver), *options, *names], cwd=ROOT, env=cluster.client_env()
        )
        shutil.copy(cluster.log_path, output)
    if (diffs := output / "regression.diffs").exists():
        print(*diffs.read_text(errors="replace").splitlines()[:200], sep="\n")
    return status
