"""Every provider's requests, replies and errors, and what the network can do to a call."""

import json
import socket
import threading
import time
from decimal import Decimal
from email.utils import formatdate

import psycopg
import pytest

from harness import wait_until
from harness.database import Database
from model_mock import Reply, answer, say
from model_mock.asking import CITY, OSLO, ask, calls, request
from model_mock.catalogue import DAILY_QUOTA, FAILURES, GOOD
from model_mock.replies import chat_error, gemini_error

KEY = "marker-key-0123456789"


def first_outcome(db, mock, responder, **settings):
    """Of one request's first call. The request is then put away, and the model starts afresh."""
    mock.script(responder, answer(OSLO))
    mock.add_to(db, **settings)
    request_id = request(db)
    query = """SELECT outcome, failed_check, reason FROM selfheal.llm_calls
               WHERE request_id = %s AND retries = 0 AND outcome <> 'calling' ORDER BY call_id"""
    first = wait_until(lambda: db.rows(query, [request_id]))[0]
    mock.add_to(db)
    # heal_result() would not wait for a deferred request, which could then take the next reply.
    finished = "SELECT finished_at FROM selfheal.llm_queue WHERE request_id = %s"
    wait_until(lambda: db.value(finished, [request_id]))
    return first


@pytest.mark.parametrize("provider", FAILURES)
def test_every_mode_of_every_provider_yields_the_answer(db, new_mock, provider):
    mock = new_mock(provider, KEY)
    mock.script(answer(OSLO))
    for mode in ["strict", "tool", "json"]:
        modes = {"strict_schema": mode == "strict", "tool_calls": mode != "json"}
        mock.add_to(db, input_price=2, output_price=10, **modes)
        assert ask(db) == ("accepted", OSLO, None)
    assert mock.modes == ["strict", "tool", "json"]
    assert mock.requests[0].strict_schema == CITY
    assert not any("temperature" in request.text for request in mock.requests)
    assert set(calls(db, "provider, input_tokens, output_tokens, cost")) == {
        (provider, 1000, 100, Decimal("0.003"))
    }


@pytest.mark.parametrize("provider", FAILURES)
def test_every_documented_failure_has_its_outcome(db, new_mock, provider):
    mock = new_mock(provider)
    outcomes = {
        name: first_outcome(db, mock, responder)[0]
        for name, (responder, _) in FAILURES[provider].items()
    }
    assert outcomes == {name: outcome for name, (_, outcome) in FAILURES[provider].items()}


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_a_broken_or_hostile_reply_is_never_an_answer(db, new_mock, provider):
    mock = new_mock(provider)
    huge = json.dumps({"city": "x" * 5_000_000})
    replies = {
        "reset": (Reply(delivery="reset"), "unavailable"),
        "cut": (say(GOOD, delivery="cut"), "unavailable"),
        "oversized": (say(huge), "unfit"),
        "oversized in chunks": (say(huge, delivery="chunked"), "unfit"),
        "empty": (Reply(), "invalid"),
        "html": (Reply(200, b"<html>Sign in</html>"), "invalid"),
        "gateway": (Reply(502, b"<html>\xff\x00</html>"), "unavailable"),
        "bad UTF-8": (Reply(200, b'{"choices": "\xff"}'), "invalid"),
        "NUL byte": (Reply(200, b'{"choices": "\x00"}'), "invalid"),
        "NUL in the envelope": (say("\0"), "invalid"),
        "NUL in the answer": (say('{"city": "\\u0000"}'), "invalid"),
        "deep": (say("[" * 100_000), "invalid"),
        "wrong types": (
            Reply(200, {"choices": 1, "content": {"a": 1}, "candidates": []}),
            "invalid",
        ),
        "a scalar": (Reply(200, 7), "invalid"),
        "unknown stop": (say(GOOD, stop="novel"), "invalid"),
        "prose": (say(f"Sure! {GOOD}"), "invalid"),
        "prose after": (say(f"```json\n{GOOD}\n```\nAnything else?"), "invalid"),
        "two answers": (say(GOOD + GOOD), "invalid"),
        "repeated key": (say('{"city": "Oslo", "city": "Rome"}'), "invalid"),
        "unasked tool": (say(GOOD, calls=[("drop_tables", {})]), "invalid"),
        "fenced": (say(f"```json\n{GOOD}\n```"), "accepted"),
        "thinking": (say(f'<think>{{"city": "Rome"}}?</think>\n{GOOD}'), "accepted"),
        "chunked": (say(GOOD, delivery="chunked"), "accepted"),
    }
    outcomes = {name: first_outcome(db, mock, reply)[0] for name, (reply, _) in replies.items()}
    assert outcomes == {name: outcome for name, (_, outcome) in replies.items()}

    stall = Reply(hold=threading.Event())
    assert first_outcome(db, mock, stall, timeout="200 ms")[::2] == (
        "unavailable",
        "Timeout was reached",
    )


@pytest.mark.parametrize("more", [{}, {"usage": {}}, {"usage": None, "vendor": [1]}])
def test_the_barest_reply_is_an_answer_and_counts_at_its_greatest_cost(db, mock, more):
    mock.script(Reply(200, {"choices": [{"message": {"content": GOOD}}], **more}))
    mock.add_to(db, input_price=0, output_price=1000, max_output_tokens=500)
    assert ask(db) == ("accepted", OSLO, None)
    assert calls(db, "input_tokens, cost") == [(None, Decimal("0.5"))]


def test_numbers_keep_every_digit(db, mock):
    digits = "1234567890123456789012345678901234567890.10"
    reply = answer({"n": "DIGITS"})

    def with_digits(received):
        text = json.dumps(reply(received).body).replace('\\"DIGITS\\"', digits)
        return Reply(200, text.encode())

    mock.script(with_digits)
    request_id = request(db, schema={"type": "object", "properties": {"n": {"type": "number"}}})
    assert db.value("SELECT result ->> 'n' FROM heal_result(%s)", [request_id]) == digits


@pytest.mark.parametrize(
    "provider, reply",
    [
        ("openai", lambda: Reply(429, headers={"Retry-After": "1"})),
        ("openai", lambda: Reply(429, headers={"retry-after-ms": "1000", "Retry-After": "999"})),
        ("anthropic", lambda: Reply(503, headers={"Retry-After": formatdate(time.time() + 3)})),
        (
            "gemini",
            lambda: gemini_error(429, "RESOURCE_EXHAUSTED", RetryInfo={"retryDelay": "1.2s"}),
        ),
    ],
)
def test_retry_after_is_honoured(db, new_mock, provider, reply):
    mock = new_mock(provider)
    mock.script(lambda _: reply(), answer(OSLO))
    mock.add_to(db)
    assert ask(db)[0] == "accepted"
    assert mock.requests[1].at - mock.requests[0].at >= 1
    assert mock.modes == ["strict", "strict"]


def test_a_daily_quota_rests_the_model_for_a_day(db, new_mock):
    mock = new_mock("gemini")
    mock.script(DAILY_QUOTA)
    mock.add_to(db)
    assert ask(db)[0] == "waiting"
    assert db.value("SELECT resume_at > now() + '23 hours' FROM selfheal.models")
    assert len(mock.requests) == 1


def test_a_redirect_is_not_followed(db, mock, new_mock):
    elsewhere = new_mock()
    mock.script(Reply(307, headers={"Location": f"{elsewhere.url}/chat/completions"}))
    assert "redirect" in ask(db)[2]
    assert elsewhere.requests == []


def test_a_refused_connection_costs_nothing(db):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        db.execute("SELECT heal_add_model('down', 'openai', 'm', %s, input_price => 1)", [url])
        request(db)
        wait_until(lambda: ("unreachable",) in calls(db, "outcome"))
        db.execute("SELECT heal_remove_model('down')")
    assert db.row("SELECT count(*), sum(cost) FROM selfheal.llm_calls WHERE was_sent") == (0, None)


def test_loopback_is_never_proxied(new_cluster, new_mock):
    proxy, mock = new_mock(), new_mock()
    mock.script(answer(OSLO))
    proxies = {
        "http_proxy": proxy.origin,
        "all_proxy": proxy.origin,
        "no_proxy": "",
        "NO_PROXY": "",
    }
    with Database.create(new_cluster(env=proxies)) as db:
        for host in ["127.0.0.1", "localhost"]:
            url = mock.url.replace("127.0.0.1", host)
            db.execute("SELECT heal_add_model('m', 'openai', 'm', %s)", [url])
            assert ask(db)[0] == "accepted"
    assert proxy.requests == []


@pytest.mark.parametrize(
    "provider, base",
    [
        ("openai", ""),
        ("ollama", "/"),
        ("openai", "/v1/chat/completions"),
        ("anthropic", ""),
        ("gemini", "/v1/"),
        ("azure", ""),
        ("azure", "/openai/deployments/mine?api-version=2024-10-21"),
    ],
)
def test_a_base_url_is_taken_as_people_write_it(db, new_mock, provider, base):
    mock = new_mock(provider)
    mock.url = mock.origin + base
    mock.script(answer(OSLO))
    mock.add_to(db)
    assert ask(db)[0] == "accepted"


def test_parameters_are_added_and_refused_ones_left_out(db, mock):
    mock.script(answer(OSLO))
    parameters = {"reasoning_effort": "none", "model": "other", "response_format": {"extra": 1}}
    mock.add_to(db, parameters=parameters, refused_parameters=["store", "max_completion_tokens"])
    ask(db)
    body = mock.requests[0].body
    assert set(body) == {"model", "messages", "max_tokens", "reasoning_effort", "response_format"}
    assert body["model"] == "mock-model"
    assert set(body["response_format"]) == {"type", "json_schema", "extra"}


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n\r\n", "  {} \n"])
def test_a_key_file_is_read_as_people_save_it(db, new_mock, secret_file, saved):
    mock = new_mock("openai", KEY)
    mock.script(answer(OSLO))
    path = str(secret_file(saved.format(KEY).encode()))
    db.execute("SELECT heal_add_model('m', 'openai', 'm', %s, %s)", [mock.url, path])
    assert ask(db)[0] == "accepted"


@pytest.mark.parametrize(
    "content, problem",
    [
        (None, "cannot be read"),
        ("\n", "empty"),
        ("a\nX-Other: b", "one line"),
        ("k" * 9000, "long"),
    ],
)
def test_nothing_is_sent_with_an_unusable_key_file(db, new_mock, secret_file, content, problem):
    mock = new_mock()
    path = str(secret_file(content or "")) + ("" if content else ".absent")
    db.execute("SELECT heal_add_model('m', 'openai', 'm', %s, %s)", [mock.url, path])
    assert problem in db.notices[-1]
    assert problem in db.value("SELECT problems FROM selfheal.status")
    assert problem in db.value("SELECT problem FROM heal_probe_model('m')")
    assert mock.requests == []


def test_a_key_is_in_no_log_dump_or_setting_even_when_echoed(db, new_mock, secret_file):
    mock = new_mock("openai", KEY)
    path = secret_file(KEY)
    db.execute("SELECT heal_add_model('m', 'openai', 'm', %s, %s)", [mock.url, str(path)])
    mock.script(answer({"city": KEY}))
    assert ask(db)[0] == "accepted"

    mock.key = "marker-rotated-987654321"
    path.write_text(mock.key)
    mock.script(chat_error(401, mock.key, mock.key, mock.key, message=f"Bad key {mock.key}"))
    assert ask(db)[0] == "waiting"
    assert len(mock.requests) == 2
    assert "marker-" not in db.cluster.run("pg_dump", dbname=db.name)
    assert "marker-" not in db.cluster.log()
    assert "marker-" not in str(db.rows("SELECT * FROM pg_settings"))


@pytest.mark.parametrize(
    "address",
    ["'{url}', 'mistaken-1'", "'{url}', 'mistaken/base64+2=='", "'{url}?key=mistaken-3'"],
)
def test_a_key_that_is_given_in_place_of_its_file_is_neither_stored_nor_logged(db, mock, address):
    with pytest.raises(psycopg.errors.InvalidParameterValue) as raised:
        db.execute(f"SELECT heal_add_model('m', 'openai', 'm', {address.format(url=mock.url)})")
    assert "mistaken" not in str(raised.value) + db.cluster.log()


def test_a_probe_stores_what_the_model_can_do(db, mock):
    greeting = {"greeting": "selfheal"}
    mock.script(say("Hello!"), Reply(400), answer(greeting))
    assert db.rows("SELECT mode, works FROM heal_probe_model('mock')") == [
        ("strict", False),
        ("tool", False),
        ("json", True),
    ]
    matrix = "SELECT version, strict_schema, tool_calls, json_mode FROM selfheal.models"
    assert db.row(matrix) == (2, False, False, True)
    assert "selfheal" not in mock.requests[0].prompt

    mock.script(Reply(503))
    db.execute("SELECT heal_probe_model('mock')")
    assert db.row(matrix) == (2, False, False, True)
    mock.script(answer(greeting))
    db.execute("SELECT heal_probe_model('mock')")
    assert db.row(matrix) == (3, True, True, True)
    assert set(calls(db, "workflow")) == {("probe",)}

    db.execute("SELECT heal_pause_models()")
    assert "paused" in db.value("SELECT problem FROM heal_probe_model('mock')")
    assert len(mock.requests) == 9


def test_a_schema_is_probed_against_every_model(db, new_mock):
    for provider in ["openai", "anthropic"]:
        mock = new_mock(provider)
        mock.script(answer(OSLO))
        mock.add_to(db, provider)
    db.execute("SELECT heal_register('city', %s)", [CITY | {"required": []}])
    assert db.rows("SELECT model, mode, works FROM heal_probe_schema('city')") == [
        ("openai", "strict", False),
        ("openai", "tool", True),
        ("anthropic", "strict", True),
    ]
    assert calls(db, "schema_id, actual_mode") == [("city", "tool"), ("city", "strict")]


def test_a_wide_schema_is_fitted_in_linear_time(db, new_mock):
    new_mock("gemini").add_to(db)
    fields = {f"f{n}": {"type": "integer"} for n in range(100_000)}
    schema = {"type": "object", "required": list(fields), "properties": fields}
    db.execute("SELECT heal_register('wide', %s)", [schema])
    db.execute("SELECT heal_validate('{}', 'wide')")
    before = db.cpu_seconds()
    assert db.row("SELECT mode, works FROM heal_probe_schema('wide', false)") == ("strict", True)
    assert db.cpu_seconds() - before < 5


def test_a_stalled_probe_yields_to_a_timeout_at_once(db, mock):
    mock.script(Reply(hold=threading.Event()))
    db.execute("SET statement_timeout = '100 ms'")
    descriptors = "SELECT count(*) FROM pg_ls_dir('/proc/self/fd')"
    counts = []
    for _ in range(8):
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute("SELECT heal_probe_model('mock')")
        counts.append(db.value(descriptors))
    assert counts[-1] <= counts[3] + 2
