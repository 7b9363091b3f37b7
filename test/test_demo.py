"""make demo, with the incident and with a user's own files."""

import os
import subprocess

import pytest

from harness import ROOT


def demo(**files):
    environment = os.environ | {name: str(path) for name, path in files.items()}
    return subprocess.run(
        [ROOT / "scripts/demo", "--no-align"], env=environment, capture_output=True, text=True
    )


def test_the_incident_ends_as_a_clean_load():
    result = demo()
    assert result.returncode == 0, result.stderr
    assert "loaded|equals_a_clean_load\n10000|t\n" in result.stdout


def test_a_users_own_schema_and_feed(tmp_path):
    schema, feed = tmp_path / "my schema.json", tmp_path / "it's a feed.jsonl"
    schema.write_text('\ufeff{"required": ["order_id"], "properties": {"order_id": {}}}\r\n')
    feed.write_text('\ufeff{"order_id": 1}\r\n\r\n{orderId: 2}\r\n{"order_id": 3, "no\r\n')
    result = demo(SCHEMA=schema, FEED=feed)
    assert result.returncode == 0, result.stderr
    assert "documents|loaded\n3|2\n" in result.stdout
    assert "1|4|truncated\n" in result.stdout


def test_a_feed_alone_has_its_schema_inferred(tmp_path):
    feed = tmp_path / "feed.jsonl"
    feed.write_text('{"order_id": 1}\n{"orderId": 2}\n')
    assert "1|/orderId -> /order_id|{}\n" in demo(FEED=feed).stdout


def test_one_array_is_taken_item_by_item(tmp_path):
    feed = tmp_path / "feed.json"
    feed.write_text('[{"order_id": 1}, {"order_id": 2},\n {"orderId": 3}, {}]')
    assert "documents|loaded\n4|3\n" in demo(FEED=feed).stdout


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_refused_with_its_line(tmp_path, encoding, line):
    feed = tmp_path / "feed.jsonl"
    feed.write_text('{"name": "Ann"}\n{"name": "Zoë"}\n', encoding=encoding)
    assert f"line {line} of FEED={feed} is not UTF-8" in demo(FEED=feed).stderr


def test_what_cannot_be_read_is_named(tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"type": "obj')
    assert "cannot read FEED=" in demo(FEED=tmp_path / "absent").stderr
    assert "truncated at line 1" in demo(SCHEMA=schema, FEED=schema).stderr
