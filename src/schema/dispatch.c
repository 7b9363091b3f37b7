/* Rules out the branches of a union by type, keys and discriminator, without evaluating them. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/dispatch.h"
#include "schema/validate.h"

/* How many of an object's enumerated keys are considered as its discriminator. */
constexpr int MAX_TAGS = 16;

/* Merging lists of nodes is quadratic. Past this many, a union counts as listing no values. */
constexpr int MAX_LISTERS = 1000;

/* Many branches may refer to one long enum. Past this in all, none is ruled out by its values. */
constexpr int MAX_VALUES_SHORTLISTED = 500000;

/* A key whose value, if it is there, is listed by one of these nodes. */
typedef struct Tag {
    JValue key;
    List *listers;
} Tag;

/* Necessary conditions of a node, through all that it applies in place. */
typedef struct Outline {
    uint32 types;
    List *listers; /* nodes with enum or const, of which one lists the value; NIL for any */

    bool has_keys; /* the rest is worked out only for the branches of unions over objects */
    uint64 required_keys;
    uint64 possible_keys;
    List *tags;
} Outline;

static inline uint64
bit_of(JValue value)
{
    uint64 hash = value.type == J_STRING ? name_hash(value, name_ends(value)) : jvalue_hash(value);

    return UINT64CONST(1) << (hash & 63);
}

static bool
can_merge(const List *listers, const List *others)
{
    return others != NIL && list_length(listers) + list_length(others) <= MAX_LISTERS;
}

static const Outline *outline_of(Schema *schema, SchemaNode *node);

static void
outline_union(Schema *schema, Outline *outline, const Choice *choice)
{
    uint32 types = 0;
    List *listers = NIL;
    bool all_list = true;
    ListCell *cell;

    foreach (cell, choice->branches) {
        const Outline *branch = outline_of(schema, lfirst(cell));

        types |= branch->types;
        all_list &= can_merge(listers, branch->listers);
        if (all_list)
            listers = list_concat_unique_ptr(listers, branch->listers);
    }
    outline->types &= types;
    if (all_list && outline->listers == NIL)
        outline->listers = listers;
}

static const Outline *
outline_of(Schema *schema, SchemaNode *node)
{
    if (node_ready(schema, node)->outline != nullptr)
        return node->outline;

    Outline *outline = palloc0(sizeof(Outline));
    ListCell *cell;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    outline->types = node->types;
    if (node->enumeration != nullptr || node_has(node, KW_CONST)) {
        ValueSet listed = node_listed_values(node);
        uint32 types = 0;

        for (int i = 0; i < listed.count; i++)
            types |= type_bit_of(listed.values[i]);
        outline->types &= types;
        outline->listers = list_make1(node);
    }
    foreach (cell, node->all_of) {
        const Outline *part = outline_of(schema, lfirst(cell));

        outline->types &= part->types;
        if (outline->listers == NIL)
            outline->listers = part->listers;
    }
    foreach (cell, node->choices)
        if (choice_is_union(lfirst(cell)))
            outline_union(schema, outline, lfirst(cell));
    node->outline = outline;
    return outline;
}

static Tag *
find_tag(const List *tags, JValue key)
{
    ListCell *cell;

    foreach (cell, tags)
        if (jkey_compare(((Tag *) lfirst(cell))->key, key) == 0)
            return lfirst(cell);
    return nullptr;
}

static List *
add_tag(List *tags, JValue key, List *listers)
{
    if (listers == NIL || list_length(tags) >= MAX_TAGS)
        return tags;

    Tag *tag = find_tag(tags, key);

    if (tag == nullptr) {
        tag = palloc(sizeof(Tag));
        *tag = (Tag){key, listers};
        return lappend(tags, tag);
    }
    /* Both hold, and a variant's own constant says more than the enum of its base. */
    if (list_length(listers) == 1 && node_listed_values(linitial(listers)).count == 1)
        tag->listers = listers;
    return tags;
}

static void
require_also(Outline *outline, const Outline *other)
{
    ListCell *cell;

    outline->required_keys |= other->required_keys;
    outline->possible_keys &= other->possible_keys;
    foreach (cell, other->tags) {
        const Tag *tag = lfirst(cell);

        outline->tags = add_tag(outline->tags, tag->key, tag->listers);
    }
}

static void
allow_also(Outline *outline, const Outline *other)
{
    List *shared = NIL;
    ListCell *cell;

    outline->required_keys &= other->required_keys;
    outline->possible_keys |= other->possible_keys;
    foreach (cell, outline->tags) {
        Tag *tag = lfirst(cell);
        const Tag *same = find_tag(other->tags, tag->key);

        if (same != nullptr && can_merge(tag->listers, same->listers)) {
            tag->listers = list_concat_unique_ptr(tag->listers, same->listers);
            shared = lappend(shared, tag);
        }
    }
    list_free(outline->tags);
    outline->tags = shared;
}

static void
outline_own_keys(Schema *schema, Outline *outline, const ObjectRules *rules)
{
    uint64 named = 0;

    for (int i = 0; i < rules->property_count; i++) {
        const Property *property = &rules->properties[i];

        named |= bit_of(property->name);
        if (property->required)
            outline->required_keys |= bit_of(property->name);
        if (property->node != nullptr)
            outline->tags =
                add_tag(outline->tags, property->name, outline_of(schema, property->node)->listers);
    }
    if (rules->additional == schema->nothing && rules->patterns == NIL)
        outline->possible_keys = named;
}

static const Outline *outline_with_keys(Schema *schema, SchemaNode *node);

static Outline
outline_union_keys(Schema *schema, const Choice *choice)
{
    Outline either = {.possible_keys = ALL_BITS};
    ListCell *cell;

    foreach (cell, choice->branches) {
        if (!(outline_of(schema, lfirst(cell))->types & TYPE_OBJECT))
            continue;

        const Outline *branch = outline_with_keys(schema, lfirst(cell));
        ListCell *tag;

        if (either.has_keys) {
            allow_also(&either, branch);
            continue;
        }
        either.has_keys = true;
        require_also(&either, branch);
        /* The lists are about to grow, and so far they are the branch's. */
        foreach (tag, either.tags)
            ((Tag *) lfirst(tag))->listers = list_copy(((Tag *) lfirst(tag))->listers);
    }
    return either;
}

static const Outline *
outline_with_keys(Schema *schema, SchemaNode *node)
{
    Outline outline = *outline_of(schema, node);
    ListCell *cell;

    if (outline.has_keys)
        return node->outline;
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    outline.has_keys = true;
    outline.possible_keys = ALL_BITS;
    if (node->object != nullptr)
        outline_own_keys(schema, &outline, node->object);
    foreach (cell, node->all_of)
        require_also(&outline, outline_with_keys(schema, lfirst(cell)));
    foreach (cell, node->choices) {
        if (choice_is_union(lfirst(cell))) {
            Outline either = outline_union_keys(schema, lfirst(cell));

            require_also(&outline, &either);
        }
    }
    *node->outline = outline;
    return node->outline;
}

void
dispatch_create(Schema *schema, Choice *choice)
{
    MemoryContext caller = MemoryContextSwitchTo(schema->context);
    Dispatch *dispatch = palloc0(sizeof(Dispatch));

    dispatch->count = list_length(choice->branches);
    dispatch->types = palloc(dispatch->count);
    for (int i = 0; i < dispatch->count; i++) {
        dispatch->types[i] = outline_of(schema, list_nth(choice->branches, i))->types;
        for (JType type = 0; type < J_ABSENT; type++)
            if (dispatch->types[i] & type_bits_of(type))
                dispatch->of_type[type] = lappend_int(dispatch->of_type[type], i);
    }
    choice->dispatch = dispatch;
    MemoryContextSwitchTo(caller);
}

static uint64
tag_bits(const Tag *tag)
{
    uint64 bits = 0;
    ListCell *cell;

    foreach (cell, tag->listers) {
        ValueSet listed = node_listed_values(lfirst(cell));

        CHECK_FOR_INTERRUPTS();
        for (int i = 0; i < listed.count; i++)
            bits |= bit_of(listed.values[i]);
    }
    return bits;
}

/* The key whose listed values most often differ from those of the branch before. */
static JValue
choose_discriminator(const Outline **outlines, int count)
{
    struct {
        uint64 last_bits;
        int changes;
    } *scores = palloc0(sizeof(*scores) * count * MAX_TAGS);
    JValue best = JVALUE_ABSENT;
    int best_changes = 0;
    int tag_count = 0;

    for (int i = 0; i < count; i++)
        tag_count += list_length(outlines[i]->tags);

    NameTable keys = name_table_create(tag_count);

    for (int i = 0, unused = 0; i < count; i++) {
        ListCell *cell;

        foreach (cell, outlines[i]->tags) {
            const Tag *tag = lfirst(cell);
            uint64 bits = tag_bits(tag);

            name_table_add(&keys, tag->key, unused++);

            int index = name_table_find(&keys, tag->key);

            scores[index].changes += scores[index].last_bits != bits;
            scores[index].last_bits = bits;
            if (scores[index].changes > best_changes) {
                best_changes = scores[index].changes;
                best = tag->key;
            }
        }
    }
    pfree(keys.slots);
    pfree(scores);
    return best;
}

/* Equal values have the same name. Only strings with the same name are always equal. */
static pg_attribute_always_inline JValue
name_of_listed(JValue value)
{
    if (value.type != J_NUMBER)
        return value.type == J_STRING ? value : jvalue_cstring("");

    Decimal number = decimal_from(value);

    return jvalue_string((const char *) number.digits, number.digit_count * sizeof(int16));
}

static pg_attribute_always_inline NameTable *
table_for(Shortlists *lists, JValue value)
{
    return value.type == J_STRING ? &lists->by_string : &lists->by_digits;
}

static void
shortlist_branch(Shortlists *lists, int *name_count, int branch, ValueSet listed)
{
    for (int i = 0; i < listed.count; i++) {
        NameTable *table = table_for(lists, listed.values[i]);
        JValue name = name_of_listed(listed.values[i]);

        name_table_add(table, name, (*name_count)++);

        List **listing = &lists->listing[name_table_find(table, name)];

        if (*listing == NIL || llast_int(*listing) != branch)
            *listing = lappend_int(*listing, branch);
    }
}

static int
count_strings(ValueSet listed)
{
    int count = 0;

    for (int i = 0; i < listed.count; i++)
        count += listed.values[i].type == J_STRING;
    return count;
}

/* `listers` has a list of nodes, which may be NIL, for each of these branches. */
static Shortlists *
shortlists_create(const List *branches, const List *listers)
{
    Shortlists *lists = palloc0(sizeof(Shortlists));
    int64 values = 0;
    int64 strings = 0;
    int name_count = 0;
    ListCell *branch, *own, *cell;

    foreach (own, listers) {
        foreach (cell, (List *) lfirst(own)) {
            CHECK_FOR_INTERRUPTS();
            values += node_listed_values(lfirst(cell)).count;
            strings += values <= MAX_VALUES_SHORTLISTED
                           ? count_strings(node_listed_values(lfirst(cell)))
                           : 0;
        }
    }

    bool too_many = values > MAX_VALUES_SHORTLISTED;

    if (too_many)
        values = strings = 0;
    lists->by_string = name_table_create((int) strings);
    lists->by_digits = name_table_create((int) (values - strings));
    lists->listing = (List **) palloc0(values * sizeof(List *));
    lists->narrowed = (List **) palloc0(values * sizeof(List *));
    forboth (branch, branches, own, listers) {
        const List *nodes = too_many ? NIL : lfirst(own);

        if (nodes == NIL)
            lists->open = lappend_int(lists->open, lfirst_int(branch));
        foreach (cell, nodes)
            shortlist_branch(lists, &name_count, lfirst_int(branch),
                             node_listed_values(lfirst(cell)));
    }
    return lists;
}

/* Returns the index of the value's name, or -1. */
static pg_attribute_always_inline int
take_shortlist(Candidates *candidates, Shortlists *lists, JValue value)
{
    int index = name_table_find(table_for(lists, value), name_of_listed(value));

    candidates->branches = index >= 0 ? lists->listing[index] : NIL;
    candidates->later_branches = lists->open;
    return index;
}

void
candidates_for_scalar(Candidates *candidates, Schema *schema, Choice *choice, JValue scalar)
{
    Shortlists **lists = &choice->dispatch->by_value[scalar.type];

    if (unlikely(*lists == nullptr)) {
        MemoryContext caller = MemoryContextSwitchTo(schema->context);
        const List *branches = choice->dispatch->of_type[scalar.type];
        List *listers = NIL;
        ListCell *cell;

        foreach (cell, branches)
            listers = lappend(
                listers, outline_of(schema, list_nth(choice->branches, lfirst_int(cell)))->listers);
        *lists = shortlists_create(branches, listers);
        list_free(listers);
        MemoryContextSwitchTo(caller);
    }
    take_shortlist(candidates, *lists, scalar);
}

static pg_noinline void
create_sieves(Schema *schema, Choice *choice)
{
    MemoryContext caller = MemoryContextSwitchTo(schema->context);
    Dispatch *dispatch = choice->dispatch;
    const List *branches = dispatch->of_type[J_OBJECT];
    int count = list_length(branches);
    const Outline **outlines = (const Outline **) palloc(count * sizeof(Outline *));
    Sieve *sieves = palloc0(dispatch->count * sizeof(Sieve));
    List *listers = NIL;

    for (int i = 0; i < count; i++)
        outlines[i] =
            outline_with_keys(schema, list_nth(choice->branches, list_nth_int(branches, i)));
    dispatch->discriminator = choose_discriminator(outlines, count);
    for (int i = 0; i < count; i++) {
        const Outline *outline = outlines[i];
        const Tag *tag = dispatch->discriminator.type == J_STRING
                             ? find_tag(outline->tags, dispatch->discriminator)
                             : nullptr;

        sieves[list_nth_int(branches, i)] =
            (Sieve){outline->required_keys, outline->possible_keys, tag != nullptr};
        listers = lappend(listers, tag != nullptr ? tag->listers : NIL);
        dispatch->sifts |=
            outline->required_keys != 0 || outline->possible_keys != ALL_BITS || tag != nullptr;
    }
    dispatch->by_tag = shortlists_create(branches, listers);
    dispatch->sieves = sieves;
    list_free(listers);
    pfree((void *) outlines);
    MemoryContextSwitchTo(caller);
}

static pg_attribute_always_inline uint64
bits_of_keys(JValue object)
{
    JCursor cursor = jcursor_open(object);
    uint64 keys = 0;
    uint32 start = 0;

    for (uint32 i = 0; i < cursor.count; i++) {
        uint32 end = jentry_end(cursor.keys[i], start);
        JValue key = jvalue_string(cursor.base + start, end - start);

        keys |= UINT64CONST(1) << (name_hash(key, key_ends(key)) & 63);
        start = end;
    }
    return keys;
}

static bool
may_allow_member(Schema *schema, SchemaNode *branch, JValue key, JValue value)
{
    List *parts = node_parts(schema, branch);
    bool allowed = true;
    ListCell *cell;

    foreach (cell, parts) {
        const ObjectRules *rules = ((SchemaNode *) lfirst(cell))->object;
        const Property *property = rules != nullptr ? object_property(rules, key) : nullptr;

        if (property != nullptr && property->node != nullptr)
            allowed &= node_accepts(schema, property->node, value);
    }
    list_free(parts);
    return allowed;
}

/* A branch for all other tags lists none, but refuses those of its siblings. */
static pg_noinline void
narrow_shortlist(Schema *schema, const Choice *choice, int index, JValue tag)
{
    const Dispatch *dispatch = choice->dispatch;
    Shortlists *lists = dispatch->by_tag;
    List *kept = list_copy(lists->listing[index]);
    ListCell *cell;

    foreach (cell, lists->open)
        if (may_allow_member(schema, list_nth(choice->branches, lfirst_int(cell)),
                             dispatch->discriminator, tag))
            kept = lappend_int(kept, lfirst_int(cell));
    if (schema->run.patterns.limit == nullptr) {
        MemoryContext caller = MemoryContextSwitchTo(schema->context);

        lists->narrowed[index] = list_copy(kept);
        schema->shortcut_size += list_length(kept);
        MemoryContextSwitchTo(caller);
    }
    list_free(kept);
}

void
candidates_for_object(Candidates *candidates, Schema *schema, Choice *choice, JValue object)
{
    const Dispatch *dispatch = choice->dispatch;

    if (unlikely(dispatch->sieves == nullptr))
        create_sieves(schema, choice);
    if (!dispatch->sifts)
        return;
    if (dispatch->discriminator.type == J_STRING)
        candidates->tag = jvalue_member(object, dispatch->discriminator);
    if (candidates->tag.type != J_ABSENT) {
        Shortlists *lists = dispatch->by_tag;
        int index = take_shortlist(candidates, lists, candidates->tag);

        if (lists->open != NIL && index >= 0 && candidates->tag.type == J_STRING) {
            if (unlikely(lists->narrowed[index] == nullptr) && has_room_for_shortcuts(schema, 1))
                narrow_shortlist(schema, choice, index, candidates->tag);
            if (lists->narrowed[index] != NIL) {
                candidates->branches = lists->narrowed[index];
                candidates->later_branches = NIL;
            }
        }
        if (list_length(candidates->branches) + list_length(candidates->later_branches) <= 1)
            return;
    }
    candidates->sieves = dispatch->sieves;
    candidates->keys = bits_of_keys(object);
}
