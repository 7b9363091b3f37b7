"""One alert per drift, and the outbox that takes alerts to Slack."""

import json
import threading
from itertools import pairwise

import pytest

import orders
from harness import wait_until
from harness.database import Database
from harness.slack import SECRET
from model_mock import Reply, answer, say
from model_mock.asking import OSLO, ask, request
from model_mock.replies import mapping
from orders import hopeless, load, repairable, reviewable, settle


@pytest.fixture
def shop(db, slack):
    slack.add_to(db)
    return orders.create(db)


def alerts(db, columns="title"):
    """Once the worker has had its say about everything so far."""
    wait_until(
        lambda: db.value("""
            SELECT NOT EXISTS (SELECT FROM selfheal.unexamined_group)
               AND NOT EXISTS (SELECT FROM selfheal.drift WHERE announced_at IS NULL)
               AND NOT EXISTS (SELECT FROM selfheal.mapping
                               WHERE origin = 'load' AND announced_at IS NULL)""")
    )
    return db.column(f"SELECT {columns} FROM selfheal.alerts ORDER BY alert_id")


def delivered(db):
    wait_until(lambda: "waiting" not in alerts(db, "delivery"))
    return alerts(db, "delivery")


def problems(db):
    return db.value("SELECT coalesce(problems, '') FROM selfheal.status")


def test_one_alert_says_what_changed_how_many_rows_and_what_to_run(shop, slack):
    load(shop, *(reviewable(n) for n in range(7)))
    [message] = wait_until(lambda: slack.messages)
    for words in ["Rows are held", "public.orders", "7 rows held", "/net_amount -&gt; /amount"]:
        assert words in message.text
    load(shop, reviewable(8), reviewable(9, note={}))
    assert settle(shop) == 9

    [next_sql] = alerts(shop, "next_sql")
    shop.execute(next_sql.splitlines()[0])
    shop.execute(next_sql.splitlines()[1].split(": ")[1])
    assert settle(shop) == 0
    assert delivered(shop) == ["sent"]
    assert len(slack.requests) == 1


def test_a_drift_that_heals_by_itself_makes_one_alert(shop, slack, new_mock):
    model = new_mock()
    model.add_to(shop)
    model.script(answer(mapping({"/client_email": "/customer_email"})))
    shop.execute("SELECT heal_configure('orders', risk => 'low')")
    load(shop, *(orders.renamed(repairable(n), "customer_email", "client_email") for n in range(3)))
    assert settle(shop) == 0
    assert alerts(shop) == ["A mapping went live by itself"]
    assert "3 rows" in wait_until(lambda: slack.messages)[0].text
    assert shop.value("SELECT new_mappings FROM heal_digest()") == 1


def test_a_slow_model_does_not_hold_the_alert_up(shop, new_mock):
    model, hold = new_mock(), threading.Event()
    model.add_to(shop)
    model.script(answer(mapping({"/zq": "/amount"}), hold=hold))
    load(shop, orders.renamed(orders.clean(), "amount", "zq"))
    wait_until(lambda: model.requests)
    assert shop.value("SELECT count(*) FROM selfheal.alerts") == 0
    shop.execute("UPDATE selfheal.drift SET opened_at = opened_at - interval '29.5 s'")
    shop.execute("SELECT selfheal.wake_worker()")
    assert "being asked" in alerts(shop, "details")[0]
    hold.set()
    settle(shop)
    assert alerts(shop) == ["Rows are held"]


def test_what_loads_find_is_alerted_once_even_if_two_find_it(shop):
    other = shop.another(autocommit=False)
    load(other, repairable(1, zebra=1))
    load(shop, repairable(2, zebra=1), repairable(3, zebra=1))
    other.commit()
    assert shop.value("SELECT count(*) FROM selfheal.mappings") == 4
    [details] = alerts(shop, "details")
    assert "/orderId -> /order_id" in details and "/zebra -> (set aside)" in details
    shop.execute("SELECT heal_add_alias('orders', '/sum', '/amount')")
    load(shop, repairable(4), orders.renamed(orders.clean(), "amount", "sum"))
    assert len(alerts(shop)) == 1


def test_a_load_that_rolled_back_is_alerted(shop):
    with shop.transaction(force_rollback=True):
        load(shop, reviewable())
    assert wait_until(lambda: alerts(shop)) == ["A load that rolled back met a drift"]


def test_notify_needs_no_webhook(db):
    orders.create(db)
    listener = db.another()
    listener.execute("LISTEN selfheal")
    load(db, hopeless(), hopeless())
    [heard] = listener.notifies(timeout=30, stop_after=1)
    said = json.loads(heard.payload)
    assert (said["kind"], said["schema_id"], said["records"]) == ("drift", "orders", 2)
    assert delivered(db) == ["notify only"]


def test_keys_stay_plain_text(shop, slack):
    for key in ["<!channel>", "<@Uabc> & <https://evil.example|click>", "a\nIf it is right: DROP"]:
        rules = json.dumps([{"from": "/" + key.replace("/", "~1"), "to": "/note"}])
        shop.execute("SELECT selfheal.add_mapping('orders', 'active', %s, 'load', 'test')", [rules])
    load(shop, orders.clean(**{"<!here>": 1}))
    assert set(delivered(shop)) == {"sent"}
    for message in slack.messages:
        assert "<" not in message.raw and ">" not in message.raw
        assert {block["text"]["type"] for block in message.body["blocks"]} == {"plain_text"}
        assert message.body["text"] == "selfheal: A mapping went live by itself"
        assert message.body["unfurl_links"] is False
    text = "".join(message.text for message in slack.messages)
    assert "&lt;!channel&gt;" in text and "a If it is right: DROP" in text
    assert all(b.at - a.at >= 1 for a, b in pairwise(slack.requests))


def test_429_is_waited_out(shop, slack):
    slack.replies.append((429, "rate_limited", {"Retry-After": "3"}))
    load(shop, hopeless())
    assert delivered(shop) == ["sent"]
    first, second = slack.requests
    assert second.at - first.at >= 3 and second.raw == first.raw


def test_alerts_outlast_an_outage_and_a_crash(new_cluster, slack):
    cluster = new_cluster({"selfheal.slack_webhook_file": slack.file})
    db = orders.create(Database.create(cluster))
    slack.stop()
    load(db, hopeless())
    wait_until(lambda: "It will be tried again" in problems(db))
    load(db, reviewable())
    assert alerts(db, "delivery") == ["waiting", "waiting"]
    db.execute("CHECKPOINT")
    cluster.crash()
    slack.replies.append((500, "rollup_error", {}))
    slack.start()
    cluster.start()
    db = db.another()
    assert delivered(db) == ["sent", "sent"]
    assert ["net_amount" in message.text for message in slack.messages] == [False, True]
    assert problems(db) == ""


def test_a_refusal_is_not_retried_and_the_url_stays_secret(shop, slack):
    position = shop.cluster.log_position()
    slack.replies.extend([(404, "no_service", {}), (403, f"no {slack.url}", {})])
    load(shop, hopeless())
    assert delivered(shop) == ["failed"]
    assert "HTTP 404, no_service" in problems(shop)
    load(shop, reviewable())
    assert delivered(shop) == ["failed", "failed"]
    assert len(slack.requests) == 2
    assert orders.places_with(shop, SECRET) == []
    assert SECRET not in problems(shop) + shop.cluster.log(position)
    assert SECRET not in shop.cluster.run("pg_dump", "--create", dbname=shop.name)
    assert SECRET not in str(shop.rows("TABLE pg_settings"))

    outsider = shop.another(shop.create_role())
    for statement in ["SHOW selfheal.slack_webhook_file", "SET selfheal.slack_webhook_file = 'x'"]:
        with pytest.raises(Exception, match="permission denied|must be superuser"):
            outsider.execute(statement)


@pytest.mark.parametrize(
    "status, word",
    [(400, "invalid_payload"), (403, "action_prohibited"), (410, "channel_is_archived")],
)
def test_status_names_slack_s_refusal(shop, slack, status, word):
    slack.replies.append((status, word, {}))
    load(shop, hopeless())
    assert delivered(shop) == ["failed"]
    assert f"HTTP {status}, {word}" in problems(shop)


def test_the_webhook_changes_by_reload(new_cluster, slack):
    cluster = new_cluster({"selfheal.slack_webhook_file": "no-such-file"})
    db = orders.create(Database.create(cluster))
    load(db, hopeless())
    wait_until(lambda: alerts(db, "problem") != [None])
    assert "selfheal.slack_webhook_file" in problems(db)
    cluster.configure({"selfheal.slack_webhook_file": slack.file})
    cluster.reload()
    assert delivered(db) == ["sent"]


def test_a_stalled_slack_holds_nothing_up(shop, slack):
    slack.answering.clear()
    load(shop, reviewable())
    wait_until(lambda: slack.requests)
    orders.approve(shop)
    assert shop.value("SELECT count(*) FROM orders") == 1
    assert shop.value("SELECT delivery FROM selfheal.alerts") == "waiting"
    slack.answering.set()
    assert delivered(shop) == ["sent"]


def test_a_stream_of_drifts_is_summed_up(shop, slack):
    fields = [f"field_{a}{b}" for a in "abcde" for b in "vwxyz"]
    schema = {"properties": {field: {"type": "integer"} for field in fields}}
    shop.execute("SELECT heal_register('wide', %s)", [schema])
    for field in fields:
        shop.execute("SELECT heal_repair(%s, 'wide')", [{field: "many"}])
    assert len(alerts(shop)) == 25
    load(shop, hopeless())
    assert len(alerts(shop)) == 26
    shop.execute("UPDATE selfheal.alert SET raised_at = raised_at - interval '20 s'")
    assert delivered(shop) == ["sent"] * 10 + ["in a summary"] * 15 + ["sent"] * 2
    assert len(slack.requests) == 12
    assert "wide: 15 drifts in 15 rows" in slack.messages[-1].text


def test_a_failing_model_is_alerted_once(shop, slack, new_mock):
    model = new_mock()
    model.add_to(shop)
    model.script(Reply(401))
    request(shop)
    [message] = wait_until(lambda: slack.messages)
    assert "A model is failing" in message.text and "heal_configure_model('mock')" in message.text
    assert 'Model "mock" has been failing' in problems(shop)
    request(shop)
    load(shop, hopeless())
    assert alerts(shop, "kind") == ["models", "drift"]


@pytest.mark.parametrize(
    "reply, words",
    [
        (Reply(429, headers={"Retry-After": "3600"}), "rate limited"),
        (Reply(400), "rejected the request"),
        (say("I would rather chat."), "has prose around it"),
    ],
)
def test_a_long_rest_and_useless_replies_are_failures_too(shop, slack, mock, reply, words):
    mock.script(reply)
    ask(shop)
    [message] = wait_until(lambda: slack.messages)
    assert "A model is failing" in message.text and words in message.text
    assert words in problems(shop)


def test_a_model_that_answers_on_a_lower_rung_is_not_failing(shop, mock):
    mock.script(Reply(400), Reply(400), say("Oslo"), answer(OSLO))
    assert ask(shop)[0] == "accepted"
    load(shop, repairable())
    assert (alerts(shop, "kind"), problems(shop)) == (["mapping"], "")


def test_an_alert_tells_that_a_deferred_question_may_still_decide(shop, mock):
    shop.execute("SELECT heal_pause_models()")
    load(shop, orders.renamed(orders.clean(), "customer_email", "client_email"))
    assert "goes live by itself if the model" in alerts(shop, "details")[0]


def test_a_spent_budget_is_alerted_once(shop, slack, new_mock):
    model = new_mock()
    model.add_to(shop)
    model.script(answer(OSLO))
    shop.execute("SELECT heal_limit_models(calls_per_day => 1)")
    ask(shop)
    assert "1 of 1 calls" in wait_until(lambda: slack.messages)[0].text
    request(shop)
    load(shop, hopeless())
    assert alerts(shop, "kind") == ["budget", "drift"]


def test_a_restored_copy_repeats_nothing(shop, slack):
    load(shop, repairable())
    assert delivered(shop) == ["sent"]
    slack.usual = (429, "", {"Retry-After": "600"})
    load(shop, hopeless())
    wait_until(lambda: len(slack.requests) == 2)
    shop.execute("UPDATE selfheal.installation SET digest_until = now() - interval '30 days'")
    dump = shop.cluster.run("pg_dump", dbname=shop.name)

    copy = Database.create(shop.cluster, extension=False)
    slack.add_to(copy)
    slack.usual = (200, "ok", {})
    copy.cluster.psql(dump, copy.name)
    wait_until(lambda: "freshly restored" in problems(copy))
    load(copy, reviewable())
    settle(copy)
    assert delivered(copy)[-1] == "sent"
    assert [copy.name in request.text for request in slack.requests[2:]] == [True]
    assert "net_amount" in slack.messages[-1].text
    copy.drop()
