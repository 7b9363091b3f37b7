"""Many held rows with 20 optional fields in every combination: one review, and a fast release."""

import contextlib
import re
import time
from pathlib import Path
from typing import NamedTuple

from harness import wait_until
from harness.database import Database

OPTIONAL_FIELDS = [
    *["coupon", "channel", "device", "locale", "campaign", "referrer", "warehouse", "carrier"],
    *["region", "segment", "till", "cashier", "shift", "tier", "brand", "colour", "size"],
    *["season", "supplier", "remark"],
]
SCHEMA = {
    "type": "object",
    "required": ["id", "amount"],
    "additionalProperties": False,
    "properties": {"id": {"type": "integer"}, "amount": {"type": "number"}}
    | {name: {"type": "string"} for name in OPTIONAL_FIELDS},
}
PATIENCE_SECONDS = 3600


class Figures(NamedTuple):
    review_items: int
    release_seconds: float  # from the approval until the last row is in the table
    plain_seconds: float  # for INSERT … SELECT of the same rows into a table that is not attached
    peak_worker_bytes: int  # of private memory, which leaves out shared buffers
    release_cpu_seconds: float
    plain_cpu_seconds: float


def _payload(amount_key: str) -> str:
    # An odd multiplier permutes the 2 ** 20 combinations, so a few rows have every field too.
    optional = ", ".join(
        f"'{name}', CASE WHEN n * 611953 & {1 << bit} > 0 THEN '{name} ' || n % 100 END"
        for bit, name in enumerate(OPTIONAL_FIELDS)
    )
    return f"jsonb_strip_nulls(jsonb_build_object('id', n, '{amount_key}', n * 0.01, {optional}))"


def _cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def _private_bytes(pid: int) -> int:
    found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _watch_worker(db: Database, while_true: str) -> tuple[int, float]:
    """Returns the worker's peak memory, and the processor time that it has had."""
    memory, seconds = [0], {}

    def is_done() -> bool:
        goes_on = db.value(f"SELECT {while_true}")
        pid = db.value("SELECT pid FROM selfheal.worker_state()")
        with contextlib.suppress(OSError):
            memory.append(_private_bytes(pid))
            seconds[pid] = _cpu_seconds(pid)
        return not goes_on

    wait_until(is_done, PATIENCE_SECONDS)
    return max(memory), sum(seconds.values())


def measure(db: Database, rows: int = 1_000_000) -> Figures:
    """Needs a fresh database on a preloaded cluster. Raises unless every row arrives intact."""
    db.execute("SELECT heal_register('wide', %s)", [SCHEMA])
    db.execute(f"""
        CREATE TABLE clean AS
            SELECT n, {_payload("amount")} AS doc FROM generate_series(1::bigint, {rows}) AS n;
        CREATE TABLE plain (n bigint PRIMARY KEY, doc jsonb);
        CREATE TABLE healed (LIKE plain INCLUDING ALL);
        SELECT heal_attach('healed', 'doc', 'wide');
        INSERT INTO healed
            SELECT n, {_payload("net_amount")} FROM generate_series(1::bigint, {rows}) AS n""")
    review_peak, _ = _watch_worker(db, "selfheal.has_work('wide', false)")
    review = db.rows("SELECT mapping_id, held_rows FROM selfheal.review")
    assert sum(held_rows for _, held_rows in review) == rows
    db.execute("VACUUM ANALYZE")

    db.execute("CHECKPOINT")
    started, cpu_before = time.monotonic(), _cpu_seconds(db.info.backend_pid)
    db.execute("INSERT INTO plain SELECT * FROM clean")
    plain_seconds = time.monotonic() - started
    plain_cpu = _cpu_seconds(db.info.backend_pid) - cpu_before

    wait_until(lambda: not db.worker())
    db.execute("CHECKPOINT")
    started = time.monotonic()
    db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    release_peak, release_cpu = _watch_worker(db, "selfheal.release_pending('wide')")
    release_seconds = time.monotonic() - started

    assert db.value("SELECT count(*) FROM healed JOIN plain USING (n, doc)") == rows
    peak = max(review_peak, release_peak)
    return Figures(len(review), release_seconds, plain_seconds, peak, release_cpu, plain_cpu)
