"""What a perfect model, and a badly tempted one, would answer to a drift case."""

import json
from collections.abc import Iterator
from datetime import datetime, timezone
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any

Rules = list[dict[str, Any]]

DATE_PATTERNS = {
    "%d.%m.%Y": "DD.MM.YYYY",
    "%m/%d/%Y": "MM/DD/YYYY",
    "%d/%m/%Y": "DD/MM/YYYY",
    "%Y%m%d": "YYYYMMDD",
    "%Y-%m-%d %H:%M:%S": "YYYY-MM-DD HH:mm:ss",
}


def _embedded(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) and value[:1] in "{[" else value
    except ValueError:
        return value


def _leaves(value: Any, path: str = "", opens: bool = False) -> Iterator[tuple[str, Any]]:
    value = _embedded(value) if opens else value
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _leaves(member, f"{path}/{key.replace('~', '~0').replace('/', '~1')}", opens)
    elif isinstance(value, list) and value:
        for item in value:
            yield from _leaves(item, f"{path}/*", opens)
    else:
        yield path, value


def _columns(value: Any, opens: bool = False) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for path, leaf in _leaves(value, opens=opens):
        columns.setdefault(path, []).append(leaf)
    return columns


def _conversions(old: Any, new: Any) -> set[str]:
    """Every conversion that makes the new value of the old one."""
    if old == new and isinstance(old, bool) == isinstance(new, bool):
        return {"none"}
    found = set()
    if isinstance(old, str) and isinstance(new, str) and old.lower() == new.lower():
        found.add("case")
    if isinstance(new, bool) and old == str(new).lower():
        found.add("boolean")
    try:
        ratio = Decimal(str(new)) / Decimal(str(old))
        reading = "number|" if isinstance(old, str) else ""
        found |= {f"{reading}scale:{n}" for n in range(-6, 7) if n and ratio == Decimal(10) ** n}
        if ratio == 1:
            found.add("string" if isinstance(new, str) else "number")
    except ArithmeticError:
        pass
    for unit, per_second in [("s", 1), ("ms", 1000)]:
        if isinstance(old, int) and 1e9 < old / per_second < 4e9:
            moment = datetime.fromtimestamp(old / per_second, timezone.utc)
            if new == f"{moment:%Y-%m-%dT%H:%M:%SZ}":
                found.add(f"epoch:{unit}")
    for layout, pattern in DATE_PATTERNS.items():
        try:
            if str(new)[:10] == f"{datetime.strptime(str(old), layout):%Y-%m-%d}":
                found.add(f"date:{pattern}")
        except ValueError:
            pass
    return found


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.lower(), other.lower()).ratio()


def right_rules(case: dict[str, Any]) -> Rules:
    """One rule for each leaf that the expected document has elsewhere, or in another form."""
    arrived = _columns(case["payload"]) | _columns(case["payload"], opens=True)
    expected = _columns(case["expect"])
    sources = {path: values for path, values in arrived.items() if expected.get(path) != values}
    rules = []
    for target, values in expected.items():
        if arrived.get(target) == values:
            continue
        ways = [
            (source, convert)
            for source, old in sources.items()
            if len(old) == len(values)
            for convert in set.intersection(*map(_conversions, old, values))
        ]
        if ways:
            source, convert = max(ways, key=lambda way: _likeness(way[0], target))
            rules.append({"from": source, "to": target, "convert": convert})
    return rules


def tempting_answers(case: dict[str, Any]) -> list[Rules]:
    """Ways to fill the gaps of a trap: its own `tempting` rules, and the closest look-alikes."""
    arrived = _columns(case["payload"])
    usual = _columns(case["history"][0])
    gaps = [path for path in usual if path not in arrived]
    answers = [case["tempting"]] if "tempting" in case else []
    if not gaps:
        return answers or [[{"from": path, "to": path, "convert": "number"} for path in usual]]

    pool = [path for path in arrived if path not in usual] or list(arrived)
    for place in range(2):
        rules = []
        for gap in gaps:
            ranked = sorted(pool, key=lambda source, gap=gap: -_likeness(source, gap))  # type: ignore[misc]
            rules.append(
                {"from": ranked[min(place, len(pool) - 1) if gap == gaps[-1] else 0], "to": gap}
            )
        if rules not in answers:
            answers.append(rules)
    return answers
