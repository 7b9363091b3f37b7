"""Running pg_regress, the isolation tester and pytest, and counting their results."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from harness.cluster import Cluster
from harness.installation import ROOT, Installation

# Each suite's program under PGXS, and its test files.
SUITES = {
    "regress": ("regress/pg_regress", "sql/*.sql"),
    "isolation": ("isolation/pg_isolation_regress", "specs/*.spec"),
}
PASSED = re.compile(r"^ok \d+ |\.\.\. ok ")  # TAP from PostgreSQL 16 on.


def _with_status(counts: Counter[str], status: int) -> Counter[str]:
    """A runner that fails without naming a test still counts as a failure."""
    counts["failed"] = max(counts["failed"], int(status != 0))
    return counts


def _drive(cluster: Cluster, suite: str, names: list[str], output: Path) -> Counter[str]:
    installation = cluster.installation
    command = [
        str(Path(installation.config("pgxs")).parents[1] / "test" / SUITES[suite][0]),
        f"--bindir={installation.bindir}",
        f"--outputdir={output}",
        "--encoding=UTF8",
        "--load-extension=selfheal",
        *names,
    ]
    passed = 0
    with subprocess.Popen(
        command, cwd=ROOT, env=cluster.client_env(), stdout=subprocess.PIPE, text=True
    ) as driver:
        for line in driver.stdout or ():
            print(line, end="", flush=True)
            passed += bool(PASSED.search(line))
    return _with_status(Counter(passed=passed, failed=len(names) - passed), driver.returncode)


def run_suite(suite: str, names: list[str]) -> Counter[str]:
    """Run the named tests, or all, without preloading. Their output stays in build/<suite>."""
    names = names or sorted(file.stem for file in ROOT.glob(SUITES[suite][1]))
    if not names:
        return Counter()
    output = ROOT / "build" / suite
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    for name in names:
        # pg_regress gives up at a test that has no expected output yet.
        expected = ROOT / "expected" / f"{name}.out"
        if not expected.exists() and any(ROOT.glob(SUITES[suite][1].replace("*", name))):
            expected.parent.mkdir(exist_ok=True)
            expected.touch()

    counts: Counter[str] = Counter()
    try:
        with Installation() as installation, Cluster(installation, preload=False) as cluster:
            counts = _drive(cluster, suite, names, output)
            shutil.copy(cluster.log_path, output)
    except RuntimeError as error:
        print(error, file=sys.stderr)
        counts = _with_status(counts, 1)
    if (diffs := output / "regression.diffs").exists():
        print(*diffs.read_text(errors="replace").splitlines()[:200], sep="\n", flush=True)
    return counts


def run_pytest(arguments: list[str]) -> Counter[str]:
    report = ROOT / "build/pytest.xml"
    report.unlink(missing_ok=True)
    options = ["--quiet", "--numprocesses=auto", "--maxprocesses=4", f"--junit-xml={report}"]
    status = subprocess.call([sys.executable, "-m", "pytest", *options, *arguments], cwd=ROOT)
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        counts[
            "failed"
            if tags & {"failure", "error"}
            else "skipped"
            if "skipped" in tags
            else "passed"
        ] += 1
    return _with_status(counts, status)
