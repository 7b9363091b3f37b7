/*
 * Builds and edits jsonb as a tree whose untouched subtrees stay bytes and are copied as such.
 * Nodes live in the current memory context and point into the values that they were made from.
 */
#pragma once

#include "json/value.h"

typedef struct JNode JNode;

extern JNode *jnode_from(JValue value);
extern JNode *jnode_object(void);
extern JNode *jnode_array(void);
/* NULL gives a JSON null. */
extern JNode *jnode_string(const char *string);
extern JNode *jnode_integer(int64 number);
extern JNode *jnode_bool(bool truth);

/* Adds or replaces a member. */
extern void jnode_set(JNode *object, JValue key, JNode *value);
extern void jnode_put(JNode *object, const char *key, JNode *value);
extern void jnode_append(JNode *array, JNode *item);

extern Jsonb *jnode_to_jsonb(const JNode *node);
extern Jsonb *jvalue_to_jsonb(JValue value);

/* The same as a value that can be read in place. Bytes that were never opened are not copied. */
extern JValue jnode_to_value(const JNode *node);

/*
 * For code that edits many members at once. A member's content is its node where it has one, and
 * its bytes otherwise, so opening a container allocates once.
 */
typedef struct JMember {
    JValue key; /* unused in an array */
    JValue value;
    JNode *node;
} JMember;

struct JNode {
    JValue value; /* once the node is open, only the type is still true */
    JMember *members;
    uint32 count;
    uint32 capacity;
    uint32 sorted_count; /* an object's first members are in key order, and distinct */
    bool open;
};

/* Spreads a container's bytes into members. Does nothing to an open node. */
extern void jnode_open(JNode *container);
/* Appends to an open container, without looking for a member with the same key. */
extern void jnode_add(JNode *container, JMember member);
/* Brings an open object's members into key order; equal keys stay in the order of their adding. */
extern void jnode_sort(JNode *object);

static inline JType
jmember_type(const JMember *member)
{
    return member->node ? member->node->value.type : member->value.type;
}

static inline JValue
jmember_value(const JMember *member)
{
    return member->node ? jnode_to_value(member->node) : member->value;
}

/* The open node of a member that is a container. */
static inline JNode *
jmember_open(JMember *member)
{
    if (!member->node)
        member->node = jnode_from(member->value);
    jnode_open(member->node);
    return member->node;
}
