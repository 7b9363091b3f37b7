/* Combines the nodes that meet at one place of a payload, so that one can stand for them. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/resolve.h"

/* A recursive schema could nest combinations without end, and its shapes would never repeat. */
constexpr int MAX_HEIGHT = 6;

static int
compare_serials(const ListCell *left, const ListCell *right)
{
    uint32 a = ((const SchemaNode *) lfirst(left))->serial;
    uint32 b = ((const SchemaNode *) lfirst(right))->serial;

    return (a > b) - (a < b);
}

/* The nodes that a combination of this kind is made of; NIL for any other node. */
static List *
terms_of(const SchemaNode *node, bool all)
{
    if (node->height == 0)
        return NIL;
    if (all)
        return node->all_of;
    return node->choices != NIL ? ((Choice *) linitial(node->choices))->branches : NIL;
}

static List *
add_written_nodes(List *written, SchemaNode *node)
{
    ListCell *cell;

    CHECK_FOR_INTERRUPTS();
    if (node->height == 0)
        return list_append_unique_ptr(written, node);
    foreach (cell, terms_of(node, node->choices == NIL))
        written = add_written_nodes(written, lfirst(cell));
    return written;
}

/* Flat, sorted and without repeats, so that equal combinations look alike. */
static List *
normal_terms(List *nodes, const SchemaNode *neutral, bool all)
{
    List *terms = NIL;
    const SchemaNode *previous = nullptr;
    ListCell *cell;

    foreach (cell, nodes) {
        if (terms_of(lfirst(cell), all) != NIL)
            terms = list_concat(terms, terms_of(lfirst(cell), all));
        else if (lfirst(cell) != neutral)
            terms = lappend(terms, lfirst(cell));
    }
    list_sort(terms, compare_serials);
    list_free(nodes);
    nodes = NIL;
    foreach (cell, terms) {
        if (lfirst(cell) != previous)
            nodes = lappend(nodes, lfirst(cell));
        previous = lfirst(cell);
    }
    list_free(terms);
    return nodes;
}

/* Interned as a chain: the slot of each term is keyed by the slot of the one before. */
static void **
slot_of_terms(Schema *schema, const List *terms, bool all)
{
    static const char chain_starts[2];
    const void *previous = &chain_starts[all];
    void **slot = nullptr;
    ListCell *cell;

    foreach (cell, terms) {
        slot = schema_slot(schema, (InternKey){.parts = {chain_starts, previous, lfirst(cell)}});
        previous = (const void *) slot;
    }
    return slot;
}

static SchemaNode *
combine(Schema *schema, List *nodes, bool all)
{
    SchemaNode *neutral = all ? schema->anything : schema->nothing;
    List *terms = normal_terms(nodes, neutral, all);
    SchemaNode *result = terms != NIL ? linitial(terms) : neutral;

    if (list_length(terms) > 1) {
        void **slot = slot_of_terms(schema, terms, all);

        if (*slot == nullptr) {
            MemoryContext caller = MemoryContextSwitchTo(schema->context);
            List *kept = list_copy(terms);
            ListCell *cell;

            result = node_applying(schema, all ? kept : NIL, all ? NIL : kept);
            foreach (cell, kept)
                result->height = Max(result->height, ((SchemaNode *) lfirst(cell))->height + 1);
            /* Any one of its written nodes asks for no more than the combination did. */
            *slot = result->height > MAX_HEIGHT
                        ? combine(schema, add_written_nodes(NIL, result), false)
                        : result;
            MemoryContextSwitchTo(caller);
        }
        result = *slot;
    }
    list_free(terms);
    return result;
}

SchemaNode *
node_for_all(Schema *schema, List *nodes)
{
    return combine(schema, nodes, true);
}

SchemaNode *
node_for_any(Schema *schema, List *nodes)
{
    return combine(schema, nodes, false);
}

static List *
add_parts(Schema *schema, List *parts, SchemaNode *node, uint64 walk)
{
    ListCell *cell;

    if (!node_is_new_to_walk(node_ready(schema, node), walk))
        return parts;
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    parts = lappend(parts, node);
    foreach (cell, node->all_of)
        parts = add_parts(schema, parts, lfirst(cell), walk);
    return parts;
}

List *
node_parts(Schema *schema, SchemaNode *node)
{
    return add_parts(schema, NIL, node, ++schema->step_count);
}
