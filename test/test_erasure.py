"""heal_erase: where it finds a person, what it leaves, and that it tells nobody the value."""

import json
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import psycopg
import pytest
from psycopg.types.json import Jsonb

import orders
from harness import wait_until
from model_mock import Reply, answer, mapping
from model_mock.asking import ask, request, result
from orders import clean, counts, hopeless, load, places_with, repairable, reviewable

ANN = "ann@example.com"
NAME = "Jürgen Groß-Müller"


@pytest.fixture
def shop(plain_db):
    return orders.create(plain_db)


def erase(db, value=ANN, dry_run=False):
    [found] = db.dicts("SELECT * FROM heal_erase(%s, %s)", [value, dry_run])
    return {place: count for place, count in found.items() if count}


def test_what_counts_as_a_mention(plain_db):
    mentions = [
        (ANN, "Ann@Example.COM"),
        (ANN, f"Ann <{ANN}>."),
        (ANN, {ANN: 1}),
        (ANN, {"a": [[{"b": f"mailto:{ANN}"}]]}),
        (ANN, {"a": json.dumps({"b": json.dumps({"c": f"x\n{ANN}"})})}),
        (ANN, {"a": "ann@ex\\u0061mple.com"}),
        (ANN, {"a": "ann\\u0040example.com"}),
        (ANN, {"url": f"https://example.org/?to={quote(ANN)}&x=%zz%c3"}),
        (ANN, {"a": "ann%40%65xample.com"}),
        (ANN, {"a": quote("ann%40%65xample.com")}),
        (ANN, {"a": quote("ann@ex\\u0061mple.com")}),
        (NAME, NAME.replace("ü", "Ü")),
        (NAME, {"a": json.dumps(json.dumps(NAME.replace("ü", "Ü")))}),
        (NAME, {"a": unicodedata.normalize("NFD", NAME)}),
        (NAME, NAME.replace(" ", " \n ")),
        (NAME, quote(NAME)),
        ("𠮷田", {"a": json.dumps("𠮷田さん")}),
        ("王伟", "联系王伟先生"),
        ("48213", {"id": 48213}),
        ("48213", [48213.0]),
        ("48213", "CUST-48213"),
        ("48213", "7,48213,9"),
        ("+49 170 1234567", "Tel.+49 170 1234567"),
        ("DOMAIN\\nancy", json.dumps("DOMAIN\\nancy")),
        ("O'Brien (Jr.)", "o\\'brien (jr.) \\"),
    ]
    others = [
        (ANN, "joann@example.com"),
        (ANN, "jo.ann@example.com"),
        (ANN, "ann@example.com.au"),
        (ANN, "ann@exampleXcom"),
        (ANN, ["ann@", "example.com"]),
        ("Ann", "Anna planned \\ud800 %"),
        ("Ann", "Änn Annë"),
        ("48213", [148213, 48213.5, -48213, "482130", "0.48213", "48213.50"]),
        ("048213", 48213),
    ]
    for value, place in mentions + others:
        query = "SELECT selfheal.mentions(%s, %s)"
        found = plain_db.value(query, [Jsonb(place), value])
        assert found == ((value, place) in mentions), (value, place)


@pytest.mark.parametrize(
    "value", [None, "", "  ", "1", "123", "ab", "%", "....", "true", "x" * 1001, "Amount", "online"]
)
def test_a_value_that_cannot_identify_a_person_is_refused(shop, value):
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        erase(shop, value)


@pytest.mark.parametrize("name", ["Customer", "Price", "Day", "Young"])
def test_a_name_that_is_a_word_of_the_schema_would_erase_everybody(shop, name):
    fields = {"unit_price": {}, "age": {"enum": ["young adult", "senior"]}}
    schema = {"properties": fields, "required": ["pay-day"], "description": "By Ann Lee"}
    shop.execute("SELECT heal_register('other', %s)", [schema])
    load(shop, hopeless(1), hopeless(2, f"Ann {name}"), hopeless(3, "Ann Lee"))
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="field's name"):
        erase(shop, name)
    assert erase(shop, f"Ann {name}") == erase(shop, "Ann Lee") == {"held": 1}


def test_schemas_without_records_take_no_lock(shop):
    shop.execute("SELECT heal_register('s' || n, '{}') FROM generate_series(1, 20) AS n")
    load(shop, hopeless(1, ANN))
    locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    with shop.transaction():
        assert erase(shop) == {"held": 1}
        assert shop.value(locks) <= 2


def test_a_person_goes_from_every_record_and_the_others_stay(shop):
    load(shop, repairable(1, ANN), repairable(2), reviewable(3, ANN), reviewable(4), clean(5))
    load(shop, repairable(6, note={ANN: True}), hopeless(7))
    shop.execute("INSERT INTO orders (buyer, doc) VALUES (%s, %s)", [ANN, reviewable(8)])
    shop.execute("SELECT heal_repair(%s, 'orders', %s)", [repairable(9), ANN])
    shop.execute("SELECT heal_repair(%s, 'orders', %s)", [reviewable(10), ANN])
    shop.execute("SELECT heal_repair_text(%s, 'orders')", ['{"to": "ANN\\u0040example.com", "cut'])
    shop.execute("SELECT heal_repair_text(%s, 'orders')", [str(clean(11, ANN))])
    shop.execute("CREATE TABLE people (email text PRIMARY KEY, doc jsonb)")
    shop.execute("SELECT heal_attach('people', 'doc', 'orders')")
    shop.execute("INSERT INTO people VALUES (%s, %s)", [ANN, repairable(12)])
    held = shop.value("SELECT id FROM selfheal.held_payloads WHERE payload -> 'order_id' = '7'")
    shop.execute("SELECT heal_correct(%s, %s, %s)", [held, clean(7, ANN), f"as {ANN} asked"])
    shop.execute("ANALYZE")
    before = counts(shop)

    assert erase(shop, dry_run=True) == {"originals": 5, "held": 5}
    assert places_with(shop, ANN) == ["audit", "held_record", "log_entry", "original_batch"]
    assert erase(shop, f" {ANN}\n") == {"originals": 5, "held": 5}
    assert places_with(shop, "ann@") + places_with(shop, "u0040") == []
    statistics = "SELECT s::text FROM pg_stats AS s WHERE schemaname = 'selfheal'"
    assert ANN not in str(shop.rows(statistics))
    assert shop.column("SELECT payload FROM selfheal.originals WHERE payload IS NOT NULL") == [
        repairable(2),
        reviewable(4),
    ]
    assert counts(shop) == before
    assert shop.value("SELECT count(*) FROM selfheal.repair_log") == before[2] + before[3]
    assert shop.row("SELECT actor, reason FROM selfheal.audit WHERE action = 'person erased'") == (
        "postgres",
        "originals 5, held 5, samples 0, requests 0, calls 0",
    )
    assert erase(shop) == {}

    orders.approve(shop)
    assert shop.column("SELECT id FROM orders ORDER BY id") == [1, 2, 4, 5, 6]
    assert shop.rows("SELECT * FROM heal_collect('orders')") == []
    assert shop.value("SELECT count(*) FROM selfheal.held") == 0


def test_a_person_goes_from_keys_and_enum_tables(shop):
    load(shop, clean(annlee=1, zebra=1))
    table = 'enum:{"AnnLee": "store", "web": "online"}'
    shop.execute("SELECT heal_add_alias('orders', '/channel', '/channel', %s)", [table])
    load(shop, clean(channel="AnnLee"), hopeless(annlee=2))
    orders.settle(shop)
    assert "mapping" in places_with(shop, "annlee")
    erase(shop, "annlee")
    assert places_with(shop, "annlee") == []
    repair = "SELECT heal_preview(%s, 'orders')"
    assert shop.value(repair, [clean(channel="web", zebra=1)]) == clean(channel="online")


def test_a_person_goes_from_samples_prompts_replies_and_the_queue(db, new_mock):
    orders.create(db)
    with db.transaction(force_rollback=True):
        load(db, hopeless(1, ANN))
    wait_until(lambda: places_with(db, ANN) == ["drift_sample"])
    db.execute("SELECT heal_configure('orders', allow_models => false)")
    model = new_mock()
    model.add_to(db)
    model.script(answer({"city": "Tromsø"}), answer({"city": ANN}), answer({"city": "Oslo"}))
    ask(db, f"Where does {ANN} live?", idempotency_key=ANN)
    ask(db)
    ask(db)
    db.execute("SELECT heal_pause_models()")
    queued = request(db, f"And {ANN}?")

    assert erase(db) == {"samples": 1, "requests": 3, "calls": 2}
    assert places_with(db, ANN) + places_with(db, "Troms") == []
    assert places_with(db, "Oslo") == ["llm_call", "llm_request"]
    db.execute("SELECT heal_pause_models(false)")
    assert result(db, queued)[0] == "cancelled"
    assert len(model.requests) == 3
    orders.settle(db)
    assert db.column("SELECT status FROM selfheal.drifts") == ["accepted"]


@pytest.mark.parametrize("place", ["held", "originals"])
def test_a_person_s_other_values_go_from_the_prompt_of_their_drift(db, mock, place):
    orders.create(db)
    db.execute("SELECT heal_configure('orders', send_values => true)")
    mock.script(answer(mapping({"/zq": "/amount"})))
    load(db, orders.renamed(clean(1, ANN, amount=48213.75), "amount", "zq"))
    orders.settle(db) if place == "held" else orders.approve(db)
    assert "48213.75" in mock.requests[0].prompt and ANN not in mock.requests[0].prompt
    load(db, hopeless(2, "later@example.com"))
    assert erase(db, "later@example.com") == {"held": 1}
    assert erase(db) == {place: 1, "calls": 1}
    assert places_with(db, "48213.75") == []


def test_a_prompt_with_values_does_not_slip_past_an_erasure(db, mock):
    orders.create(db)
    db.execute("SELECT heal_configure('orders', send_values => true)")
    hold = threading.Event()
    mock.script(Reply(503), answer(mapping([], reason=f"It is {ANN}."), hold=hold))
    db.execute("SELECT heal_pause_models()")
    load(db, orders.renamed(clean(1, ANN), "customer_email", "zq"))
    orders.settle(db)

    eraser = db.another(autocommit=False)
    assert erase(eraser) == {"held": 1}
    db.execute("SELECT heal_pause_models(false)")
    wait_until(lambda: "another transaction" in str(db.rows("TABLE selfheal.llm_queue")))
    assert mock.requests == []
    eraser.rollback()

    wait_until(lambda: len(mock.requests) == 2)
    assert erase(db) == {"held": 1, "calls": 2}
    hold.set()
    orders.settle(db)
    assert places_with(db, ANN) == []


def test_a_late_answer_does_not_bring_a_person_back_in_its_rules(db, mock):
    def table(pairs, **options):
        rule = {"from": "/channel", "to": "/channel", "convert": f"enum:{json.dumps(pairs)}"}
        return answer(mapping([rule]), **options)

    orders.create(db)
    db.execute("SELECT heal_configure('orders', send_values => true)")
    hold = threading.Event()
    mock.script(table({ANN: "store", "web": "online"}, hold=hold), table({"web": "online"}))
    load(db, clean(channel=ANN), clean(channel="web"))
    wait_until(lambda: mock.requests)
    assert erase(db) == {"held": 1, "calls": 1}
    hold.set()
    orders.approve(db)
    assert places_with(db, ANN) == []
    assert [ANN in received.prompt for received in mock.requests] == [True, False]
    assert db.column("SELECT doc FROM orders") == [clean(channel="online")]


def test_erasure_and_a_release_wait_for_each_other(shop):
    def wait_until_blocked():
        wait_until(lambda: shop.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    for person in ["ann", "bob"]:
        shop.execute("SELECT heal_repair(%s, 'orders')", [reviewable(1, f"{person}@example.com")])
    shop.execute("SELECT heal_add_alias('orders', '/net_amount', '/amount')")
    first, second = shop.another(autocommit=False), shop.another()
    collect = "SELECT payload ->> 'customer_email' FROM heal_collect('orders', 1)"
    with ThreadPoolExecutor() as pool:
        assert first.column(collect) == [ANN]
        erased = pool.submit(erase, second)
        wait_until_blocked()
        first.commit()
        assert erased.result() == {"originals": 1}

        assert erase(first, "bob@example.com") == {"held": 1}
        collected = pool.submit(second.column, collect)
        wait_until_blocked()
        first.commit()
        assert collected.result() == []
    assert places_with(shop, "@example.com") == []


def test_no_error_logs_the_value(shop):
    load(shop, hopeless())
    position = shop.cluster.log_position()
    holder = shop.another(autocommit=False)
    holder.execute("SELECT selfheal.pause_release('orders')")
    for prefix in ["BEGIN ISOLATION LEVEL REPEATABLE READ", "SET lock_timeout = '50 ms'"]:
        with pytest.raises(psycopg.Error) as raised:
            shop.execute(f"{prefix}; SELECT heal_erase('{ANN}')")
        shop.execute("ROLLBACK")
        assert ANN not in str(raised.value)
    assert shop.cluster.log(position).count("ERROR") == 2
    assert ANN not in shop.cluster.log(position)
