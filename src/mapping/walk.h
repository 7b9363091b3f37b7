/*
 * One application of a set of rules, shared by the files that walk the payload (apply.c), choose
 * what becomes of a value (reading.c) and put moved values in place (arrival.c).
 */
#pragma once

#include "json/build.h"
#include "mapping/trie.h"

typedef struct Walk {
    RuleSet *set;
    RuleUse **used;
    int used_count;
    int used_capacity;
    int64 fills; /* moves and conversions, less those that only met an equal or better value */
    /*
     * Which branch of a union is meant shows only in the mended payload: its discriminator may have
     * been renamed. So a first walk takes all branches together and, if it has met a choice, its
     * result is the draft by which a second walk settles them.
     */
    bool has_draft;
    bool met_choice;
    Obstacle obstacle;
    const char *obstacle_path;
} Walk;

/* A value that has left its place, waiting in the deepest container that its new path is in. */
typedef struct Arrival {
    JMember member;
    const Step *step;
    uint32 index;  /* of the item that it came from, where it stays in its array */
    bool is_hoist; /* it takes the container's own place */
    struct Arrival *next;
} Arrival;

/* A container of the payload that the walk is in. The outermost holds only the payload itself. */
typedef struct Frame {
    struct Frame *parent;
    int depth;
    JValue value;
    JValue draft;             /* what the first walk made of it */
    const Place *destination; /* where it ends up; NULL if no rule mentions that path */
    const Shape *expected;    /* what the schema has there, or NULL */
    const Shape *shape;       /* the same, settled for this value */
    JNode *node;              /* opened at the first change */
    bool has_gaps;            /* members have left; they are J_ABSENT in the node */
    bool gave_values;         /* not all of them were set aside */
    Arrival *arrivals;
    Arrival *last_arrival;
    List *sleepers; /* Visit *: fields that keep their values unless an arrival displaces them */
} Frame;

/* How many paths a member may go by: its own, its new one, and those of a chain between. */
constexpr int MAX_ALIASES = 12;

typedef struct Aliases {
    const Place *places[MAX_ALIASES];
    int count;
} Aliases;

/* A member of a frame that some rule's path passes through. */
typedef struct Visit {
    Frame *frame;
    uint32 index;
    JValue key; /* absent for an array's item */
    JValue value;
    Aliases aliases;
    const Shape *shape; /* what the schema has where the member would stay, or NULL */
    bool is_field;
    bool is_required;
} Visit;

/* What becomes of a member. */
typedef struct Reading {
    const Step *move;       /* NULL when it stays */
    const Step *conversion; /* a step that keeps the path, applied where the value ends up */
    JValue value;
    JValue draft;
    Frame *anchor;       /* where the value waits */
    const Shape *target; /* what the schema has at the move's `to` */
    bool is_required;
} Reading;

static inline void
walk_obstruct(Walk *walk, Obstacle obstacle, const char *path)
{
    if (obstacle > walk->obstacle) {
        walk->obstacle = obstacle;
        walk->obstacle_path = path;
    }
}

static inline const Shape *
walk_settle(Walk *walk, const Shape *shape, JValue draft)
{
    if (!shape || !(shape->open_types & (TYPE_OBJECT | TYPE_ARRAY)))
        return shape;
    walk->met_choice = true;
    return walk->has_draft ? shape_for(shape, draft) : shape;
}

/* What the first walk made of a member that stays in its container. */
static inline JValue
visit_draft(const Visit *visit)
{
    const Frame *frame = visit->frame;

    if (!frame->parent || frame->draft.type == J_ABSENT)
        return frame->draft;
    return visit->key.type == J_ABSENT ? jvalue_item(frame->draft, visit->index)
                                       : jvalue_member(frame->draft, visit->key);
}

/* Sets *may_be_displaced for a field that has a move but keeps its value. */
extern Reading reading_choose(Walk *walk, const Visit *visit, bool *may_be_displaced);
/* For such a field, once the other members have moved. `move` is NULL if nothing displaces it. */
extern Reading reading_if_displaced(Walk *walk, const Visit *visit);

extern void arrival_send(const Visit *visit, const Reading *reading, JMember content);
/* Joins an edited frame's members and its arrivals into the container's new content. */
extern JMember arrivals_settle(Walk *walk, Frame *frame);
