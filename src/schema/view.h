/* What stands behind a Shape, private to this folder. */
#pragma once

#include "schema/node.h"

typedef struct View {
    Shape shape;
    Schema *schema;
    SchemaNode *node;
    List *parts; /* the nodes that all apply */
    List *open;  /* the choices of the parts that are not settled */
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
    struct Decision *decisions; /* made and used by fit.c, as is the next */
    struct FoldedField *folded_fields;
} View;

static inline View *
view_behind(const Shape *shape)
{
    return (View *) shape;
}

extern View *view_of(Schema *schema, SchemaNode *node);

/* Adds the nodes that, applied beside a view's own, settle one of its choices on this branch. */
extern List *add_settlement(Schema *schema, List *nodes, Choice *choice, int branch);

typedef struct Meant {
    int branch;   /* -1 when none is plausible */
    bool certain; /* no other fits as well */
} Meant;

/* fit.c: the branch of a union that a value was meant for, valid or not. Call within a run. */
extern Meant union_branch_meant(Schema *schema, Choice *choice, JValue value);
