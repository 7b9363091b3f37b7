"""A small feed, and the drifts that the tests of alerts, history, retention and erasure share."""

from typing import Any

from harness.database import Database

SCHEMA = {
    "type": "object",
    "required": ["order_id", "customer_email", "amount"],
    "additionalProperties": False,
    "properties": {
        "order_id": {"type": "integer"},
        "customer_email": {"type": "string"},
        "amount": {"type": "number"},
        "note": {"type": "object"},
        "channel": {"enum": ["online", "store"]},
    },
}


def clean(number: int = 1, email: str = "someone@example.com", **more: Any) -> dict[str, Any]:
    return {"order_id": number, "customer_email": email, "amount": 5, **more}


def renamed(payload: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if key == old else key: value for key, value in payload.items()}


def repairable(*args: Any, **more: Any) -> dict[str, Any]:
    """The load itself is certain of this rename."""
    return renamed(clean(*args, **more), "order_id", "orderId")


def reviewable(*args: Any, **more: Any) -> dict[str, Any]:
    """Held, with a mapping for a person to approve."""
    return renamed(clean(*args, **more), "amount", "net_amount")


def hopeless(*args: Any, **more: Any) -> dict[str, Any]:
    """Held, and no mapping can help."""
    return clean(*args, **more) | {"amount": "plenty"}


def create(db: Database) -> Database:
    db.execute("SELECT heal_register('orders', %s)", [SCHEMA])
    db.execute("CREATE TABLE orders (id serial PRIMARY KEY, buyer text, doc jsonb)")
    db.execute("SELECT heal_attach('orders', 'doc', 'orders')")
    return db


def load(db: Database, *payloads: dict[str, Any]) -> None:
    query = "INSERT INTO orders (doc) SELECT jsonb_array_elements(%s -> 'all')"
    db.execute(query, [{"all": payloads}])


def settle(db: Database) -> int:
    """Wait for drifts and releases, and return how many rows stay held."""
    return int(db.value("CALL heal_wait('orders', '30 s')"))


def approve(db: Database) -> int:
    settle(db)
    mapping = int(db.value("SELECT mapping_id FROM selfheal.review"))
    db.execute("SELECT heal_approve(%s)", [mapping])
    settle(db)
    return mapping


def counts(db: Database) -> tuple[Any, ...]:
    return db.row("SELECT received, clean, repaired, held FROM selfheal.history_by_schema")


def places_with(db: Database, text: str) -> list[str]:
    """The tables of the extension that have this text anywhere."""
    tables = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'selfheal' ORDER BY 1")
    query = "SELECT count(*) FROM selfheal.{} AS t WHERE strpos(lower(t::text), lower(%s)) > 0"
    return [table for table in tables if db.value(query.format(table), [text])]
