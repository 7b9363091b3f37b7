/* The witnesses for one link, and the vetoes that its names and its values raise. */
#include "compat.h"

#include <float.h>

#include "mapping/link.h"
#include "mapping/path.h"
#include "mapping/value_form.h"

constexpr int MAX_WORD_BYTES = 48;

const char *
describe_opposition(const Comparison *names)
{
    const char *from = names->extra[SIDE_FROM];
    const char *to = names->extra[SIDE_TO];

    if (names->unit_case)
        return "the letter case makes another unit, as with Mb and MB";
    if (from && to)
        return psprintf("the names contradict each other: \"%s\" and \"%s\"", from, to);
    return psprintf("one name denies the other: \"%s\"", from ? from : to);
}

/* The values must point to this slot and to no other. */
static Peculiarity
values_witness(Overlay *overlay, const Link *link)
{
    Peculiarity peculiarity = link_peculiarity(overlay, link);
    const Profile *profile = overlay->matcher->knowledge.profile;
    JValue example = link->fit.example;
    ListCell *cell;

    if (peculiarity == PECULIAR_NOT)
        return PECULIAR_NOT;
    for (int i = 0; peculiarity == PECULIAR_PREFIX && i < link->place->sighting_count; i++) {
        JValue value = link->place->sightings[i].value;

        if (value.type == J_STRING &&
            !profile_shares_prefix(profile_of_path(profile, link->slot->path), value))
            return PECULIAR_NOT;
    }
    foreach (cell, overlay->slots) {
        const Slot *other = lfirst(cell);
        const Shape *shape = linitial(other->shapes);

        if (other == link->slot || other->parent == link->slot ||
            !(shape->types & shape_type_of(example)))
            continue;
        if (peculiarity == PECULIAR_KEYS
                ? structure_overlap(overlay->matcher, example, shape).share >= link->overlap.share
                : value_peculiarity(shape, profile_of_path(profile, other->path), example))
            return PECULIAR_NOT;
    }
    return peculiarity;
}

/* Whether the id field beside a slot says that their object is a `word`: order_id, for order_items.
 */
static bool
is_subject(Overlay *overlay, const Slot *slot, const char *word)
{
    bool is_array = slot_types(slot) & TYPE_ARRAY;
    bool found = false;
    ListCell *cell;

    foreach (cell, slot->parent->children) {
        const Slot *field = lfirst(cell);

        if (field->scope == field)
            continue;

        const Words *words = &matcher_name(overlay->matcher, field->key)->concepts;
        const char *last = words->items[words->count - 1].text;
        bool identifies = strcmp(last, "id") == 0 || strcmp(last, "number") == 0 ||
                          strcmp(last, "reference") == 0;
        bool names_it = words->count == 2 && strcmp(words->items[0].text, word) == 0;

        if (names_it && identifies)
            found = true;
        /* With other ids about, only an array is the record's own, unless they have items too. */
        else if ((identifies && (words->items[0].term->roles & ROLE_DOCUMENT)) ||
                 (strcmp(last, "id") == 0 && (words->count == 1 || !is_array)))
            return false;
    }
    return found;
}

static const char *
describe_difference(const char *from, const char *to)
{
    if (from && to)
        return psprintf("the key says \"%s\" where the field says \"%s\"", from, to);
    return from ? psprintf("the key adds the word \"%s\"", from)
                : psprintf("the key lacks the word \"%s\"", to);
}

/* Only a prefix will do: an author and an owner share their keys, a priority and a severity an
 * enum. */
bool
link_is_akin(const Link *link)
{
    return link->names.akin &&
           (link->values_witness == PECULIAR_PATTERN || link->values_witness == PECULIAR_PREFIX);
}

static void
weigh_different_words(Overlay *overlay, Link *link)
{
    const Comparison *names = &link->names;
    const char *from = names->extra[SIDE_FROM];
    const char *to = names->extra[SIDE_TO];
    bool shifts_meaning = names->extra_roles & (ROLE_QUALIFIER | ROLE_RELATIVE);

    if (!from && !to)
        return;
    if (link->values_witness && !shifts_meaning) {
        if (link_is_akin(link))
            return;
        if (names->extra_count == 1 && names->shares_content &&
            is_subject(overlay, link->slot, from ? from : to)) {
            link->names_witness = true;
            return;
        }
    }
    if (names->shares_word || names->near_miss || shifts_meaning)
        link_veto(link, describe_difference(from, to));
}

/* An id is not a number, nor a store's id its name, unless the values show it. */
static void
weigh_heads(Link *link)
{
    const char *from = link->names.head[SIDE_FROM];
    const char *to = link->names.head[SIDE_TO];
    Form form = link->fit.example.type == J_STRING ? string_form(link->fit.example) : 0;

    if ((!from && !to) || link->values_witness || link->names.kinship != KIN_MEANING)
        return;
    if (!from || !to) {
        const char *added = from ? from : to;
        bool of_time = strcmp(added, "date") == 0 || strcmp(added, "time") == 0;

        if (of_time ? (form & (FORM_DATE | FORM_DATE_TIME)) != 0
                    : link->fit.likeness == LIKENESS_TYPICAL &&
                          ((form & (FORM_CODE | FORM_UUID)) ||
                           (form == FORM_WORD && strcmp(added, "code") == 0)))
            return;
    }
    link->names_witness = false;
    link_veto(link, describe_difference(from, to));
}

/* tax_amount is the tax, but stock_value is not the stock, nor status_detail the status. */
static void
weigh_mild_word(Link *link)
{
    const Term *word = link->names.mild;

    if (!word || link->names.kinship != KIN_MEANING || link->values_witness ||
        jvalue_is_container(link->fit.example))
        return;
    if (word->roles & ROLE_MONEY
            ? (link->names.shared_roles & ROLE_MONEY) || link->fit.likeness == LIKENESS_TYPICAL
            : !(word->roles & (ROLE_ENVELOPE | ROLE_TYPE)))
        return;
    link->names_witness = false;
    link_veto(link, psprintf("only one of the names has the word \"%s\"", word->text));
}

static bool
mentions(Overlay *overlay, const char *text, const char *word)
{
    if (!text)
        return false;

    Words words = text_concepts(overlay->matcher->knowledge.dictionary, jvalue_cstring(text));

    return words_contain(&words, word);
}

/* True when the payloads have a currency field, and every such field always names this one. */
static bool
payloads_confirm(Overlay *overlay, const char *currency)
{
    bool confirmed = false;
    ListCell *cell;

    foreach (cell, overlay->places) {
        const Place *place = lfirst(cell);

        if (place->discarded || place->scope == place || !(place->types & TYPE_STRING) ||
            !words_contain(&matcher_name(overlay->matcher, place->key)->concepts, "currency"))
            continue;
        for (int i = 0; i < place->sighting_count; i++) {
            JValue value = place->sightings[i].value;

            if (value.type != J_STRING || value.length != strlen(currency) ||
                pg_strncasecmp(value.data, currency, value.length) != 0)
                return false;
        }
        /* A new key may describe the new field alone, and says nothing of the old one. */
        confirmed |= place->slot != nullptr;
    }
    return confirmed;
}

static void
weigh_measures(Overlay *overlay, Link *link)
{
    const Shape *shape = linitial(link->slot->shapes);

    for (Side side = SIDE_FROM; side <= SIDE_TO; side++) {
        const char *whose = side == SIDE_FROM ? "key" : "field";
        const char *currency = link->names.currency[side];

        if (link->names.unit[side])
            link_veto(link, psprintf("the %s names a unit or scale: \"%s\"", whose,
                                     link->names.unit[side]->name));
        if (currency && !payloads_confirm(overlay, currency) &&
            !(side == SIDE_FROM && (mentions(overlay, shape->description, currency) ||
                                    mentions(overlay, shape->title, currency))))
            link_veto(link, psprintf("the %s names a currency that nothing confirms: \"%s\"", whose,
                                     currency));
    }
}

/* is_active is active and paid_at is paid, but has_children is not children, nor sold_on "web". */
static void
weigh_grammar(Overlay *overlay, Link *link)
{
    if (link->exact || link->wrapper || link->place->scope == link->place ||
        link->slot->scope == link->slot)
        return;

    const KeyName *key = matcher_name(overlay->matcher, link->place->key);
    const KeyName *field = matcher_name(overlay->matcher, link->slot->key);
    bool is_word =
        link->fit.example.type == J_STRING && string_form(link->fit.example) == FORM_WORD;
    bool is_flag = (slot_types(link->slot) & ~TYPE_NULL) == TYPE_BOOLEAN ||
                   shape_type_of(link->fit.example) == TYPE_BOOLEAN ||
                   ((const Shape *) linitial(link->slot->shapes))->allowed_count == 2;

    if (!key->opening != !field->opening && !is_flag)
        link_veto(link, describe_difference(key->opening, field->opening));
    if (key->closing != field->closing && is_word)
        link_veto(link, describe_difference(key->closing, field->closing));
}

static void
weigh_names(Overlay *overlay, Link *link)
{
    const Comparison *names = &link->names;

    link->names_witness = names->kinship >= KIN_MEANING;
    if (names->kinship == KIN_OPPOSED) {
        link_veto(link, describe_opposition(names));
        return;
    }
    if (names->kinship == KIN_DIFFERENT)
        weigh_different_words(overlay, link);
    weigh_grammar(overlay, link);
    weigh_heads(link);
    weigh_mild_word(link);
    weigh_measures(overlay, link);
    if (names->reordered)
        link_veto(link, "the words stand in another order");
    if (names->plural && (link->place->types & (TYPE_NUMBER | TYPE_BOOLEAN)) &&
        !(slot_types(link->slot) & TYPE_ARRAY))
        link_veto(link, "one name is a plural, and may be a count");
}

/* A long id that went through a double has lost its last digits. */
static bool
may_be_rounded(JValue digits)
{
    if (digits.type != J_STRING || digits.length <= DBL_DECIMAL_DIG ||
        string_form(digits) != FORM_DIGITS)
        return false;

    const char *text = jvalue_to_cstring(digits);
    const char *rest = text + DBL_DECIMAL_DIG;

    return rest[strspn(rest, "0")] == '\0' ||
           strcmp(psprintf("%.0f", strtod(text, nullptr)), text) == 0;
}

/* The whole enum counts, since a rule that KW teaches would go on to turn MW into mW. */
static bool
names_cased_unit(const Link *link)
{
    const Shape *shape = linitial(link->slot->shapes);
    bool has_unit = false;
    bool has_mixed_case = false;

    if (link->fit.example.type == J_ARRAY)
        shape = shape_of_item(shape, 0);
    for (int i = -1; i < shape->allowed_count; i++) {
        JValue text = i < 0 ? place_example(link->place) : shape->allowed[i];

        if (text.type != J_STRING || text.length > MAX_UNIT_SYMBOL_BYTES)
            continue;

        const char *mask = string_mask(text, 0);

        has_unit |= unit_symbol_letter(text) != '\0';
        has_mixed_case |=
            i < 0 ? key_unit_letter(text) != '\0' : strstr(mask, "aA") || key_unit_letter(text);
    }
    return has_unit && has_mixed_case;
}

static bool
is_one_word_of(JValue whole, JValue parent, JValue leaf)
{
    if (segment_is_wildcard(parent) || parent.length == 0 ||
        whole.length != parent.length + leaf.length || whole.length > MAX_WORD_BYTES)
        return false;
    return strcmp(name_as_phrase(whole),
                  psprintf("%s%s", name_as_phrase(parent), name_as_phrase(leaf))) == 0;
}

/* Whether nesting parts what the other name has as one word: user/name need not be the username. */
static bool
splits_a_word(const Link *link)
{
    const Place *place = link->place;
    const Slot *slot = link->slot;

    if (link->exact || link->wrapper || place->scope == place || slot->scope == slot)
        return false;

    return is_one_word_of(slot->key, place->parent->key, place->key) ||
           is_one_word_of(place->key, slot->parent->key, slot->key);
}

/* As amounts, 2.1 and 2.10 are one; as versions or codes they are two. */
static bool
may_have_lost_zeros(Overlay *overlay, const Link *link)
{
    JValue digits = link->fit.example;

    if (digits.type != J_STRING || string_form(digits) != FORM_DECIMAL ||
        link->slot->scope == link->slot)
        return false;

    const Words *words = &matcher_name(overlay->matcher, link->slot->key)->concepts;
    const Word *last = &words->items[words->count - 1];

    return (last->term->roles & ROLE_HEAD) || words_contain(words, "version");
}

static void
weigh_values(Overlay *overlay, Link *link)
{
    const Fit *fit = &link->fit;
    /* A number that becomes a string may have lost its leading zeros. */
    bool becomes_string = strcmp(fit->convert, "string") == 0;
    bool strict = link->names.kinship != KIN_SAME || link->names.type_word ||
                  link->names.ambiguous || link->names.bare_content || becomes_string;

    if (fit->likeness == LIKENESS_FOREIGN || (strict && fit->likeness == LIKENESS_UNUSUAL) ||
        (fit->other_prefix && (!link->exact || place_is_moved(link->place))))
        link_veto(link, "the values are unlike those that the field had so far");
    /* The rule would serve all later rows, so a 0 or a 50 must not vouch for what may be cents. */
    else if (fit->lacks_places && conversion_is_lossless(fit->conversion))
        link_veto(link, "no value has decimal places, as the field's have had so far");
    if (fit->example.type == J_STRING && fit->likeness < LIKENESS_PLAUSIBLE && splits_a_word(link))
        link_veto(link,
                  "one name is a word of its own, and the values do not show it to be the same");
    if (strstr(fit->convert, "case") && names_cased_unit(link))
        link_veto(link, "the letter case may make another unit, as with Mb and MB");
    if (!conversion_is_lossless(fit->conversion))
        link_veto(link, "this conversion needs a person's approval");
    else if (!conversion_is_none(fit->conversion) && !overlay->matcher->knowledge.coerce)
        link_veto(link, "the schema's policy allows no conversion without approval");
    if (conversion_is_doubtful(fit->conversion, place_example(link->place),
                               linitial(link->slot->shapes)))
        link_veto(link, becomes_string ? "a flag would become text"
                                       : "the text may be several items, or none");
    if (becomes_string && (may_be_rounded(fit->example) || may_have_lost_zeros(overlay, link)))
        link_veto(link, "the number may have lost its last digits");
}

void
link_weigh(Overlay *overlay, Link *link)
{
    if (link->names.kinship != KIN_SAME)
        link->values_witness = values_witness(overlay, link);
    weigh_names(overlay, link);
    weigh_values(overlay, link);
    if (link_is_habitual(overlay, link))
        link_veto(link, "the key used to arrive beside the field");
    if (link->place->shadowed)
        link_veto(link, "the key is a field in another variant of this object");
}
