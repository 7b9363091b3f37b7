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
    Healer *healer;        /* see contract_healer() */
    uint64 serial;         /* no two contracts of one backend share it */
    int64 revision;        /* as selfheal.current_revision() gives it */
    bool has_stored_rules; /* the current transaction stored rules that its healer found */
    int unsampled;         /* accepted payloads to pass over before the profile takes one */
    const Jsonb *description;
} Contract;

/*
 * Builds a contract in a new child of the current context. The description, which is copied, is
 * {"schema_id", "version", "schema", "bundle", "assert_formats", "policy": {columns of
 * selfheal.policy}, "mappings": [{"mapping_id", "status", "approved", "rules"}], "checks":
 * [{"name", "predicate" or "function", "run_as" and "search_path"}], "terms": [{"term", "meaning",
 * "kind"}], "profile": [parts]}.
 */
extern Contract *contract_create(const Jsonb *description);

/* The same with the schema and its bundle apart, which saves rebuilding a large one. */
extern Contract *contract_assemble(const Jsonb *description, JValue document, JValue bundle);

/* "name", or "name@version" if it is pinned. */
extern const char *contract_reference(const Contract *contract);

/* The name of the first business check that the payload fails, or NULL. */
extern const char *contract_failed_check(const Contract *contract, const Jsonb *payload);

/* Every SchemaError; for a payload that has none, one for each business check that it fails. */
extern List *contract_errors(const Contract *contract, const Jsonb *payload);

/* The healer, built on first use with setup's rules and knowledge: validation needs none. */
extern Healer *contract_healer(Contract *contract);

/*
 * For a dry run: a contract in a new child of the current context that has these rules too, as
 * if a person had approved them. It shares the original's schema and must not outlive it.
 */
extern Contract *contract_with_rules(Contract *contract, const List *rules);
