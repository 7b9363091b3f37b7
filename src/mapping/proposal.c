/* In the worker: puts the best mapping for a drift together, with its evidence and its verdict. */
#include "compat.h"

#include "json/build.h"
#include "mapping/apply.h"
#include "mapping/link.h"
#include "mapping/value_form.h"
#include "miscadmin.h"

constexpr int MAX_WITHHELD_SHOWN = 10;
constexpr int MAX_OPPOSITION_PAIRS = 20000;
constexpr int MIN_WORD_BYTES = 5;

static Overlay *
overlay_samples(Matcher *matcher, const List *samples)
{
    List *payloads = NIL;
    ListCell *cell;

    foreach (cell, samples) {
        JValue *payload = palloc(sizeof(JValue));

        *payload = jvalue_root(lfirst(cell));
        payloads = lappend(payloads, payload);
    }
    return overlay_create(matcher, payloads, false);
}

/* A name like f17 says nothing, while `referrer` says that the key is something else. */
static bool
says_nothing(const KeyName *name)
{
    for (int i = 0; i < name->words.count; i++) {
        const Word *word = &name->words.items[i];

        if (!(word->term->roles & (ROLE_HEAD | ROLE_MILD)) &&
            (strlen(word->text) >= MIN_WORD_BYTES || (word->known && strlen(word->text) > 2)))
            return false;
    }
    return true;
}

static bool
is_proven(Overlay *overlay, const Link *link)
{
    Risk risk = overlay->matcher->knowledge.risk;

    if (risk == RISK_HIGH || link->vetoes != NIL || overlay->overflowed)
        return false;
    if (link_is_certain(overlay, link) || (risk == RISK_LOW && link->model_witness))
        return true;
    if (link->names_witness)
        return link->values_witness || link->model_witness;
    if (!link->values_witness || !link->model_witness)
        return false;

    const KeyName *field = matcher_name(overlay->matcher, link->slot->key);

    return (link_is_akin(link) || says_nothing(matcher_name(overlay->matcher, link->place->key)) ||
            (says_nothing(field) && !name_is_all(field, ROLE_HEAD | ROLE_MILD)));
}

static const char *
names_testimony(const Link *link)
{
    if (link->wrapper)
        return "names: it wraps the fields that are missing";
    if (strcmp(link->origin, link->slot->path) == 0)
        return "names: the key is unchanged";
    if (link->by_title)
        return "names: the key is the field's title";
    if (link->names.typo)
        return "names: the same words, misspelt or cut short";
    return link->names.kinship == KIN_SAME ? "names: the same words" : "names: they mean the same";
}

static JNode *
reasons_for(const Link *link)
{
    static const char *const values_testimonies[] = {
        [PECULIAR_ENUM] = "values: they are in the field's enum",
        [PECULIAR_PATTERN] = "values: they have the prefix of the field's pattern",
        [PECULIAR_PREFIX] = "values: they have the field's usual prefix",
        [PECULIAR_KEYS] = "values: the keys inside are the field's"};
    JNode *reasons = jnode_array();

    if (!link->slot) {
        jnode_append(reasons,
                     jnode_string("the schema forbids the key, and no field is found for it"));
        return reasons;
    }
    if (link->names_witness)
        jnode_append(reasons, jnode_string(names_testimony(link)));
    if (link->values_witness)
        jnode_append(reasons, jnode_string(values_testimonies[link->values_witness]));
    if (link->model_witness)
        jnode_append(reasons, jnode_string("model: it proposes this rule"));
    if (!link->names_witness && link->names.kinship != KIN_OPPOSED && link->names.similarity >= 0.3)
        jnode_append(reasons, jnode_string("hint: the names are related"));
    else if (!link->names_witness && !link->values_witness && !link->model_witness)
        jnode_append(reasons, jnode_string("hint: no other new key fits the field as well"));
    if (!link->values_witness && link->fit.likeness == LIKENESS_TYPICAL &&
        (link->names.kinship != KIN_SAME || link->vetoes != NIL))
        jnode_append(reasons, jnode_string("hint: the values look like the field's"));
    return reasons;
}

static JNode *
describe(Overlay *overlay, const Link *link, bool offered)
{
    JNode *entry = jnode_object();
    JNode *against = jnode_array();
    ListCell *cell;

    foreach (cell, link->vetoes)
        jnode_append(against, jnode_string(lfirst(cell)));
    if (link->vetoes == NIL && !is_proven(overlay, link))
        jnode_append(against, jnode_string(overlay->matcher->knowledge.risk == RISK_HIGH
                                               ? "at high risk a person approves every rule"
                                           : link->values_witness && link->model_witness
                                               ? "the key's name says something else"
                                               : "it has fewer than two witnesses"));
    jnode_put(entry, "from", jnode_string(link->place->path));
    jnode_put(entry, "to", jnode_string(link->slot ? link->slot->path : nullptr));
    jnode_put(entry, "convert", jnode_string(offered ? link->fit.convert : nullptr));
    jnode_put(entry, "for", offered ? reasons_for(link) : jnode_array());
    jnode_put(entry, "against", against);
    if (!offered)
        jnode_put(entry, "offered", jnode_bool(false));
    return entry;
}

static List *
rules_of(const List *links)
{
    List *rules = NIL;
    ListCell *cell;

    foreach (cell, links) {
        const Link *link = lfirst(cell);

        rules = lappend(rules, rule_make(link->place->path, link->slot ? link->slot->path : nullptr,
                                         link->fit.convert));
    }
    return rules;
}

/* Says why a missing field was not given the key that looks most like it. */
static void
explain_oppositions(Overlay *overlay)
{
    List *sources = overlay_sources(overlay);
    int64 pairs = 0;
    ListCell *target;
    ListCell *source;

    foreach (target, overlay->slots) {
        Slot *slot = lfirst(target);
        Link best = {};

        if (slot->places != NIL || slot->scope == slot || slot->parent->places == NIL ||
            (pairs += list_length(sources)) > MAX_OPPOSITION_PAIRS)
            continue;
        foreach (source, sources) {
            Link link;

            CHECK_FOR_INTERRUPTS();
            if (link_compare(overlay, lfirst(source), slot, &link) &&
                link.names.similarity > best.names.similarity &&
                fit_lossless(overlay, link.place, slot).convert)
                best = link;
        }
        if (!best.place)
            continue;
        if (best.names.kinship == KIN_OPPOSED)
            link_withhold(overlay, &best, describe_opposition(&best.names));
        else if (link_is_habitual(overlay, &best))
            link_withhold(overlay, &best, "the key used to arrive beside the field");
        else if (best.names.extra_roles & ROLE_RELATIVE)
            link_withhold(overlay, &best, "one of the names points to another record or time");
        else if (names_mean_another_thing(&best.names))
            link_withhold(overlay, &best,
                          "one of the names has a word that makes it another thing");
    }
}

static bool
lacks_needed_field(const Overlay *overlay)
{
    ListCell *cell;

    foreach (cell, overlay->slots) {
        const Slot *slot = lfirst(cell);

        if (slot->required && slot->places == NIL && slot->parent && slot->parent->places != NIL &&
            list_length(slot->parent->expanded) == 1 &&
            (((const Place *) linitial(slot->parent->places))->types & TYPE_OBJECT))
            return true;
    }
    return false;
}

/* The samples as the links would leave them. */
static Overlay *
overlay_outcome(Overlay *overlay, const List *samples)
{
    List *rules = rules_of(overlay->links);
    List *results = NIL;
    ListCell *cell;

    foreach (cell, rules)
        ((Rule *) lfirst(cell))->approved = true;

    RuleSet *set = ruleset_compile(rules, overlay->matcher->knowledge.schema, true);

    foreach (cell, samples) {
        Application application;

        ruleset_apply(set, lfirst(cell), &application);
        if (application.obstacle == OBSTACLE_NONE)
            results = lappend(results, (Jsonb *) application.payload);
    }
    return overlay_samples(overlay->matcher, results);
}

static Suspicion
judge_place(Matcher *matcher, const Place *place)
{
    Suspicion worst = STRAY_UNRELATED;

    for (int i = 0; i < place->sighting_count; i++) {
        const Sighting *sighting = &place->sightings[i];
        Stray stray = {place->parent->path, place->parent_shape, sighting->parent, place->key,
                       sighting->value};
        Suspicion suspicion = stray_judge(matcher, sighting->payload, &stray);

        worst = Max(worst, suspicion);
    }
    return worst;
}

/* Forbidden keys that the healer would not set aside unasked, and that keep the samples held. */
static List *
find_set_asides(Overlay *overlay, Overlay *outcome)
{
    KeyMap *suspects = key_map_create(16);
    List *links = NIL;
    ListCell *cell;

    foreach (cell, outcome->places) {
        Place *place = lfirst(cell);

        if (place->parent_shape && place->parent_shape->closed && !place->slot &&
            place->scope != place && !reads_as_instruction(place->key) &&
            judge_place(overlay->matcher, place) != STRAY_UNRELATED)
            key_map_put(suspects, 0, jvalue_cstring(place->path), place);
    }
    foreach (cell, overlay->places) {
        Place *place = lfirst(cell);

        if (place->discarded || place->slot || place->contested || !place->parent_shape)
            continue;

        const Place *left = key_map_get(suspects, 0, jvalue_cstring(place_destination(place)));
        Link *link = left ? palloc(sizeof(Link)) : nullptr;

        if (!link)
            continue;
        *link = (Link){place, .fit = {.convert = "none"}};
        link_veto(link, judge_place(overlay->matcher, left) == STRAY_INSTRUCTION
                            ? "the key or its value reads as an instruction"
                            : "it may be an absent field under a new name");
        if (!link_is_banned(overlay, link))
            links = lappend(links, link);
    }
    return links;
}

static bool
has_open_questions(const Overlay *outcome)
{
    ListCell *cell;

    foreach (cell, outcome->places) {
        const Place *place = lfirst(cell);

        if (place->misfit || (place->parent_shape && !place->slot && place->scope != place &&
                              judge_place(outcome->matcher, place) == STRAY_SUSPECT))
            return true;
    }
    return lacks_needed_field(outcome) && overlay_sources(outcome) != NIL;
}

static void
find_links(Overlay *overlay, const Opinion *opinion)
{
    overlay_align(overlay);
    overlay_assign(overlay, LINK_SAME_MEANING);
    if (opinion)
        overlay_adopt_opinion(overlay, opinion);
    /* A model that left an optional field empty has probably seen the key and found it to be new.
     */
    bool advised = opinion && opinion->repairable && opinion->rules != NIL;

    /* A payload that tells its reader what to guess gets no guess. */
    if (!overlay_has_instructions(overlay))
        overlay_assign(overlay, advised ? LINK_NEEDED_GUESSES : LINK_GUESSES);
    overlay_cross_check(overlay);
    if (opinion)
        overlay_weigh_opinion(overlay, opinion);
    explain_oppositions(overlay);
}

Proposal
matcher_propose(Matcher *matcher, const List *samples, const Opinion *opinion)
{
    Proposal proposal = {};
    JNode *evidence = jnode_array();
    List *links = NIL;
    int withheld = 0;
    ListCell *cell;

    matcher_trim_memo(matcher);

    Overlay *overlay = overlay_samples(matcher, samples);

    if (samples != NIL && !overlay->overflowed) {
        find_links(overlay, opinion);

        Overlay *outcome = overlay_outcome(overlay, samples);

        links = list_copy(overlay->links);
        if (!lacks_needed_field(outcome))
            links = list_concat(links, find_set_asides(overlay, outcome));
        proposal.ask_model = has_open_questions(outcome);
    }
    proposal.rules = rules_of(links);
    proposal.proven = links != NIL;
    foreach (cell, links) {
        const Link *link = lfirst(cell);
        bool proven = is_proven(overlay, link);

        proposal.proven &= proven;
        proposal.ask_model |= !proven && !link_is_certain(overlay, link);
        jnode_append(evidence, describe(overlay, link, true));
    }
    foreach (cell, overlay->withheld) {
        const Link *link = lfirst(cell);

        if (!link->place->link && !link->place->discarded && withheld++ < MAX_WITHHELD_SHOWN)
            jnode_append(evidence, describe(overlay, link, false));
    }
    proposal.ask_model &= !opinion;
    proposal.evidence = jnode_to_jsonb(evidence);
    return proposal;
}
