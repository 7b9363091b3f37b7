"""What is committed installs and runs elsewhere, with the checkout gone."""

import json
import shutil
import zipfile

import pytest

from harness import ROOT, Cluster, Installation
from harness.database import Database
from harness.installation import make, run

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def clone(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


def run_the_main_job(install, incident):
    with Installation(install=install) as installation, Cluster(installation) as cluster:
        db = Database.create(cluster)
        assert db.value("SELECT heal_matches(%s, %s)", [incident.valid, incident.schema])
        assert not db.value("SELECT heal_matches(%s, %s)", [incident.drifted, incident.schema])


def test_a_clone_and_its_package_run_with_the_checkout_gone(
    clone, tmp_path, installation, incident
):
    if installation.sanitized or not installation.config("bindir").startswith(
        "/usr/lib/postgresql/"
    ):
        pytest.skip("packages are plain builds for Debian's PostgreSQL")
    make(clone, "deb")
    make(clone, "install", f"DESTDIR={tmp_path / 'installed'}")
    (built,) = clone.glob("build/*.deb")
    package = shutil.move(built, tmp_path)
    shutil.rmtree(clone)

    assert f"postgresql-{installation.major}," in run("dpkg-deb", "--field", package, "Depends")
    run_the_main_job(lambda root: run("dpkg-deb", "--extract", package, root), incident)
    run_the_main_job(
        lambda root: shutil.copytree(tmp_path / "installed", root, dirs_exist_ok=True), incident
    )


def test_the_archive_has_every_file_under_the_name_that_pgxn_expects(clone):
    make(clone, "dist")
    meta = json.loads((clone / "META.json").read_text())
    release = f"selfheal-{meta['version']}"
    assert meta["provides"]["selfheal"]["version"] == meta["version"]
    with zipfile.ZipFile(clone / "build" / f"{release}.zip") as archive:
        archived = {entry.filename for entry in archive.infolist() if not entry.is_dir()}
    tracked = run("git", "ls-files", "-z", cwd=clone).split("\0")[:-1]
    assert archived == {f"{release}/{name}" for name in tracked}
