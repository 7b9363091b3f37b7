/* Finds where a new version of a schema adds a required field or narrows a type. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/resolve.h"
#include "schema/view.h"

/* Unions within unions multiply. Past these, what holds over all branches is compared instead. */
constexpr int MAX_UNIONS_SPLIT = 4;
constexpr int MAX_PAIRS_FOR_SPLITTING = 50000;

/* The time grows with the cube of their number. Past this, branches are compared by themselves. */
constexpr int MAX_CONDITIONS_IN_CONTEXT = 32;

/* Unions may share branches. The search for one place's enums ends after this many. */
constexpr int MAX_BRANCHES_SEARCHED = 1000;

/* Two places that stand for the same part of a payload. */
typedef struct Pair {
    const Shape *previous;
    const Shape *next;
} Pair;

typedef struct Pending {
    Pair pair;
    const char *path;
    int unions_split; /* at this path, to get to the pair */
} Pending;

typedef struct Comparison {
    HTAB *seen;
    List *pending; /* breadth first, so that a change is named by its shortest path */
    List *changes;
} Comparison;

static void
enqueue(Comparison *comparison, const Shape *previous, const Shape *next, const char *path,
        int unions_split)
{
    Pair pair = {previous, next};
    bool found;

    hash_search(comparison->seen, &pair, HASH_ENTER, &found);
    if (found)
        return;

    Pending *pending = palloc(sizeof(Pending));

    *pending = (Pending){pair, path, unions_split};
    comparison->pending = lappend(comparison->pending, pending);
}

static void
add_change(Comparison *comparison, char *sentence)
{
    ListCell *cell;

    if (list_length(comparison->changes) >= MAX_ERRORS_REPORTED)
        return;
    foreach (cell, comparison->changes)
        if (strcmp(lfirst(cell), sentence) == 0)
            return;
    comparison->changes = lappend(comparison->changes, sentence);
}

static const char *
path_to(const char *parent, JValue key)
{
    StringInfoData path;

    initStringInfo(&path);
    appendStringInfoString(&path, parent);
    pointer_append_key(&path, key);

    char *result = pstrdup(path.data);

    pfree(path.data);
    return result;
}

static List *
key_patterns(const Shape *shape)
{
    List *patterns = NIL;
    ListCell *cell;

    foreach (cell, view_behind(shape)->parts)
        if (((SchemaNode *) lfirst(cell))->object != nullptr)
            patterns = list_concat(patterns, ((SchemaNode *) lfirst(cell))->object->patterns);
    return patterns;
}

/* What all the rules with this pattern ask together, or NULL if there is none. */
static const Shape *
shape_under_pattern(const Shape *shape, const List *rules, const Pattern *pattern)
{
    Schema *schema = view_behind(shape)->schema;
    List *nodes = NIL;
    ListCell *cell;

    CHECK_FOR_INTERRUPTS();
    foreach (cell, rules) {
        const PatternProperty *rule = lfirst(cell);

        if (jvalue_equal(pattern_source(rule->pattern), pattern_source(pattern)))
            nodes = lappend(nodes, rule->node);
    }
    return nodes != NIL ? &view_of(schema, node_for_all(schema, nodes))->shape : nullptr;
}

static void
compare_map_entries(Comparison *comparison, Pair pair, const char *path)
{
    JValue any_key = jvalue_cstring("*");
    const Shape *previous = shape_of_map_entry(pair.previous, any_key);
    const Shape *next = shape_of_map_entry(pair.next, any_key);
    List *previous_rules = key_patterns(pair.previous);
    List *next_rules = key_patterns(pair.next);
    ListCell *cell;

    if (previous != nullptr && next != nullptr)
        enqueue(comparison, previous, next, path_to(path, any_key), 0);
    /* Where one version has no patterns, its rule for all keys stands for the other's patterns. */
    foreach (cell, previous_rules != NIL ? previous_rules : next_rules) {
        const Pattern *pattern = ((const PatternProperty *) lfirst(cell))->pattern;

        if (previous_rules != NIL)
            previous = shape_under_pattern(pair.previous, previous_rules, pattern);
        if (next_rules != NIL)
            next = shape_under_pattern(pair.next, next_rules, pattern);
        if (previous != nullptr && next != nullptr)
            enqueue(comparison, previous, next, path_to(path, any_key), 0);
    }
    /* A field that is no longer named may have become an entry. */
    for (int i = 0; i < pair.previous->field_count; i++) {
        JValue name = pair.previous->fields[i].name;

        next = shape_of_map_entry(pair.next, name);
        if (next != nullptr)
            enqueue(comparison, shape_of_field(pair.previous, i), next, path_to(path, name), 0);
    }
}

static bool
is_required_with(const Shape *shape, JValue key, JValue other)
{
    int field = shape_find_field(shape, other);
    ListCell *part, *cell;

    if (field >= 0 && shape->fields[field].required)
        return true;
    foreach (part, view_behind(shape)->parts) {
        const ObjectRules *rules = ((SchemaNode *) lfirst(part))->object;

        CHECK_FOR_INTERRUPTS();
        foreach (cell, rules != nullptr ? rules->required_with : NIL) {
            const RequiredWith *rule = lfirst(cell);
            JCursor others = jcursor_open(rule->others);
            JValue name;

            while (jvalue_equal(rule->key, key) && jcursor_next_item(&others, &name))
                if (jvalue_equal(name, other))
                    return true;
        }
    }
    return false;
}

/* A key that is new to the schema may bring any others with it. */
static void
compare_dependent_keys(Comparison *comparison, Pair pair, const char *path)
{
    ListCell *part, *cell;

    foreach (part, view_behind(pair.next)->parts) {
        const ObjectRules *rules = ((SchemaNode *) lfirst(part))->object;

        foreach (cell, rules != nullptr ? rules->required_with : NIL) {
            const RequiredWith *rule = lfirst(cell);
            JCursor others = jcursor_open(rule->others);
            JValue name;

            if (shape_find_field(pair.previous, rule->key) < 0 &&
                shape_find_field(pair.next, rule->key) >= 0)
                continue;
            while (jcursor_next_item(&others, &name))
                if (!is_required_with(pair.previous, rule->key, name))
                    add_change(comparison, psprintf("%s is now required with %s.",
                                                    path_to(path, name), path_to(path, rule->key)));
        }
    }
}

static void
compare_objects(Comparison *comparison, Pair pair, const char *path)
{
    for (int i = 0; i < pair.next->field_count; i++) {
        const Field *field = &pair.next->fields[i];
        int before = shape_find_field(pair.previous, field->name);
        const char *field_path = path_to(path, field->name);
        const Shape *previous = before >= 0 ? shape_of_field(pair.previous, before)
                                            : shape_of_map_entry(pair.previous, field->name);

        if (field->required && (before < 0 || !pair.previous->fields[before].required))
            add_change(comparison, psprintf("%s is now required.", field_path));
        if (previous != nullptr)
            enqueue(comparison, previous, shape_of_field(pair.next, i), field_path, 0);
    }
    compare_dependent_keys(comparison, pair, path);
    compare_map_entries(comparison, pair, path);
}

static void
compare_arrays(Comparison *comparison, Pair pair, const char *path)
{
    uint32 prefix =
        Max(view_behind(pair.previous)->prefix_count, view_behind(pair.next)->prefix_count);

    for (uint32 i = 0; i <= prefix; i++)
        enqueue(comparison, shape_of_item(pair.previous, i), shape_of_item(pair.next, i),
                i < prefix ? psprintf("%s/%u", path, i) : psprintf("%s/*", path), 0);
}

static Shape *
settled(const Shape *shape, Choice *choice, int branch)
{
    const View *view = view_behind(shape);
    List *nodes = add_settlement(view->schema, list_make1(view->node), choice, branch);

    return &view_of(view->schema, node_for_all(view->schema, nodes))->shape;
}

/* The shape's first open union settled on each branch for objects; the shape alone if none. */
static List *
object_variants(const Shape *shape)
{
    List *variants = NIL;
    ListCell *cell;

    foreach (cell, view_behind(shape)->open) {
        Choice *choice = lfirst(cell);

        for (int i = 0; choice_is_union(choice) && i < list_length(choice->branches); i++) {
            Shape *variant = settled(shape, choice, i);

            if (variant->types & TYPE_OBJECT)
                variants = lappend(variants, variant);
        }
        if (variants != NIL)
            return variants;
    }
    return list_make1(unconstify(Shape *, shape));
}

static bool
asks_the_same(const Choice *a, const Choice *b)
{
    if (choice_is_union(a) || (a->condition == nullptr) != (b->condition == nullptr))
        return false;
    return a->condition != nullptr
               ? jvalue_equal(a->condition->place.value, b->condition->place.value)
               : jvalue_equal(a->key, b->key);
}

/* What holds with this answer to the question, wherever it is asked; all, if that is nowhere. */
static const Shape *
answered(const Shape *shape, const Choice *question, int branch, bool in_context)
{
    const View *view = view_behind(shape);
    List *nodes = NIL;
    ListCell *cell;

    CHECK_FOR_INTERRUPTS();
    foreach (cell, view->open)
        if (asks_the_same(lfirst(cell), question))
            nodes = add_settlement(view->schema, nodes, lfirst(cell), branch);
    if (in_context || nodes == NIL)
        nodes = lappend(nodes, view->node);
    return &view_of(view->schema, node_for_all(view->schema, nodes))->shape;
}

/* What a new condition brings is compared with what held without it. */
static void
compare_conditions(Comparison *comparison, const Pending *pending)
{
    Pair pair = pending->pair;
    const List *questions = view_behind(pair.next)->open;
    bool in_context = Max(list_length(questions), list_length(view_behind(pair.previous)->open)) <=
                      MAX_CONDITIONS_IN_CONTEXT;
    ListCell *cell;

    foreach (cell, questions) {
        const Choice *question = lfirst(cell);

        for (int branch = 0; branch < 2 && !choice_is_union(question); branch++) {
            const Shape *alone = answered(pair.next, question, branch, false);

            /* In context, the choices within a branch would multiply with those beside it. */
            if (!in_context || view_behind(alone)->open != NIL)
                enqueue(comparison, answered(pair.previous, question, branch, false), alone,
                        pending->path, Max(pending->unions_split, 1));
            if (in_context)
                enqueue(comparison, answered(pair.previous, question, branch, true),
                        answered(pair.next, question, branch, true), pending->path,
                        MAX_UNIONS_SPLIT);
        }
    }
}

/* Whether enums and constants name every value of this type that the shape allows. */
static bool
lists_all(const Shape *shape, uint32 type, int *visits_left)
{
    const View *view = view_behind(shape);
    ListCell *choice, *branch;

    if (!(shape->types & type) || shape->allowed_count > 0)
        return true;
    check_stack_depth();
    foreach (choice, view->open) {
        bool all = true;

        foreach (branch, ((Choice *) lfirst(choice))->branches)
            all = all && (*visits_left)-- > 0 &&
                  lists_all(&view_of(view->schema, lfirst(branch))->shape, type, visits_left);
        if (all)
            return true;
    }
    return false;
}

static bool
drops_value(Pair pair, JValue value)
{
    CHECK_FOR_INTERRUPTS();
    return shape_accepts(pair.previous, value) && !shape_accepts(pair.next, value);
}

/* `lister` is the previous shape, or one of its branches. */
static bool
drops_a_listed_value(Pair pair, const Shape *lister, int *visits_left)
{
    const View *view = view_behind(lister);
    ListCell *choice, *branch;

    check_stack_depth();
    for (int i = 0; i < lister->allowed_count; i++)
        if (drops_value(pair, lister->allowed[i]))
            return true;
    foreach (choice, lister->allowed_count == 0 ? view->open : NIL)
        foreach (branch, ((Choice *) lfirst(choice))->branches)
            if ((*visits_left)-- > 0 &&
                drops_a_listed_value(pair, &view_of(view->schema, lfirst(branch))->shape,
                                     visits_left))
                return true;
    return false;
}

static bool
drops_a_value(Pair pair)
{
    static const uint32 endless_types[] = {TYPE_STRING, TYPE_INTEGER, TYPE_FRACTION, TYPE_ARRAY,
                                           TYPE_OBJECT};
    static const JType literals[] = {J_TRUE, J_FALSE, J_NULL};

    for (size_t i = 0; i < lengthof(endless_types); i++)
        if (!lists_all(pair.previous, endless_types[i], &(int){MAX_BRANCHES_SEARCHED}) &&
            lists_all(pair.next, endless_types[i], &(int){MAX_BRANCHES_SEARCHED}))
            return true;
    /* A oneOf of objects that names no type lets these through only by accident. */
    for (size_t i = 0; i < lengthof(literals) && pair.previous->types != TYPE_ANY; i++)
        if (drops_value(pair, (JValue){"", 0, literals[i]}))
            return true;
    return drops_a_listed_value(pair, pair.previous, &(int){MAX_BRANCHES_SEARCHED});
}

static bool
share_a_value(const Shape *a, const Shape *b)
{
    ValueSet listed = {.values = b->allowed, .count = b->allowed_count};

    for (int i = 0; i < a->allowed_count; i++)
        if (value_set_contains(&listed, a->allowed[i]))
            return true;
    return a->allowed_count == 0 || b->allowed_count == 0;
}

/* How well one variant continues another: by its discriminator first, then by its keys. */
static int64
likeness(const Shape *previous, const Shape *next)
{
    int64 score = -(int64) previous->field_count;

    CHECK_FOR_INTERRUPTS();
    for (int i = 0; i < next->field_count; i++) {
        int before = shape_find_field(previous, next->fields[i].name);

        score -= next->fields[i].required && (before < 0 || !previous->fields[before].required);
        if (before < 0) {
            score--;
            continue;
        }

        const Shape *was = shape_of_field(previous, before);
        const Shape *is = shape_of_field(next, i);

        score += 2 - ((was->types & ~is->types) != 0);
        if (!share_a_value(was, is))
            score -= PG_INT32_MAX;
    }
    return score;
}

/*
 * Compares each old variant with the new one most like it. Of equals, the one at the same place
 * is taken, or after it if variants were inserted.
 */
static void
compare_variants(Comparison *comparison, List *previous, List *next, const Pending *pending)
{
    int expected = 0;
    ListCell *cell;

    foreach (cell, previous) {
        int best = 0;
        int64 best_score = PG_INT64_MIN;
        int64 perfect = ((const Shape *) lfirst(cell))->field_count;

        for (int i = 0; i < list_length(next) && best_score < perfect; i++) {
            int candidate = (expected + i) % list_length(next);
            int64 score = likeness(lfirst(cell), list_nth(next, candidate));

            if (score > best_score) {
                best_score = score;
                best = candidate;
            }
        }
        expected = best + 1;
        enqueue(comparison, lfirst(cell), list_nth(next, best), pending->path,
                pending->unions_split + 1);
    }
}

static void
compare_types(Comparison *comparison, Pair pair, const char *path)
{
    const char *subject = path[0] != '\0' ? path : "The payload";
    uint32 types = pair.previous->types;

    if (types & ~pair.next->types)
        add_change(comparison, psprintf("%s is narrowed from %s to %s.", subject,
                                        types == TYPE_ANY ? "any type" : types_to_cstring(types),
                                        types_to_cstring(pair.next->types)));
    else if (types != 0 && drops_a_value(pair))
        add_change(comparison, psprintf("%s is narrowed to fewer values.", subject));
    if (types & pair.next->types & TYPE_ARRAY)
        compare_arrays(comparison, pair, path);
}

static void
compare(Comparison *comparison, const Pending *pending)
{
    Pair pair = pending->pair;

    CHECK_FOR_INTERRUPTS();
    if (pending->unions_split == 0)
        compare_types(comparison, pair, pending->path);
    if (!(pair.previous->types & pair.next->types & TYPE_OBJECT))
        return;
    if (pending->unions_split < MAX_UNIONS_SPLIT &&
        list_length(comparison->pending) < MAX_PAIRS_FOR_SPLITTING) {
        List *previous = object_variants(pair.previous);
        List *next = object_variants(pair.next);

        if (linitial(previous) != pair.previous || linitial(next) != pair.next) {
            compare_variants(comparison, previous, next, pending);
            return;
        }
        compare_conditions(comparison, pending);
    }
    compare_objects(comparison, pair, pending->path);
}

List *
schema_breaking_changes(Schema *previous, Schema *next)
{
    HASHCTL options = {
        .keysize = sizeof(Pair), .entrysize = sizeof(Pair), .hcxt = CurrentMemoryContext};
    Comparison comparison = {.seen = hash_create("selfheal compared shapes", 64, &options,
                                                 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};

    enqueue(&comparison, shape_root(previous), shape_root(next), "", 0);
    for (int i = 0; i < list_length(comparison.pending) &&
                    list_length(comparison.changes) < MAX_ERRORS_REPORTED;
         i++)
        compare(&comparison, list_nth(comparison.pending, i));
    hash_destroy(comparison.seen);
    return comparison.changes;
}
