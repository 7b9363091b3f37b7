/* Walks payloads beside their schema, and keeps the two trees of paths that result. */
#include "compat.h"

#include "json/compare.h"
#include "mapping/path.h"
#include "mapping/overlay.h"
#include "miscadmin.h"
#include "stated_limits.h"

constexpr int MAX_SLOTS = 10000;
constexpr int MAX_COMPARISONS = 300000;
constexpr int MAX_SIGHTINGS = 512;
constexpr int MAX_FITTING_SIGHTINGS = 128; /* leaves room for the misfits that come later */
constexpr int MAX_ABSENT_DEPTH = 3;
constexpr int MAX_STRAY_DEPTH = 12;

#define TYPE_CONTAINER (TYPE_ARRAY | TYPE_OBJECT)

/* The index has several tables in one. Slots are aligned, so their addresses leave bits free. */
#define SLOTS_OF(slot) ((uintptr_t) (slot))
#define SPELLINGS_OF(slot) ((uintptr_t) (slot) + 2)
constexpr int WILDCARD_BIT = 1;
constexpr int SCOPE_STEP = 8;
constexpr int PLACES_BIT = 4;

static void *
find_child(const Overlay *overlay, uint64 scope, JValue key)
{
    if (segment_is_wildcard(key))
        return key_map_get(overlay->index, scope | WILDCARD_BIT, jvalue_cstring(""));
    return key_map_get(overlay->index, scope, key);
}

static void
index_child(Overlay *overlay, uint64 scope, JValue key, void *child)
{
    if (segment_is_wildcard(key))
        key_map_put(overlay->index, scope | WILDCARD_BIT, jvalue_cstring(""), child);
    else
        key_map_put(overlay->index, scope, key, child);
}

static uint64
new_scope(Overlay *overlay)
{
    overlay->last_scope += SCOPE_STEP;
    return overlay->last_scope | PLACES_BIT;
}

/* NULL when there are too many. */
static Place *
enter_place(Overlay *overlay, Place *parent, JValue key)
{
    Place *place = parent ? find_child(overlay, parent->children_scope, key) : nullptr;

    if (place)
        return place;
    if (list_length(overlay->places) >= MAX_PATHS_MATCHED) {
        overlay->overflowed = true;
        return nullptr;
    }
    place = palloc(sizeof(Place));
    *place = (Place){.parent = parent,
                     .scope = place,
                     .key = key,
                     .path = "",
                     .children_scope = new_scope(overlay)};
    if (parent) {
        /* What a conversion uncovers has a path only once the conversion has run. */
        place->path = path_append(parent->opener ? parent->slot->path : parent->path, key);
        place->scope = segment_is_wildcard(key) ? place : parent->scope;
        parent->children = lappend(parent->children, place);
        index_child(overlay, parent->children_scope, key, place);
    }
    overlay->places = lappend(overlay->places, place);
    return place;
}

Slot *
slot_child(const Overlay *overlay, const Slot *parent, JValue key)
{
    return find_child(overlay, SLOTS_OF(parent), key);
}

static Slot *
enter_slot(Overlay *overlay, Slot *parent, JValue key, const Shape *shape)
{
    Slot *slot = parent ? slot_child(overlay, parent, key) : nullptr;

    if (!slot) {
        slot = palloc(sizeof(Slot));
        *slot = (Slot){.parent = parent, .scope = slot, .key = key, .path = ""};
        if (parent) {
            slot->path = path_append(parent->path, key);
            slot->scope = segment_is_wildcard(key) ? slot : parent->scope;
            parent->children = lappend(parent->children, slot);
            parent->spelling_indexed = false;
            index_child(overlay, SLOTS_OF(parent), key, slot);
        }
        overlay->slots = lappend(overlay->slots, slot);
    }
    slot->shapes = list_append_unique_ptr(slot->shapes, (Shape *) shape);
    return slot;
}

static void
expand_slot(Overlay *overlay, Slot *slot, const Shape *shape)
{
    if (list_member_ptr(slot->expanded, shape))
        return;
    slot->expanded = lappend(slot->expanded, (Shape *) shape);
    for (int i = 0; i < shape->field_count; i++)
        enter_slot(overlay, slot, shape->fields[i].name, shape_of_field(shape, i))->required |=
            shape->fields[i].required;
}

static void
record(Place *place, const Sighting *sighting, int limit)
{
    int count = place->sighting_count;

    place->types |= shape_type_of(sighting->value);
    if (count >= limit)
        return;
    if (count == 0)
        place->sightings = palloc(sizeof(Sighting));
    else if ((count & (count - 1)) == 0)
        place->sightings = repalloc(place->sightings, sizeof(Sighting) * 2 * count);
    place->sightings[place->sighting_count++] = *sighting;
}

static Sighting
sighting_of_child(const Sighting *parent, JValue key, JValue value)
{
    return (Sighting){value, parent->value, segment_is_wildcard(key) ? value : parent->scope,
                      parent->payload};
}

static bool
next_child(JValue container, JCursor *cursor, JValue *key, JValue *value)
{
    CHECK_FOR_INTERRUPTS();
    *key = SEGMENT_WILDCARD;
    return container.type == J_ARRAY ? jcursor_next_item(cursor, value)
                                     : jcursor_next_member(cursor, key, value);
}

static void collect_children(Overlay *overlay, Place *place, const Sighting *at, int depth);

static Place *
collect_stray(Overlay *overlay, Place *parent, const Sighting *at, JValue key, JValue value,
              int depth)
{
    Place *place = find_child(overlay, parent->children_scope, key);

    if (!place && !segment_is_wildcard(key) && key_is_data(key))
        key = SEGMENT_WILDCARD;
    if (!place && !(place = enter_place(overlay, parent, key)))
        return nullptr;

    Sighting sighting = sighting_of_child(at, key, value);

    record(place, &sighting, MAX_SIGHTINGS);
    if (jvalue_is_container(value) && depth < MAX_STRAY_DEPTH)
        collect_children(overlay, place, &sighting, depth + 1);
    return place;
}

static void
collect_children(Overlay *overlay, Place *place, const Sighting *at, int depth)
{
    JCursor cursor = jcursor_open(at->value);

    for (JValue key, value; !overlay->overflowed && next_child(at->value, &cursor, &key, &value);)
        collect_stray(overlay, place, at, key, value, depth);
}

static void
note_stray(Overlay *overlay, Place *place, const Shape *open, const Shape *settled)
{
    if (!place || place->parent_shape)
        return;
    place->parent_shape = settled;
    place->shadowed = open != settled && !segment_is_wildcard(place->key) &&
                      shape_find_field(open, place->key) >= 0;
    overlay->overflowed |= ++overlay->stray_count > MAX_STRAY_KEYS_MATCHED;
}

static void walk_children(Overlay *overlay, Place *place, const Shape *shape, const Sighting *at);

static void
walk(Overlay *overlay, Place *place, Slot *slot, const Shape *shape, const Sighting *at)
{
    bool container = jvalue_is_container(at->value);
    bool fits = container ? (shape->types & shape_type_of(at->value)) != 0
                          : shape_accepts(shape, at->value);

    if (!place)
        return;
    if (!place->slot) {
        place->slot = slot;
        slot->places = lappend(slot->places, place);
    }
    place->misfit |= !fits;
    record(place, at, fits ? MAX_FITTING_SIGHTINGS : MAX_SIGHTINGS);
    if (container && fits)
        walk_children(overlay, place, shape, at);
    else if (at->value.type == J_OBJECT)
        collect_children(overlay, place, at, 1);
}

static void
walk_children(Overlay *overlay, Place *place, const Shape *shape, const Sighting *at)
{
    const Shape *settled = shape_for(shape, at->value);
    JCursor cursor = jcursor_open(at->value);

    check_stack_depth();
    if (at->value.type == J_OBJECT)
        expand_slot(overlay, place->slot, settled);
    for (JValue key, value; !overlay->overflowed && next_child(at->value, &cursor, &key, &value);) {
        int field = segment_is_wildcard(key) ? -1 : shape_find_field(settled, key);
        const Shape *inner;

        if (field >= 0)
            inner = shape_of_field(settled, field);
        else if (segment_is_wildcard(key))
            inner = shape_of_item(settled, cursor.index - 1);
        else if ((inner = shape_of_map_entry(settled, key)))
            key = SEGMENT_WILDCARD;
        else {
            if (settled->field_count > 0 || settled->closed)
                note_stray(overlay, collect_stray(overlay, place, at, key, value, 0), shape,
                           settled);
            continue;
        }

        Sighting sighting = sighting_of_child(at, key, value);

        walk(overlay, enter_place(overlay, place, key),
             enter_slot(overlay, place->slot, key, inner), inner, &sighting);
    }
}

Overlay *
overlay_create(Matcher *matcher, const List *payloads, bool in_load)
{
    Overlay *overlay = palloc(sizeof(Overlay));
    const Shape *shape = shape_root(matcher->knowledge.schema);
    ListCell *cell;

    *overlay = (Overlay){.matcher = matcher, .in_load = in_load, .index = key_map_create(128)};
    overlay->root = enter_place(overlay, nullptr, SEGMENT_WILDCARD);

    Slot *root = enter_slot(overlay, nullptr, SEGMENT_WILDCARD, shape);

    root->required = true;
    foreach (cell, payloads) {
        JValue payload = *(const JValue *) lfirst(cell);

        walk(overlay, overlay->root, root, shape,
             &(Sighting){payload, JVALUE_ABSENT, payload, payload});
    }
    return overlay;
}

bool
overlay_may_compare(Overlay *overlay)
{
    overlay->overflowed |= ++overlay->comparisons > MAX_COMPARISONS;
    return !overlay->overflowed;
}

static void
discard_children(Overlay *overlay, Place *place)
{
    ListCell *cell;

    check_stack_depth();
    foreach (cell, place->children) {
        Place *child = lfirst(cell);

        overlay_vacate(child);
        child->discarded = true;
        discard_children(overlay, child);
    }
    place->children = NIL;
    place->children_scope = new_scope(overlay);
}

static const Shape *
shape_for_type(const Slot *slot, JValue value)
{
    ListCell *cell;

    foreach (cell, slot->shapes)
        if (((const Shape *) lfirst(cell))->types & shape_type_of(value))
            return lfirst(cell);
    return nullptr;
}

static JValue
opened(const Place *place, JValue value)
{
    JValue result;

    if (place->opener && value.type != J_ABSENT &&
        conversion_apply(place->opener, value, linitial(place->slot->shapes), &result) ==
            CONVERT_DONE)
        return result;
    return value;
}

void
overlay_vacate(Place *place)
{
    if (place->slot)
        place->slot->places = list_delete_ptr(place->slot->places, place);
    place->slot = nullptr;
    place->misfit = false;
}

void
overlay_fill(Overlay *overlay, Place *place, Slot *slot, const Conversion *opener)
{
    overlay_vacate(place);
    discard_children(overlay, place);
    place->slot = slot;
    place->opener = opener;
    slot->places = lappend(slot->places, place);
    for (int i = 0; i < place->sighting_count; i++) {
        Sighting sighting = place->sightings[i];

        sighting.value = opened(place, sighting.value);

        const Shape *shape = shape_for_type(slot, sighting.value);

        if (shape && jvalue_is_container(sighting.value))
            walk_children(overlay, place, shape, &sighting);
    }
}

uint32
slot_types(const Slot *slot)
{
    uint32 types = 0;
    ListCell *cell;

    foreach (cell, slot->shapes)
        types |= ((const Shape *) lfirst(cell))->types;
    return types;
}

bool
slot_accepts(const Slot *slot, JValue value)
{
    ListCell *cell;

    foreach (cell, slot->shapes)
        if (shape_accepts(lfirst(cell), value))
            return true;
    return false;
}

bool
slot_is_needed(const Slot *slot)
{
    while (slot->required && slot->parent && slot->parent->places == NIL)
        slot = slot->parent;
    return slot->required;
}

/* A container where a scalar belongs, or the reverse, leaves the slot as good as empty. */
static bool
counts_as_filling(const Place *place, JValue value)
{
    uint32 types = slot_types(place->slot);

    if (value.type == J_ABSENT || value.type == J_NULL)
        return false;
    if (!place->misfit)
        return true;
    return value.type == J_OBJECT ? (types & TYPE_OBJECT) != 0
                                  : (types & ~(TYPE_OBJECT | TYPE_NULL)) != 0;
}

static bool
is_filled_in(const Slot *slot, const Place *scope, JValue scope_value)
{
    ListCell *cell;

    foreach (cell, slot->places) {
        const Place *place = lfirst(cell);

        if (place->scope == scope && counts_as_filling(place, place_value_in(place, scope_value)))
            return true;
    }
    return false;
}

bool
slot_is_lacking(const Slot *slot)
{
    ListCell *cell;

    foreach (cell, slot->scope->places) {
        const Place *scope = lfirst(cell);

        for (int i = 0; scope->scope == scope && i < scope->sighting_count; i++)
            if (!is_filled_in(slot, scope, scope->sightings[i].value))
                return true;
    }
    return slot->places == NIL;
}

bool
place_is_source(const Place *place)
{
    if (place->discarded || place->link || place->holds_link || place->scope == place ||
        !place->scope->slot)
        return false;
    /* A scalar that stands where an object belongs may be one of that object's fields. */
    return !place->slot || (place->misfit && !(place->types & TYPE_CONTAINER) &&
                            !(slot_types(place->slot) & ~(TYPE_OBJECT | TYPE_NULL)));
}

List *
overlay_sources(const Overlay *overlay)
{
    List *sources = NIL;
    ListCell *cell;

    foreach (cell, overlay->places)
        if (place_is_source(lfirst(cell)))
            sources = lappend(sources, lfirst(cell));
    return sources;
}

static int
absent_depth(const Slot *slot)
{
    int depth = 0;

    for (; slot && slot->places == NIL; slot = slot->parent)
        depth++;
    return depth;
}

static void
expand_fully(Overlay *overlay, Slot *slot)
{
    ListCell *cell;

    if (slot->expanded == NIL)
        foreach (cell, slot->shapes)
            expand_slot(overlay, slot, lfirst(cell));
}

List *
overlay_targets(Overlay *overlay)
{
    List *targets = NIL;

    /* The list grows on the way. */
    for (int i = 0; i < list_length(overlay->slots); i++) {
        Slot *slot = list_nth(overlay->slots, i);

        CHECK_FOR_INTERRUPTS();
        if (slot->scope->places == NIL)
            continue;
        if (list_length(overlay->slots) < MAX_SLOTS && absent_depth(slot) <= MAX_ABSENT_DEPTH)
            expand_fully(overlay, slot);
        if (slot->scope != slot)
            targets = lappend(targets, slot);
    }
    return targets;
}

Slot *
overlay_slot_at(Overlay *overlay, const char *text)
{
    Slot *slot = linitial(overlay->slots);
    Path path;

    if (!path_parse(text, &path))
        return nullptr;
    for (int i = 0; slot && i < path.depth; i++) {
        expand_fully(overlay, slot);
        slot = slot_child(overlay, slot, path.segments[i]);
    }
    return slot;
}

Slot *
slot_child_spelt(Overlay *overlay, Slot *parent, JValue key)
{
    ListCell *cell;

    if (!parent->spelling_indexed)
        foreach (cell, parent->children) {
            Slot *child = lfirst(cell);

            if (child->scope == child)
                continue;

            JValue spelling = jvalue_cstring(matcher_name(overlay->matcher, child->key)->spelling);
            const Slot *known = key_map_get(overlay->index, SPELLINGS_OF(parent), spelling);

            /* The parent stands for "more than one". */
            key_map_put(overlay->index, SPELLINGS_OF(parent), spelling,
                        known && known != child ? parent : child);
        }
    parent->spelling_indexed = true;

    Slot *slot = key_map_get(overlay->index, SPELLINGS_OF(parent),
                             jvalue_cstring(matcher_name(overlay->matcher, key)->spelling));

    return slot == parent ? nullptr : slot;
}

Place *
place_anchor(const Place *place)
{
    Place *anchor = place->parent;

    while (anchor && !anchor->slot)
        anchor = anchor->parent;
    return anchor;
}

const char *
place_destination(const Place *place)
{
    const Place *anchor = place_anchor(place);

    if (place->slot)
        return place->slot->path;

    const char *base = anchor->opener ? anchor->slot->path : anchor->path;

    return psprintf("%s%s", anchor->slot->path, place->path + strlen(base));
}

bool
place_is_moved(const Place *place)
{
    while (place && !place->link)
        place = place->parent;
    return place != nullptr;
}

JValue
place_example(const Place *place)
{
    for (int i = 0; i < place->sighting_count; i++)
        if (place->sightings[i].value.type != J_NULL)
            return place->sightings[i].value;
    return (JValue){"", 0, J_NULL};
}

JValue
place_value_in(const Place *place, JValue scope)
{
    if (place->scope == place)
        return scope;
    check_stack_depth();
    return jvalue_member(opened(place->parent, place_value_in(place->parent, scope)), place->key);
}

Occupancy
slot_occupancy(const Slot *slot, const Place *place, Place **occupant)
{
    Occupancy occupancy = OCCUPANCY_FREE;
    bool sometimes_free = false;

    for (int i = 0; slot->places != NIL && i < place->sighting_count; i++) {
        const Sighting *sighting = &place->sightings[i];
        bool taken = false;
        ListCell *cell;

        foreach (cell, slot->places) {
            Place *other = lfirst(cell);

            if (other == place || other->scope != place->scope)
                continue;

            JValue value = place_value_in(other, sighting->scope);

            if (!counts_as_filling(other, value))
                continue;
            taken = true;
            *occupant = other;
            if (sighting->value.type != J_NULL && !jvalue_equal(value, sighting->value))
                return OCCUPANCY_CONFLICT;
            occupancy = OCCUPANCY_EQUAL;
        }
        sometimes_free |= !taken;
    }
    return sometimes_free ? OCCUPANCY_FREE : occupancy;
}
