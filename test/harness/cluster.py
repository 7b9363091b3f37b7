"""A throwaway cluster, reached through a Unix socket in a private directory."""

import re
import shutil
import signal
import socket
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.installation import (
    Installation,
    as_server_user,
    clean_environment,
    run,
)
from harness.waiting import wait_until

DEFAULT_SETTINGS = {
    "fsync": "off",
    "max_worker_processes": 32,
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_line_prefix": "%m [%p] %b %d ",
    "log_checkpoints": "off",
}
SHUTDOWN_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}

# Tests kill processes on purpose, but never with SIGILL, SIGABRT, SIGBUS, SIGFPE or SIGSEGV.
FAULT = re.compile(r"ERROR: AddressSanitizer|: runtime error: |terminated by signal (4|6|7|8|11):")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _tied_to_this_process() -> list[str]:
    """A command prefix that stops the server if we are killed. It follows the calling thread."""
    if threading.current_thread() is threading.main_thread() and shutil.which("setpriv"):
        return ["setpriv", "--pdeathsig", "QUIT"]
    return []


class Cluster:
    """Created stopped. As a context manager it is started, and removed at the end."""

    def __init__(
        self,
        installation: Installation,
        settings: Mapping[str, object] | None = None,
        *,
        preload: bool = True,
        tcp: bool = False,
        standby_of: "Cluster | None" = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.installation = installation
        self.directory = installation.new_directory()
        self.data = self.directory / "data"
        self.log_path = self.directory / "server.log"
        self.host = str(self.directory)
        self.port = _free_port()
        self.server_env = dict(env or {})
        self._postmaster: subprocess.Popen[bytes] | None = None

        self.log_path.touch()
        if standby_of is None:
            run("cp", "-a", installation.pristine_data, self.data)
        else:
            options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            installation.run_as_server(
                "pg_basebackup", *options, "-d", standby_of.dsn(), "-D", self.data
            )
        self.configure(
            {
                **(DEFAULT_SETTINGS if standby_of is None else {}),
                "port": self.port,
                "listen_addresses": "127.0.0.1" if tcp else "",
                "unix_socket_directories": self.host,
                "shared_preload_libraries": "selfheal" if preload else "",
                **(settings or {}),
            }
        )

    def configure(self, settings: Mapping[str, object]) -> None:
        """Add to postgresql.conf. Follow with reload() or restart()."""
        with open(self.data / "postgresql.conf", "a") as conf:
            for name, value in settings.items():
                quoted = str(value).replace("\\", "\\\\").replace("'", "''")
                conf.write(f"{name} = '{quoted}'\n")

    @property
    def pid(self) -> int:
        assert self._postmaster is not None, "the cluster is not running"
        return self._postmaster.pid

    def start(self) -> None:
        assert self._postmaster is None, "the cluster is already running"
        with open(self.log_path, "ab") as log:
            self._postmaster = subprocess.Popen(
                [
                    *_tied_to_this_process(),
                    str(self.installation.bindir / "postgres"),
                    "-D",
                    str(self.data),
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=self.installation.server_env | {"HOME": self.host} | self.server_env,
                start_new_session=True,  # Ctrl-C in psql is not meant for the server.
                **as_server_user(),
            )
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        """Wait until connections are accepted, as after a backend was killed."""

        def ready() -> bool:
            if self._postmaster is None or self._postmaster.poll() is not None:
                self._postmaster = None
                raise RuntimeError(f"the server has stopped:\n{self.log()[-4000:]}")
            # Asking any earlier would put a FATAL into the log.
            with suppress(FileNotFoundError):
                status = (self.data / "postmaster.pid").read_text().split()
                is_ours = status[:1] == [str(self.pid)]
                if is_ours and status[-1] in ("ready", "standby"):
                    return accepts()
            return False

        def accepts() -> bool:
            return "accepting connections" in self.run("pg_isready", check=False)

        wait_until(ready, 120, "the server to accept connections")

    def stop(self, mode: str = "fast", timeout: float = 60) -> None:
        if self._postmaster is not None:
            self._postmaster.send_signal(SHUTDOWN_SIGNALS[mode])
            self._postmaster.wait(timeout)
            self._postmaster = None

    def crash(self) -> None:
        """Stop without a checkpoint; the next start() goes through recovery."""
        self.stop("immediate")

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def reload(self) -> None:
        self.installation.run_as_server("pg_ctl", "reload", "-D", self.data)

    def promote(self) -> None:
        self.installation.run_as_server("pg_ctl", "promote", "--wait", "-D", self.data)

    def log(self, since: int = 0) -> str:
        """The server's log, from a position that log_position() gave."""
        with open(self.log_path, "rb") as log:
            log.seek(since)
            return log.read().decode(errors="replace")

    def log_position(self) -> int:
        return self.log_path.stat().st_size

    def dsn(self, dbname: str = "postgres", user: str = "postgres") -> str:
        return f"host={self.host} port={self.port} dbname={dbname} user={user}"

    def client_env(self, dbname: str = "postgres") -> dict[str, str]:
        """An environment in which any libpq client reaches this cluster."""
        environment = clean_environment()
        return environment | {
            "PGHOST": self.host,
            "PGPORT": str(self.port),
            "PGUSER": "postgres",
            "PGDATABASE": dbname,
            "PATH": f"{self.installation.bindir}:{environment['PATH']}",
        }

    def run(
        self, program: str, *arguments: str | Path, dbname: str = "postgres", **options: Any
    ) -> str:
        """Run a client such as pg_dump or pgbench against this cluster; return its output."""
        return run(program, *arguments, env=self.client_env(dbname), **options)

    def psql(self, script: str, dbname: str = "postgres") -> str:
        """Run SQL without a driver; return the rows unaligned."""
        options = ["-XAtq", "--set=ON_ERROR_STOP=1"]
        return self.run("psql", *options, dbname=dbname, input=script).rstrip("\n")

    def close(self) -> None:
        """Remove the cluster. A fault in any of its processes raises, noticed by a test or not."""
        self.stop("immediate")
        log = self.log() if self.log_path.exists() else ""
        shutil.rmtree(self.directory, ignore_errors=True)
        if fault := FAULT.search(log):
            start = log.rfind("\n", 0, fault.start()) + 1
            raise RuntimeError(f"a server process crashed:\n{log[start : start + 6000]}")

    def __enter__(self) -> "Cluster":
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
