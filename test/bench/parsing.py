"""heal_parse beside `::jsonb` of the clean text, and beside json-repair."""

import json

import json_repair

from bench import feeds
from bench.timing import Bench, Target, Work

# json-repair is too slow for every row.
SHARE_FOR_JSON_REPAIR = 100


def parse(bench: Bench, name: str, table: str, rows: int) -> Work:
    return bench.count(name, table, "(heal_parse(doc)).value IS NOT NULL", rows)


def cast(bench: Bench, table: str, rows: int) -> Work:
    return bench.count("`::jsonb`, clean", table, "doc::jsonb IS NOT NULL", rows)


def texts(bench: Bench) -> None:
    db = bench.db
    receipts = feeds.receipts(bench.rows)
    sizes = {
        "incident": receipts,
        "100 bytes": feeds.readings(bench.rows * 5),
        "5 MB": feeds.receipts(5, feeds.ITEMS_IN_5_MB),
    }
    for number, (size, clean) in enumerate(sizes.items()):
        rows = len(clean)
        for kind, sent in [("clean", clean), ("broken", feeds.broken(clean))]:
            feeds.store(db, f"{kind}{number}", sent, "text")
            ours = parse(bench, f"`heal_parse`, {size}, {kind}", f"{kind}{number}", rows)
            bench.compare(ours, cast(bench, f"clean{number}", rows), rows, Target(1))

    few = receipts[: max(1, bench.rows // SHARE_FOR_JSON_REPAIR)]
    broken = feeds.broken(few)
    feeds.store(db, "few", broken, "text")
    meant = [json.loads(text) for text in few]
    theirs = Work("json-repair", lambda: [json_repair.loads(text) for text in broken], meant)
    bench.compare(parse(bench, "`heal_parse`, incident, broken", "few", len(few)), theirs, len(few))
