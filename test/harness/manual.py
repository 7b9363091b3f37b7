"""The examples in the manual, as CONTRIBUTING.md describes them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from harness.database import Database
from harness.installation import ROOT

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]

_PARTS = re.compile(
    r"^#+ (?P<heading>[^\n]+)"
    r"|^ *(<!-- run by (?P<runner>\S+) -->\s*)?```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Example:
    heading: str
    language: str
    code: str
    line: int
    runner: str | None  # the test file that runs it, if test_docs.py cannot


def examples(page: str | Path, language: str = "sql", heading: str | None = None) -> list[Example]:
    text = (ROOT / page).read_text()
    found = []
    current = ""
    for part in _PARTS.finditer(text):
        current = part["heading"] or current
        if part["language"] == language and heading in (None, current):
            line = text.count("\n", 0, part.start("code")) + 1
            code = textwrap.dedent(part["code"])
            found.append(Example(current, language, code, line, part["runner"]))
    return found


def run_examples(db: Database, chosen: list[Example], directory: Path) -> str:
    """Run them in one psql session and return its rows. An error names the line of the page."""
    script = ""
    for example in chosen:
        script += "\n" * (example.line - 1 - script.count("\n")) + example.code
    options = ["-XAtq", "--set=ON_ERROR_STOP=1", "--file=-"]
    return db.cluster.run("psql", *options, dbname=db.name, input=script, cwd=directory)
