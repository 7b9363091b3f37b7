"""Every SQL example of the manual runs, and every link between its pages leads somewhere."""

import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import ROOT
from harness.database import Database
from harness.manual import PAGES, examples, run_examples

CREATE_EXTENSION = re.compile(r"CREATE EXTENSION (IF NOT EXISTS )?selfheal\b[^;]*;", re.IGNORECASE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class RefusingProvider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def redirect_models():
    """One line of SQL that keeps the models that a page adds away from real providers and keys."""
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingProvider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield (
            " CREATE FUNCTION selfheal.redirect() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            f" NEW.url := 'http://127.0.0.1:{server.server_port}/v1'; NEW.key_file := NULL;"
            " RETURN NEW; END $$;"
            " CREATE TRIGGER redirect BEFORE INSERT ON selfheal.llm_model"
            " FOR EACH ROW EXECUTE FUNCTION selfheal.redirect();"
        )
        server.shutdown()


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_run(page, new_cluster, redirect_models, tmp_path):
    chosen = [
        replace(e, code=CREATE_EXTENSION.sub(lambda m: m[0] + redirect_models, e.code))
        for e in examples(page)
        if e.runner is None
    ]
    if not chosen:
        pytest.skip("another test runs them all")
    creates_it = any(CREATE_EXTENSION.search(example.code) for example in chosen)
    # Roles and settings that a page makes belong to the whole cluster.
    with Database.create(new_cluster(), extension=not creates_it) as db:
        if not creates_it:
            db.execute(redirect_models)
        (tmp_path / "test").symlink_to(ROOT / "test")
        run_examples(db, chosen, tmp_path)


@each_page
def test_an_example_left_to_another_test_is_known_there(page):
    for runner in {example.runner for example in examples(page) if example.runner}:
        assert page.name in (ROOT / runner).read_text()


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_leads_to_every_page():
    readme = prose(ROOT / "README.md")
    unlisted = [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme]
    assert unlisted == [], "add each to the table in README.md"
