/* What the parser has read so far, kept in a form that is written as jsonb in one pass. */
#pragma once

#include "json/value.h"

/* Strings without escapes point into the text; everything else is in the tree's own memory. */
typedef struct ParseNode {
    const void *data;  /* a string's bytes, a Numeric, or a container's nodes in jsonb order */
    uint32 size;       /* as jsonb, without padding in front */
    uint32 count : 28; /* a container's items or members; for a key, its offset in the text */
    uint32 type : 4;   /* a JType */
} ParseNode;

typedef struct TreeBlock TreeBlock;

/* A document of a few kilobytes fits the first stack and block, and so allocates nothing. */
typedef struct ParseTree {
    ParseNode *stack; /* the children of the containers that are still open */
    uint32 height;
    uint32 capacity;
    char *free;
    size_t room;
    size_t block_size;
    TreeBlock *blocks;
    ParseNode first_stack[128];
    ParseNode first_block[512];
} ParseTree;

typedef enum TreeOutcome {
    TREE_OK,
    TREE_MERGED_DUPLICATE,
    TREE_CONFLICT,
    TREE_TOO_LARGE
} TreeOutcome;

extern void tree_init(ParseTree *tree);
extern void tree_release(ParseTree *tree);
extern void tree_grow_stack(ParseTree *tree);
extern void tree_add_block(ParseTree *tree, size_t size);

/* Each replaces the nodes from `base` up with their container. */
extern TreeOutcome tree_close_array(ParseTree *tree, uint32 base);
extern TreeOutcome tree_close_object(ParseTree *tree, uint32 base, uint32 *conflict_offset);

extern Jsonb *tree_to_jsonb(const ParseNode *root);

static inline void *
tree_alloc(ParseTree *tree, size_t size)
{
    size = MAXALIGN(size);
    if (unlikely(size > tree->room))
        tree_add_block(tree, size);

    void *memory = tree->free;

    tree->free += size;
    tree->room -= size;
    return memory;
}

static inline void
tree_push(ParseTree *tree, JType type, const void *data, size_t size, uint32 count)
{
    if (unlikely(tree->height == tree->capacity))
        tree_grow_stack(tree);
    tree->stack[tree->height++] = (ParseNode) {data, (uint32) size, count, type};
}

static inline ParseNode *
tree_top(ParseTree *tree)
{
    return &tree->stack[tree->height - 1];
}
