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
        db.execute("SELECT heal_register('pos', %s)", [incident.schema])
        db.execute("CREATE TABLE receipts (doc jsonb)")
        db.execute("SELECT heal_attach('receipts', 'doc', 'pos')")
        shouted = {key.upper(): value for key, value in incident.valid.items()}
        db.execute("INSERT INTO receipts VALUES (%s), (%s)", [shouted, incident.drifted])
        assert db.value("CALL heal_wait('pos')") == 1
        db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
        assert db.value("CALL heal_wait('pos')") == 0
        assert db.column("SELECT doc FROM receipts") == [incident.valid] * 2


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
