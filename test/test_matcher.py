"""The matcher's witnesses and vetoes, its dictionary and profiles, and real schemas."""

import copy
import json
import re

import pytest
from psycopg.types.json import Jsonb

from model_mock import answer, mapping

NUMBER, STRING = {"type": "number"}, {"type": "string"}
CUSTOMER = {"type": "string", "pattern": "^C-[0-9]{6}$"}
INCIDENT = {
    "/customer/custId": "/customer/customer_id",
    "/customer/ltv_eur": "/customer/lifetime_value",
    "/customer/contact_phone": "/customer/phone_number",
    "/transaction/line_items/*/article_id": "/transaction/items/*/sku_code",
}
SUBTREE = {"/transaction/line_items": "/transaction/items"}


def record(optional=(), closed=False, **fields):
    required = [name for name in fields if name not in optional]
    schema = {"type": "object", "properties": fields, "required": required}
    return schema | {"additionalProperties": False} if closed else schema


def register(db, schema, history=(), **policy):
    db.execute("SELECT heal_register('s', %s)", [schema])
    for name, value in policy.items():
        db.execute(f"SELECT heal_configure('s', {name} => %s)", [value])
    load(db, *history)


def load(db, *payloads):
    """Returns how many payloads stay held once the worker is done."""
    db.execute("SELECT heal_repair(p, 's') FROM jsonb_array_elements(%s) p", [Jsonb(payloads)])
    return db.value("CALL heal_wait('s', '60 s')")


def explain(db, payload):
    return db.row("SELECT status, payload FROM heal_explain(%s, 's')", [payload])


def offer(db):
    """The one proposal in review, as {from: to}, and all that speaks against it."""
    rules, evidence = db.row("SELECT rules, evidence FROM selfheal.review")
    against = " ".join(reason for entry in evidence for reason in entry["against"])
    return {rule["from"]: rule["to"] for rule in rules}, against


def camel_cased(value):
    if isinstance(value, dict):
        return {
            re.sub("_(.)", lambda match: match[1].upper(), key): camel_cased(member)
            for key, member in value.items()
        }
    return [camel_cased(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    "field, key",
    [
        ("order_number", "Order-No"),
        ("straße", "STRASSE"),
        ("image_urls", "imageURLs"),
        ("error_message", "errmsg"),
        ("date_of_birth", "dob"),
        ("total_tax", "tax_total"),
        ("created_at", "created"),
        ("item_count", "no_of_items"),
        ("temperature_c", "temp_celsius"),
        ("received_at", "recieved_at"),
        ("product_name", "prodcut_name"),
        ("shipping_address", "shiping_adress"),
        ("threshold", "thrshld"),
        ("Region", "Region__c"),
        ("hausnummer", "haus_nr"),
        ("auditorium", "auditorum"),
        ("size_mb", "size_MB"),
    ],
)
def test_the_same_words_heal_in_the_load(db, field, key):
    register(db, record(**{field: NUMBER}))
    assert explain(db, {key: 7}) == ("repaired", {field: 7})


@pytest.mark.parametrize(
    "field, key",
    [
        ("+1", "-1"),
        ("amount", "amount_%"),
        ("v12", "v1_2"),
        ("cart", "carton"),
        ("contract", "contact"),
        ("rental", "renal"),
        ("location", "lactation"),
        ("item_number", "no_items"),
        ("order_quantity", "quantity_on_order"),
        ("customer_id", "client_id"),
        ("size_MB", "size_Mb"),
        ("power_MW", "power_mW"),
        ("id_type", "type_id"),
        ("doctor_id", "doc_id"),
        ("children", "has_children"),
    ],
)
def test_other_words_do_not(db, field, key):
    register(db, record(**{field: NUMBER}))
    assert explain(db, {key: 7}) == ("held", None)


def test_a_key_with_two_fields_to_choose_from_is_held(db):
    register(db, record(optional=["customerId"], customer_id=NUMBER, customerId=NUMBER))
    assert explain(db, {"CUSTOMER_ID": 7}) == ("held", None)


def test_a_word_that_every_key_has_gained_names_the_record(db):
    register(db, record(id=NUMBER, name=STRING, price=NUMBER))
    prefixed = {"product_id": 1, "product_name": "Saw", "product_price": 9}
    assert explain(db, prefixed) == ("repaired", {"id": 1, "name": "Saw", "price": 9})
    assert explain(db, {"id": 1, "brand_name": "Orla", "price": 9}) == ("held", None)
    assert explain(db, {"parent_id": 1, "parent_name": "Saw", "parent_price": 9}) == ("held", None)


@pytest.mark.parametrize("closed", [True, False])
def test_the_old_and_the_new_key_with_different_values_are_held(db, closed):
    register(db, record(closed=closed, order_id=NUMBER))
    load(db, {"orderId": 1})
    assert explain(db, {"order_id": 2, "orderId": 2})[0] != "held"
    assert load(db, {"order_id": 2, "orderId": 3}) == 1
    assert "Different values arrived for /order_id." in db.value("SELECT cause FROM selfheal.held")


def test_a_repair_does_not_choose_between_an_old_and_a_new_key(db):
    register(db, record(total_amount=NUMBER, quantity=NUMBER))
    assert explain(db, {"total_amount": 2, "totalAmount": 2, "qty": 1})[0] == "repaired"
    assert explain(db, {"total_amount": 2, "totalAmount": 3, "qty": 1}) == ("held", None)


def test_a_shortening_that_may_be_a_word_needs_others_beside_it(db):
    register(db, record(calibration=NUMBER, quantity=NUMBER))
    assert explain(db, {"calib": 2, "quantity": 1}) == ("held", None)
    assert explain(db, {"calib": 2, "qty": 1}) == ("repaired", {"calibration": 2, "quantity": 1})


@pytest.mark.parametrize("shape", ["renamed", "wrapped", "quoted"])
def test_a_small_amount_does_not_vouch_for_cents(db, shape):
    def drifted(amount):
        shapes = {"renamed": {"Tip": amount}, "wrapped": {"data": {"tip": amount}}}
        return shapes.get(shape, {"tip": str(amount)})

    register(db, record(tip=NUMBER), [{"tip": n + 0.25} for n in range(0, 60, 5)])
    assert load(db, *map(drifted, (0, 50, 1250, 2475, 3100))) == 5
    assert explain(db, drifted(12.5)) == ("repaired", {"tip": 12.5})


@pytest.mark.parametrize(
    "text",
    [
        "read,write",
        "read write",
        "read\nwrite",
        "a\tb",
        "a\u00a0b",
        "赤、青",
        "a\u060cb",
        "",
        "none",
        "N/A",
    ],
)
def test_a_learned_wrap_leaves_what_may_not_be_one_item(db, text):
    register(db, record(scopes={"type": "array", "items": STRING}))
    assert load(db, {"scopes": "read"}, {"scopes": text}) == 1
    db.execute("SELECT heal_add_alias('s', '/roles', '/scopes', 'wrap')")
    assert explain(db, {"roles": text}) == ("repaired", {"scopes": [text]})


@pytest.mark.parametrize("key", ["id", "ID"])
def test_an_envelope_with_another_kind_of_id_is_another_record(db, key):
    history = [{"id": f"pay_{n}x", "total": n} for n in (11, 22, 33)]
    register(db, record(id=STRING, total=NUMBER), history)
    assert explain(db, {"payout": {key: "po_44x", "total": 14}}) == ("held", None)
    assert explain(db, {"payment": {key: "pay_44x", "total": 14}})[0] == "repaired"


@pytest.mark.parametrize(
    "field, key, usual, odd, convert",
    [
        (NUMBER, "value_cents", 1250, "n/a", "scale:-2"),
        (
            {"type": "string", "format": "date"},
            "value",
            "17.02.2026",
            "00.00.0000",
            "date:DD.MM.YYYY",
        ),
        (CUSTOMER, "f17", "C-482913", "guest", "none"),
        ({"enum": ["paid", "canceled"]}, "value", "voided", "lost", 'enum:{"voided": "canceled"}'),
    ],
)
@pytest.mark.parametrize("every", [9, 100])
def test_a_few_bad_values_leave_the_rest_their_mapping(db, field, key, usual, odd, convert, every):
    register(db, record(value=field))
    payloads = [{key: usual if n % every else odd} for n in range(100)]
    bad = payloads.count({key: odd})
    assert load(db, *payloads) == 100
    rules, held_rows = db.row("SELECT rules, held_rows FROM selfheal.review")
    assert (rules, held_rows) == (
        [{"from": f"/{key}", "to": "/value", "convert": convert}],
        100 - bad,
    )
    db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    assert load(db) == bad


def test_a_few_dates_in_the_other_order_are_no_bad_values(db):
    register(db, record(day={"type": "string", "format": "date"}))
    days = ["17/02/2026", "03/04/2026"] * 20 + ["02/17/2026"]
    assert load(db, *({"day": day} for day in days)) == len(days)
    assert db.rows("SELECT rules FROM selfheal.review") == []


@pytest.mark.parametrize("units, other", [(["mW", "kW"], "MW"), (["MW", "kW"], "mW")])
def test_no_rule_for_letter_case_is_learned_for_units(db, units, other):
    register(db, record(unit={"enum": units}))
    assert load(db, {"unit": "KW"}, {"unit": other}) == 2


@pytest.mark.parametrize("key", ["amount_minor", "amount_cents"])
@pytest.mark.parametrize("currencies", [["EUR", "JPY"], ["JPY", "EUR"], ["USD", "KWD"]])
def test_no_one_scale_is_offered_for_different_minor_units(db, key, currencies):
    register(db, record(currency=STRING, amount=NUMBER))
    load(db, *({"currency": currencies[n > 40], key: 1500} for n in range(50)))
    assert db.rows("SELECT rules FROM selfheal.review") == []
    assert "different minor units" in db.value("SELECT evidence::text FROM selfheal.drifts")


def test_a_name_that_starts_like_an_enum_value_is_not_shown(db):
    register(db, record(plan={"enum": ["gold", "silver"]}))
    assert load(db, {"plan": "Goldberg"}) == 1
    assert db.rows("SELECT rules FROM selfheal.review") == []


@pytest.mark.parametrize(
    "field, key, opposite",
    [
        ("transaction_bytes", "tx_bytes", "rx_bytes"),
        ("position", "pos", "neg"),
        ("height", "ht", "ttc"),
    ],
)
def test_an_opposite_beside_it_gives_an_abbreviation_its_other_sense(db, field, key, opposite):
    register(db, record(**{field: NUMBER}))
    assert explain(db, {key: 12, "dep": 7}) == ("repaired", {field: 12, "dep": 7})
    assert load(db, {key: 12, opposite: 7}) == 1


@pytest.mark.parametrize("wrapper", ["guarantor", "guardian", "estimate"])
def test_another_party_or_a_forecast_is_no_envelope(db, wrapper):
    register(db, record(name=STRING, city=STRING, total=NUMBER))
    content = {"name": "Maren", "city": "Kiel", "total": 12.5}
    assert explain(db, {"applicant": content, "loan_id": 4})[0] == "repaired"
    assert load(db, {wrapper: content, "loan_id": 4}) == 1


@pytest.mark.parametrize(("field", "held"), [("version", 1), ("diagnosis_code", 1), ("price", 0)])
def test_a_label_that_came_as_a_number_may_have_lost_its_zeros(db, field, held):
    register(db, record(**{field: STRING}))
    assert load(db, {field: 2.1}) == held


def test_a_learned_rule_turns_no_flag_into_text(db):
    register(db, record(code=STRING))
    assert load(db, {"code": 12}, {"code": False}) == 1


def test_a_new_decimal_mark_brings_no_new_scale(db):
    register(db, record(total=NUMBER), [{"total": n} for n in (12.5, 14.25, 17.99)])
    load(db, {"total": "1.234,50"})
    assert db.value("SELECT rules -> 0 ->> 'convert' FROM selfheal.review") == "decimal:,"


def test_the_incident_makes_one_right_proposal(db, incident):
    register(db, incident.schema)
    assert load(db, incident.drifted, incident.drifted) == 2
    assert offer(db)[0] == INCIDENT | SUBTREE
    before = db.value("SELECT before FROM selfheal.review")
    assert before["customer"]["custId"] == "C-999999"
    assert before["customer"]["first_name"] == "Aaaaa"
    db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    assert explain(db, incident.drifted) == ("repaired", incident.valid)


@pytest.mark.parametrize("rules", [INCIDENT, INCIDENT | SUBTREE], ids=["leaves", "subtree"])
def test_a_model_proves_the_incident_with_no_history(db, mock, incident, rules):
    mock.script(answer(mapping(rules)))
    register(db, incident.schema)
    load(db, incident.drifted)
    assert explain(db, incident.drifted) == ("repaired", incident.valid)


def test_a_currency_in_a_name_needs_the_payload_s_own(db, mock, incident):
    mock.script(answer(mapping(INCIDENT)))
    register(db, incident.schema)
    in_francs = copy.deepcopy(incident.drifted)
    in_francs["transaction"]["currency"] = "CHF"
    assert load(db, incident.drifted, in_francs) == 2
    assert "currency that nothing confirms" in offer(db)[1]


def test_names_and_a_prefix_are_two_witnesses(db):
    register(db, record(customer_id=CUSTOMER))
    load(db, {"kunden_id": "C-123456"})
    assert explain(db, {"kunden_id": "C-654321"}) == ("repaired", {"customer_id": "C-654321"})


def test_a_learned_prefix_is_a_witness_and_bare_digits_are_none(db):
    history = [{"customer_id": f"cus_{n}x", "supplier_id": str(n)} for n in (111, 222, 333)]
    register(db, record(customer_id=STRING, supplier_id=STRING), history)
    load(db, {"client_id": "cus_444x", "supplier_id": "444"})
    load(db, {"customer_id": "cus_555x", "vendor_id": "555"})
    assert offer(db) == ({"/vendor_id": "/supplier_id"}, "it has fewer than two witnesses")


def test_a_prefix_that_two_fields_share_is_no_witness(db):
    register(db, record(customer_id=CUSTOMER, referred_by=CUSTOMER))
    assert load(db, {"client_id": "C-123456", "referred_by": "C-111111"}) == 1


@pytest.mark.parametrize(
    "risk, key, status",
    [
        ("low", "points", "repaired"),
        ("low", "refund_amount", "held"),
        ("medium", "points", "held"),
        ("medium", "betrag", "repaired"),
        ("high", "betrag", "held"),
        ("high", "Amount", "held"),
    ],
)
def test_risk_says_what_a_model_s_word_is_worth(db, mock, risk, key, status):
    mock.script(answer(mapping({f"/{key}": "/amount"})))
    register(db, record(amount=NUMBER), risk=risk)
    load(db, {key: 5})
    assert explain(db, {key: 5})[0] == status


def test_nothing_is_offered_where_the_words_contradict(db):
    register(db, record(net_total=NUMBER))
    assert load(db, {"gross_total": 5}) == 1
    assert db.rows("SELECT rules FROM selfheal.review") == []


def test_values_unlike_the_profile_veto_even_the_same_words(db):
    register(db, record(total_amount=NUMBER), [{"total_amount": n} for n in (12.5, 40.25, 7.99)])
    assert load(db, {"totalAmount": 1999}) == 1
    assert db.value("SELECT rules -> 0 ->> 'convert' FROM selfheal.review") == "scale:-2"
    assert explain(db, {"total-amount": 19.99})[0] == "repaired"


def test_a_revoked_rule_is_not_found_again_in_another_spelling(db):
    register(db, record(id=NUMBER, total=NUMBER))
    wrapped = {"data": {"id": 1, "total": 2}}
    load(db, wrapped)
    db.execute("SELECT heal_revoke(mapping_id) FROM selfheal.mappings")
    assert load(db, wrapped) >= 1
    assert explain(db, wrapped) == ("held", None)
    assert db.rows("SELECT rules FROM selfheal.review") == []


def test_one_proposal_covers_keys_that_arrive_apart(db):
    fields = {"total": NUMBER, "weight": NUMBER, "city": STRING}
    register(db, record(optional=["weight", "city"], closed=True, **fields))
    load(db, {"summe": 1, "gewicht": 2}, {"summe": 1, "stadt": "Kiel"}, {"summe": 1})
    assert offer(db)[0] == {"/summe": "/total", "/gewicht": "/weight", "/stadt": "/city"}


def test_a_field_that_stopped_arriving_casts_doubt_on_a_new_key(db):
    schema = record(optional=["mood"], id=NUMBER, mood=STRING)
    register(db, schema)
    assert explain(db, {"id": 1, "vibe": "calm"})[0] == "clean"
    load(db, *[{"id": n, "mood": "calm", "origin": "app"} for n in range(3)])
    assert explain(db, {"id": 1, "vibe": "calm"})[0] == "doubted"
    assert explain(db, {"id": 1, "vibe": 3})[0] == "clean"
    assert explain(db, {"id": 1, "origin": "app"})[0] == "clean"


def test_a_field_of_an_older_version_is_no_habitual_extra(db):
    register(db, record(qty=NUMBER), [{"qty": n} for n in (1, 2, 3)])
    db.execute("SELECT heal_register('s', %s, breaking => true)", [record(quantity=NUMBER)])
    load(db, *[{"quantity": n} for n in (1, 2, 3)])
    assert explain(db, {"qty": 2}) == ("repaired", {"quantity": 2})


def test_own_terms_extend_the_dictionary(db):
    register(db, record(gross_weight=NUMBER, customer_id=CUSTOMER))
    drifted = {"brgew": 4, "acme_kunnr": "C-123456"}
    db.execute("SELECT heal_add_term('brgew', 'gross weight', 'abbreviation')")
    db.execute("SELECT heal_add_term('kunnr', 'cust_id')")
    db.execute("SELECT heal_add_term('acme', kind => 'neutral')")
    load(db, drifted)
    assert explain(db, drifted) == ("repaired", {"gross_weight": 4, "customer_id": "C-123456"})


def test_titles_and_descriptions_guide_a_guess(db):
    first = NUMBER | {"title": "Cargo weight"}
    second = NUMBER | {"description": "How many pallets were loaded"}
    register(db, record(f1=first, f2=second))
    load(db, {"pallets": 3, "cargo_wt": 900})
    assert offer(db)[0] == {"/cargo_wt": "/f1", "/pallets": "/f2"}


def test_neither_values_nor_keys_that_are_data_are_kept(db):
    secrets = ["maren@example.com", "Maren Quandel", "4815162342", "MQ-"]
    extras = {"maren@example.com": 1, "Maren Quandel": 2, "4815162342": {"x": 1}}
    history = [{"total": 4815162342, "code": "MQ-1985"} | extras] * 3
    register(db, record(total=NUMBER, code=STRING), history)
    load(db, {"summe": 4815162342, "code": "MQ-1985"} | extras)
    assert offer(db)[0] == {"/summe": "/total"}
    for relation in ("profile_part", "review", "mappings"):
        text = db.value(f"SELECT jsonb_agg(r)::text FROM selfheal.{relation} r")
        assert not [secret for secret in secrets if secret in text], relation


def test_a_profile_is_bounded(db):
    register(db, record(id=NUMBER))
    load(db, *[{"id": 1} | {f"k{n}_{i}": i for i in range(100)} for n in range(50)])
    paths = "SELECT count(DISTINCT k) FROM selfheal.profile_part, jsonb_object_keys(profile) k"
    assert 100 < db.value(paths) < 1100


def test_a_pydantic_union_is_seen_through(db):
    def variant(kind, **fields):
        return record(closed=True, kind={"const": kind, "type": "string"}, **fields)

    def ref(name):
        return {"$ref": f"#/$defs/{name}"}

    definitions = {
        "Card": variant(
            "card", card_number=STRING, holder={"anyOf": [ref("Who"), {"type": "null"}]}
        ),
        "Transfer": variant("transfer", account_number=STRING),
        "Who": {"allOf": [record(first_name=STRING), record(city=STRING)]},
    }
    payments = {"type": "array", "items": {"oneOf": [ref("Card"), ref("Transfer")]}}
    register(db, record(payments=payments) | {"$defs": definitions})

    def payload(card, holder, first_name, city, account):
        who = {first_name: "Oda", city: "Graz"}
        by_card = {"kind": "card", card: "1", holder: who}
        return {"payments": [by_card, {"kind": "transfer", account: "2"}]}

    valid = payload("card_number", "holder", "first_name", "city", "account_number")
    assert explain(db, payload("cardNo", "Holder", "firstName", "CITY", "acct_no"))[1] == valid
    translated = payload("kartennummer", "inhaber", "vorname", "stadt", "kontonummer")
    load(db, translated)
    db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    assert explain(db, translated)[1] == valid


def test_a_thousand_strays_are_matched_and_more_are_held(db):
    names = [f"gauge_{n}_number" for n in range(1001)]
    register(db, record(optional=names[1:], closed=True, **dict.fromkeys(names, NUMBER)))
    db.execute("SET statement_timeout = '20 s'")
    healed = explain(db, {f"gauge{n}No": n for n in range(1000)})
    assert healed == ("repaired", {name: n for n, name in enumerate(names[:1000])})
    assert explain(db, {f"gauge{n}No": n for n in range(1001)}) == ("held", None)


def test_the_search_among_many_new_objects_is_bounded(db):
    words = [
        "order",
        "customer",
        "price",
        "tax",
        "item",
        "store",
        "region",
        "device",
        "sensor",
        "level",
    ]
    names = [f"{a}_{b}_{c}" for a in words for b in words for c in words]
    register(db, record(**dict.fromkeys(names, NUMBER)))
    db.execute("SET statement_timeout = '60 s'")
    payload = {f"{name}_extra": dict.fromkeys(names[:5], 1) for name in names}
    assert explain(db, payload) == ("held", None)


@pytest.fixture
def webhooks(shared):
    folder = shared / "validation-corpus" / "github-webhooks"
    events = [json.loads(line) for line in (folder / "instances.jsonl").read_text().splitlines()]
    return json.loads((folder / "schema.json").read_text()), events


def test_camel_cased_repositories_heal_in_the_load(db, webhooks):
    schema, events = webhooks
    parts = {key: schema[key] for key in ("$schema", "definitions")}
    register(db, parts | {"$ref": "#/definitions/repository"})
    repositories = [event["repository"] for event in events if "repository" in event]
    repositories = [r for r in repositories if db.value("SELECT heal_validate(%s, 's')", [r])]
    assert len(repositories) > 150
    for repository in repositories:
        assert db.value("SELECT heal_repair(%s, 's')", [camel_cased(repository)]) == repository


def test_a_drift_is_found_under_the_root_of_the_webhooks(db, webhooks):
    schema, events = webhooks
    register(db, schema)
    event = next(e for e in events if "issue" in e)
    drifted = copy.deepcopy(event)
    drifted["issue"]["titel"] = drifted["issue"].pop("title")
    drifted["repository"]["beschreibung"] = drifted["repository"].pop("description")
    load(db, drifted)
    db.execute("SELECT heal_approve(mapping_id) FROM selfheal.review")
    assert explain(db, drifted) == ("repaired", event)
