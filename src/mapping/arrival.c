/* Puts moved values into their new containers, and settles what happens where two meet. */
#include "compat.h"

#include "json/compare.h"
#include "mapping/walk.h"
#include "miscadmin.h"

/*
 * Marks an object that was made only to hold a moved value. It merges with an object that it meets,
 * member by member, while two objects that both came in the payload must be equal.
 */
static const char scaffold_mark;

static bool
is_scaffold(const JMember *member)
{
    return member->node && member->node->value.data == &scaffold_mark;
}

void
arrival_send(const Visit *visit, const Reading *reading, JMember content)
{
    const Step *step = reading->move;
    Frame *anchor = reading->anchor;
    int first = anchor->destination->depth + 1;

    for (int depth = step->to->depth; depth > first; depth--) {
        JNode *scaffold = jnode_object();

        scaffold->value.data = &scaffold_mark;
        content.key = step->line[depth]->segment;
        jnode_add(scaffold, content);
        scaffold->sorted_count = 1;
        content = (JMember){.node = scaffold};
    }

    Arrival *arrival = palloc(sizeof(Arrival));

    *arrival = (Arrival){content, step, visit->index, first > step->to->depth, nullptr};
    if (!arrival->is_hoist) {
        JValue segment = step->line[first]->segment;

        arrival->member.key = segment_is_wildcard(segment) ? visit->key : segment;
    }
    if (anchor->last_arrival)
        anchor->last_arrival->next = arrival;
    else
        anchor->arrivals = arrival;
    anchor->last_arrival = arrival;
}

static void
add_members(JNode *object, JMember *other)
{
    const JNode *source = jmember_open(other);

    for (uint32 i = 0; i < source->count; i++)
        jnode_add(object, source->members[i]);
}

/* A key that neither a rule nor the schema names may be data, so it is not shown. */
static const char *
conflict_path(const Place *place, const Shape *shape, JValue key)
{
    bool is_named = place_child(place, key) || (shape && shape_find_field(shape, key) >= 0);

    return place->text ? path_append(place->text, is_named ? key : SEGMENT_WILDCARD) : "";
}

/* False for a conflict. Merged objects are left with their members out of order. */
static bool
merge(Walk *walk, JMember *resident, JMember *arriving)
{
    if (jmember_type(resident) == J_NULL && jmember_type(arriving) != J_NULL) {
        *resident = *arriving;
        return true;
    }
    if (jmember_type(resident) == J_OBJECT && jmember_type(arriving) == J_OBJECT &&
        (is_scaffold(resident) || is_scaffold(arriving))) {
        add_members(jmember_open(resident), arriving);
        if (!is_scaffold(arriving))
            resident->node->value.data = nullptr;
        return true;
    }
    walk->fills--;
    return jmember_type(arriving) == J_NULL ||
           jvalue_equal(jmember_value(resident), jmember_value(arriving));
}

static void merge_equal_keys(Walk *walk, JNode *object, const Place *place, const Shape *shape);

static void
order_merged_member(Walk *walk, JMember *member, const Place *place)
{
    JNode *node = member->node;

    if (node && node->value.type == J_OBJECT && node->sorted_count < node->count) {
        const Place *child = place_child(place, member->key);

        if (!child)
            child = place->wildcard;
        merge_equal_keys(walk, node, child ? child : place, nullptr);
    }
}

static void
merge_equal_keys(Walk *walk, JNode *object, const Place *place, const Shape *shape)
{
    JMember *members = object->members;
    uint32 kept = 0;

    check_stack_depth();
    jnode_sort(object);
    while (kept + 1 < object->count && jkey_compare(members[kept].key, members[kept + 1].key) != 0)
        kept++;
    for (uint32 next = kept; next < object->count; kept++) {
        JMember *resident = &members[kept];

        *resident = members[next++];
        for (; next < object->count && jkey_compare(resident->key, members[next].key) == 0;
             next++) {
            /* Two whole objects are compared, and that needs the first one's final form. */
            if (!is_scaffold(resident) && !is_scaffold(&members[next]))
                order_merged_member(walk, resident, place);
            if (!merge(walk, resident, &members[next]))
                walk_obstruct(walk, OBSTACLE_CONFLICT, conflict_path(place, shape, resident->key));
        }
        if (resident->node)
            order_merged_member(walk, resident, place);
    }
    object->count = object->sorted_count = kept;
}

static void
close_gaps(JNode *node)
{
    JMember *end = node->members + node->count;
    JMember *kept = node->members;

    while (kept < end && jmember_type(kept) != J_ABSENT)
        kept++;
    for (const JMember *member = kept; member < end; member++)
        if (jmember_type(member) != J_ABSENT)
            *kept++ = *member;
    node->count = node->sorted_count = (uint32) (kept - node->members);
}

/* An array may lose all its items but not some, since the rest would take other positions. */
static void
settle_items(Walk *walk, Frame *frame)
{
    JNode *array = frame->node;
    uint32 count = array->count;

    for (const Arrival *arrival = frame->arrivals; arrival; arrival = arrival->next)
        if (!arrival->is_hoist)
            array->members[arrival->index] = arrival->member;
    close_gaps(array);
    if (array->count > 0 && array->count < count)
        walk_obstruct(walk, OBSTACLE_CONFLICT, frame->destination ? frame->destination->text : "");
}

static void
settle_members(Walk *walk, Frame *frame)
{
    JNode *object = frame->node;

    if (frame->has_gaps)
        close_gaps(object);
    for (Arrival *arrival = frame->arrivals; arrival; arrival = arrival->next) {
        uint32 count = object->count;

        if (!arrival->is_hoist)
            jnode_add(object, arrival->member);
        else if (jmember_type(&arrival->member) == J_OBJECT) {
            add_members(object, &arrival->member);
            walk->fills += (int64) (object->count - count) - 1;
        }
    }
    if (object->sorted_count < object->count)
        merge_equal_keys(walk, object, frame->destination, frame->shape);
}

JMember
arrivals_settle(Walk *walk, Frame *frame)
{
    bool is_object = frame->node->value.type == J_OBJECT;

    if (is_object)
        settle_members(walk, frame);
    else
        settle_items(walk, frame);

    JMember content = {.node = frame->node};
    bool is_vacant = frame->node->count == 0;

    for (Arrival *arrival = frame->arrivals; arrival; arrival = arrival->next) {
        if (!arrival->is_hoist)
            continue;
        if (is_vacant)
            content = arrival->member;
        else if (!(is_object && jmember_type(&arrival->member) == J_OBJECT &&
                   content.node == frame->node) &&
                 !merge(walk, &content, &arrival->member))
            walk_obstruct(walk, OBSTACLE_CONFLICT, frame->destination->text);
        is_vacant = false;
    }
    return content;
}
