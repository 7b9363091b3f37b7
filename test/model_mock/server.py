"""An HTTP server on the loopback interface that answers from a script."""

import contextlib
import json
import socket
import struct
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness.database import Database
from model_mock.replies import Received, Reply, Responder
from model_mock.shapes import check_request


class ModelMock:
    """As a context manager it fails, at the end, if any request was malformed."""

    def __init__(self, provider: str = "openai", key: str | None = None) -> None:
        self.provider = provider
        self.dialect = provider if provider in ("anthropic", "gemini") else "chat"
        self.key = key
        self.checks_requests = True
        self.requests: list[Received] = []
        self._script: list[Responder] = [Reply(500)]
        self._faults: list[str] = []
        self._holds: list[threading.Event] = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self  # type: ignore[attr-defined]
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + ("/openai/v1" if provider == "azure" else "/v1")

    def script(self, *responders: Responder) -> None:
        """Answer with each in turn, and then always with the last."""
        with self._lock:
            self._script = list(responders)

    def add_to(self, db: Database, name: str = "mock", **settings: Any) -> None:
        """Add this mock as a model; the settings are those of heal_configure_model."""
        key_file = self.key and str(db.cluster.installation.secret_file(self.key + "\n"))
        with db.transaction():
            db.execute(
                "SELECT heal_add_model(%s, %s, 'mock-model', %s, %s)",
                [name, self.provider, self.url, key_file],
            )
            if settings:
                named = ", ".join(f"{setting} => %s" for setting in settings)
                db.execute(f"SELECT heal_configure_model(%s, {named})", [name, *settings.values()])

    @property
    def modes(self) -> list[str]:
        return [request.mode for request in self.requests]

    def respond(self, request: Received) -> Reply:
        with self._lock:
            self.requests.append(request)
            responder = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        try:
            if self.checks_requests:
                check_request(self.provider, self.key, request)
            reply = responder if isinstance(responder, Reply) else responder(request)
        except Exception:
            self._faults.append(traceback.format_exc())
            return Reply(400)
        if reply.hold:
            self._holds.append(reply.hold)
        return reply

    def __enter__(self) -> "ModelMock":
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for hold in self._holds:
            hold.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self._faults, self._faults[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        mock: ModelMock = self.server.mock  # type: ignore[attr-defined]
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = mock.respond(Received(mock.dialect, self.path, headers, text, time.monotonic()))
        self.close_connection = True
        if reply.hold:
            reply.hold.wait()
        with contextlib.suppress(OSError):  # The client may have given up.
            self._deliver(reply)

    def _deliver(self, reply: Reply) -> None:
        if reply.delivery == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = {"Content-Type": "application/json", "Connection": "close", **reply.headers}
        if reply.delivery == "chunked":
            headers["Transfer-Encoding"] = "chunked"
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        else:
            headers["Content-Length"] = str(len(body))
        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if reply.delivery == "cut" else body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
