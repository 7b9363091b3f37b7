"""Schemas that Pydantic v2 writes register and repair as they are."""

import copy
import json
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import pytest
from psycopg.types.json import Jsonb
from pydantic import BaseModel, ConfigDict, Field

from harness.manual import examples


class Status(str, Enum):
    OPEN = "open"
    PAID = "paid"


class Card(BaseModel):
    method: Literal["card"]
    last_four: Annotated[str, Field(pattern=r"^\d{4}$")]


class Transfer(BaseModel):
    method: Literal["transfer"]
    bank_name: str


class Category(BaseModel):
    category_name: str
    sub_categories: list["Category"] = []


class Line(BaseModel):
    model_config = ConfigDict(extra="forbid")
    sku_code: str
    quantity: Annotated[int, Field(gt=0)]
    unit_price: Annotated[Decimal, Field(max_digits=10, decimal_places=2)]


class Address(BaseModel):
    postal_code: str


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")
    order_id: UUID = Field(alias="orderId")
    placed_at: datetime
    status: Status
    channel: Literal["web", "store"] = "web"
    payment: Annotated[Card | Transfer, Field(discriminator="method")]
    lines: list[Line]
    category: Category
    size: tuple[int, int]
    labels: dict[str, int] = {}
    ship_to: Address | None = None
    gift_note: str | None = None
    points: int | None = None


VALID = {
    "orderId": "0b9f2a52-7c1e-4f0a-9d3b-5a6c7d8e9f01",
    "placed_at": "2026-03-01T09:30:00Z",
    "status": "paid",
    "payment": {"method": "card", "last_four": "4242"},
    "lines": [{"sku_code": "A-1", "quantity": 2, "unit_price": "9.50"}],
    "category": {
        "category_name": "tools",
        "sub_categories": [{"category_name": "saws", "sub_categories": [{"category_name": "bow"}]}],
    },
    "size": [3, 4],
    "labels": {"a": 1},
    "ship_to": {"postal_code": "01067"},
    "gift_note": "enjoy",
    "points": 12,
}
GONE = object()


def changed(path, *, key=None, value=None):
    """VALID with the member at a dotted path renamed, replaced or GONE."""
    payload = parent = copy.deepcopy(VALID)
    *steps, last = path.split(".")
    for step in steps:
        parent = parent[int(step) if step.isdigit() else step]
    old = parent.pop(last)
    if value is not GONE:
        parent[key or last] = old if value is None else value
    return payload


@pytest.fixture
def orders(db):
    (example,) = examples("docs/first-schema.md", "python")
    exec(example.code, {"conn": db, "Jsonb": Jsonb, "Order": Order})
    return db


def test_what_pydantic_accepts_and_writes_is_clean(orders):
    dumped = Order.model_validate(VALID).model_dump(mode="json", by_alias=True)
    other = changed("payment", value={"method": "transfer", "bank_name": "B"}) | {"ship_to": None}
    for payload in (VALID, dumped, other, changed("lines.0.unit_price", value=9.5)):
        assert orders.value("SELECT status FROM heal_explain(%s, 'orders')", [payload]) == "clean"


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("orderId", {"key": "order_id"}),
        ("status", {"value": "PAID"}),
        ("payment.last_four", {"key": "lastFour"}),
        ("payment.method", {"value": "CARD"}),
        ("lines.0.unit_price", {"key": "unitPrice"}),
        ("lines.0.quantity", {"key": "qty", "value": "2"}),
        ("category.sub_categories.0.sub_categories.0.category_name", {"key": "categoryName"}),
        ("ship_to.postal_code", {"key": "PostalCode"}),
        ("gift_note", {"key": "giftNote"}),
        ("points", {"value": "12"}),
        ("labels.a", {"value": "1"}),
        ("size", {"value": ["3", 4]}),
    ],
)
def test_drift_is_repaired(orders, path, change):
    repaired = orders.value("SELECT heal_repair(%s)", [changed(path, **change)])
    assert repaired == VALID
    Order.model_validate_json(json.dumps(repaired), strict=True)


def test_a_forbidden_key_is_set_aside(orders):
    assert orders.value("SELECT heal_repair(%s)", [VALID | {"trace": {"hops": 3}}]) == VALID


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("status", GONE),
        ("status", "lost"),
        ("payment.method", "cash"),
        ("payment.method", "transfer"),
        ("lines.0.quantity", 0),
        ("placed_at", "2026-03-01T09:30:00"),
    ],
)
def test_what_has_no_certain_repair_is_held(orders, path, value):
    assert orders.value("SELECT heal_repair(%s)", [changed(path, value=value)]) is None


def test_a_recursive_model_at_the_root(db):
    db.execute("SELECT heal_register('tree', %s)", [Category.model_json_schema()])
    drifted = {"categoryName": "a", "subCategories": [{"categoryName": "b"}]}
    assert db.value("SELECT heal_repair(%s)", [drifted]) == {
        "category_name": "a",
        "sub_categories": [{"category_name": "b"}],
    }
