"""Seeded payloads. Values differ from row to row, so that originals compress as real ones do."""

import json
import random
import uuid
from collections.abc import Iterable
from typing import Any

from harness import ROOT
from harness.database import Database

INCIDENT = ROOT / "test" / "data" / "pos-incident"
SCHEMA = json.loads((INCIDENT / "schema.json").read_text())
RENAMES = {
    "/customer/custId": "/customer/customer_id",
    "/customer/ltv_eur": "/customer/lifetime_value",
    "/customer/contact_phone": "/customer/phone_number",
    "/transaction/line_items": "/transaction/items",
    "/transaction/line_items/*/article_id": "/transaction/items/*/sku_code",
}
NEW_KEYS = {new.split("/")[-1]: old.split("/")[-1] for new, old in RENAMES.items()}

# The five renames with the server's own operators, and no validation.
RENAMES_IN_SQL = """
    doc || jsonb_build_object(
        'customer', (doc -> 'customer') - '{custId,ltv_eur,contact_phone}'::text[]
            || jsonb_build_object('customer_id', doc #> '{customer,custId}',
                                  'lifetime_value', doc #> '{customer,ltv_eur}',
                                  'phone_number', doc #> '{customer,contact_phone}'),
        'transaction', (doc -> 'transaction') - 'line_items' || jsonb_build_object('items',
            (SELECT jsonb_agg(item - 'article_id'
                              || jsonb_build_object('sku_code', item -> 'article_id'))
             FROM jsonb_array_elements(doc #> '{transaction,line_items}') AS item)))"""

READING_SCHEMA = {
    "type": "object",
    "required": ["sensor_id", "taken_at", "celsius"],
    "additionalProperties": False,
    "properties": {
        "sensor_id": {"type": "string", "pattern": "^S-[0-9]{6}$"},
        "taken_at": {"type": "string", "format": "date-time"},
        "celsius": {"type": "number", "minimum": -60},
        "battery": {"type": "integer"},
    },
}

ITEMS_IN_5_MB = 28_000
ITEMS_WHEN_TOASTED = 100


def _moment(rng: random.Random) -> str:
    return f"2026-02-17T{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}Z"


def receipts(count: int, items: int = 3) -> list[str]:
    rng = random.Random(count)
    receipt = json.loads((INCIDENT / "valid.json").read_text())
    sale, customer = receipt["transaction"], receipt["customer"]
    sale["items"] = [sale["items"][n % 3] | {"line_number": n + 1} for n in range(items)]

    def money() -> float:
        return rng.randrange(100, 9999) / 100

    def vary() -> str:
        name = "".join(rng.choices("aeioulmnrst", k=6))
        sale.update(
            transaction_id=str(uuid.UUID(int=rng.getrandbits(128), version=4)),
            receipt_number=f"R-{rng.randrange(10**8):08}",
            created_at=_moment(rng),
            total_net=money(),
            total_gross=money(),
        )
        sale["payment"].update(amount_paid=money(), card_last4=f"{rng.randrange(10**4):04}")
        for item in sale["items"]:
            item.update(sku_code=f"SKU-{rng.randrange(10**6):06}", unit_price=money())
        customer.update(
            customer_id=f"C-{rng.randrange(10**6):06}",
            last_name=name.title(),
            email=f"maren.{name}@example.com",
            phone_number=f"+49{rng.randrange(10**10):010}",
            lifetime_value=money(),
        )
        return json.dumps(receipt)

    return [vary() for _ in range(count)]


def readings(count: int) -> list[str]:
    """About 100 bytes each."""
    rng = random.Random(count)
    return [
        json.dumps(
            {
                "sensor_id": f"S-{rng.randrange(10**6):06}",
                "taken_at": _moment(rng),
                "celsius": rng.randrange(-200, 400) / 10,
                "battery": rng.randrange(100),
            }
        )
        for _ in range(count)
    ]


def renamed(texts: list[str], new_keys: dict[str, str] = NEW_KEYS) -> list[str]:
    for new, old in new_keys.items():
        texts = [text.replace(f'"{old}":', f'"{new}":') for text in texts]
    return texts


def hopeless(texts: list[str]) -> list[str]:
    return [text.replace('"status": "completed", ', "") for text in texts]


def broken(texts: list[str]) -> list[str]:
    """With single quotes and trailing commas."""
    return [text.replace('"', "'").replace("}", ",}").replace("]", ",]") for text in texts]


def store(db: Database, table: str, texts: Iterable[str], column_type: str = "jsonb") -> None:
    db.execute(f"CREATE TABLE {table} (id bigint, doc {column_type})")
    with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in enumerate(texts):
            copy.write_row(row)
    db.execute(f"VACUUM (FREEZE, ANALYZE) {table}")


def register(db: Database, name: str, schema: Any, aliases: dict[str, str] | None = None) -> None:
    db.execute("SELECT heal_register(%s, %s)", [name, schema])
    for new, old in (aliases or {}).items():
        db.execute("SELECT heal_add_alias(%s, %s, %s)", [name, new, old])


def literal(value: Any) -> str:
    return f"$json${json.dumps(value)}$json$::jsonb"
