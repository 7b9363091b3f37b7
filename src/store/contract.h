/* One version of a schema with its policy, rules, checks and profile, compiled and ready. */
#pragma once

#include "json/parse.h"
#include "mapping/healer.h"

typedef struct Contract {
    MemoryContext context;
    const char *schema_id; /* the bare name */
    const char *version;
    bool pinned;
    const Jsonb *document;
    ParseOptions parse_options;
    HealerSetup setup;
    Healer *healer; /* see contract_healer() */
    uint64 serial;  /* no two contracts of one backend share it */
    int64 revision; /* as selfheal.current_revision() gives it */
} Contract;

/*
 * Builds a contract in a new child of the current context. The description, which is copied, is
 * {"schema_id", "version", "schema", "bundle", "assert_formats", "policy": {columns of
 * selfheal.policy}, "mappings": [{"mapping_id", "status", "approved", "rules"}], "checks":
 * [{"name", "predicate" or "function" and "run_as"}], "terms": [{"term", "meaning", "kind"}],
 * "profile": [parts]}.
 */
extern Contract *contract_create(const Jsonb *description);

/* The healer, built on first use: validation alone needs none. */
extern Healer *contract_healer(Contract *contract);

/*
 * For a dry run: a contract in a new child of the current context that has these rules too, as
 * if a person had approved them. It shares the original's schema and must not outlive it.
 */
extern Contract *contract_with_rules(Contract *contract, const List *rules);
