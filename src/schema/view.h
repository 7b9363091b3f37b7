/* What stands behind a Shape, private to this folder. */
#pragma once

#include "schema/node.h"

/* A choice that a shape leaves open, and the shapes that its branches lead to. */
typedef struct OpenChoice {
    Choice *choice;
    struct View **settled;
} OpenChoice;

typedef struct View {
    Shape shape;
    Schema *schema;
    SchemaNode *node;
    List *parts; /* the nodes that all apply */
    OpenChoice *open;
    int open_count;
    int required_count;
    uint32 prefix_count; /* items from here on share one shape */
    bool may_be_map;
    bool has_key_patterns;
    NameTable fields_by_name;
    struct View **field_views;
    struct View **item_views;
    struct View *entry_view;
    uint64 last_step;
    SchemaNode *last_child;
    struct FoldedField *folded_fields; /* made and used by fit.c */
} View;

static inline View *
view_behind(const Shape *shape)
{
    return (View *) shape;
}

extern View *view_of(Schema *schema, SchemaNode *node);

/* The view with one of its open choices settled on this branch. */
extern View *view_settle(View *view, int open, int branch);

typedef struct Meant {
    int branch;   /* -1 when none is plausible */
    bool certain; /* no other fits as well */
} Meant;

/* fit.c: the branch of a union that a value was meant for, valid or not. Call within a run. */
extern Meant union_branch_meant(Schema *schema, Choice *choice, JValue value);
