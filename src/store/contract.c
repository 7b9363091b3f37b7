/* Builds a contract from its description, which comes from the tables or from an export. */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "json/build.h"
#include "store/checks.h"
#include "store/contract.h"

static uint64 last_serial;

static MemoryContext
new_context(void)
{
    return AllocSetContextCreate(CurrentMemoryContext, "selfheal contract",
                                 ALLOCSET_START_SMALL_SIZES);
}

static bool
is_true(JValue object, const char *key)
{
    return jvalue_get(object, key).type == J_TRUE;
}

static JValue
description_part(const Contract *contract, const char *key)
{
    return jvalue_get(jvalue_root(contract->description), key);
}

static uint32
item_count(JValue array)
{
    return array.type == J_ARRAY ? jvalue_count(array) : 0;
}

Contract *
contract_assemble(const Jsonb *description, JValue document, JValue bundle)
{
    MemoryContext previous = MemoryContextSwitchTo(new_context());
    Contract *contract = palloc0(sizeof(Contract));

    contract->context = CurrentMemoryContext;
    contract->serial = ++last_serial;
    contract->description = DatumGetJsonbPCopy(PointerGetDatum(description));

    JValue root = jvalue_root(contract->description);
    JValue policy = jvalue_get(root, "policy");
    const char *risk = jvalue_text(policy, "risk");
    Knowledge *knowledge = &contract->setup.knowledge;

    contract->schema_id = jvalue_text(root, "schema_id");
    contract->version = jvalue_text(root, "version");
    contract->document = jvalue_to_jsonb(document);
    contract->parse_options.replace_nul = is_true(policy, "replace_nul");
    contract->parse_options.nan_as_null = is_true(policy, "nan_as_null");
    knowledge->schema = schema_open(contract->document, contract->schema_id,
                                    bundle.type == J_OBJECT ? jvalue_to_jsonb(bundle) : nullptr,
                                    is_true(root, "assert_formats"));
    knowledge->coerce = is_true(policy, "coerce");
    knowledge->risk = risk == nullptr || strcmp(risk, "high") == 0 ? RISK_HIGH
                      : strcmp(risk, "low") == 0                   ? RISK_LOW
                                                                   : RISK_MEDIUM;
    contract->setup.check_arg = checks_compile(jvalue_get(root, "checks"));
    contract->setup.check = contract->setup.check_arg != NIL ? checks_first_failure : nullptr;
    MemoryContextSwitchTo(previous);
    return contract;
}

Contract *
contract_create(const Jsonb *description)
{
    JValue root = jvalue_root(description);

    return contract_assemble(description, jvalue_get(root, "schema"), jvalue_get(root, "bundle"));
}

const char *
contract_reference(const Contract *contract)
{
    return contract->pinned ? psprintf("%s@%s", contract->schema_id, contract->version)
                            : contract->schema_id;
}

const char *
contract_failed_check(const Contract *contract, const Jsonb *payload)
{
    return checks_first_failure(contract->setup.check_arg, payload);
}

List *
contract_errors(const Contract *contract, const Jsonb *payload)
{
    List *errors = schema_errors(contract->setup.knowledge.schema, jvalue_root(payload));
    /* Checks are written for payloads of the right shape, and may raise on others. */
    List *failed = errors == NIL ? checks_failures(contract->setup.check_arg, payload) : NIL;
    ListCell *cell;

    foreach (cell, failed) {
        SchemaError *error = palloc(sizeof(SchemaError));

        *error = (SchemaError){
            .path = "",
            .keyword = "check",
            .message = psprintf("fails the business check \"%s\"", (char *) lfirst(cell))};
        errors = lappend(errors, error);
    }
    return errors;
}

static List *
mapping_rules(JValue mapping)
{
    const char *problem = nullptr;
    List *rules = rules_from_json(jvalue_get(mapping, "rules"), &problem);
    JValue id = jvalue_get(mapping, "mapping_id");
    ListCell *cell;

    if (problem != nullptr)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("a mapping has a malformed rule"), errdetail_internal("%s", problem),
                errhint("Rules are objects with \"from\", \"to\" and \"convert\"."));
    foreach (cell, rules) {
        Rule *rule = lfirst(cell);

        rule->approved = is_true(mapping, "approved");
        if (id.type == J_NUMBER)
            rule->mapping_id =
                DatumGetInt64(DirectFunctionCall1(numeric_int8, PointerGetDatum(id.data)));
    }
    return rules;
}

static void
read_mappings(JValue mappings, HealerSetup *setup)
{
    List *active = NIL;
    ListCell *cell;

    for (uint32 i = 0; i < item_count(mappings); i++) {
        JValue mapping = jvalue_item(mappings, i);
        const char *status = jvalue_text(mapping, "status");

        if (status == nullptr)
            continue;
        if (strcmp(status, "active") == 0)
            active = list_concat(active, mapping_rules(mapping));
        else if (strcmp(status, "rejected") == 0 || strcmp(status, "revoked") == 0)
            setup->knowledge.banned = list_concat(setup->knowledge.banned, mapping_rules(mapping));
    }
    /* A load may have stored a rule again while a person was revoking it. */
    foreach (cell, active) {
        Rule *rule = lfirst(cell);

        if (rule->approved || !rules_contain(setup->knowledge.banned, rule))
            setup->rules = lappend(setup->rules, rule);
    }
}

Healer *
contract_healer(Contract *contract)
{
    if (contract->healer != nullptr)
        return contract->healer;

    MemoryContext previous = MemoryContextSwitchTo(contract->context);
    HealerSetup setup = contract->setup;
    JValue parts = description_part(contract, "profile");

    read_mappings(description_part(contract, "mappings"), &setup);
    setup.knowledge.dictionary = dictionary_create(description_part(contract, "terms"));
    setup.knowledge.profile = profile_create();
    for (uint32 i = 0; i < item_count(parts); i++)
        profile_add(setup.knowledge.profile, jvalue_item(parts, i));
    contract->healer = healer_create(&setup);
    contract->setup = setup;
    MemoryContextSwitchTo(previous);
    return contract->healer;
}

Contract *
contract_with_rules(Contract *contract, const List *rules)
{
    contract_healer(contract);

    MemoryContext previous = MemoryContextSwitchTo(new_context());
    Contract *trial = palloc(sizeof(Contract));

    *trial = *contract;
    trial->context = CurrentMemoryContext;
    trial->serial = ++last_serial;
    trial->setup.rules = list_copy(contract->setup.rules);
    for (int i = 0; i < list_length(rules); i++) {
        const Rule *given = list_nth(rules, i);
        Rule *rule = rule_make(given->from, given->to, given->convert);

        rule->approved = true;
        trial->setup.rules = lappend(trial->setup.rules, rule);
    }
    trial->healer = healer_create(&trial->setup);
    MemoryContextSwitchTo(previous);
    return trial;
}
