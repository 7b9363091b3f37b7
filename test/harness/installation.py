"""A private, relocated copy of PostgreSQL with the extension installed in it.

The server finds its share and lib folders relative to its own executable, so a copy of the
programs beside links to everything else is a complete installation that needs no root. It lives
in a temporary directory because the server's user may be unable to read the checkout.
"""

import fcntl
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

# PostgreSQL refuses to run as root.
SERVER_USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

# Not TMPDIR, which may be private to the caller, or too long for a socket's path.
TEMPORARY = os.environ.get("SELFHEAL_TMPDIR", "/tmp")

# Set by `make SANITIZE=1`. The server is not instrumented, so the runtime has to be preloaded.
SANITIZER_RUNTIME = os.environ.get("SELFHEAL_SANITIZER_RUNTIME")


def clean_environment() -> dict[str, str]:
    """The caller's environment without what would steer a client or server elsewhere."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PG", "PSQL", "LC_"))}
    return kept | {"LANG": "C.UTF-8", "LANGUAGE": "C"}


def _sanitizer_environment(directory: Path) -> dict[str, str]:
    # Left alone, the runtime starts at the first malloc. In Debian's server that is inside
    # newlocale(), whose lock it then corrupts, and the process hangs. So start it first.
    starter = directory / "start_asan.so"
    source = "void __asan_init(void); __attribute__((constructor)) void f(void) { __asan_init(); }"
    run("cc", "-shared", "-fPIC", "-Wl,-z,initfirst", "-xc", "-", "-o", starter, input=source)
    return {
        "LD_PRELOAD": f"{SANITIZER_RUNTIME} {starter}",
        # The server frees nothing at exit, and measures its stack by the addresses of locals.
        "ASAN_OPTIONS": "abort_on_error=1:detect_leaks=0:detect_stack_use_after_return=0",
        "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
    }


def as_server_user() -> dict[str, Any]:
    """Arguments that make subprocess run a program as the owner of the clusters."""
    if SERVER_USER is None:
        return {}
    return {"user": SERVER_USER.pw_uid, "group": SERVER_USER.pw_gid, "extra_groups": []}


def give_to_server_user(path: Path) -> Path:
    if SERVER_USER is not None:
        os.chown(path, SERVER_USER.pw_uid, SERVER_USER.pw_gid)
    return path


def run(*command: str | Path, check: bool = True, **options: Any) -> str:
    """Run a program and return what it printed. A failure raises with its messages."""
    options.setdefault("env", clean_environment())
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if check and done.returncode != 0:
        raise RuntimeError(
            f"{Path(command[0]).name} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout


def make(checkout: Path, *arguments: str) -> str:
    """Run make with the variables that our own caller gave it, one process at a time."""
    flags = re.sub(r"--jobserver-\S+", "", os.environ.get("MAKEFLAGS", ""))
    with open(checkout / "Makefile") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        environment = os.environ | {"MAKEFLAGS": flags}
        return run("make", "-s", *arguments, cwd=checkout, env=environment, umask=0o022)


def _link_missing(source: Path, target: Path) -> None:
    """Fill target with links to what source has, except another copy of the extension."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        twin = target / entry.name
        if entry.name.startswith("selfheal") or twin.is_symlink():
            continue
        if twin.is_dir():
            _link_missing(entry, twin)
        elif not twin.exists():
            twin.symlink_to(entry)


class Installation:
    """Use as a context manager; everything under `directory` is removed at the end.

    `install` puts the extension's files under the DESTDIR that it is given. By default they
    come from `make install` in this checkout.
    """

    def __init__(
        self, pg_config: str | None = None, install: Callable[[Path], object] | None = None
    ) -> None:
        self.pg_config = pg_config or os.environ.get("PG_CONFIG", "pg_config")
        self.major = int(re.findall(r"\d+", self.config("version"))[0])
        self.sanitized = bool(SANITIZER_RUNTIME)
        self.directory = Path(tempfile.mkdtemp(prefix="selfheal-", dir=TEMPORARY)).resolve()
        self._tree = self.directory / "tree"
        self.bindir, self.sharedir, self.pkglibdir = (
            self._relocated(name) for name in ("bindir", "sharedir", "pkglibdir")
        )
        self.server_env = clean_environment()
        try:
            if self.sanitized:
                self.server_env |= _sanitizer_environment(self.directory)
            self._assemble(install or self._make_install)
        except BaseException:
            self.close()
            raise

    def config(self, name: str) -> str:
        """What pg_config says of the original installation."""
        return run(self.pg_config, f"--{name}").strip()

    def _relocated(self, name: str) -> Path:
        return self._tree / self.config(name).lstrip("/")

    def _make_install(self, destdir: Path) -> None:
        make(ROOT, "install", f"DESTDIR={destdir}", f"PG_CONFIG={self.pg_config}")

    def _assemble(self, install: Callable[[Path], object]) -> None:
        # Every file is written before the first link is made, so none is written through one.
        self._tree.mkdir()
        install(self._tree)
        self.bindir.mkdir(parents=True)
        for program in Path(self.config("bindir")).iterdir():
            if program.name.startswith(("pg_", "postgres", "initdb")):
                shutil.copy(program, self.bindir)
        run("chmod", "-R", "a+rX", self.directory)
        for name in ("bindir", "sharedir", "pkglibdir"):
            _link_missing(Path(self.config(name)), self._relocated(name))
        if not self._finds_its_folders():
            self._rewrite_paths(self.bindir / "postgres")
            self._rewrite_paths(self.bindir / "pg_config")
        if not self._finds_its_folders():
            raise RuntimeError(f"the PostgreSQL of {self.pg_config} cannot be relocated")

    def _finds_its_folders(self) -> bool:
        return run(self.bindir / "pg_config", "--pkglibdir").strip() == str(self.pkglibdir)

    def _rewrite_paths(self, program: Path) -> None:
        """Relocate a copied program the way conda does.

        conda writes its prefix over a long placeholder in each program. That defeats the search
        relative to the executable, but leaves padding for a longer path.
        """
        image = program.read_bytes()
        for name in ("sharedir", "pkglibdir"):
            path = bytes(self._relocated(name)) + b"\0"
            image = image.replace(self.config(name).encode().ljust(len(path), b"\0"), path)
        program.write_bytes(image)

    def new_directory(self) -> Path:
        """An empty directory that only the server's user can enter."""
        return give_to_server_user(Path(tempfile.mkdtemp(prefix="", dir=self.directory)))

    def secret_file(self, content: str | bytes) -> Path:
        """A file that only the server's user can read. Write to it again to rotate it."""
        path = self.new_directory() / "secret"
        path.touch(mode=0o600)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return give_to_server_user(path)

    def run_as_server(self, program: str, *arguments: str | Path, **options: Any) -> str:
        """Run one of PostgreSQL's programs as the owner of the clusters."""
        options.setdefault("cwd", self.directory)
        options.setdefault("env", self.server_env)
        return run(self.bindir / program, *arguments, **as_server_user(), **options)

    @cached_property
    def pristine_data(self) -> Path:
        """A data directory to copy, which is several times quicker than initdb."""
        data = self.new_directory() / "data"
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"]
        self.run_as_server("initdb", "--no-sync", *options, data, env=clean_environment())
        return data

    def close(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> "Installation":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
