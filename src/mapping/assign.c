/* Scores the remaining sources against the lacking slots, and takes the best assignment of all. */
#include "compat.h"

#include <float.h>

#include "mapping/link.h"
#include "mapping/value_form.h"
#include "miscadmin.h"

constexpr int MAX_ASSIGNED = 300;         /* sources, and slots, that have a candidate */
constexpr int MAX_BLIND_PAIRS = 2500;     /* with more, only related names are candidates */
constexpr int MAX_COMPARED_PAIRS = 20000; /* with more, only names that share their content */
constexpr int MAX_CONTAINER_ROUNDS = 50;

/* Under this similarity, names say nothing for a guess; an optional field needs more. */
constexpr double MIN_SIMILARITY = 0.3;
constexpr double MIN_OPTIONAL_SIMILARITY = 0.55;
/* Scores that differ by less are a tie, and a rival's. */
constexpr double TIE_MARGIN = 0.065;
constexpr double RIVAL_MARGIN = 0.15;

/* The share of the key's words that the field's description uses. */
static double
described_share(Overlay *overlay, const Link *link)
{
    const Shape *shape = linitial(link->slot->shapes);

    if (!shape->description)
        return 0;

    const Words *own = &matcher_name(overlay->matcher, link->place->key)->concepts;
    Words described =
        text_concepts(overlay->matcher->knowledge.dictionary, jvalue_cstring(shape->description));
    int content = 0;
    int found = 0;

    for (int i = 0; i < own->count; i++)
        if (!(own->items[i].term->roles & (ROLE_HEAD | ROLE_MILD))) {
            content++;
            found += words_contain(&described, own->items[i].text);
        }
    return content > 0 ? (double) found / content : 0;
}

static bool
is_expected(Overlay *overlay, const Slot *slot)
{
    return slot_is_needed(slot) || profile_usually_filled(overlay->matcher->knowledge.profile,
                                                          slot->parent->path, slot->path);
}

static bool
is_container(const Link *link)
{
    return jvalue_is_container(link->fit.example);
}

/* An array of scalars, a map or a free object has no fields to be known by. */
static bool
has_structure(const Link *link)
{
    JValue value = link->fit.example;

    return (value.type == J_ARRAY ? jvalue_item(value, 0) : value).type == J_OBJECT &&
           (link->overlap.share > 0 || !slot_accepts(link->slot, value));
}

static double
value_score(Overlay *overlay, const Link *link)
{
    static const double by_likeness[] = {[LIKENESS_FOREIGN] = -0.35,
                                         [LIKENESS_UNUSUAL] = -0.08,
                                         [LIKENESS_UNKNOWN] = 0,
                                         [LIKENESS_PLAUSIBLE] = 0.04,
                                         [LIKENESS_TYPICAL] = 0.1};
    const Shape *shape = linitial(link->slot->shapes);
    double score = by_likeness[link->fit.likeness] + 0.6 * link->overlap.share;

    if (link_peculiarity(overlay, link))
        score += 0.4;
    else if (shape->format || shape->pattern)
        score += 0.05;
    return conversion_is_none(link->fit.conversion) ? score : score - 0.1;
}

/* Where other items of the same payload still have the field, it has not been renamed. */
static bool
is_filled_nearby(const Link *link)
{
    ListCell *cell;

    foreach (cell, link->slot->places) {
        const Place *other = lfirst(cell);

        for (int i = 0; !other->misfit && i < other->sighting_count; i++)
            if (other->sightings[i].value.type != J_NULL &&
                other->sightings[i].payload.data == link->place->sightings[0].payload.data)
                return true;
    }
    return false;
}

/* Whether a guess has enough behind it to be worth a reviewer's time. */
static bool
is_worth_offering(Overlay *overlay, const Link *link, double similarity, bool blind_allowed)
{
    bool expected = is_expected(overlay, link->slot);
    bool plain = conversion_is_none(link->fit.conversion) ||
                 strncmp(link->fit.convert, "date:", 5) == 0 ||
                 (strcmp(link->fit.convert, "number") == 0 &&
                  string_form(place_example(link->place)) == FORM_DECIMAL);

    if (link->names.kinship >= KIN_MEANING)
        return true;
    if (link_is_habitual(overlay, link) || is_filled_nearby(link) ||
        link->place->types == TYPE_NULL || names_mean_another_thing(&link->names))
        return false;
    /* Neither the name nor the text is the field's. */
    if (link->fit.other_prefix ||
        (link->fit.example.type == J_STRING && link->fit.likeness == LIKENESS_FOREIGN))
        return false;
    if (is_container(link) && has_structure(link))
        return link->overlap.share >= 0.5 || (link->fit.example.type == J_ARRAY &&
                                              (expected || similarity >= MIN_OPTIONAL_SIMILARITY));
    if (is_container(link) && !slot_accepts(link->slot, link->fit.example) &&
        similarity < MIN_OPTIONAL_SIMILARITY)
        return false;
    if (link_peculiarity(overlay, link) ||
        similarity >= (expected ? MIN_SIMILARITY : MIN_OPTIONAL_SIMILARITY))
        return true;
    return blind_allowed && expected && plain && link->fit.likeness > LIKENESS_UNUSUAL;
}

static bool
score_link(Overlay *overlay, Link *link, Boldness boldness, bool blind_allowed)
{
    Place *occupant;

    if (link->names.kinship < (boldness == LINK_SAME_MEANING ? KIN_MEANING : KIN_DIFFERENT) ||
        (!blind_allowed && link->names.similarity < MIN_SIMILARITY) ||
        slot_occupancy(link->slot, link->place, &occupant) != OCCUPANCY_FREE)
        return false;

    double similarity = link->names.similarity;

    if (blind_allowed)
        similarity = Max(similarity, 0.7 * described_share(overlay, link));
    link->names.similarity = similarity;
    link_fit(overlay, link);
    if (link->fit.problem && similarity >= MIN_SIMILARITY)
        link_withhold(overlay, link, link->fit.problem);
    if (!link->fit.convert || !is_worth_offering(overlay, link, similarity, blind_allowed))
        return false;
    if (link_is_banned(overlay, link)) {
        link_withhold(overlay, link, "a person rejected or revoked this rule");
        return false;
    }
    link->score = 0.5 + similarity + value_score(overlay, link) +
                  (link->names.kinship >= KIN_MEANING ? 0.3 : 0) +
                  (place_anchor(link->place)->slot == link->slot->parent ? 0.1 : 0) +
                  (slot_is_needed(link->slot) ? 0.1 : 0);
    return true;
}

static List *
open_targets(Overlay *overlay, Boldness boldness)
{
    List *all = overlay_targets(overlay);
    List *targets = NIL;
    ListCell *cell;

    foreach (cell, all) {
        Slot *slot = lfirst(cell);

        if (!slot->claimed && slot_is_lacking(slot) &&
            (boldness != LINK_NEEDED_GUESSES || slot_is_needed(slot)))
            targets = lappend(targets, slot);
    }
    return targets;
}

static List *
find_candidates(Overlay *overlay, Boldness boldness)
{
    List *sources = overlay_sources(overlay);
    List *targets = sources != NIL ? open_targets(overlay, boldness) : NIL;
    List *candidates = NIL;
    int64 expected = 0;
    ListCell *source;
    ListCell *target;

    foreach (target, targets)
        expected += is_expected(overlay, lfirst(target));

    bool few = expected * list_length(sources) <= MAX_BLIND_PAIRS;
    int64 pairs = (int64) list_length(targets) * list_length(sources);

    foreach (source, sources) {
        Place *place = lfirst(source);
        const KeyName *name = matcher_name(overlay->matcher, place->key);

        foreach (target, targets) {
            Slot *slot = lfirst(target);
            Link link;

            CHECK_FOR_INTERRUPTS();
            if (place->contested || slot == place->slot ||
                (pairs > MAX_COMPARED_PAIRS &&
                 !names_may_agree(name, matcher_name(overlay->matcher, slot->key))))
                continue;
            if (link_compare(overlay, place, slot, &link) &&
                score_link(overlay, &link, boldness,
                           pairs <= MAX_BLIND_PAIRS || (few && is_expected(overlay, slot))))
                candidates = lappend(candidates, memcpy(palloc(sizeof(Link)), &link, sizeof(Link)));
        }
    }
    return candidates;
}

/* The candidates as a square table, with a row for each source and a column for each slot. */
typedef struct Table {
    int size;
    Link **cells;
    int *row_of; /* by column. Both count from 1, and 0 is none */
} Table;

static Link *
cell_at(const Table *table, int row, int column)
{
    return table->cells[(row - 1) * table->size + column - 1];
}

static double
score_at(const Table *table, int row, int column)
{
    const Link *link = cell_at(table, row, column);

    return link ? link->score : 0;
}

/* From 0; -1 when there is no more room. */
static int
position_in(List **list, void *member)
{
    ListCell *cell;

    foreach (cell, *list)
        if (lfirst(cell) == member)
            return foreach_current_index(cell);
    if (list_length(*list) >= MAX_ASSIGNED)
        return -1;
    *list = lappend(*list, member);
    return list_length(*list) - 1;
}

static int
compare_scores(const ListCell *a, const ListCell *b)
{
    const Link *first = lfirst(a);
    const Link *second = lfirst(b);

    if (first->score != second->score)
        return first->score < second->score ? 1 : -1;

    int order = strcmp(first->place->path, second->place->path);

    return order != 0 ? order : strcmp(first->slot->path, second->slot->path);
}

/* The candidates come best first, so that only the weakest find no room. */
static Table
tabulate(const List *candidates)
{
    List *places = NIL;
    List *slots = NIL;
    ListCell *cell;

    foreach (cell, candidates) {
        position_in(&places, ((Link *) lfirst(cell))->place);
        position_in(&slots, ((Link *) lfirst(cell))->slot);
    }

    int size = Max(list_length(places), list_length(slots));
    Table table = {size, palloc0(sizeof(Link *) * size * size), palloc0(sizeof(int) * (size + 1))};

    foreach (cell, candidates) {
        Link *link = lfirst(cell);
        int row = position_in(&places, link->place);
        int column = position_in(&slots, link->slot);

        CHECK_FOR_INTERRUPTS();
        if (row >= 0 && column >= 0)
            table.cells[row * size + column] = link;
    }
    return table;
}

/* The Hungarian method: each row joins along the cheapest path that frees a column for it. */
static void
solve(Table *table)
{
    size_t count = table->size + 1;
    double *row_price = palloc0(sizeof(double) * count);
    double *column_price = palloc0(sizeof(double) * count);
    double *slack = palloc(sizeof(double) * count);
    int *came_from = palloc0(sizeof(int) * count);
    bool *reached = palloc(sizeof(bool) * count);

    for (int row = 1; row <= table->size; row++) {
        int current = 0;

        CHECK_FOR_INTERRUPTS();
        table->row_of[0] = row;
        for (int column = 0; column <= table->size; column++) {
            slack[column] = DBL_MAX;
            reached[column] = false;
        }
        while (table->row_of[current] != 0) {
            int from = table->row_of[current];
            double step = DBL_MAX;
            int next = 0;

            reached[current] = true;
            for (int column = 1; column <= table->size; column++) {
                double score = score_at(table, from, column);
                /* Squared, so that two weak links do not outbid a strong one. */
                double cost = -score * score - row_price[from] - column_price[column];

                if (!reached[column] && cost < slack[column]) {
                    slack[column] = cost;
                    came_from[column] = current;
                }
                if (!reached[column] && slack[column] < step) {
                    step = slack[column];
                    next = column;
                }
            }
            for (int column = 0; column <= table->size; column++)
                if (reached[column]) {
                    row_price[table->row_of[column]] += step;
                    column_price[column] -= step;
                } else
                    slack[column] -= step;
            current = next;
        }
        for (; current != 0; current = came_from[current])
            table->row_of[current] = table->row_of[came_from[current]];
    }
}

static bool
arrive_together(const Place *a, const Place *b)
{
    for (int i = 0; a->scope == b->scope && i < a->sighting_count; i++)
        if (place_value_in(b, a->sightings[i].scope).type != J_ABSENT)
            return true;
    return false;
}

/* How much worse the best exchange with another column is. Sets *rival to what it would link. */
static double
margin_of(const Table *table, int column, const Link **rival)
{
    int row = table->row_of[column];
    const Link *link = cell_at(table, row, column);
    double margin = DBL_MAX;

    for (int other = 1; other <= table->size; other++) {
        int other_row = table->row_of[other];
        const Link *for_slot = cell_at(table, other_row, column);
        const Link *for_place = cell_at(table, row, other);
        double loss = link->score + score_at(table, other_row, other) -
                      score_at(table, other_row, column) - score_at(table, row, other);

        /* Keys that never arrive together may both be the field, each in its own payloads. */
        if (for_slot && !for_place && !arrive_together(link->place, for_slot->place))
            continue;
        if (other != column && (for_slot || for_place) && loss < margin) {
            margin = loss;
            *rival = for_slot ? for_slot : for_place;
        }
    }
    return margin;
}

static bool
commit_unless_tied(Overlay *overlay, Link *link, const Link *rival, double margin)
{
    if (margin < RIVAL_MARGIN) {
        const char *reason = rival->slot == link->slot
                                 ? psprintf("%s is a candidate too", rival->place->path)
                                 : psprintf("it may as well be %s", rival->slot->path);

        if (margin < TIE_MARGIN) {
            link_withhold(overlay, link, reason);
            return false;
        }
        link_veto(link, reason);
    }
    return place_is_source(link->place) && link_commit(overlay, link);
}

static bool
assign(Overlay *overlay, List *candidates, bool only_the_best)
{
    if (candidates == NIL)
        return false;
    list_sort(candidates, compare_scores);

    Table table = tabulate(candidates);
    List *chosen = NIL;
    bool found = false;
    ListCell *cell;

    solve(&table);
    for (int column = 1; column <= table.size; column++)
        if (cell_at(&table, table.row_of[column], column))
            chosen = lappend(chosen, cell_at(&table, table.row_of[column], column));
    list_sort(chosen, compare_scores);
    foreach (cell, chosen) {
        const Link *rival = nullptr;
        int column = 1;

        while (cell_at(&table, table.row_of[column], column) != lfirst(cell))
            column++;

        double margin = margin_of(&table, column, &rival);

        found |= commit_unless_tied(overlay, lfirst(cell), rival, margin);
        if (found && only_the_best)
            break;
    }
    return found;
}

void
overlay_assign(Overlay *overlay, Boldness boldness)
{
    /* Containers go first and one by one, since each brings its own keys into play. */
    for (int round = 0; round < MAX_CONTAINER_ROUNDS && !overlay->overflowed; round++) {
        List *candidates = find_candidates(overlay, boldness);
        List *containers = NIL;
        ListCell *cell;

        foreach (cell, candidates)
            if (is_container(lfirst(cell)) && has_structure(lfirst(cell)))
                containers = lappend(containers, lfirst(cell));
        if (!assign(overlay, containers, true) && !assign(overlay, candidates, false))
            break;
        overlay_align(overlay);
    }
}
