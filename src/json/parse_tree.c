/* Sorts keys, settles duplicates and writes the same bytes as the server's jsonb input. */
#include "compat.h"

#include "json/copy.h"
#include "miscadmin.h"

#include "json/decimal.h"
#include "json/parse_tree.h"

#define LARGEST_BLOCK ((size_t) 4 * 1024 * 1024)
constexpr int FEW_MEMBERS = 24;

struct TreeBlock {
    TreeBlock *previous;
    ParseNode data[FLEXIBLE_ARRAY_MEMBER];
};

typedef struct Member {
    ParseNode key;
    ParseNode value;
} Member;

void
tree_init(ParseTree *tree)
{
    tree->stack = tree->first_stack;
    tree->height = 0;
    tree->capacity = lengthof(tree->first_stack);
    tree->free = (char *) tree->first_block;
    tree->room = tree->block_size = sizeof(tree->first_block);
    tree->blocks = nullptr;
}

void
tree_release(ParseTree *tree)
{
    if (tree->stack != tree->first_stack)
        pfree(tree->stack);
    while (tree->blocks != nullptr) {
        TreeBlock *block = tree->blocks;

        tree->blocks = block->previous;
        pfree(block);
    }
}

void
tree_grow_stack(ParseTree *tree)
{
    size_t size = sizeof(ParseNode) * tree->capacity;

    if (tree->stack == tree->first_stack)
        tree->stack = memcpy(palloc(2 * size), tree->first_stack, size);
    else
        tree->stack = repalloc_huge(tree->stack, 2 * size);
    tree->capacity *= 2;
}

void
tree_add_block(ParseTree *tree, size_t size)
{
    tree->block_size = Min(2 * tree->block_size, LARGEST_BLOCK);
    tree->room = Max(size, tree->block_size);

    TreeBlock *block = palloc_extended(offsetof(TreeBlock, data) + tree->room, MCXT_ALLOC_HUGE);

    block->previous = tree->blocks;
    tree->blocks = block;
    tree->free = (char *) block->data;
}

static inline bool
is_aligned_type(JType type)
{
    return type == J_NUMBER || type >= J_ARRAY;
}

static inline size_t
size_with(size_t size, const ParseNode *node)
{
    return (is_aligned_type(node->type) ? INTALIGN(size) : size) + node->size;
}

static inline int
compare_keys(const ParseNode *a, const ParseNode *b)
{
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->data, b->data, a->size);
}

/* Equal keys stay in the order of the text. */
static inline int
compare_members(const Member *a, const Member *b)
{
    int order = compare_keys(&a->key, &b->key);

    return order != 0 ? order : (int) a->key.count - (int) b->key.count;
}

#define ST_SORT sort_many_members
#define ST_ELEMENT_TYPE Member
#define ST_COMPARE(a, b) compare_members(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* False only when no two keys are equal. */
static inline bool
sort_members(Member *members, uint32 count)
{
    if (count > FEW_MEMBERS) {
        sort_many_members(members, count);
        return true;
    }

    bool repeats = false;

    for (uint32 i = 1; i < count; i++) {
        Member member = members[i];
        uint32 place = i;
        int order = 1;

        for (; place > 0 && (order = compare_keys(&members[place - 1].key, &member.key)) > 0;
             place--)
            members[place] = members[place - 1];
        members[place] = member;
        repeats |= order == 0;
    }
    return repeats;
}

static inline uint32
child_count(const ParseNode *container)
{
    return container->type == J_OBJECT ? 2 * container->count : container->count;
}

static Decimal
decimal_of(const ParseNode *number)
{
    return decimal_from((JValue){number->data, number->size, J_NUMBER});
}

static bool
nodes_equal(const ParseNode *a, const ParseNode *b)
{
    if (a->type != b->type)
        return false;
    if (a->type == J_STRING)
        return compare_keys(a, b) == 0;
    if (a->type == J_NUMBER)
        return decimal_compare(decimal_of(a), decimal_of(b)) == 0;
    if (a->type < J_ARRAY)
        return true;
    if (a->count != b->count)
        return false;

    check_stack_depth();
    for (uint32 i = 0; i < child_count(a); i++) {
        CHECK_FOR_INTERRUPTS();
        if (!nodes_equal((const ParseNode *) a->data + i, (const ParseNode *) b->data + i))
            return false;
    }
    return true;
}

/* Of equal values the last stays, as in the server: 1.0 and 1.00 differ in scale. */
static TreeOutcome
drop_duplicates(Member *members, uint32 *count, uint32 *conflict_offset)
{
    TreeOutcome outcome = TREE_OK;
    uint32 kept = 1;

    for (uint32 i = 1; i < *count; i++) {
        if (compare_keys(&members[kept - 1].key, &members[i].key) != 0) {
            kept++;
        } else if (nodes_equal(&members[kept - 1].value, &members[i].value)) {
            outcome = Max(outcome, TREE_MERGED_DUPLICATE);
        } else if (outcome != TREE_CONFLICT || members[i].key.count < *conflict_offset) {
            outcome = TREE_CONFLICT;
            *conflict_offset = members[i].key.count;
        }
        members[kept - 1] = members[i];
    }
    *count = kept;
    return outcome;
}

TreeOutcome
tree_close_array(ParseTree *tree, uint32 base)
{
    uint32 count = tree->height - base;
    size_t size = sizeof(uint32) + sizeof(JEntry) * count;

    for (uint32 i = 0; i < count; i++)
        size = size_with(size, &tree->stack[base + i]);
    if (size > JENTRY_OFFLENMASK)
        return TREE_TOO_LARGE;

    ParseNode *items = tree_alloc(tree, sizeof(ParseNode) * count);

    memcpy(items, tree->stack + base, sizeof(ParseNode) * count);
    tree->height = base;
    tree_push(tree, J_ARRAY, items, size, count);
    return TREE_OK;
}

TreeOutcome
tree_close_object(ParseTree *tree, uint32 base, uint32 *conflict_offset)
{
    Member *members = (Member *) (tree->stack + base);
    uint32 count = (tree->height - base) / 2;
    TreeOutcome outcome = TREE_OK;

    if (sort_members(members, count))
        outcome = drop_duplicates(members, &count, conflict_offset);

    ParseNode *children = tree_alloc(tree, sizeof(Member) * count);
    size_t size = sizeof(uint32) + 2 * sizeof(JEntry) * count;

    for (uint32 i = 0; i < count; i++) {
        children[i] = members[i].key;
        size += members[i].key.size;
    }
    for (uint32 i = 0; i < count; i++) {
        children[count + i] = members[i].value;
        size = size_with(size, &members[i].value);
    }
    if (size > JENTRY_OFFLENMASK)
        return TREE_TOO_LARGE;
    tree->height = base;
    tree_push(tree, J_OBJECT, children, size, count);
    return outcome;
}

static void
write_container(const ParseNode *container, JsonbContainer *out)
{
    const ParseNode *children = container->data;
    uint32 count = child_count(container);
    char *base = (char *) (out->children + count);
    uint32 offset = 0;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    out->header = container->count | (container->type == J_OBJECT ? JB_FOBJECT : JB_FARRAY);
    for (uint32 i = 0; i < count; i++) {
        const ParseNode *child = &children[i];
        uint32 start = offset;

        if (is_aligned_type(child->type)) {
            /* Zeroes the padding; the value, at least four bytes long, overwrites the rest. */
            memset(base + offset, 0, sizeof(int32));
            offset = INTALIGN(offset);
        }
        if (child->type >= J_ARRAY)
            write_container(child, (JsonbContainer *) (base + offset));
        else
            copy_bytes(base + offset, child->data, child->size);
        offset += child->size;
        out->children[i] = (JEntry) Min(child->type, J_ARRAY) << 28 |
                           (i % JB_OFFSET_STRIDE == 0 ? offset | JENTRY_HAS_OFF : offset - start);
    }
}

Jsonb *
tree_to_jsonb(const ParseNode *root)
{
    bool scalar = root->type < J_ARRAY;
    ParseNode wrapper = {root, sizeof(uint32) + sizeof(JEntry) + root->size, 1, J_ARRAY};
    const ParseNode *container = scalar ? &wrapper : root;
    Jsonb *document = palloc(VARHDRSZ + container->size);

    SET_VARSIZE(document, VARHDRSZ + container->size);
    write_container(container, &document->root);
    if (scalar)
        document->root.header |= JB_FSCALAR;
    return document;
}
