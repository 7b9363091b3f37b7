"""The drill: concurrent loads through drift, kills, crashes, a wrong mapping and an erasure.

`make drill` runs it on a million payloads, and test_drill.py on a few thousand.
"""

import argparse
import contextlib
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from harness import Cluster, Installation, wait_until
from harness.database import Database
from model_mock import ModelMock, Reply, answer, mapping
from orders import places_with

LOADERS = 4
BATCHES = 400
# The vendor renames the phone number halfway, and later the two amounts as well.
FIRST_DRIFT, SECOND_DRIFT = 200, 340
PATIENCE_SECONDS = 1800
CUSTOMERS = 997
ERASED = "customer42@example.com"

SCHEMA = {
    "type": "object",
    "required": ["order_id", "customer_email", "phone_number", "net", "gross"],
    "additionalProperties": False,
    "properties": {
        "order_id": {"type": "integer"},
        "customer_email": {"type": "string", "format": "email"},
        "phone_number": {"type": "string", "pattern": r"^\+[0-9]{8,15}$"},
        "net": {"type": "number"},
        "gross": {"type": "number"},
    },
}

SETUP = """
    CREATE TABLE orders (n int PRIMARY KEY, loader int NOT NULL, doc jsonb NOT NULL);
    CREATE TABLE committed (batch int PRIMARY KEY);
    SELECT heal_attach('orders', 'doc', 'orders');

    CREATE FUNCTION payload(n int, id text = 'order_id', phone text = 'phone_number',
                            net text = 'net', gross text = 'gross') RETURNS jsonb
    RETURN jsonb_build_object(
        id, n, 'customer_email', 'customer' || n % {customers} || '@example.com',
        phone, '+49301' || 1000000 + n, net, n * 0.01, gross, n * 0.0119);

    CREATE FUNCTION as_sent(batch int) RETURNS TABLE (n int, loader int, doc jsonb)
    BEGIN ATOMIC
        SELECT n, batch % {loaders}, CASE
            WHEN batch >= {second} THEN payload(n, 'order_id', 'contact_phone', 'f1', 'f2')
            WHEN batch >= {first} THEN payload(n, phone => 'contact_phone')
            WHEN n % 10 = 0 THEN payload(n, id => 'orderId')
            ELSE payload(n) END
        FROM generate_series(batch * {size} + 1, (batch + 1) * {size}) AS n;
    END;

    -- Stalls the worker once a batch's rows are in the table, and before it commits them.
    CREATE TABLE released_batch ();
    CREATE TABLE stall AS SELECT 1 AS after_batches;
    CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_sleep({patience}) FROM stall
        WHERE after_batches <= (SELECT count(*) FROM released_batch);
        INSERT INTO released_batch DEFAULT VALUES;
        RETURN NULL;
    END $$;
    CREATE TRIGGER stall AFTER INSERT ON orders
        WHEN (current_setting('application_name') = 'selfheal worker') EXECUTE FUNCTION stall();
"""

WORKER = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'selfheal worker' AND datname = %s"


def insert(db: Database, batch: int) -> None:
    db.execute("INSERT INTO orders SELECT * FROM as_sent(%s)", [batch])


def upsert(db: Database, batch: int) -> None:
    db.execute(
        "INSERT INTO orders SELECT * FROM as_sent(%s) "
        "ON CONFLICT (n) DO UPDATE SET doc = excluded.doc",
        [batch],
    )


def merge(db: Database, batch: int) -> None:
    db.execute(
        "MERGE INTO orders USING as_sent(%s) AS sent ON sent.n = orders.n "
        "WHEN NOT MATCHED THEN INSERT VALUES (sent.n, sent.loader, sent.doc)",
        [batch],
    )


def copy(db: Database, batch: int) -> None:
    with db.cursor().copy("COPY (SELECT * FROM as_sent(%s)) TO stdout", [batch]) as source:
        lines = b"".join(source)
    with db.cursor().copy("COPY orders FROM stdin") as target:
        target.write(lines)


class Loaders:
    """Each sends its share of the batches in its own way, as far as the drill has allowed."""

    def __init__(self, db: Database, pool: ThreadPoolExecutor) -> None:
        self._cluster, self._database = db.cluster, db.name
        self._allowed = 0
        self._stopped = False
        self._next = list(range(LOADERS))
        self._threads: list[Future[None]] = [
            pool.submit(self._run, number, send)
            for number, send in enumerate([insert, upsert, merge, copy])
        ]

    def allow(self, batches: int) -> None:
        self._allowed = batches

    def wait_for(self, batches: int) -> None:
        def have_committed() -> bool:
            for thread in self._threads:
                if thread.done():
                    thread.result()
            return min(self._next) >= batches

        wait_until(have_committed, PATIENCE_SECONDS, f"{batches} batches")

    def send(self, batches: int) -> None:
        self.allow(batches)
        self.wait_for(batches)

    def stop(self) -> None:
        self._stopped = True

    def _may_go_on(self, number: int) -> bool:
        wait_until(lambda: self._stopped or self._next[number] < self._allowed, PATIENCE_SECONDS)
        return not self._stopped

    def _run(self, number: int, send: Callable[[Database, int], None]) -> None:
        while not self._stopped:
            try:
                with contextlib.closing(Database.open(self._cluster, self._database)) as db:
                    while self._may_go_on(number):
                        self._load(db, self._next[number], send)
                        self._next[number] += LOADERS
            except psycopg.OperationalError as error:
                # Only a lost connection is expected, never a deadlock or a timeout.
                if error.sqlstate not in (None, "57P01", "57P02", "57P03"):
                    raise
                time.sleep(0.05)

    @staticmethod
    def _load(db: Database, batch: int, send: Callable[[Database, int], None]) -> None:
        # After a lost connection, only the ledger can tell whether the commit went through.
        for rolls_back in [True, False] if batch % 25 == 0 else [False]:
            with db.transaction(force_rollback=rolls_back):
                claim = "INSERT INTO committed VALUES (%s) ON CONFLICT DO NOTHING"
                if db.execute(claim, [batch]).rowcount:
                    send(db, batch)


class Drill:
    def __init__(self, db: Database, mock: ModelMock, loaders: Loaders, size: int) -> None:
        self.db, self.mock, self.loaders, self.size = db, mock, loaders, size
        self.cluster = db.cluster
        self._first_connection = db

    def settle(self) -> int:
        held = self.db.value("CALL heal_wait('orders', %s::interval)", [f"{PATIENCE_SECONDS} s"])
        assert not [notice for notice in self.db.notices if "timed out" in notice]
        return int(held)

    def worker(self, condition: str = "true") -> int:
        query = f"{WORKER} AND {condition}"
        return int(wait_until(lambda: self.db.column(query, [self.db.name]), PATIENCE_SECONDS)[0])

    def terminate(self, pid: int) -> None:
        assert self.db.value("SELECT pg_terminate_backend(%s, 60000)", [pid])

    def kill(self, pid: int) -> None:
        """The server answers this by ending every session, and recovering."""
        position = self.cluster.log_position()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: "is ready to accept" in self.cluster.log(position), PATIENCE_SECONDS)
        self.db = self._first_connection.another()

    def crash(self, _pid: int) -> None:
        self.cluster.crash()
        self.cluster.start()
        self.db = self._first_connection.another()

    def load_without_drift(self) -> None:
        self.loaders.send(FIRST_DRIFT)

    def kill_the_worker_mid_call(self) -> None:
        never = Reply(500, hold=threading.Event())
        self.mock.script(never)
        self.loaders.send(FIRST_DRIFT + 60)
        wait_until(lambda: self.mock.requests, PATIENCE_SECONDS)
        self.mock.script(answer(mapping({"/contact_phone": "/phone_number"})))
        self.loaders.allow(FIRST_DRIFT + 80)
        self.kill(self.worker())

    def kill_the_worker_and_crash_the_server_mid_release(self) -> None:
        for step, blow in enumerate([self.terminate, self.kill, self.crash]):
            stalled = self.worker("wait_event = 'PgSleep'")
            further = None if blow == self.crash else self.size // 500
            self.db.execute("UPDATE stall SET after_batches = after_batches + %s::int", [further])
            self.loaders.allow(FIRST_DRIFT + 100 + 20 * step)
            self.loaders.wait_for(FIRST_DRIFT + 84 + 20 * step)
            blow(stalled)
        self.loaders.send(SECOND_DRIFT)
        assert self.settle() == 0
        assert len(self.mock.requests) == 2, "one question, and once more after the kill"

    def approve(self, net: str, gross: str) -> int:
        rules = [{"from": net, "to": "/net"}, {"from": gross, "to": "/gross"}]
        query = "SELECT mapping_id, heal_approve(mapping_id) FROM heal_propose('orders', %s)"
        return int(self.db.value(query, [Jsonb(rules)]))

    def approve_revoke_and_redo_a_wrong_mapping(self) -> None:
        self.mock.script(answer(mapping([], repairable=False)))
        self.loaders.send(SECOND_DRIFT + 20)
        assert self.settle() == 20 * self.size
        wrong = self.approve(net="/f2", gross="/f1")
        self.loaders.send(SECOND_DRIFT + 32)
        assert self.settle() == 0
        assert self.wrong_rows() == 32 * self.size

        self.loaders.allow(BATCHES)
        listed = self.db.value("SELECT count(*) FROM heal_revoke(%s, 'swapped')", [wrong])
        assert listed >= 32 * self.size
        self.approve(net="/f1", gross="/f2")
        self.loaders.wait_for(BATCHES)
        assert self.db.column("SELECT DISTINCT status FROM heal_redo(%s)", [wrong]) == ["redone"]
        assert self.settle() == 0

    def erase_a_customer(self) -> None:
        kept = (
            "SELECT count(DISTINCT record) FROM selfheal.original_batch, "
            "unnest(record_ids, payloads) AS original (record, p) WHERE "
        )
        others = self.db.value(kept + "p ->> 'customer_email' <> %s", [ERASED])
        theirs = self.db.value(kept + "p ->> 'customer_email' = %s", [ERASED])
        assert self.db.value("SELECT originals FROM heal_erase(%s)", [ERASED]) == theirs > 0
        assert self.db.value(kept + "p IS NOT NULL") == others
        assert places_with(self.db, ERASED) == []
        assert ERASED not in self.cluster.log()

    def wrong_rows(self) -> int:
        differs = f"doc::text <> payload(n)::text OR loader <> (n - 1) / {self.size} % {LOADERS}"
        return int(self.db.value(f"SELECT count(*) FROM orders WHERE {differs}"))

    def compare_with_a_clean_load(self) -> None:
        rows = BATCHES * self.size
        assert self.db.value("SELECT count(*) FROM committed") == BATCHES
        assert self.db.row("SELECT count(*), min(n), max(n) FROM orders") == (rows, 1, rows)
        assert self.wrong_rows() == 0

    def add_up_the_counts(self) -> None:
        counts = self.counts()
        rows = BATCHES * self.size
        assert counts["received"] == counts["clean"] + counts["repaired"] + counts["held"] == rows
        assert counts["clean"] == FIRST_DRIFT * self.size * 9 // 10
        assert (counts["released"], counts["given_up"]) == (counts["held"], 0)
        logged = self.db.row("SELECT count(*), count(DISTINCT id) FROM selfheal.repair_log")
        assert logged == (rows - counts["clean"],) * 2
        assert self.db.column("SELECT DISTINCT status FROM selfheal.repair_log") == ["accepted"]
        assert self.db.column("SELECT DISTINCT status FROM selfheal.drifts") == ["accepted"]
        assert self.db.row("SELECT problems, held_rows FROM selfheal.status") == (None, 0)

    def counts(self) -> dict[str, Any]:
        columns = "received, clean, repaired, held, released, given_up"
        return self.db.dicts(f"SELECT {columns} FROM selfheal.history_by_schema")[0]


def run(cluster: Cluster, payloads: int) -> Iterator[str]:
    """Raises at the first promise that is broken. Yields a line for each act that is over."""
    size = payloads // BATCHES
    if size < 80 or payloads % BATCHES:
        raise ValueError(f"payloads must be a multiple of {BATCHES}, and at least {80 * BATCHES}")
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(contextlib.closing(Database.create(cluster)))
        mock = stack.enter_context(ModelMock())
        mock.add_to(db)
        db.execute("SELECT heal_register('orders', %s)", [SCHEMA])
        db.execute(
            SETUP.format(
                size=size,
                loaders=LOADERS,
                customers=CUSTOMERS,
                first=FIRST_DRIFT,
                second=SECOND_DRIFT,
                patience=PATIENCE_SECONDS,
            )
        )
        loaders = Loaders(db, stack.enter_context(ThreadPoolExecutor(LOADERS)))
        stack.callback(loaders.stop)
        drill = Drill(db, mock, loaders, size)
        for act in [
            drill.load_without_drift,
            drill.kill_the_worker_mid_call,
            drill.kill_the_worker_and_crash_the_server_mid_release,
            drill.approve_revoke_and_redo_a_wrong_mapping,
            drill.erase_a_customer,
            drill.compare_with_a_clean_load,
            drill.add_up_the_counts,
        ]:
            started = time.monotonic()
            act()
            yield f"ok {time.monotonic() - started:6.1f} s  {act.__name__.replace('_', ' ')}"
        yield ", ".join(f"{name} {count:,}" for name, count in drill.counts().items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payloads", type=int, default=1_000_000)
    payloads = parser.parse_args().payloads
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # It warns of each COPY that a crash ends.
    with Installation() as installation, Cluster(installation) as cluster:
        for line in run(cluster, payloads):
            print(line, flush=True)


if __name__ == "__main__":
    main()
