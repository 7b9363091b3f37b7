"""The ladder, heal_request, and the queue's limits and durability."""

import threading
from decimal import Decimal

import psycopg
import pytest

from harness import wait_until
from harness.database import Database
from model_mock import Reply, answer, say
from model_mock.asking import CITY, OSLO, ask, calls, request, result

WORKER = """FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'selfheal worker'"""
TOOLS = [
    {"name": "weather", "description": "Today's weather", "parameters": CITY},
    {"name": "refund", "parameters": CITY},
]


def stall(mock):
    """Has the mock answer only once the returned event is set."""
    hold = threading.Event()
    mock.script(answer(OSLO, hold=hold))
    return hold


def test_the_ladder_goes_down_each_model_and_then_stops(db, mock, new_mock):
    second = new_mock("anthropic")
    second.add_to(db, "second")
    mock.script(Reply(400), answer({"city": 7}), say("It is Oslo."))
    second.script(say('{"city": "Os', stop="max_tokens"))
    status, value, reason = ask(db, workflow="trips")
    assert (status, value) == ("failed", None)
    assert "no model gave a usable answer" in reason
    assert calls(db, "model_name, actual_mode, outcome, failed_check, retries") == [
        ("mock", "strict", "unsupported", None, 0),
        ("mock", "tool", "invalid", "schema", 1),
        ("mock", "json", "invalid", "envelope", 2),
        ("mock", "json", "invalid", "envelope", 3),
        ("second", "strict", "unfit", "envelope", 4),
    ]
    assert calls(db, "step_down IS NOT NULL") == [(False,), (True,), (True,), (True,), (False,)]
    assert set(calls(db, "requested_mode, workflow, requested_by")) == {
        ("strict", "trips", "postgres")
    }
    assert "has prose around it" in mock.requests[3].prompt


@pytest.mark.parametrize("envelope", [{"risk": "high"}, {"strictness": "required"}, "policy"])
def test_no_step_down_is_taken_where_strictness_matters(db, mock, new_mock, envelope):
    loose, strict = new_mock(), new_mock()
    loose.add_to(db, "loose", strict_schema=False)
    strict.add_to(db, "strict")
    mock.script(Reply(400))
    strict.script(answer(OSLO))
    if envelope == "policy":
        db.execute("SELECT heal_register('city', %s)", [CITY])
        db.execute("SELECT heal_configure('city', risk => 'high')")
        envelope = {"schema_id": "city", "risk": "low"}
    assert ask(db, **envelope)[0] == "accepted"
    assert (mock.modes, loose.modes, strict.modes) == (["strict"], [], ["strict"])


def test_a_refusal_or_a_failed_business_check_is_final(db, mock, new_mock):
    second = new_mock()
    second.add_to(db, "second")
    db.execute("SELECT heal_register('city', %s, 'v1')", [CITY])
    db.execute("""SELECT heal_add_check('city', 'north', '$.city == "Oslo"')""")
    mock.script(say("No.", stop="refusal"), answer({"city": "Rome"}), answer(OSLO))
    assert ask(db, schema_id="city")[:2] == ("refused", None)
    assert ask(db, schema_id="city") == (
        "failed",
        None,
        'the answer fails the business check "north"',
    )
    assert ask(db, schema_id="city@v1") == ("accepted", OSLO, None)
    assert calls(db, "schema_version, failed_check") == [
        ("v1", "envelope"),
        ("v1", "meaning"),
        ("v1", None),
    ]
    assert second.requests == []


def test_a_business_check_that_raises_fails_only_its_own_request(db, mock):
    db.execute("SELECT heal_register('city', %s)", [CITY])
    db.execute("""CREATE FUNCTION broken(doc jsonb) RETURNS boolean LANGUAGE sql STABLE
                  PARALLEL SAFE RETURN (doc ->> 'city')::int > 0""")
    db.execute("SELECT heal_add_check('city', 'broken', function => 'broken(jsonb)')")
    mock.script(answer(OSLO))
    status, _, reason = ask(db, schema_id="city")
    assert status == "failed" and "22P02" in reason and "Oslo" not in reason
    assert (ask(db)[0], len(mock.requests)) == ("accepted", 2)


def test_a_failing_model_gives_way_to_the_next(db, mock, new_mock):
    second = new_mock("gemini")
    second.add_to(db, "second")
    mock.script(Reply(503))
    second.script(answer(OSLO))
    assert ask(db)[0] == "accepted"
    assert (mock.modes, second.modes) == (["strict"] * 3, ["strict"])
    assert "HTTP 503" in db.value("SELECT problems[1] FROM selfheal.model_health")


def test_a_named_model_is_the_only_one_asked(db, mock, new_mock):
    second = new_mock()
    second.add_to(db, "second")
    second.script(say("No idea."))
    assert ask(db, model="second")[0] == "failed"
    assert mock.requests == []


def test_a_request_put_off_while_its_model_is_being_mended_is_asked(db, mock):
    mock.script(Reply(401), answer(OSLO))
    assert ask(db)[0] == "waiting"
    admin = db.another()
    with admin.transaction():
        admin.execute("SELECT heal_configure_model('mock')")
        late = request(db)
        assert result(db, late)[0] == "waiting"
    wait_until(lambda: result(db, late)[0] == "accepted")


def test_a_bad_key_stops_the_model_and_loses_no_request(db, mock):
    mock.script(Reply(401), answer(OSLO))
    first = request(db)
    assert result(db, first)[0] == "waiting"
    assert ask(db)[0] == "waiting"
    assert len(mock.requests) == 1
    assert db.row("SELECT queue_depth, models_failing FROM selfheal.model_health") == (2, 1)
    db.execute("SELECT heal_configure_model('mock')")
    assert result(db, first)[0] == "accepted"
    assert db.value("SELECT problems FROM selfheal.model_health") == []


def test_a_prompt_that_is_too_long_fails_once_without_being_sent(db, new_mock):
    mock = new_mock("ollama")
    mock.add_to(db)
    status, _, reason = ask(db, "word " * 5000)
    assert status == "failed" and "too long" in reason
    assert mock.requests == []
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        request(db, "x" * 5_000_000)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "llamacpp", "ollama"])
def test_a_tool_call_comes_back_as_a_checked_proposal(db, new_mock, provider):
    mock = new_mock(provider)
    mock.add_to(db, tool_calls=True)
    proposal = {"name": "refund", "arguments": OSLO}
    mock.script(say(calls=[("refund", OSLO)]))
    assert ask(db, tools=TOOLS) == ("accepted", proposal, None)

    mock.script(
        say(calls=[("wire_money", OSLO)]),
        say(calls=[("refund", OSLO), ("weather", OSLO)]),
        answer({"name": "refund", "arguments": {"city": 1}}),
        answer(proposal),
    )
    assert ask(db, tools=TOOLS) == ("accepted", proposal, None)
    assert calls(db, "actual_mode, failed_check")[1:] == [
        ("strict", "envelope"),
        ("tool", "envelope"),
        ("json", "schema"),
        ("json", None),
    ]


def test_schemas_that_no_strict_mode_takes_are_still_enforced(db, mock):
    db.execute("SELECT heal_register('city', %s)", [CITY])
    db.execute("SELECT heal_register('cities', %s)", [{"type": "array", "items": {"$ref": "city"}}])
    mock.script(answer([{"city": 1}]), answer([OSLO]))
    assert ask(db, schema_id="cities") == ("accepted", [OSLO], None)
    assert "response_format" not in mock.requests[0].body
    assert '"additionalProperties": false' in mock.requests[0].prompt


def test_an_idempotency_key_makes_one_call(db, mock):
    mock.script(answer(OSLO))
    first = request(db, idempotency_key="k")
    result(db, first)
    assert request(db, idempotency_key="k") == first
    with pytest.raises(psycopg.errors.UniqueViolation):
        request(db, "Name another.", idempotency_key="k")
    assert len(mock.requests) == 1


def test_a_request_belongs_to_its_role_and_its_transaction(db, mock):
    mock.script(answer(OSLO))
    role = db.create_role()
    other = db.another(role)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        request(other)
    db.execute(f"GRANT EXECUTE ON FUNCTION heal_request, heal_result, heal_add_model TO {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="superuser"):
        other.execute("SELECT heal_add_model('mine', 'openai', 'm', %s)", [mock.url])
    with pytest.raises(psycopg.errors.UndefinedObject):
        result(other, request(db))
    assert ask(other)[0] == "accepted"
    assert calls(db, "requested_by") == [("postgres",), (role,)]
    with pytest.raises(psycopg.errors.ActiveSqlTransaction), db.transaction():
        ask(db)
    assert db.value("SELECT count(*) FROM selfheal.llm_queue") == 2


def test_heal_wait_waits_for_a_schema_s_requests(db, mock):
    db.execute("SELECT heal_register('city', %s)", [CITY])
    mock.script(Reply(500), answer(OSLO))
    request(db, schema_id="city")
    db.execute("CALL heal_wait('city')")
    assert db.value("SELECT status FROM selfheal.llm_queue") == "accepted"


@pytest.mark.parametrize(
    "stop, lift, allowed",
    [
        ("heal_pause_models()", "heal_pause_models(false)", 0),
        ("heal_limit_models(calls_per_day => 2)", "heal_limit_models(calls_per_day => 9)", 2),
        ("heal_limit_models(spend_per_day => 2.5)", "heal_limit_models(spend_per_day => 9)", 3),
    ],
)
def test_a_pause_or_a_spent_budget_defers_requests(db, mock, stop, lift, allowed):
    mock.script(answer(OSLO))
    mock.add_to(db, input_price=1000, output_price=0)
    db.execute(f"SELECT {stop}")
    statuses = [ask(db)[0] for _ in range(4)]
    assert statuses == ["accepted"] * allowed + ["waiting"] * (4 - allowed)
    health = "paused OR budget_spent, cardinality(problems), spend_today"
    assert db.row(f"SELECT {health} FROM selfheal.model_health") == (True, 1, Decimal(allowed))
    db.execute(f"SELECT {lift}")
    assert {result(db, request_id)[0] for request_id in range(1, 5)} == {"accepted"}
    assert len(mock.requests) == 4


def test_the_budget_is_renewed_the_next_day(db, mock):
    mock.script(answer(OSLO))
    db.execute("SELECT heal_limit_models(calls_per_day => 1)")
    assert [ask(db)[0], ask(db)[0]] == ["accepted", "waiting"]
    db.execute("UPDATE selfheal.llm_call SET started_at = started_at - interval '1 day'")
    db.execute("SELECT selfheal.wake_worker()")
    wait_until(lambda: result(db, 2)[0] == "accepted")


def test_calls_in_flight_reserve_their_cost(db, mock):
    stall(mock)
    mock.add_to(db, input_price=0, output_price=1000)
    with db.transaction():
        requests = [request(db) for _ in range(4)]
    assert result(db, requests[-1])[0] == "waiting"
    assert len(calls(db)) == 2


def test_the_rate_limit_spaces_calls(db, mock):
    mock.script(answer(OSLO))
    db.execute("SELECT heal_limit_models(calls_per_minute => 1)")
    ask(db)
    db.execute("UPDATE selfheal.llm_call SET started_at = clock_timestamp() - interval '59 s'")
    assert ask(db)[0] == "accepted"
    assert mock.requests[1].at - mock.requests[0].at >= 1


def test_several_calls_are_in_flight_with_no_transaction_open(db, mock):
    hold = stall(mock)
    requests = [request(db) for _ in range(6)]
    wait_until(lambda: len(mock.requests) == 4)
    wait_until(lambda: db.value(f"SELECT backend_xmin IS NULL AND xact_start IS NULL {WORKER}"))
    assert db.value("SELECT count(*) FROM selfheal.llm_queue WHERE status = 'calling'") == 4
    Database.create(db.cluster).drop()
    hold.set()
    assert {result(db, request_id)[0] for request_id in requests} == {"accepted"}
    assert len(mock.requests) == 6


def test_a_call_that_outlives_its_worker_is_tried_only_three_times(db, mock):
    stall(mock)
    request_id = request(db)
    for count in [1, 2, 3]:
        wait_until(lambda count=count: len(mock.requests) == count)
        db.execute(f"SELECT pg_terminate_backend(pid) {WORKER}")
    assert result(db, request_id)[0] == "failed"
    assert calls(db, "outcome") == [("interrupted",)] * 3


def test_an_answer_to_an_erased_request_is_not_kept(db, mock):
    hold = stall(mock)
    request_id = request(db)
    wait_until(lambda: mock.requests)
    db.execute("UPDATE selfheal.llm_request SET envelope = NULL")
    hold.set()
    assert result(db, request_id) == ("cancelled", None, "its text was erased")
    assert db.value("SELECT answer FROM selfheal.llm_prompts") is None


def test_a_fast_stop_does_not_wait_for_a_call_and_the_request_survives(new_cluster, new_mock):
    cluster, mock = new_cluster(), new_mock()
    db = Database.create(cluster)
    mock.add_to(db)
    stall(mock)
    request_id = request(db)
    wait_until(lambda: mock.requests)
    cluster.stop("fast", timeout=10)
    mock.script(answer(OSLO))
    cluster.start()
    assert result(db.another(), request_id)[0] == "accepted"
    db.close()


def test_a_restored_copy_repeats_no_call(db, mock):
    mock.script(answer(OSLO))
    ask(db)
    hold = stall(mock)
    in_flight = request(db)
    wait_until(lambda: len(mock.requests) == 2)
    dump = db.cluster.run("pg_dump", dbname=db.name)
    hold.set()

    copy = Database.create(db.cluster, extension=False)
    db.cluster.psql(dump, copy.name)
    assert ask(copy)[0] == "accepted"
    assert result(copy, in_flight) == ("failed", None, "the database was copied during the call")
    assert len(mock.requests) == 3
    copy.drop()
