/* Checks a schema by compiling all of it, and gathers the documents that it refers to. */
#include "compat.h"

#include "json/build.h"
#include "miscadmin.h"
#include "schema/resolve.h"
#include "schema/validate.h"
#include "stated_limits.h"
#include "utils/memutils.h"

enum {
    UNSEEN,
    ON_THE_WAY,
    FREE_OF_CYCLES
};

typedef struct Gatherer {
    SchemaFinder find;
    void *arg;
    JNode *bundle;
} Gatherer;

typedef struct Holder {
    Schema *schema;
    Place place;
} Holder;

static const Jsonb *
find_and_gather(void *arg, const char *reference)
{
    Gatherer *gatherer = arg;
    const Jsonb *document = gatherer->find(gatherer->arg, reference);

    if (document != nullptr)
        jnode_put(gatherer->bundle, reference, jnode_from(jvalue_root(document)));
    return document;
}

static void
add_unapplied(void *arg, JValue subschema)
{
    const Holder *holder = arg;
    Place place = holder->place;

    place.value = subschema;
    (void) node_shared(holder->schema, place);
}

/* Subschemas that nothing may ever apply must be sound too. */
static void
add_unapplied_subschemas(Schema *schema, const SchemaNode *node)
{
    KeywordSet unapplied = KEYWORD_RANGE(KW_DEFS, KW_DEFINITIONS);

    if (!node_has(node, KW_IF))
        unapplied |= KEYWORD_RANGE(KW_THEN, KW_ELSE);
    for (Keyword keyword = KW_DEFS; keyword <= KW_ELSE; keyword++)
        if (node->keywords & unapplied & KEYWORD_BIT(keyword))
            keyword_visit_subschemas(keyword, node_source(node, keyword), add_unapplied,
                                     &(Holder){schema, node->place});
}

static void refuse_cycles(Schema *schema, SchemaNode *node, const SchemaNode *referrer);

static void
refuse_cycles_in(Schema *schema, List *nodes, const SchemaNode *referrer)
{
    ListCell *cell;

    foreach (cell, nodes)
        refuse_cycles(schema, lfirst(cell), referrer);
}

static Keyword
reference_keyword(const SchemaNode *node)
{
    return node_has(node, KW_DYNAMIC_REF)     ? KW_DYNAMIC_REF
           : node_has(node, KW_RECURSIVE_REF) ? KW_RECURSIVE_REF
                                              : KW_REF;
}

/* Follows only what applies to the same value: a way back from there would never end. */
static void
refuse_cycles(Schema *schema, SchemaNode *node, const SchemaNode *referrer)
{
    ListCell *cell;

    if (node == nullptr || node->check_state == FREE_OF_CYCLES)
        return;
    if (node->check_state == ON_THE_WAY)
        place_refuse(schema, referrer->place, reference_keyword(referrer),
                     "the reference leads back to itself without entering the value",
                     "A schema may refer to itself only under a keyword such as \"properties\" or "
                     "\"items\".");
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    node->check_state = ON_THE_WAY;
    refuse_cycles_in(schema, node->all_of, node);
    refuse_cycles(schema, node->negated, node);
    foreach (cell, node->choices) {
        const Choice *choice = lfirst(cell);

        refuse_cycles(schema, choice->condition, node);
        refuse_cycles_in(schema, choice->branches, node);
    }
    node->check_state = FREE_OF_CYCLES;
}

static void
refuse_past_limits(const Jsonb *document)
{
    if (VARSIZE(document) > MAX_SCHEMA_BYTES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("schema is past the limit on schema size (%d MB)", MAX_SCHEMA_BYTES >> 20),
                errhint("Register parts of it on their own and refer to them with $ref."),
                errhidevalues());
    if (nests_deeper_than(jvalue_root(document), MAX_SCHEMA_DEPTH))
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("schema is past the limit on schema depth (%d)", MAX_SCHEMA_DEPTH),
                errhint("Move inner parts under $defs and refer to them with $ref."),
                errhidevalues());
}

Jsonb *
schema_check(const Jsonb *document, const char *name, SchemaFinder find, void *arg)
{
    refuse_past_limits(document);

    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal check", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    Gatherer gatherer = {find, arg, jnode_object()};
    Schema *schema =
        schema_create(document, name, find != nullptr ? find_and_gather : nullptr, &gatherer, true);

    /* The list grows as its nodes are compiled. */
    for (int i = 0; i < list_length(schema->nodes); i++)
        add_unapplied_subschemas(schema, node_ready(schema, list_nth(schema->nodes, i)));
    refuse_cycles_in(schema, schema->nodes, schema->root);
    MemoryContextSwitchTo(caller);

    Jsonb *bundle = jnode_to_jsonb(gatherer.bundle);

    MemoryContextDelete(scratch);
    return bundle;
}
