/*
 * Applies compiled rules in one walk. Only containers that a rule's path passes through are read,
 * and only those that change are opened. A subtree is mended before it moves, and values are put in
 * place after all have left, so the deepest rule wins and swaps need no care.
 */
#include "compat.h"

#include "mapping/walk.h"
#include "miscadmin.h"
#include "stated_limits.h"
#include "utils/builtins.h"

constexpr int USUAL_RULES_USED = 16;
/* A rule that wraps the value which it took out of an array would meet it again without end. */
constexpr int MAX_WALK_DEPTH = 2 * MAX_PAYLOAD_DEPTH;

typedef enum Change {
    UNCHANGED,
    CHANGED,
    EMPTIED
} Change;

static void visit_member(Walk *walk, Visit *visit);

static void
note_used(Walk *walk, const Step *step)
{
    ListCell *cell;

    foreach (cell, step->uses) {
        RuleUse *use = lfirst(cell);

        if (use->last_run == walk->set->run)
            continue;
        use->last_run = walk->set->run;
        if (walk->used_count == walk->used_capacity) {
            RuleUse **larger = palloc(2 * sizeof(RuleUse *) * walk->used_capacity);

            walk->used = memcpy(larger, walk->used, walk->used_count * sizeof(RuleUse *));
            walk->used_capacity *= 2;
        }

        int place = walk->used_count++;

        for (; place > 0 && walk->used[place - 1]->position > use->position; place--)
            walk->used[place] = walk->used[place - 1];
        walk->used[place] = use;
    }
}

static inline void
add_alias(Aliases *aliases, const Place *place)
{
    if (!place || aliases->count == MAX_ALIASES)
        return;
    for (int i = 0; i < aliases->count; i++)
        if (aliases->places[i] == place)
            return;
    aliases->places[aliases->count++] = place;
}

static inline bool
has_work(const Place *place)
{
    return place && (place->moves || place->conversions || place->has_steps_below);
}

static JMember *
edit_member(Frame *frame, uint32 index)
{
    if (!frame->node) {
        frame->node = jnode_from(frame->value);
        jnode_open(frame->node);
    }
    return &frame->node->members[index];
}

static void
replace_member(const Visit *visit, JMember content)
{
    JMember *member = edit_member(visit->frame, visit->index);

    member->value = content.value;
    member->node = content.node;
}

static void
remove_member(const Visit *visit, bool is_set_aside)
{
    replace_member(visit, (JMember){.value = JVALUE_ABSENT});
    visit->frame->has_gaps = true;
    visit->frame->gave_values |= !is_set_aside;
}

static void
visit_keys(Walk *walk, Frame *frame, const Aliases *aliases)
{
    JCursor cursor = jcursor_open(frame->value);
    const Shape *shape = frame->shape;
    uint64 key_lengths = 0;
    bool has_wildcard = false;
    uint32 start = 0;

    for (int i = 0; i < aliases->count; i++) {
        key_lengths |= aliases->places[i]->key_lengths;
        has_wildcard |= has_work(aliases->places[i]->wildcard);
    }
    for (uint32 index = 0; index < cursor.count; index++) {
        uint32 end = jentry_end(cursor.keys[index], start);
        JValue key = jvalue_string(cursor.base + start, end - start);
        Visit visit;

        start = end;
        if (!has_wildcard && !((key_lengths >> key.length % 64) & 1))
            continue;
        CHECK_FOR_INTERRUPTS();
        visit.aliases.count = 0;
        for (int i = 0; i < aliases->count; i++) {
            const Place *child = place_child(aliases->places[i], key);

            if (has_work(child))
                add_alias(&visit.aliases, child);
        }
        if (visit.aliases.count == 0 && !has_wildcard)
            continue;

        int field = shape ? shape_find_field(shape, key) : -1;

        for (int i = 0; has_wildcard && field < 0 && i < aliases->count; i++)
            add_alias(&visit.aliases, aliases->places[i]->wildcard);
        if (visit.aliases.count == 0)
            continue;
        visit.frame = frame;
        visit.index = index;
        visit.key = key;
        visit.value = jcursor_entry(&cursor, cursor.count + index);
        visit.is_field = field >= 0;
        visit.is_required = field >= 0 && shape->fields[field].required;
        visit.shape = field >= 0 ? shape_of_field(shape, field)
                      : shape    ? shape_of_map_entry(shape, key)
                                 : nullptr;
        visit_member(walk, &visit);
    }
}

static void
visit_items(Walk *walk, Frame *frame, const Aliases *aliases)
{
    JCursor cursor = jcursor_open(frame->value);
    bool is_expected = frame->shape && frame->shape->types & TYPE_ARRAY;
    Visit visit;

    visit.frame = frame;
    visit.key = JVALUE_ABSENT;
    visit.is_field = false;
    for (visit.index = 0; jcursor_next_item(&cursor, &visit.value); visit.index++) {
        CHECK_FOR_INTERRUPTS();
        visit.aliases.count = 0;
        for (int i = 0; i < aliases->count; i++) {
            const Place *place = aliases->places[i];
            char digits[sizeof("4294967295")];

            if (place->child_count > 0)
                add_alias(
                    &visit.aliases,
                    place_child(place, jvalue_string(digits, pg_ultoa_n(visit.index, digits))));
            add_alias(&visit.aliases, place->wildcard);
        }
        if (visit.aliases.count == 0)
            continue;
        visit.shape = is_expected ? shape_of_item(frame->shape, visit.index) : nullptr;
        /* An emptied item keeps its position, unless the array is only there to be taken apart. */
        visit.is_required = is_expected;
        visit_member(walk, &visit);
    }
}

static void move_member(Walk *walk, const Visit *visit, const Reading *reading);

/* Each field that is displaced may displace another. */
static void
wake_sleepers(Walk *walk, Frame *frame)
{
    const Arrival *last_seen = nullptr;
    ListCell *cell;

    while (frame->last_arrival != last_seen) {
        last_seen = frame->last_arrival;
        foreach (cell, frame->sleepers) {
            const Visit *sleeper = lfirst(cell);
            Reading reading = reading_if_displaced(walk, sleeper);

            CHECK_FOR_INTERRUPTS();
            if (reading.move) {
                move_member(walk, sleeper, &reading);
                frame->sleepers = foreach_delete_current(frame->sleepers, cell);
            }
        }
    }
}

static Change
mend_container(Walk *walk, Frame *frame, const Aliases *aliases, JMember *content)
{
    check_stack_depth();
    frame->shape =
        walk_settle(walk, frame->expected,
                    frame->draft.type == frame->value.type ? frame->draft : frame->value);
    if (frame->value.type == J_OBJECT)
        visit_keys(walk, frame, aliases);
    else
        visit_items(walk, frame, aliases);
    if (frame->sleepers)
        wake_sleepers(walk, frame);
    if (!frame->node && !frame->arrivals)
        return UNCHANGED;
    edit_member(frame, 0);
    *content = arrivals_settle(walk, frame);

    bool is_emptied = content->node == frame->node && frame->node->count == 0;

    return is_emptied && (frame->gave_values || !frame->shape) ? EMPTIED : CHANGED;
}

/* The path that a member has when it stays in its container. */
static const Place *
staying_place(const Visit *visit)
{
    const Place *container = visit->frame->destination;

    if (!container)
        return nullptr;
    if (visit->key.type == J_ABSENT || (container->wildcard && visit->shape && !visit->is_field))
        return container->wildcard;
    return place_child(container, visit->key);
}

/* Applies the rules below a member to its content, for the place where the reading takes it. */
static Change
mend(Walk *walk, const Visit *visit, const Aliases *aliases, const Reading *reading,
     JMember *content)
{
    bool has_steps_below = false;
    bool opens_strings = false;

    for (int i = 0; i < aliases->count; i++) {
        has_steps_below |= aliases->places[i]->has_steps_below;
        opens_strings |= aliases->places[i]->opens_strings;
    }
    if (!has_steps_below)
        return UNCHANGED;

    const Shape *expected = reading->move ? reading->target : visit->shape;
    JValue value = content->value;
    bool is_in_string =
        value.type == J_STRING && opens_strings && !(expected && expected->types & TYPE_STRING);

    if (is_in_string)
        value = json_in_string(value);
    if (!jvalue_is_container(value))
        return UNCHANGED;
    if (visit->frame->depth == MAX_WALK_DEPTH) {
        walk_obstruct(walk, OBSTACLE_UNCONVERTIBLE, aliases->places[0]->text);
        return UNCHANGED;
    }

    Frame frame = {.parent = visit->frame,
                   .depth = visit->frame->depth + 1,
                   .value = value,
                   .draft = reading->move ? reading->draft : visit_draft(visit),
                   .destination = reading->move ? reading->move->to : staying_place(visit),
                   .expected = expected};
    Change change = mend_container(walk, &frame, aliases, content);

    if (is_in_string && change == CHANGED && !expected && content->node == frame.node)
        *content = (JMember){.value = json_to_string(jmember_value(content))};
    return change;
}

static inline bool
may_hold_json(JValue string)
{
    return string.length > 0 &&
           (string.data[0] == '{' || string.data[0] == '[' || (uint8) string.data[0] <= ' ');
}

static void
move_member(Walk *walk, const Visit *visit, const Reading *reading)
{
    const Step *step = reading->move;

    note_used(walk, step);
    remove_member(visit, !step->to);
    if (!step->to)
        return;

    JMember content = {.value = reading->value};

    if (reading->conversion)
        note_used(walk, reading->conversion);
    if (jvalue_is_container(content.value) ||
        (content.value.type == J_STRING && may_hold_json(content.value))) {
        Aliases aliases = visit->aliases;
        ListCell *cell;

        add_alias(&aliases, step->to);
        foreach (cell, step->via)
            add_alias(&aliases, lfirst(cell));
        if (mend(walk, visit, &aliases, reading, &content) == EMPTIED && !reading->is_required)
            return;
    }
    walk->fills++;
    arrival_send(visit, reading, content);
}

static void
visit_member(Walk *walk, Visit *visit)
{
    bool may_be_displaced;
    Reading reading = reading_choose(walk, visit, &may_be_displaced);

    if (reading.move) {
        move_member(walk, visit, &reading);
        return;
    }

    JMember content = {.value = reading.value};
    Change change = mend(walk, visit, &visit->aliases, &reading, &content);

    /* A displaced field moves as it came, so one that has given values away cannot. */
    if (may_be_displaced && change == UNCHANGED)
        visit->frame->sleepers =
            lappend(visit->frame->sleepers, memcpy(palloc(sizeof(Visit)), visit, sizeof(Visit)));
    if (reading.conversion) {
        note_used(walk, reading.conversion);
        walk->fills++;
    }
    if (change == EMPTIED && !visit->is_required)
        remove_member(visit, false);
    else if (change != UNCHANGED || reading.conversion)
        replace_member(visit, content);
}

/* Returns its argument when no rule changes anything. */
static const Jsonb *
apply_once(Walk *walk, const Jsonb *payload, JValue draft)
{
    const Place *root = place_child(walk->set->top, ROOT_KEY);

    if (!has_work(root))
        return payload;

    walk->set->run++;

    JValue value = jvalue_root(payload);
    JMember only = {.key = ROOT_KEY, .value = value};
    JNode holder = {.value.type = J_OBJECT, .members = &only, .count = 1, .open = true};
    const Shape *shape = shape_root(walk->set->schema);
    Frame top = {.value = value,
                 .draft = draft,
                 .destination = walk->set->top,
                 .shape = shape,
                 .node = &holder};
    Visit visit = {.frame = &top,
                   .key = ROOT_KEY,
                   .value = value,
                   .aliases = {{root}, 1},
                   .shape = shape,
                   .is_field = true,
                   .is_required = true};

    visit_member(walk, &visit);
    if (top.arrivals) {
        top.node = jnode_object();
        top.shape = nullptr;
        jnode_add(top.node, only);
        top.node->sorted_count = 1;
        only = arrivals_settle(walk, &top).node->members[0];
    }
    if (only.node)
        return jnode_to_jsonb(only.node);
    if (only.value.type == J_ABSENT ||
        (only.value.data == value.data && only.value.type == value.type))
        return payload;
    return jvalue_to_jsonb(only.value);
}

void
ruleset_apply(RuleSet *set, const Jsonb *payload, Application *result)
{
    RuleUse *used[USUAL_RULES_USED];
    const Walk start = {.set = set, .used = used, .used_capacity = USUAL_RULES_USED};
    Walk walk = start;
    const Jsonb *mended = apply_once(&walk, payload, JVALUE_ABSENT);

    if (walk.met_choice) {
        walk = start;
        walk.has_draft = true;
        mended = apply_once(&walk, payload, jvalue_root(mended));
    }
    *result = (Application){.payload = mended,
                            .applied_count = walk.used_count,
                            .filled = walk.fills > 0,
                            .obstacle = walk.obstacle,
                            .obstacle_path = walk.obstacle_path};
    if (walk.used_count > 0)
        result->applied = palloc(walk.used_count * sizeof(Rule *));
    for (int i = 0; i < walk.used_count; i++)
        result->applied[i] = walk.used[i]->rule;
}
