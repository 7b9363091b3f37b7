"""A Slack webhook on the loopback interface that holds messages to Slack's limits."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness.database import Database
from harness.installation import Installation

SECRET = "T000/B000/secretsecretsecret"


@dataclass
class Message:
    at: float
    status: int
    raw: str

    @property
    def body(self) -> Any:
        return json.loads(self.raw)

    @property
    def text(self) -> str:
        return "\n".join(block["text"]["text"] for block in self.body["blocks"])


def fits(raw: str) -> bool:
    blocks = json.loads(raw)["blocks"]
    most = {"header": 150, "section": 3000}
    sizes_fit = all(0 < len(block["text"]["text"]) <= most[block["type"]] for block in blocks)
    return sizes_fit and len(blocks) <= 50 and len(raw) <= 40000


class Slack:
    """`replies` scripts the next answers as (status, body, headers); then `usual` applies."""

    def __init__(self, installation: Installation) -> None:
        self.requests: list[Message] = []
        self.replies: deque[tuple[int, str, dict[str, str]]] = deque()
        self.usual: tuple[int, str, dict[str, str]] = (200, "ok", {})
        self.answering = threading.Event()
        self.answering.set()
        self.port = 0
        self.start()
        self.file = installation.secret_file(self.url + "\n")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/services/{SECRET}"

    @property
    def messages(self) -> list[Message]:
        return [request for request in self.requests if request.status == 200]

    def add_to(self, db: Database) -> None:
        """Call it before anything has started the database's worker."""
        db.execute(f"ALTER DATABASE {db.name} SET selfheal.slack_webhook_file = '{self.file}'")
        db.execute(f"SET selfheal.slack_webhook_file = '{self.file}'")

    def start(self) -> None:
        slack = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                raw = self.rfile.read(int(self.headers["Content-Length"])).decode()
                status, body, headers = slack.replies.popleft() if slack.replies else slack.usual
                if not fits(raw):
                    status, body = 400, "invalid_blocks"
                slack.requests.append(Message(time.monotonic(), status, raw))
                slack.answering.wait()
                self.send_response(status)
                for name, value in {"Content-Length": str(len(body)), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self) -> None:
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
