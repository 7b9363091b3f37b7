"""Runs the drift cases with the matcher alone, and then with a real local model.

make test-model MODEL=path/to/model.gguf
make test-model ARGS='--provider ollama --url http://127.0.0.1:11434/v1 --name llama3.2'
"""

import argparse
import socket
import subprocess
import sys
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from harness import ROOT, Cluster, Installation, wait_until
from harness.database import Database
from test_drift_cases import APPROVED, UNATTENDED, WAITING, WRONG, WRONG_OFFER, play, read

Case = dict[str, Any]
ENDINGS = [UNATTENDED, APPROVED, WAITING, WRONG_OFFER, WRONG]
CONTEXT_TOKENS = 4096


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
    for case in cases:
        ending = play(db, case, wait="2 hours")
        endings[ending] += 1
        print(f"{title}: {case['id']} ({case['tier']}): {ending}", file=sys.stderr)
    return endings


def add_model(db: Database, options: argparse.Namespace) -> None:
    address = [options.provider, options.name, options.url]
    db.execute("SELECT heal_add_model('local', %s, %s, %s)", address)
    db.execute(
        "SELECT heal_configure_model('local', context_tokens => %s, max_output_tokens => %s,"
        " parameters => %s, timeout => '30 min')",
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
    parser.add_argument("--cases", default="drift-cases/cases.jsonl", help="a file in test/data")
    options = parser.parse_args()
    cases = read(options.cases)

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

    print(f"{len(cases)} cases".ljust(16), *ENDINGS, sep="  ")
    for title, endings in scores.items():
        print(
            title.ljust(16),
            *(str(endings[ending]).rjust(len(ending)) for ending in ENDINGS),
            sep="  ",
        )
    for count, *facts in calls:
        print(f"{count:4} calls:", ", ".join(filter(None, facts)))
    if not any(outcome == "accepted" or check for _, outcome, check, _ in calls):
        sys.exit("the model never answered")
    sys.exit(any(endings[WRONG] for endings in scores.values()))


if __name__ == "__main__":
    main()
