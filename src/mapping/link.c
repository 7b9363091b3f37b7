/* Makes links: compares the two paths, tries the values, and enters the result in the overlay. */
#include "compat.h"

#include "mapping/link.h"
#include "mapping/path.h"
#include "mapping/value_form.h"

constexpr int MAX_CHAIN = 32;
constexpr int MAX_CODE_BYTES = 3;

/* A path from its scope down. A step has a slot as far as the schema knows the path. */
typedef struct Chain {
    JValue keys[MAX_CHAIN];
    const Slot *slots[MAX_CHAIN];
    int start; /* it is filled from the end */
} Chain;

static bool
prepend(Chain *chain, JValue key, const Slot *slot)
{
    if (chain->start == 0)
        return false;
    chain->start--;
    chain->keys[chain->start] = key;
    chain->slots[chain->start] = slot;
    return true;
}

static bool
prepend_slots(Chain *chain, const Slot *slot)
{
    for (; slot->scope != slot; slot = slot->parent)
        if (!prepend(chain, slot->key, slot))
            return false;
    return true;
}

static bool
prepend_places(Chain *chain, const Place *place)
{
    for (; !place->slot; place = place->parent)
        if (!prepend(chain, place->key, nullptr))
            return false;
    return prepend_slots(chain, place->slot);
}

static bool
read_label(Matcher *matcher, const Chain *chain, Label *label)
{
    label->count = MAX_CHAIN - chain->start;
    for (int i = 0; i < label->count && i < MAX_LABEL_SEGMENTS; i++)
        label->segments[i] = matcher_name(matcher, chain->keys[chain->start + i]);
    return label->count > 0 && label->count <= MAX_LABEL_SEGMENTS;
}

const Slot *
slot_named(Overlay *overlay, const Slot *slot)
{
    while (slot->parent &&
           (slot->scope == slot || name_is_envelope(matcher_name(overlay->matcher, slot->key))))
        slot = slot->parent;
    return slot->parent ? slot : nullptr;
}

const KeyName *
slot_subject(Overlay *overlay, const Slot *slot)
{
    const Slot *named = slot_named(overlay, slot);

    if (named)
        return matcher_name(overlay->matcher, named->key);
    return slot->subject ? slot->subject : matcher_title(overlay->matcher, linitial(slot->shapes));
}

/* The key under which the payloads have the object that fills a slot, where a link renamed it. */
static const KeyName *
former_subject(Overlay *overlay, const Place *place, const Slot *slot)
{
    while (place && place->slot != slot)
        place = place->parent;
    while (place && place->scope == place)
        place = place->parent;
    return place && place->link ? matcher_name(overlay->matcher, place->key) : nullptr;
}

static void
compare_with_title(Overlay *overlay, Link *link, const Label *from, Label *to, Surroundings around)
{
    const Shape *shape = linitial(link->slot->shapes);

    if (!shape->title || link->names.kinship != KIN_DIFFERENT ||
        (shape->types & (TYPE_ARRAY | TYPE_OBJECT)))
        return;
    to->segments[to->count - 1] = matcher_name(overlay->matcher, jvalue_cstring(shape->title));

    Comparison titled = labels_compare(from, to, around);

    /* A title may be vaguer than its field's name, as "Amount" is for net_amount. */
    if (titled.kinship >= KIN_MEANING && !link->names.shares_word &&
        !(link->names.extra_roles & (ROLE_QUALIFIER | ROLE_RELATIVE)) &&
        !link->names.unit[SIDE_TO] && !link->names.currency[SIDE_TO]) {
        link->names = titled;
        link->names.kinship = KIN_MEANING;
        link->by_title = true;
    } else if (titled.kinship != KIN_OPPOSED)
        link->names.similarity = Max(link->names.similarity, 0.9 * titled.similarity);
}

/* The Forms that a field's strings have by its format, or else have had so far. */
static uint64
forms_of_field(Overlay *overlay, const Slot *slot)
{
    const char *format = ((const Shape *) linitial(slot->shapes))->format;
    const FieldProfile *field = profile_of_path(overlay->matcher->knowledge.profile, slot->path);

    if (format && format_forms(format))
        return format_forms(format);
    return field ? field->statistics[STAT_FORMS] : 0;
}

/* A few capitals, as the field has always had: DE, EUR. */
static bool
is_usual_short_code(Overlay *overlay, const Link *link)
{
    const FieldProfile *field =
        profile_of_path(overlay->matcher->knowledge.profile, link->slot->path);
    JValue example = place_example(link->place);

    return example.type == J_STRING && example.length > 1 && example.length <= MAX_CODE_BYTES &&
           strspn(string_mask(example, 0), "A") == example.length &&
           profile_likeness(field, example) == LIKENESS_TYPICAL;
}

/* Decimal places, on both sides, tell a sum of money from a count. */
static bool
is_sum_of_money(Overlay *overlay, const Link *link)
{
    const FieldProfile *field =
        profile_of_path(overlay->matcher->knowledge.profile, link->slot->path);

    return (link->names.shared_roles & ROLE_SUM) && field && field->statistics[STAT_PLACES] > 0 &&
           value_has_places(place_example(link->place));
}

/* tag_list says no more than tags, if it is a list; price_list, a number, says something else. */
static bool
names_own_type(Overlay *overlay, const char *word, const Link *link)
{
    static const struct {
        const char *word;
        uint32 forms;
    } string_words[] = {{"time", FORM_DATE | FORM_DATE_TIME},
                        {"url", FORM_URL},
                        {"uri", FORM_URL},
                        {"uuid", FORM_UUID},
                        {"guid", FORM_UUID},
                        {"text", FORM_TEXT}};
    uint32 types = link->place->types | slot_types(link->slot);
    JValue example = place_example(link->place);

    for (size_t i = 0; i < lengthof(string_words); i++)
        if (strcmp(word, string_words[i].word) == 0)
            return example.type == J_STRING && (string_form(example) & string_words[i].forms &
                                                forms_of_field(overlay, link->slot));
    if (strcmp(word, "list") == 0 || strcmp(word, "array") == 0)
        return (link->place->types & slot_types(link->slot) & TYPE_ARRAY) != 0;
    if (strcmp(word, "flag") == 0 || strcmp(word, "boolean") == 0)
        return (types & ~TYPE_NULL) == TYPE_BOOLEAN;
    if (strcmp(word, "count") == 0)
        return (types & ~TYPE_NULL) == TYPE_INTEGER &&
               !name_has_role(matcher_name(overlay->matcher, link->slot->key), ROLE_MONEY);
    if (strcmp(word, "code") == 0)
        return is_usual_short_code(overlay, link);
    if (strcmp(word, "amount") == 0)
        return is_sum_of_money(overlay, link);
    /* An amount's value is the amount, but the value of a stock or of a discount need not be. */
    if (strcmp(word, "value") == 0)
        return words_contain(&matcher_name(overlay->matcher, link->slot->key)->words, "amount") ||
               words_contain(&matcher_name(overlay->matcher, link->slot->key)->words, "price");
    return (types & TYPE_STRING) != 0;
}

bool
link_compare(Overlay *overlay, Place *place, Slot *slot, Link *link)
{
    Chain from;
    Chain to;
    const Slot *around = slot->scope;
    Label labels[2];

    from.start = to.start = MAX_CHAIN;
    if (place->scope->slot != slot->scope || !prepend_places(&from, place) ||
        !prepend_slots(&to, slot))
        return false;
    while (from.start < MAX_CHAIN - 1 && to.start < MAX_CHAIN - 1 &&
           from.slots[from.start] == to.slots[to.start]) {
        around = to.slots[to.start++];
        from.start++;
    }

    const KeyName *former = former_subject(overlay, place, around);

    if (to.start < MAX_CHAIN - 1 && to.slots[to.start]->dissolved)
        around = to.slots[to.start++];
    if (!read_label(overlay->matcher, &from, &labels[SIDE_FROM]) ||
        !read_label(overlay->matcher, &to, &labels[SIDE_TO]))
        return false;

    Surroundings surroundings = {{slot_subject(overlay, around), former}};

    *link = (Link){.place = place, .slot = slot};
    link->names = labels_compare(&labels[SIDE_FROM], &labels[SIDE_TO], surroundings);
    if (link->names.type_word && names_own_type(overlay, link->names.type_word, link))
        link->names = (Comparison){.kinship = KIN_SAME,
                                   .similarity = link->names.similarity,
                                   .type_word = link->names.type_word,
                                   .group = link->names.group,
                                   .cut = link->names.cut,
                                   .ambiguous = link->names.ambiguous,
                                   .shares_word = true,
                                   .shares_content = true};
    if (!overlay->in_load)
        compare_with_title(overlay, link, &labels[SIDE_FROM], &labels[SIDE_TO], surroundings);
    return true;
}

void
link_fit(Overlay *overlay, Link *link)
{
    link->fit = overlay->in_load ? fit_lossless(overlay, link->place, link->slot)
                                 : fit_best(overlay, link->place, link->slot, &link->names);
    if (link->fit.convert && jvalue_is_container(link->fit.example) &&
        link->names.kinship < KIN_SAME)
        link->overlap =
            structure_overlap(overlay->matcher, link->fit.example, linitial(link->slot->shapes));
}

Peculiarity
link_peculiarity(Overlay *overlay, const Link *link)
{
    const FieldProfile *field =
        profile_of_path(overlay->matcher->knowledge.profile, link->slot->path);

    if (jvalue_is_container(link->fit.example))
        return link->overlap.same >= (link->overlap.share >= 1 ? 2 : 3) &&
                       link->overlap.share >= 0.6
                   ? PECULIAR_KEYS
                   : PECULIAR_NOT;
    /* A table of enum values makes any word fit. */
    if (!conversion_is_lossless(link->fit.conversion))
        return PECULIAR_NOT;
    return value_peculiarity(linitial(link->slot->shapes), field, link->fit.example);
}

bool
link_is_habitual(Overlay *overlay, const Link *link)
{
    const char *origin = link->origin ? link->origin : place_destination(link->place);

    return strcmp(origin, link->slot->path) != 0 && !link->place->misfit &&
           profile_arrived_beside(overlay->matcher->knowledge.profile, origin, link->slot->path);
}

const char *
rules_destination(const List *rules, const char *path, const Rule **deepest)
{
    ListCell *cell;

    *deepest = nullptr;
    foreach (cell, rules) {
        const Rule *rule = lfirst(cell);

        if (path_is_within(path, rule->from) &&
            (!*deepest || strlen(rule->from) > strlen((*deepest)->from)))
            *deepest = rule;
    }
    if (!*deepest || !(*deepest)->to)
        return nullptr;
    return psprintf("%s%s", (*deepest)->to, path + strlen((*deepest)->from));
}

/* Whether a rule for one path implies the other rule's move, for a path at or under it. */
static bool
implies_move(const Rule *outer, const Rule *inner)
{
    if (!path_is_within(inner->from, outer->from) || !outer->to || !inner->to)
        return !outer->to && !inner->to && strcmp(inner->from, outer->from) == 0;

    size_t length = strlen(outer->to);

    return strncmp(inner->to, outer->to, length) == 0 &&
           strcmp(inner->to + length, inner->from + strlen(outer->from)) == 0;
}

static bool
is_lossless(const char *convert)
{
    const char *problem;
    const Conversion *conversion = conversion_parse(convert, &problem);

    return conversion && conversion_is_lossless(conversion);
}

bool
link_is_banned(Overlay *overlay, const Link *link)
{
    Rule rule = {.from = link->place->path,
                 .to = link->slot ? link->slot->path : nullptr,
                 .convert = link->fit.convert};
    bool moves = !rule.to || strcmp(rule.from, rule.to) != 0;
    ListCell *cell;

    foreach (cell, overlay->matcher->knowledge.banned) {
        const Rule *banned = lfirst(cell);

        if (rule_equal(banned, &rule))
            return true;
        /* The same move with a conversion that needs approval is a new question for a person. */
        if (moves && (implies_move(banned, &rule) || implies_move(&rule, banned)) &&
            is_lossless(rule.convert))
            return true;
    }
    return false;
}

Link *
link_commit(Overlay *overlay, const Link *candidate)
{
    Place *place = candidate->place;

    if (link_is_banned(overlay, candidate)) {
        link_withhold(overlay, candidate, "a person rejected or revoked this rule");
        place->contested = true;
        return nullptr;
    }

    Link *link = palloc(sizeof(Link));

    *link = *candidate;
    link->origin = place_destination(place);
    link_weigh(overlay, link);
    overlay->links = lappend(overlay->links, link);
    place->link = link;
    for (Place *above = place->parent; above; above = above->parent)
        above->holds_link = true;

    bool opens =
        jvalue_is_container(link->fit.example) && !conversion_is_none(link->fit.conversion);

    overlay_fill(overlay, place, link->slot, opens ? link->fit.conversion : nullptr);
    return link;
}

void
link_withhold(Overlay *overlay, const Link *candidate, const char *reason)
{
    ListCell *cell;

    if (overlay->in_load)
        return;
    foreach (cell, overlay->withheld) {
        const Link *known = lfirst(cell);

        if (known->place == candidate->place && known->slot == candidate->slot)
            return;
    }

    Link *link = palloc(sizeof(Link));

    *link = *candidate;
    link->vetoes = list_make1((char *) reason);
    overlay->withheld = lappend(overlay->withheld, link);
}

void
link_veto(Link *link, const char *reason)
{
    ListCell *cell;

    foreach (cell, link->vetoes)
        if (strcmp(lfirst(cell), reason) == 0)
            return;
    link->vetoes = lappend(link->vetoes, (char *) reason);
}

bool
link_is_certain(const Overlay *overlay, const Link *link)
{
    return link->names.kinship == KIN_SAME && link->vetoes == NIL && !overlay->overflowed;
}
