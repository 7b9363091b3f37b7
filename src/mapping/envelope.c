/* Finds an object that was wrapped around a record, and a wrapper that was taken away. */
#include "compat.h"

#include "mapping/link.h"
#include "miscadmin.h"

constexpr int MAX_COVERAGE_PAIRS = 4096;

/* How the keys of one object answer the fields of a slot. */
typedef struct Coverage {
    int keys;
    int matched;
    int taken;    /* matched fields that are filled already */
    int specific; /* matched fields that not just any object may have */
    bool has_required;
} Coverage;

static Slot *
field_for_key(Overlay *overlay, Slot *object, JValue key, bool affordable)
{
    Slot *field = slot_child(overlay, object, key);
    ListCell *cell;

    if (field || (field = slot_child_spelt(overlay, object, key)) || !affordable)
        return field;
    foreach (cell, object->children) {
        field = lfirst(cell);
        if (!overlay_may_compare(overlay))
            return nullptr;
        if (field->scope != field && names_compare(matcher_name(overlay->matcher, key),
                                                   matcher_name(overlay->matcher, field->key))
                                             .kinship == KIN_SAME)
            return field;
    }
    return nullptr;
}

static Coverage
cover(Overlay *overlay, JValue content, Slot *object)
{
    Coverage coverage = {.keys = (int) jvalue_count(content)};
    bool affordable = (int64) coverage.keys * list_length(object->children) <= MAX_COVERAGE_PAIRS;
    JCursor cursor = jcursor_open(content);
    int required = 0;
    ListCell *cell;

    foreach (cell, object->children)
        required += ((const Slot *) lfirst(cell))->required;
    for (JValue key, value; jcursor_next_member(&cursor, &key, &value);) {
        const Slot *field =
            key_is_data(key) ? nullptr : field_for_key(overlay, object, key, affordable);

        CHECK_FOR_INTERRUPTS();
        if (!field)
            continue;
        coverage.matched++;
        coverage.specific +=
            !name_is_all(matcher_name(overlay->matcher, field->key), ROLE_GENERIC | ROLE_MOVABLE);
        coverage.taken += field->places != NIL && !slot_is_lacking(field);
        required -= field->required;
    }
    coverage.has_required = required <= 0;
    return coverage;
}

/* Whether the place has a field of its slot in the payloads that a sighting of the wrapper is from.
 */
static bool
has_own_fields(const Place *place, const Sighting *sighting)
{
    ListCell *cell;

    foreach (cell, place->children) {
        const Place *child = lfirst(cell);

        if (child->slot && child->scope != child &&
            place_value_in(child, sighting->scope).type != J_ABSENT)
            return true;
    }
    return false;
}

/* {"refund": {...}} may hold a refund of the record, unless the record is itself a refund. */
static bool
shifts_meaning(Overlay *overlay, JValue key, const Slot *object)
{
    const KeyName *name = matcher_name(overlay->matcher, key);
    const KeyName *subject = slot_subject(overlay, object);
    ListCell *cell;

    for (int i = 0; i < name->words.count; i++) {
        const Word *word = &name->words.items[i];
        bool own = subject && words_contain(&subject->words, word->text);

        if (!(word->term->roles & (ROLE_QUALIFIER | ROLE_RELATIVE | ROLE_NEGATION)))
            continue;
        foreach (cell, object->children) {
            const Slot *field = lfirst(cell);

            own |= field->scope != field && !(word->term->roles & ROLE_RELATIVE) &&
                   strcmp(matcher_name(overlay->matcher, field->key)->spelling,
                          psprintf("%sid", word->text)) == 0;
        }
        if (!own)
            return true;
    }
    return false;
}

static bool
only_groups(const KeyName *name)
{
    return name_is_envelope(name) || name_is_all(name, ROLE_GROUPING | ROLE_MEMBERS);
}

/* An object that has a name needs no second one: author/organization is not the author. */
static bool
names_another_object(Overlay *overlay, JValue key, const Slot *object)
{
    const KeyName *name = matcher_name(overlay->matcher, key);
    const Slot *named = slot_named(overlay, object);

    return named && !only_groups(name) &&
           !name_is_all(matcher_name(overlay->matcher, named->key), ROLE_MEMBERS) &&
           names_compare(name, matcher_name(overlay->matcher, named->key)).kinship < KIN_MEANING;
}

/* The object that a value is, or holds as its one item or as JSON text. */
static JValue
content_of(JValue value, const char **convert)
{
    *convert = value.type == J_STRING ? "json" : value.type == J_ARRAY ? "unwrap" : "none";
    if (value.type == J_STRING)
        return json_in_string(value);
    return value.type == J_ARRAY && jvalue_count(value) == 1 ? jvalue_item(value, 0) : value;
}

/* Sets the link's score to the number of fields that the wrapper holds. */
static bool
weigh_wrapper(Overlay *overlay, Place *place, Link *link)
{
    Place *anchor = place_anchor(place);
    const char *convert;
    JValue content = content_of(place_example(place), &convert);

    if (content.type != J_OBJECT || anchor->slot->children == NIL)
        return false;

    Coverage coverage = cover(overlay, content, anchor->slot);
    bool known_words = true;
    bool doubtful = false;

    if (coverage.matched == 0)
        return false;
    for (const Place *step = place; step != anchor; step = step->parent) {
        known_words &= name_is_envelope(matcher_name(overlay->matcher, step->key));
        doubtful |= shifts_meaning(overlay, step->key, anchor->slot) ||
                    names_another_object(overlay, step->key, anchor->slot);
    }

    /* One field beside one other key is as likely that object's own. */
    bool mostly_fields = coverage.matched * 2 >= coverage.keys + (coverage.matched == 1);
    /* One key of a `result` or an `object` may well be that thing's own. */
    known_words &= coverage.matched > 1 ||
                   !name_has_role(matcher_name(overlay->matcher, place->key), ROLE_GROUPING);

    bool alone = jvalue_count(place->sightings[0].parent) == 1;
    bool whole = !has_own_fields(anchor, &place->sightings[0]) && mostly_fields &&
                 coverage.matched >= (alone ? 2 : 3) && (coverage.has_required || alone);

    if (coverage.taken > 0 || !(whole || (known_words && (mostly_fields || coverage.has_required))))
        return false;
    /* Where it has only part of the record, keys that are no fields may stay in it, and so do. */
    if (coverage.matched < coverage.keys && !coverage.has_required &&
        place_example(place).type == J_OBJECT && has_own_fields(anchor, &place->sightings[0]) &&
        !((const Shape *) linitial(anchor->slot->shapes))->closed)
        return false;
    *link = (Link){place,
                   anchor->slot,
                   .names = {.kinship = KIN_SAME, .similarity = 1},
                   .fit = fit_through(overlay, place, anchor->slot, convert),
                   .score = coverage.matched,
                   .wrapper = true};
    if (doubtful)
        link_veto(link, "the wrapper's name may stand for another record");
    return link->fit.convert != nullptr;
}

bool
overlay_open_envelope(Overlay *overlay)
{
    List *wrappers = NIL;
    Link *best = nullptr;
    ListCell *cell;

    foreach (cell, overlay->places) {
        Place *place = lfirst(cell);
        Link link;

        CHECK_FOR_INTERRUPTS();
        if (overlay->overflowed || place->slot || place->contested || !place_is_source(place) ||
            !weigh_wrapper(overlay, place, &link))
            continue;
        wrappers = lappend(wrappers, memcpy(palloc(sizeof(Link)), &link, sizeof(Link)));
        if (!best || link.score > best->score ||
            (link.score == best->score && best->vetoes != NIL && link.vetoes == NIL))
            best = llast(wrappers);
    }
    if (!best)
        return false;
    foreach (cell, wrappers) {
        const Link *other = lfirst(cell);

        if (other != best && other->slot == best->slot && other->score * 2 > best->score &&
            other->place != best->place->parent &&
            place_value_in(other->place, best->place->sightings[0].scope).type != J_ABSENT)
            link_veto(best, psprintf("%s is a candidate too", other->place->path));
    }
    link_commit(overlay, best);
    return true;
}

void
overlay_find_dissolved(Overlay *overlay)
{
    ListCell *cell;

    foreach (cell, overlay->slots) {
        const Slot *parent = lfirst(cell);
        const Place *place = parent->places != NIL ? llast(parent->places) : nullptr;
        Slot *only = nullptr;
        int containers = 0;
        ListCell *child_cell;

        if (!place || place->opener || place->sightings[0].value.type != J_OBJECT)
            continue;
        foreach (child_cell, parent->children) {
            Slot *child = lfirst(child_cell);

            if (child->required && child->children != NIL && (slot_types(child) & TYPE_OBJECT)) {
                only = child;
                containers++;
            }
        }
        if (containers != 1 || only->places != NIL || shifts_meaning(overlay, only->key, only))
            continue;

        Coverage coverage = cover(overlay, place->sightings[0].value, only);

        /* Beside other fields, a bare name and email may be anyone's. */
        bool is_recognizable = coverage.specific > 0 || list_length(parent->children) == 1 ||
                               only_groups(matcher_name(overlay->matcher, only->key));

        only->dissolved |= is_recognizable && coverage.has_required && coverage.matched >= 2 &&
                           coverage.matched * 3 >= coverage.keys * 2;
    }
}
