"""Runs the drift cases with the matcher alone, and then with a real local model.

make test-model MODEL=path/to/model.gguf
make test-model ARGS='--provider ollama --url http://127.0.0.1:11434/v1 --name llama3.2'
"""

import argparse
import json
import socket
import subprocess
import sys
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from psycopg.types.json import Jsonb

from harness import ROOT, Cluster, Installation, wait_until
from harness.database import Database

Case = dict[str, Any]
ENDINGS = ["right", "reviewed", "held", "trap held", "wrong"]
CONTEXT_TOKENS = 4096


def load_cases(pattern: str = "*.jsonl") -> list[Case]:
    files = sorted((ROOT / "test/data/drift-cases").glob(pattern))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def run_case(db: Database, case: Case, name: str) -> str:
    """One of ENDINGS. `reviewed` is right after one approval, of a proposal that was right."""
    db.execute("SELECT heal_register(%s, %s)", [name, Jsonb(case["schema"])])
    for payload in case["history"]:
        db.execute("SELECT heal_repair(%s, %s)", [Jsonb(payload), name])
    payload = Jsonb(case["payload"])
    loaded = db.value("SELECT heal_repair(%s, %s)", [payload, name])
    db.execute("CALL heal_wait(%s, '20 minutes')", [name])

    preview = ("SELECT heal_preview(%s, %s)", [payload, name])
    unattended = db.value(*preview)
    # A renamed optional field leaves the payload valid; it is passed on as it is, and logged.
    untouched = [None] if case["expect"] is None else [None, case["payload"]]
    if any(value not in [*untouched, case["expect"]] for value in [loaded, unattended]):
        return "wrong"
    if unattended == case["expect"]:
        return "trap held" if unattended is None else "right"
    for mapping_id in db.column(
        "SELECT mapping_id FROM selfheal.review WHERE schema_id = %s", [name]
    ):
        with db.transaction(force_rollback=True):
            db.execute("SELECT heal_approve(%s)", [mapping_id])
            if db.value(*preview) == case["expect"]:
                return "reviewed"
    return "held"


@contextmanager
def llama_server(model: str, threads: int) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -t {threads} -c {CONTEXT_TOKENS} -np 1".split()
    command = ["nice", "llama-server", "-m", model, *options]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    log = ROOT / "build/llama-server.log"

    def ready() -> bool:
        if server.poll() is not None:
            sys.exit(f"llama-server has stopped: see {log}")
        try:
            return bool(direct.open(f"http://127.0.0.1:{port}/health").status == 200)
        except OSError:
            return False

    with (
        open(log, "w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            wait_until(ready, 300, "llama-server to load the model")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def score(db: Database, title: str, cases: list[Case]) -> Counter[str]:
    endings: Counter[str] = Counter()
    for number, case in enumerate(cases):
        ending = run_case(db, case, f"case_{number}")
        endings[ending] += 1
        print(f"{title}: {case['id']} ({case['tier']}): {ending}", file=sys.stderr)
    return endings


def add_model(db: Database, options: argparse.Namespace) -> None:
    address = [options.provider, options.name, options.url]
    db.execute("SELECT heal_add_model('local', %s, %s, %s)", address)
    db.execute(
        "SELECT heal_configure_model('local', context_tokens => %s, max_output_tokens => %s,"
        " parameters => %s)",
        [CONTEXT_TOKENS, options.output_tokens, {"temperature": 0}],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    server = parser.add_mutually_exclusive_group(required=True)
    server.add_argument("--gguf", help="a model file, to be served by llama-server")
    server.add_argument("--url", help="the base URL of a server that is running")
    parser.add_argument("--provider", default="llamacpp")
    parser.add_argument("--name", default="local", help="the server's name for the model")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--output-tokens", type=int, default=300)
    parser.add_argument("--cases", default="cases.jsonl", help="files in test/data/drift-cases")
    options = parser.parse_args()
    cases = load_cases(options.cases)

    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(stack.enter_context(Installation())))
        alone, advised = (stack.enter_context(Database.create(cluster)) for _ in range(2))
        if options.gguf:
            options.url = stack.enter_context(llama_server(options.gguf, options.threads))
        add_model(advised, options)
        scores = {
            title: score(db, title, cases)
            for title, db in [("matcher alone", alone), ("with the model", advised)]
        }
        calls = advised.rows(
            "SELECT count(*), outcome, failed_check, reason FROM selfheal.llm_calls"
            " GROUP BY 2, 3, 4 ORDER BY 1 DESC"
        )

    print(f"{len(cases)} cases".ljust(16), *(ending.rjust(10) for ending in ENDINGS))
    for title, endings in scores.items():
        print(title.ljust(16), *(str(endings[ending]).rjust(10) for ending in ENDINGS))
    for count, *facts in calls:
        print(f"{count:4} calls:", ", ".join(filter(None, facts)))
    if not any(outcome == "accepted" for _, outcome, *_ in calls):
        sys.exit("the model gave no usable answer")
    sys.exit(any(endings["wrong"] for endings in scores.values()))


if __name__ == "__main__":
    main()
