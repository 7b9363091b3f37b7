/* Links the places whose names are a slot's in the same words. This much also runs in loads. */
#include "compat.h"

#include "mapping/link.h"
#include "miscadmin.h"

constexpr int MAX_ROUNDS = 64;

static const Comparison same_key = {
    .kinship = KIN_SAME, .similarity = 1, .shares_word = true, .shares_content = true};

/* The key is the field, by its name, so neither of them is free for a guess. */
static void
contest(Overlay *overlay, const Link *link, const char *reason)
{
    link->place->contested = true;
    link->slot->claimed = true;
    link_withhold(overlay, link, reason);
}

static void
veto_moves_above(const Place *place)
{
    for (const Place *above = place->parent; above; above = above->parent)
        if (above->link)
            link_veto(above->link,
                      psprintf("the values at %s are unlike the field's", place->path));
}

static bool
try_link(Overlay *overlay, Link *link)
{
    Place *place = link->place;
    Place *occupant = nullptr;
    Occupancy occupancy = slot_occupancy(link->slot, place, &occupant);

    if (occupancy == OCCUPANCY_CONFLICT) {
        if (link_is_habitual(overlay, link))
            return false;
        if (occupant->link)
            link_veto(occupant->link, psprintf("%s is a candidate too", place->path));
        contest(overlay, link, psprintf("%s has a different value", occupant->path));
        return false;
    }
    /* A copy that the schema allows does no harm where it is. */
    if (occupancy == OCCUPANCY_EQUAL && !occupant->link && place->parent_shape &&
        !place->parent_shape->closed)
        return false;
    link_fit(overlay, link);
    /* Once the envelope is open, nothing would show that this id came in one. */
    if (link->fit.other_prefix)
        veto_moves_above(place);
    if (link->fit.convert)
        return link_commit(overlay, link) != nullptr;
    if (!(place->types & TYPE_OBJECT) && (slot_types(link->slot) & ~(TYPE_OBJECT | TYPE_NULL)))
        contest(overlay, link,
                link->fit.problem ? link->fit.problem : "the values do not fit the field");
    return false;
}

static bool
link_exact_keys(Overlay *overlay)
{
    bool found = false;

    /* The list grows on the way, by the children of what is linked. */
    for (int i = 0; i < list_length(overlay->places) && !overlay->overflowed; i++) {
        Place *place = list_nth(overlay->places, i);

        CHECK_FOR_INTERRUPTS();
        if (!place->parent_shape || place->slot || place->contested || !place_is_source(place))
            continue;

        Slot *slot = slot_child_spelt(overlay, place->parent->slot, place->key);

        if (slot && !names_differ_in_unit(matcher_name(overlay->matcher, place->key),
                                          matcher_name(overlay->matcher, slot->key)))
            found |= try_link(overlay, &(Link){place, slot, .names = same_key, .exact = true});
    }
    return found;
}

/* A new envelope may have come with a new scale, or may hold another kind of record. */
static bool
discredits_its_move(Overlay *overlay, const Place *place)
{
    if (place->misfit || !(place->types & (TYPE_NUMBER | TYPE_STRING)) || !place_is_moved(place))
        return false;

    Fit fit = fit_through(overlay, place, place->slot, "none");

    return fit.lacks_places || fit.other_prefix ||
           ((place->types & TYPE_NUMBER) && fit.likeness == LIKENESS_FOREIGN);
}

/* Values that stay in their slot, but need a conversion there. */
static bool
link_conversions(Overlay *overlay)
{
    bool found = false;

    for (int i = 0; i < list_length(overlay->places) && !overlay->overflowed; i++) {
        Place *place = list_nth(overlay->places, i);

        CHECK_FOR_INTERRUPTS();
        if (!place->slot || place->link || place->holds_link || place->contested)
            continue;

        Link link = {place, place->slot, .names = same_key, .exact = true};

        if (discredits_its_move(overlay, place))
            veto_moves_above(place);
        else if (!place->misfit)
            continue;
        link_fit(overlay, &link);
        if (link.fit.convert && !conversion_is_none(link.fit.conversion))
            found |= link_commit(overlay, &link) != nullptr;
        else if (link.fit.problem)
            contest(overlay, &link, link.fit.problem);
    }
    return found;
}

/* The content of a path's last key, which the other path must have among all its words. */
typedef struct Signature {
    uint64 leaf;
    uint64 path;
} Signature;

static Signature
sign_slot(Overlay *overlay, const Slot *slot)
{
    const KeyName *title = slot_subject(overlay, slot->scope);
    Signature signature = {.path = title ? title->all_word_bits : 0};

    for (const Slot *step = slot; step->scope != step; step = step->parent) {
        const KeyName *name = matcher_name(overlay->matcher, step->key);

        signature.path |= name->all_word_bits;
        if (step == slot)
            signature.leaf = name->word_bits;
    }
    return signature;
}

static Signature
sign_place(Overlay *overlay, const Place *place, uint64 *former_names)
{
    const KeyName *leaf = matcher_name(overlay->matcher, place->key);
    Signature signature = sign_slot(overlay, place_anchor(place)->slot);

    *former_names = 0;
    for (const Place *step = place; step; step = step->parent) {
        uint64 bits =
            step->scope != step ? matcher_name(overlay->matcher, step->key)->all_word_bits : 0;

        signature.path |= bits;
        *former_names |= step->link ? bits : 0;
    }
    signature.leaf = leaf->word_bits;
    return signature;
}

/* Sets *link to the one slot, filled or not, that has the place's words. */
static bool
find_same_words(Overlay *overlay, Place *place, const List *targets, const Signature *signatures,
                Link *link)
{
    uint64 former_names;
    Signature own = sign_place(overlay, place, &former_names);
    int found = 0;

    for (int i = 0; i < list_length(targets) && (found < 2 || link->names.cut); i++) {
        const Signature *other = &signatures[i];
        Slot *slot = list_nth(targets, i);
        Link candidate;

        if ((own.leaf & ~(other->path | former_names)) || (other->leaf & ~own.path) ||
            slot == place->slot || !overlay_may_compare(overlay) ||
            !link_compare(overlay, place, slot, &candidate) || candidate.names.kinship != KIN_SAME)
            continue;
        /* For `amount`, the object amount/ and its field amount/value are one candidate. */
        if ((slot_types(slot) & ~TYPE_NULL) == TYPE_OBJECT &&
            !(place->types & (TYPE_OBJECT | TYPE_ARRAY)) &&
            !fit_lossless(overlay, place, slot).convert)
            continue;
        if (found == 1 && slot->parent == link->slot)
            continue;
        /* A field in the very same words beats one that the key may be short for. */
        if (found > 0 && link->names.cut != candidate.names.cut) {
            if (candidate.names.cut)
                continue;
            found = 0;
        }
        *link = candidate;
        found++;
    }
    return found == 1;
}

static bool
link_same_words(Overlay *overlay)
{
    List *sources = overlay_sources(overlay);

    if (sources == NIL)
        return false;

    List *targets = overlay_targets(overlay);
    Signature *signatures = palloc(sizeof(Signature) * (list_length(targets) + 1));
    bool found = false;
    ListCell *cell;

    overlay_find_dissolved(overlay);
    overlay_find_subject(overlay);
    foreach (cell, targets)
        signatures[foreach_current_index(cell)] = sign_slot(overlay, lfirst(cell));
    foreach (cell, sources) {
        Place *place = lfirst(cell);
        Link link;

        CHECK_FOR_INTERRUPTS();
        if (!overlay->overflowed && place_is_source(place) && !place->contested &&
            find_same_words(overlay, place, targets, signatures, &link))
            found |= try_link(overlay, &link);
    }
    return found;
}

bool
overlay_align(Overlay *overlay)
{
    int known = list_length(overlay->links);

    /* Each step may uncover work for an earlier and surer one. */
    for (int round = 0; round < MAX_ROUNDS && !overlay->overflowed; round++) {
        bool found = link_exact_keys(overlay);

        found |= link_conversions(overlay);
        if (!found && !overlay_open_envelope(overlay) && !link_same_words(overlay))
            break;
    }
    return list_length(overlay->links) > known;
}
