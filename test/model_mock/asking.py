"""Shortcuts for tests that put a request through the queue."""

from typing import Any

from harness.database import Database

CITY = {
    "type": "object",
    "additionalProperties": False,
    "required": ["city"],
    "properties": {"city": {"type": "string"}},
}
OSLO = {"city": "Oslo"}


def request(db: Database, content: str = "Name a city.", **envelope: Any) -> int:
    if not {"schema", "schema_id", "tools"} & set(envelope):
        envelope["schema"] = CITY
    messages = [{"role": "user", "content": content}]
    return int(db.value("SELECT heal_request(%s)", [{"messages": messages} | envelope]))


def result(db: Database, request_id: int) -> tuple[Any, ...]:
    """The status, the result and the reason."""
    return db.row("SELECT * FROM heal_result(%s, '60 s')", [request_id])


def ask(db: Database, content: str = "Name a city.", **envelope: Any) -> tuple[Any, ...]:
    return result(db, request(db, content, **envelope))


def calls(db: Database, columns: str = "actual_mode, outcome") -> list[tuple[Any, ...]]:
    return db.rows(f"SELECT {columns} FROM selfheal.llm_calls ORDER BY call_id")
