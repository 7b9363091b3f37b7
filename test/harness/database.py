"""A psycopg connection in autocommit, with the shortcuts that tests keep needing."""

import itertools
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import psycopg
from psycopg.rows import TupleRow, dict_row
from psycopg.types.json import JsonbDumper

from harness.cluster import Cluster

_serial = itertools.count(1)


class Database(psycopg.Connection[TupleRow]):
    """A dict parameter is sent as jsonb; wrap other JSON values in psycopg.types.json.Jsonb."""

    cluster: Cluster
    name: str
    notices: list[str]
    _cleanup: ExitStack

    @classmethod
    def open(
        cls, cluster: Cluster, name: str = "postgres", user: str = "postgres", **options: Any
    ) -> "Database":
        """Connect to a database that exists."""
        options.setdefault("autocommit", True)
        db = cls.connect(cluster.dsn(name, user), **options)
        db.cluster, db.name, db._cleanup = cluster, name, ExitStack()
        notices = db.notices = []
        db.add_notice_handler(lambda n: notices.append(f"{n.severity}: {n.message_primary}"))
        db.adapters.register_dumper(dict, JsonbDumper)
        return db

    @classmethod
    def create(
        cls, cluster: Cluster, name: str | None = None, extension: bool = True
    ) -> "Database":
        """Connect to a new database."""
        name = name or f"test_{next(_serial)}"
        with cls.open(cluster) as admin:
            admin.execute(f'CREATE DATABASE "{name}" TEMPLATE template0')
        db = cls.open(cluster, name)
        if extension:
            db.execute("CREATE EXTENSION selfheal")
        return db

    def another(self, user: str = "postgres", **options: Any) -> "Database":
        """One more connection to this database, closed with this one."""
        other = self.open(self.cluster, self.name, user, **options)
        return self._cleanup.enter_context(closing(other))

    def create_role(self, prefix: str = "role", attributes: str = "") -> str:
        """Create a login role and return its name, which is unique in the cluster."""
        role = f"{prefix}_{next(_serial)}"
        self.execute(f"CREATE ROLE {role} LOGIN {attributes}")
        return role

    def rows(self, query: Any, params: Any = None) -> list[TupleRow]:
        return self.execute(query, params).fetchall()

    def dicts(self, query: Any, params: Any = None) -> list[dict[str, Any]]:
        return self.cursor(row_factory=dict_row).execute(query, params).fetchall()

    def column(self, query: Any, params: Any = None) -> list[Any]:
        return [row[0] for row in self.rows(query, params)]

    def row(self, query: Any, params: Any = None) -> TupleRow:
        rows = self.rows(query, params)
        assert len(rows) == 1, f"expected one row, got {len(rows)}"
        return rows[0]

    def value(self, query: Any, params: Any = None) -> Any:
        return self.row(query, params)[0]

    def worker(self) -> int | None:
        """The pid of this database's worker, while one runs."""
        pid: int | None = self.value("SELECT pid FROM selfheal.worker_state()")
        return pid

    def cpu_seconds(self) -> float:
        """What this connection's server process has used, which a busy machine does not change."""
        return int(Path(f"/proc/{self.info.backend_pid}/schedstat").read_text().split()[0]) / 1e9

    def close(self) -> None:
        self._cleanup.close()
        super().close()

    def drop(self) -> None:
        self.close()
        self.cluster.wait_until_ready()
        with self.open(self.cluster) as admin:
            admin.execute(f'DROP DATABASE IF EXISTS "{self.name}" WITH (FORCE)')
