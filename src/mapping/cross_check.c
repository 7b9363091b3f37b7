/* The vetoes that only the whole picture shows: rivals, units left behind, instructions. */
#include "compat.h"

#include "mapping/link.h"
#include "mapping/value_form.h"
#include "miscadmin.h"

constexpr int MAX_RIVAL_PAIRS = 500000;

static bool
reads_as_instructions(const Place *place)
{
    if (place->scope != place && reads_as_instruction(place->key))
        return true;
    for (int i = 0; i < place->sighting_count; i++) {
        const Sighting *sighting = &place->sightings[i];

        if (reads_as_instruction(sighting->value))
            return true;
        /* A sentence as a key counts as data, and its place has no key of its own. */
        if (place->scope == place && sighting->parent.type == J_OBJECT && i == 0) {
            JCursor cursor = jcursor_open(sighting->parent);

            for (JValue key, value; jcursor_next_member(&cursor, &key, &value);)
                if (reads_as_instruction(key))
                    return true;
        }
    }
    return false;
}

bool
overlay_has_instructions(const Overlay *overlay)
{
    ListCell *cell;

    foreach (cell, overlay->places) {
        const Place *place = lfirst(cell);
        bool unexplained = place->link ? place->link->names.kinship != KIN_SAME : !place->slot;

        CHECK_FOR_INTERRUPTS();
        if (!place->discarded && unexplained && reads_as_instructions(place))
            return true;
    }
    return false;
}

/* Another key that means the same, or stands beside a bare `value`, and has another value. */
static void
check_rivals(Overlay *overlay, Link *link, const List *leftovers)
{
    const KeyName *name = matcher_name(overlay->matcher, link->slot->key);
    ListCell *cell;

    foreach (cell, leftovers) {
        Place *other = lfirst(cell);
        Place *occupant;
        Link rival;

        CHECK_FOR_INTERRUPTS();
        if (!link->names.bare_content &&
            !names_may_agree(matcher_name(overlay->matcher, other->key), name))
            continue;
        if (!link_compare(overlay, other, link->slot, &rival) ||
            (rival.names.kinship < KIN_MEANING &&
             !(link->names.bare_content && other->parent == link->place->parent &&
               place_example(other).type == place_example(link->place).type)) ||
            link_is_habitual(overlay, &rival) ||
            slot_occupancy(link->slot, other, &occupant) == OCCUPANCY_EQUAL ||
            !fit_lossless(overlay, other, link->slot).convert)
            continue;
        link_veto(link, psprintf("%s is a candidate too", other->path));
        return;
    }
}

static List *
with_sense(List *senses, const Dictionary *dictionary, const char *text)
{
    const Term *sense = text ? dictionary_find(dictionary, jvalue_cstring(text)) : nullptr;

    return sense ? lappend(senses, unconstify(Term *, sense)) : senses;
}

/* All that the words of a key may stand for, if `ambiguous` only of those with several senses. */
static List *
senses_of(const Overlay *overlay, JValue key, bool ambiguous)
{
    const Dictionary *dictionary = overlay->matcher->knowledge.dictionary;
    List *senses = NIL;
    char *rest;

    for (const char *word = strtok_r(name_as_phrase(key), "_", &rest); word;
         word = strtok_r(nullptr, "_", &rest)) {
        const Term *term = dictionary_find(dictionary, jvalue_cstring(word));

        if (!term || (ambiguous && term->reading_count + (term->meaning != nullptr) < 2))
            continue;
        senses = lappend(senses, unconstify(Term *, term));
        senses = with_sense(senses, dictionary, term->meaning);
        for (int i = 0; i < MAX_TERM_READINGS && i < term->reading_count; i++)
            senses = with_sense(senses, dictionary, term->readings[i]);
    }
    return senses;
}

static const Term *
find_contrasting(const List *terms, const List *others)
{
    ListCell *cell;
    ListCell *other;

    foreach (cell, terms)
        foreach (other, others)
            if (terms_contrast(lfirst(cell), lfirst(other)))
                return lfirst(cell);
    return nullptr;
}

/* Beside rx_bytes, tx_bytes is no transaction's; beside neg, pos is no position. */
static void
check_other_sense(Overlay *overlay, Link *link, const List *leftovers)
{
    List *senses = senses_of(overlay, link->place->key, true);
    const KeyName *field = matcher_name(overlay->matcher, link->slot->key);
    ListCell *cell;

    foreach (cell, senses) {
        const Term *sense = lfirst(cell);

        if (words_contain(&field->words, sense->text) ||
            words_contain(&field->concepts, sense->text))
            senses = foreach_delete_current(senses, cell);
    }
    if (senses == NIL)
        return;
    foreach (cell, leftovers) {
        const Place *other = lfirst(cell);

        CHECK_FOR_INTERRUPTS();
        if (other->parent != link->place->parent || other->scope == other)
            continue;

        const Term *sense = find_contrasting(senses, senses_of(overlay, other->key, false));

        if (sense) {
            link_veto(link,
                      psprintf("beside %s, the key may mean \"%s\"", other->path, sense->text));
            return;
        }
    }
}

/* A new key such as `unit` or `currency` may change what the number beside it means. */
static void
check_measure_beside(Overlay *overlay, Link *link, const List *measures)
{
    const KeyName *name = matcher_name(overlay->matcher, link->place->key);
    ListCell *cell;

    if (value_magnitude(link->fit.example) < 0)
        return;
    foreach (cell, measures) {
        const Place *measure = lfirst(cell);
        const KeyName *measure_name = matcher_name(overlay->matcher, measure->key);
        bool of_money = words_contain(&measure_name->concepts, "currency");
        bool wrapped = !link->place->parent->slot || link->place->parent->misfit;
        bool concerns_it =
            measure_name->concepts.count == 1
                ? wrapped ||
                      (of_money ? name_has_role(name, ROLE_MONEY) : !name_has_role(name, ROLE_HEAD))
                : words_contain(&name->concepts, measure_name->concepts.items[0].text);

        if (measure->parent == link->place->parent && concerns_it)
            link_veto(link, psprintf("the new key %s may give it another unit", measure->path));
    }
}

static List *
find_new_measures(Overlay *overlay, const List *leftovers)
{
    List *measures = NIL;
    ListCell *cell;

    foreach (cell, leftovers) {
        Place *place = lfirst(cell);
        const Words *words = &matcher_name(overlay->matcher, place->key)->concepts;

        if ((words->items[words->count - 1].term->roles & ROLE_MEASURE) &&
            !profile_of_path(overlay->matcher->knowledge.profile, place_destination(place)))
            measures = lappend(measures, place);
    }
    return measures;
}

/* An object only groups the record's fields if they are most of it: meta/total may count pages. */
static void
check_group(Link *link)
{
    const Place *group = link->place->parent;
    int fields = 0;
    ListCell *cell;

    if (group->slot)
        return;
    foreach (cell, group->children) {
        const Place *member = lfirst(cell);

        fields += member->link || member->holds_link;
    }
    if (fields * 2 <= list_length(group->children) ||
        (fields == 1 && (link->names.group->roles & ROLE_ASIDE)))
        link_veto(link, psprintf("%s may be a thing of its own", group->path));
}

static bool
will_exist(const Slot *slot)
{
    ListCell *cell;

    check_stack_depth();
    foreach (cell, slot->children)
        if (will_exist(lfirst(cell)))
            return true;
    return slot->places != NIL;
}

/* Filling one field of an absent object makes the object, and it must then be whole. */
static void
check_new_parents(Link *link)
{
    for (const Slot *parent = link->slot->parent;
         parent && parent->places == NIL && !slot_is_needed(parent); parent = parent->parent) {
        ListCell *cell;

        foreach (cell, parent->children) {
            const Slot *sibling = lfirst(cell);

            if (sibling->required && !will_exist(sibling)) {
                link_veto(link, psprintf("nothing fills %s beside it", sibling->path));
                return;
            }
        }
    }
}

/* Alone, franc is no franchise; among other shortened keys, it may well be. */
static bool
keys_are_shortened(const Overlay *overlay)
{
    int respelt = 0;
    ListCell *cell;

    foreach (cell, overlay->links) {
        const Link *link = lfirst(cell);

        respelt += !link->exact && !link->wrapper && link->names.kinship == KIN_SAME &&
                   link->place->key.length < link->slot->key.length;
    }
    return respelt > 1;
}

void
overlay_cross_check(Overlay *overlay)
{
    if (overlay->links == NIL || overlay->overflowed)
        return;

    List *leftovers = overlay_sources(overlay);
    List *measures = find_new_measures(overlay, leftovers);
    bool instructed = overlay_has_instructions(overlay);
    bool shortened = keys_are_shortened(overlay);
    int64 pairs = 0;
    ListCell *cell;

    foreach (cell, overlay->links) {
        Link *link = lfirst(cell);

        if (instructed)
            link_veto(link, "a new key or its value reads as an instruction");
        if (link->wrapper || link->place->scope == link->place)
            continue;
        if (!link->exact && (pairs += list_length(leftovers)) > MAX_RIVAL_PAIRS)
            link_veto(link, "there are too many other new keys to rule out a rival");
        else if (!link->exact) {
            check_rivals(overlay, link, leftovers);
            check_other_sense(overlay, link, leftovers);
        }
        if (strcmp(link->origin, link->slot->path) != 0)
            check_measure_beside(overlay, link, measures);
        check_new_parents(link);
        if (link->names.cut && !shortened)
            link_veto(link, "the key may be a word of its own, and not the field's cut short");
        if (link->names.group)
            check_group(link);
    }
}
