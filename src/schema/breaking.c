/* Finds where a new version of a schema adds a required field or narrows a type. */
#include "compat.h"

#include "miscadmin.h"
#include "schema/resolve.h"
#include "schema/view.h"

/* Unions within unions multiply. Past these, what holds over all branches is compared instead. */
#define MAX_UNIONS_SPLIT 4
#define MAX_PAIRS_FOR_SPLITTING 50000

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

static void
compare_objects(Comparison *comparison, Pair pair, const char *path)
{
    JValue any_key = jvalue_cstring("*");

    for (int i = 0; i < pair.next->field_count; i++) {
        const Field *field = &pair.next->fields[i];
        int before = shape_find_field(pair.previous, field->name);
        const char *field_path = path_to(path, field->name);
        const Shape *previous = before >= 0 ? shape_of_field(pair.previous, before)
                                            : shape_of_map_entry(pair.previous, field->name);

        if (field->required && (before < 0 || !pair.previous->fields[before].required))
            add_change(comparison, psprintf("%s is now required.", field_path));
        if (previous != NULL)
            enqueue(comparison, previous, shape_of_field(pair.next, i), field_path, 0);
    }

    const Shape *previous_entry = shape_of_map_entry(pair.previous, any_key);
    const Shape *next_entry = shape_of_map_entry(pair.next, any_key);

    if (previous_entry != NULL && next_entry != NULL)
        enqueue(comparison, previous_entry, next_entry, path_to(path, any_key), 0);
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

/* The shape's first open union settled on each branch for objects; the shape alone if none. */
static List *
object_variants(const Shape *shape)
{
    View *view = view_behind(shape);
    List *variants = NIL;

    for (int open = 0; open < view->open_count; open++) {
        const Choice *choice = view->open[open].choice;

        for (int i = 0; choice_is_union(choice) && i < list_length(choice->branches); i++) {
            Shape *variant = &view_settle(view, open, i)->shape;

            if (variant->types & TYPE_OBJECT)
                variants = lappend(variants, variant);
        }
        if (variants != NIL)
            return variants;
    }
    return list_make1(unconstify(Shape *, shape));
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
compare(Comparison *comparison, const Pending *pending)
{
    Pair pair = pending->pair;
    uint32 lost = pair.previous->types & ~pair.next->types;
    uint32 kept = pair.previous->types & pair.next->types;

    CHECK_FOR_INTERRUPTS();
    if (lost != 0 && pending->unions_split == 0)
        add_change(comparison, psprintf("%s is narrowed from %s to %s.",
                                        pending->path[0] != '\0' ? pending->path : "The payload",
                                        pair.previous->types == TYPE_ANY
                                            ? "any type"
                                            : types_to_cstring(pair.previous->types),
                                        types_to_cstring(pair.next->types)));
    if ((kept & TYPE_ARRAY) && pending->unions_split == 0)
        compare_arrays(comparison, pair, pending->path);
    if (!(kept & TYPE_OBJECT))
        return;

    bool may_split = pending->unions_split < MAX_UNIONS_SPLIT &&
                     list_length(comparison->pending) < MAX_PAIRS_FOR_SPLITTING;
    List *previous = may_split ? object_variants(pair.previous) : NIL;
    List *next = may_split ? object_variants(pair.next) : NIL;

    if (!may_split || (linitial(previous) == pair.previous && linitial(next) == pair.next))
        compare_objects(comparison, pair, pending->path);
    else
        compare_variants(comparison, previous, next, pending);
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
