/* A model's rules: merged in where they can be checked, and one witness where they agree. */
#include "compat.h"

#include "mapping/link.h"
#include "mapping/path.h"
#include "miscadmin.h"

constexpr double MIN_CONFIDENCE = 0.7;
constexpr int MAX_ADOPTION_ROUNDS = 16;

/* What the model's rules do with one place. */
typedef struct Advice {
    const Rule *rule; /* NULL when they leave it alone */
    const char *to;   /* NULL when they set it aside */
    bool own;         /* the rule is for this very place, and so is its conversion */
} Advice;

/* The array that holds a path's first items after `skipped` others, or NULL. */
static const char *
array_of(const char *text, int skipped)
{
    const char *prefix = "";
    Path path;

    if (!path_parse(text, &path))
        return nullptr;
    for (int i = 0; i < path.depth; i++) {
        if (segment_is_wildcard(path.segments[i]) && skipped-- == 0)
            return prefix;
        prefix = path_append(prefix, path.segments[i]);
    }
    return nullptr;
}

/* Rules for an array's fields imply a rule for the array. */
static const Rule *
implied_rule(const List *rules, const char *text)
{
    const char *items = path_append(text, SEGMENT_WILDCARD);
    ListCell *cell;
    Path path;

    if (!path_parse(text, &path))
        return nullptr;
    foreach (cell, rules) {
        const Rule *rule = lfirst(cell);
        const char *to = rule->to && path_is_within(rule->from, items)
                             ? array_of(rule->to, path_count_wildcards(path))
                             : nullptr;

        if (to)
            return rule_make(text, to, "none");
    }
    return nullptr;
}

/* The object into which the rules move several of an object's keys, and none elsewhere. */
static const char *
common_destination(const List *rules, const Place *place)
{
    const char *common = nullptr;
    int moved = 0;
    ListCell *cell;

    foreach (cell, place->children) {
        const Place *child = lfirst(cell);
        const Rule *rule;
        const char *to = rules_destination(rules, child->path, &rule);

        if (!to || to[0] == '\0')
            continue;

        const char *parent = pnstrdup(to, strrchr(to, '/') - to);

        if (common && strcmp(common, parent) != 0)
            return nullptr;
        common = parent;
        moved++;
    }
    return moved >= 2 && moved * 2 > list_length(place->children) ? common : nullptr;
}

/* A rule may name the place as it arrives, or as the rules for its parents leave it. */
static Advice
advice_for(const List *rules, const Place *place, const char *origin)
{
    Advice arriving = {};
    Advice moved = {};

    arriving.to = rules_destination(rules, place->path, &arriving.rule);
    arriving.own = arriving.rule && strcmp(arriving.rule->from, place->path) == 0;
    moved.to = rules_destination(rules, origin, &moved.rule);
    moved.own = moved.rule && strcmp(moved.rule->from, origin) == 0;
    if (arriving.own || moved.own)
        return arriving.own ? arriving : moved;

    const Rule *implied = place->types & TYPE_ARRAY ? implied_rule(rules, place->path) : nullptr;

    if (!implied && (place->types & TYPE_ARRAY))
        implied = implied_rule(rules, origin);
    if (implied)
        return (Advice){implied, implied->to, true};
    return arriving.rule ? arriving : moved;
}

static bool
is_wanted_by_another(const List *rules, const Rule *own, const char *path)
{
    ListCell *cell;

    foreach (cell, rules) {
        const Rule *rule = lfirst(cell);

        if (rule != own && rule->to && strcmp(rule->to, path) == 0 && strcmp(rule->from, path) != 0)
            return true;
    }
    return false;
}

/* The model's conversion where the values take it, else the matcher's own. */
static void
fit_as_advised(Overlay *overlay, Link *link, Advice advice)
{
    Fit advised =
        fit_through(overlay, link->place, link->slot, advice.own ? advice.rule->convert : "none");

    link_fit(overlay, link);
    if (link->fit.problem && advised.convert)
        link_veto(link, link->fit.problem);
    if (advised.convert && (!link->fit.convert || !conversion_is_lossless(advised.conversion) ||
                            advised.likeness > link->fit.likeness))
        link->fit = advised;
}

/* A key that is a field itself moves only when the model has a use for the place that it leaves. */
static bool
may_leave_its_slot(const List *rules, const Place *place, Advice advice, const Slot *target)
{
    return advice.own && !(place->types & (TYPE_ARRAY | TYPE_OBJECT)) &&
           (is_wanted_by_another(rules, advice.rule, place->slot->path) ||
            (!place->slot->required && target && slot_is_needed(target)));
}

static bool
adopt_for_place(Overlay *overlay, const List *rules, Place *place)
{
    Advice advice = advice_for(rules, place, place_destination(place));
    Slot *slot = advice.to ? overlay_slot_at(overlay, advice.to) : nullptr;

    /* Rules for each key of a renamed object become one, which takes its other keys along. */
    if (!advice.rule && !place->slot && place->types == TYPE_OBJECT) {
        const char *common = common_destination(rules, place);

        slot = common ? overlay_slot_at(overlay, common) : nullptr;
        if (slot && slot->places != NIL)
            return false;
    }

    bool displaces = place->slot && place->slot != slot && !place_is_source(place);
    Place *occupant;
    Link link = {place, slot, .names = {.kinship = KIN_SAME, .similarity = 1}};

    if (!slot || (displaces && !may_leave_its_slot(rules, place, advice, slot)))
        return false;
    if (slot == place->slot) {
        if (!advice.own)
            return false;
    } else if (!place->slot && slot == place_anchor(place)->slot && (place->types & TYPE_OBJECT)) {
        link.wrapper = true;
        link.names.kinship = KIN_DIFFERENT;
        link_veto(&link, "the wrapper's name may stand for another record");
    } else if (place->scope == place || slot->scope == slot ||
               !link_compare(overlay, place, slot, &link) ||
               slot_occupancy(slot, place, &occupant) == OCCUPANCY_CONFLICT)
        return false;
    fit_as_advised(overlay, &link, advice);
    if (!link.fit.convert || (slot == place->slot && conversion_is_none(link.fit.conversion)))
        return false;
    if (displaces)
        link_veto(&link, "the key is a field in its own right");
    if (slot->claimed && !place->contested)
        link_veto(&link, "another key has the field's name");
    return link_commit(overlay, &link) != nullptr;
}

/* Only the model knows that 7 is now 700, or what an unknown enum value means. */
static void
adopt_conversion(Overlay *overlay, const List *rules, Link *link)
{
    Advice advice = advice_for(rules, link->place, link->origin);

    if (!advice.own || !advice.to || strcmp(advice.to, link->slot->path) != 0 ||
        jvalue_is_container(link->fit.example))
        return;

    Link advised = *link;

    advised.fit = fit_through(overlay, link->place, link->slot, advice.rule->convert);
    if (!advised.fit.convert || link_is_banned(overlay, &advised))
        return;
    if (conversion_is_lossless(advised.fit.conversion)
            ? conversion_is_lossless(link->fit.conversion) ||
                  advised.fit.likeness <= link->fit.likeness
            : advised.fit.likeness == LIKENESS_FOREIGN && link->fit.likeness > LIKENESS_FOREIGN)
        return;
    link->fit = advised.fit;
    link_veto(link, conversion_is_lossless(link->fit.conversion)
                        ? "the model and the matcher read the values differently"
                        : "this conversion needs a person's approval");
}

void
overlay_adopt_opinion(Overlay *overlay, const Opinion *opinion)
{
    bool found = opinion->repairable;
    ListCell *cell;

    for (int round = 0; found && round < MAX_ADOPTION_ROUNDS; round++) {
        found = false;
        for (int i = 1; i < list_length(overlay->places) && !overlay->overflowed; i++) {
            Place *place = list_nth(overlay->places, i);

            CHECK_FOR_INTERRUPTS();
            if (place->discarded || place->link || place->holds_link ||
                (!place->slot && !place_is_source(place)) ||
                !adopt_for_place(overlay, opinion->rules, place))
                continue;
            found = true;
            if (place->children != NIL)
                overlay_align(overlay);
        }
    }
    foreach (cell, overlay->links)
        if (opinion->repairable)
            adopt_conversion(overlay, opinion->rules, lfirst(cell));
}

/* Whether the model moves something from under a container to where the link takes it. */
static bool
agrees_below(const List *rules, const Place *place)
{
    ListCell *cell;

    check_stack_depth();
    foreach (cell, place->children) {
        const Place *child = lfirst(cell);
        const Rule *rule;
        const char *to = rules_destination(rules, child->path, &rule);

        if (child->slot &&
            ((to && strcmp(to, child->slot->path) == 0) || agrees_below(rules, child)))
            return true;
    }
    return false;
}

void
overlay_weigh_opinion(Overlay *overlay, const Opinion *opinion)
{
    ListCell *cell;

    foreach (cell, overlay->links) {
        Link *link = lfirst(cell);
        Advice advice = advice_for(opinion->rules, link->place, link->origin);
        bool agrees = advice.to && strcmp(advice.to, link->slot->path) == 0;

        link->model_witness =
            opinion->repairable &&
            (agrees || (!advice.own && agrees_below(opinion->rules, link->place)));
        /* What is certain would have gone live in the load, with no model asked. */
        if (link_is_certain(overlay, link))
            continue;
        if (!opinion->repairable)
            link_veto(link, "the model finds the payloads beyond repair");
        else if (advice.own && !agrees)
            link_veto(link, advice.to ? "the model moves it elsewhere" : "the model sets it aside");
        if (opinion->repairable && opinion->requires_human_review)
            link_veto(link, "the model asks for a person's review");
        if (opinion->repairable && !(opinion->confidence >= MIN_CONFIDENCE))
            link_veto(link, "the model is not confident");
    }
}
