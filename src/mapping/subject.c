/*
 * Finds the word that names the record itself, where its keys have gained or lost that word. One
 * key shows nothing: brand_name is not the name. So most fields must have changed alike, and
 * either all keys and fields have, or one of them is the record's id by its literal prefix. Two
 * fields are enough where the record's only id has that word already.
 */
#include "compat.h"

#include "mapping/link.h"
#include "miscadmin.h"

constexpr int MIN_FIELDS_PREFIXED = 3;
constexpr int MAX_PREFIX_PAIRS = 10000;

/* The fields that have gained or lost one word. */
typedef struct Votes {
    int fields;
    bool has_id;
} Votes;

/* The word with which one name is the other, or NULL. */
static const Word *
added_prefix(const KeyName *longer, const KeyName *shorter)
{
    const Word *first = &longer->words.items[0];

    if (longer->words.count != shorter->words.count + 1 || !first->known || first->plural ||
        (first->term->roles & (ROLE_QUALIFIER | ROLE_RELATIVE | ROLE_NEGATION | ROLE_CURRENCY)))
        return nullptr;
    for (int i = 0; i < shorter->words.count; i++)
        if (strcmp(longer->words.items[i + 1].text, shorter->words.items[i].text) != 0)
            return nullptr;
    return first;
}

static bool
is_proven_id(Overlay *overlay, const KeyName *bare, const Place *place, const Slot *field)
{
    const FieldProfile *profile = profile_of_path(overlay->matcher->knowledge.profile, field->path);

    return strcmp(bare->spelling, "id") == 0 &&
           value_peculiarity(linitial(field->shapes), profile, place_example(place)) !=
               PECULIAR_NOT;
}

/* Whether the record has one id, and that is a `word`'s. */
static bool
names_only_id(Overlay *overlay, const Slot *record, const Word *word)
{
    bool found = false;
    ListCell *cell;

    foreach (cell, record->children) {
        const Slot *field = lfirst(cell);

        if (field->scope == field)
            continue;

        const Words *words = &matcher_name(overlay->matcher, field->key)->words;

        if (strcmp(words->items[words->count - 1].text, "id") != 0)
            continue;
        if (words->count != 2 || strcmp(words->items[0].text, word->text) != 0)
            return false;
        found = true;
    }
    return found;
}

/* The word that a key and a field differ in, if they now settle the matter. */
static const Word *
vote(Overlay *overlay, KeyMap *ballots, const Place *place, const Slot *field, int field_count)
{
    const KeyName *key = matcher_name(overlay->matcher, place->key);
    const KeyName *name = matcher_name(overlay->matcher, field->key);
    bool is_added = key->words.count > name->words.count;
    const Word *word = is_added ? added_prefix(key, name) : added_prefix(name, key);

    if (!word)
        return nullptr;

    Votes *votes = key_map_get(ballots, is_added, jvalue_cstring(word->text));

    if (!votes) {
        votes = palloc0(sizeof(Votes));
        key_map_put(ballots, is_added, jvalue_cstring(word->text), votes);
    }
    votes->fields++;
    votes->has_id |= is_proven_id(overlay, is_added ? name : key, place, field);
    if (votes->fields > 1 && names_only_id(overlay, field->parent, word))
        return word;
    if (votes->fields < MIN_FIELDS_PREFIXED || votes->fields * 2 <= field_count)
        return nullptr;

    bool is_everywhere =
        votes->fields == field_count && list_length(place->parent->children) == field_count;

    return votes->has_id || is_everywhere ? word : nullptr;
}

void
overlay_find_subject(Overlay *overlay)
{
    Slot *record = linitial(overlay->slots);
    const Place *object = record->places != NIL ? llast(record->places) : nullptr;
    int field_count = list_length(record->children);
    ListCell *key_cell;
    ListCell *field_cell;

    if (!object || slot_subject(overlay, record) ||
        (int64) list_length(object->children) * field_count > MAX_PREFIX_PAIRS)
        return;

    KeyMap *ballots = key_map_create(field_count + 1);
    const Word *subject = nullptr;

    foreach (key_cell, object->children) {
        const Place *place = lfirst(key_cell);

        if (place->slot || place->scope == place)
            continue;
        CHECK_FOR_INTERRUPTS();
        foreach (field_cell, record->children) {
            const Slot *field = lfirst(field_cell);
            const Word *word = field->places == NIL && field->scope != field
                                   ? vote(overlay, ballots, place, field, field_count)
                                   : nullptr;

            /* home_city and work_city: neither is the city. */
            if (word && subject && strcmp(word->text, subject->text) != 0)
                return;
            subject = word ? word : subject;
        }
    }
    if (subject)
        record->subject = matcher_name(overlay->matcher, jvalue_cstring(subject->text));
}
