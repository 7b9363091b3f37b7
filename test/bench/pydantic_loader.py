"""The usual cure outside the database: Pydantic, with a table of renames cached in Redis."""

import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import pydantic
import redis
from pydantic_core import from_json, to_json

from bench import feeds
from harness import wait_until

# Pydantic's own check of emails is written in Python, and would be unfairly slow.
TYPES = {"uuid": UUID, "date-time": datetime, "email": str}
TYPES |= {"string": str, "number": float, "integer": int, "boolean": bool}
CONSTRAINTS = {"pattern": "pattern", "minimum": "ge", "minItems": "min_length"}
CONSTRAINTS |= {"minLength": "min_length", "maxLength": "max_length"}


def _type_of(schema: dict[str, Any]) -> Any:
    if "enum" in schema:
        return Literal[tuple(schema["enum"])]
    if schema["type"] == "object":
        fields: dict[str, Any] = {
            key: (_type_of(field), ... if key in schema["required"] else None)
            for key, field in schema["properties"].items()
        }
        return pydantic.create_model("Part", __config__={"extra": "forbid"}, **fields)
    if schema["type"] == "array":
        base: Any = list.__class_getitem__(_type_of(schema["items"]))
    else:
        base = TYPES[schema.get("format", schema["type"])]
    limits = {CONSTRAINTS[key]: schema[key] for key in CONSTRAINTS if key in schema}
    return Annotated[base, pydantic.Field(**limits)]


warnings.filterwarnings("ignore", 'Field name "register"')
Receipt = _type_of(feeds.SCHEMA)
DEEPEST_FIRST = [
    (new.split("/")[1:], old.split("/")[-1]) for new, old in reversed(feeds.RENAMES.items())
]


def _rename(value: Any, steps: list[str], key: str) -> None:
    step, *rest = steps
    if step == "*":
        for item in value:
            _rename(item, rest, key)
    elif step in value and rest:
        _rename(value[step], rest, key)
    elif step in value:
        value[key] = value.pop(step)


def heal(text: str, cache: redis.Redis) -> str:
    payload = from_json(text)
    try:
        Receipt.model_validate(payload)
    except pydantic.ValidationError:
        table: Any = cache.get("renames")
        for steps, key in from_json(table):
            _rename(payload, steps, key)
        Receipt.model_validate(payload)
        text = to_json(payload).decode()
    return text


@contextmanager
def cache_of_renames() -> Iterator[redis.Redis]:
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "redis.sock"
        command = ["redis-server", "--port", "0", "--unixsocket", str(socket), "--save", ""]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                wait_until(socket.exists)
                cache = redis.Redis(unix_socket_path=str(socket))
                cache.set("renames", to_json(DEEPEST_FIRST))
                yield cache
            finally:
                server.terminate()
