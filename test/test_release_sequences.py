"""Seeded sequences of upserts, approvals and undos, checked against what was sent."""

import random

import pytest

KEYS = 12
VARIANTS = ["x1", "x2", "x3"]
SCHEMA = {
    "type": "object",
    "required": ["key", "sent"],
    "additionalProperties": False,
    "properties": {"key": {"type": "integer"}, "sent": {"type": "integer"}},
}
TABLES = {
    "plain": "CREATE TABLE t (k int PRIMARY KEY, seen int, doc jsonb)",
    "text": "CREATE TABLE t (k int PRIMARY KEY, seen int, doc text)",
    "partitioned": """
        CREATE TABLE t (k int PRIMARY KEY, seen int, doc jsonb) PARTITION BY RANGE (k);
        CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (5);
        CREATE TABLE t_rest PARTITION OF t DEFAULT""",
}


class Feed:
    """Payloads are numbered in thousands, so that a wrong scale never gives a right number."""

    def __init__(self, db, dice):
        self.db, self.dice = db, dice
        self.count = 0
        self.last_sent = {}
        self.right = set()
        self.wrong = {}
        self.tried_wrong = set()

    def upsert(self):
        sent = {}
        with self.db.transaction(force_rollback=(rolls_back := self.dice.random() < 0.1)):
            for key in self.dice.choices(range(KEYS), k=3):
                self.count += 1000
                sent[key] = self.count
                payload = {"key": key, self.dice.choice(["sent", *VARIANTS]): self.count}
                self.db.execute(
                    "INSERT INTO t (k, doc) VALUES (%s, %s) "
                    "ON CONFLICT (k) DO UPDATE SET doc = excluded.doc",
                    [key, payload],
                )
        if not rolls_back:
            self.last_sent |= sent

    def touch(self):
        self.db.execute("UPDATE t SET seen = 1 WHERE k %% 3 = %s", [self.dice.randrange(3)])

    def rewrite(self):
        self.db.execute(self.dice.choice(["VACUUM FULL t", "ALTER TABLE t ALTER seen TYPE int8"]))

    def decide(self, variant=None):
        variant = variant or self.dice.choice(VARIANTS)
        alias = "SELECT heal_add_alias('s', %s, '/sent', %s)"
        if variant in self.wrong:
            mapping = self.wrong.pop(variant)
            self.db.execute("SELECT heal_revoke(%s)", [mapping])
            self.db.execute("SELECT heal_redo(%s)", [mapping])
        elif variant not in self.tried_wrong and self.dice.random() < 0.5:
            self.wrong[variant] = self.db.value(alias, [f"/{variant}", "scale:-3"])
        else:
            self.db.execute(alias, [f"/{variant}", "none"])
            self.right.add(variant)
        self.tried_wrong.add(variant)

    def wait(self):
        self.db.execute("CALL heal_wait('s')")

    def in_table(self):
        rows = self.db.rows("SELECT k, (doc::jsonb ->> 'sent')::int FROM t")
        return {key: sent if sent >= 1000 else sent * 1000 for key, sent in rows}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("table", TABLES)
def test_no_row_goes_back_and_the_last_one_sent_is_in_the_table_or_held(plain_db, table, seed):
    db, dice = plain_db, random.Random(f"{table} {seed}")
    db.execute("SELECT heal_register('s', %s), heal_configure('s', risk => 'high')", [SCHEMA])
    db.execute(TABLES[table])
    db.execute("SELECT heal_attach('t', 'doc', 's', on_conflict => 'update')")
    feed = Feed(db, dice)
    moves = [feed.upsert, feed.touch, feed.rewrite, feed.decide, feed.wait]
    before = {}
    for move in dice.choices(moves, weights=[6, 3, 0.5, 3, 4], k=40):
        move()
        now = feed.in_table()
        assert all(now[key] >= sent for key, sent in before.items()), move.__name__
        before = now
    for variant in VARIANTS:
        while variant not in feed.right:
            feed.decide(variant)
    feed.wait()

    # What release could not order, it has left to a person.
    assert set(db.column("SELECT note FROM selfheal.held")) <= {
        "the table has a row with its key, which may be older or later"
    }
    db.execute("SELECT heal_release('t', 'update')")
    feed.wait()
    assert dict(db.rows("SELECT k, (doc::jsonb ->> 'sent')::int FROM t")) == feed.last_sent
    assert db.value("SELECT count(*) FROM selfheal.held") == 0
