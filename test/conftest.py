"""The fixtures that test/README.md describes."""

import json
import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

import harness
from harness import ROOT, Cluster, Installation
from harness.database import Database
from harness.slack import Slack
from model_mock import ModelMock

# Clusters that the running test uses, each with the position of its log when the test began.
WATCHED = pytest.StashKey[dict[Cluster, int]]()


def pytest_configure() -> None:
    # libpq reads these inside this very process.
    for name in [name for name in os.environ if re.match("PG(?!_CONFIG$)", name)]:
        del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if report.failed:
        for cluster, position in item.stash.get(WATCHED, {}).items():
            if cluster.log_path.exists():
                report.sections.append(("server log", cluster.log(position)[-6000:]))
    return report


def _watch(request: pytest.FixtureRequest, cluster: Cluster) -> int:
    return int(
        request.node.stash.setdefault(WATCHED, {}).setdefault(cluster, cluster.log_position())
    )


def _fresh_database(request: pytest.FixtureRequest, cluster: Cluster) -> Iterator[Database]:
    position = _watch(request, cluster)
    db = Database.create(cluster)
    yield db
    db.drop()
    assert "terminated by signal" not in cluster.log(position), "a server process crashed"


@pytest.fixture(scope="session")
def installation() -> Iterator[Installation]:
    with Installation() as installed:
        yield installed


@pytest.fixture(scope="session")
def cluster(installation: Installation) -> Iterator[Cluster]:
    with Cluster(installation) as started:
        yield started


@pytest.fixture(scope="session")
def plain_cluster(installation: Installation) -> Iterator[Cluster]:
    with Cluster(installation, preload=False) as started:
        yield started


@pytest.fixture
def db(request: pytest.FixtureRequest, cluster: Cluster) -> Iterator[Database]:
    yield from _fresh_database(request, cluster)


@pytest.fixture
def plain_db(request: pytest.FixtureRequest, plain_cluster: Cluster) -> Iterator[Database]:
    yield from _fresh_database(request, plain_cluster)


@pytest.fixture
def new_cluster(
    request: pytest.FixtureRequest, installation: Installation
) -> Iterator[Callable[..., Cluster]]:
    with ExitStack() as stack:

        def start(settings: Mapping[str, object] | None = None, **options: Any) -> Cluster:
            created = Cluster(installation, settings, **options)
            _watch(request, created)
            return stack.enter_context(created)

        yield start


@pytest.fixture(scope="session")
def secret_file(installation: Installation) -> Callable[[str | bytes], Path]:
    return installation.secret_file


@pytest.fixture(scope="session")
def wait_until() -> Callable[..., Any]:
    return harness.wait_until


@pytest.fixture(scope="session")
def shared() -> Path:
    path = ROOT.parent / "shared"
    if not path.is_dir():
        pytest.skip("the public test data is not in ../shared")
    return path


@pytest.fixture
def incident() -> SimpleNamespace:
    files = (ROOT / "test/data/pos-incident").glob("*.json")
    return SimpleNamespace(**{file.stem: json.loads(file.read_text()) for file in files})


@pytest.fixture
def new_mock() -> Iterator[Callable[..., ModelMock]]:
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(ModelMock(*arguments))


@pytest.fixture
def mock(db: Database, new_mock: Callable[..., ModelMock]) -> ModelMock:
    started = new_mock()
    started.add_to(db)
    return started


@pytest.fixture
def slack(installation: Installation) -> Iterator[Slack]:
    webhook = Slack(installation)
    yield webhook
    webhook.stop()
