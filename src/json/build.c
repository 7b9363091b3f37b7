/* Builds and edits jsonb as a tree, and writes it out in the server's own layout. */
#include "compat.h"

#include "json/build.h"
#include "json/copy.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

/* Room for a few renames, so that most edits never grow the array. */
constexpr int SPARE_MEMBERS = 4;
/* Up to this many members out of order are moved into place one by one. */
constexpr int FEW_MEMBERS = 8;
constexpr int MAX_PADDING = 3;

JNode *
jnode_from(JValue value)
{
    JNode *node = palloc(sizeof(JNode));

    *node = (JNode){.value = value};
    return node;
}

static JNode *
empty_container(JType type)
{
    JNode *node = jnode_from((JValue){nullptr, 0, type});

    node->open = true;
    return node;
}

JNode *
jnode_object(void)
{
    return empty_container(J_OBJECT);
}

JNode *
jnode_array(void)
{
    return empty_container(J_ARRAY);
}

JNode *
jnode_string(const char *string)
{
    return jnode_from(string ? jvalue_cstring(string) : (JValue){"", 0, J_NULL});
}

JNode *
jnode_integer(int64 number)
{
    Numeric numeric = int64_to_numeric(number);

    return jnode_from((JValue){(const char *) numeric, VARSIZE(numeric), J_NUMBER});
}

JNode *
jnode_bool(bool truth)
{
    return jnode_from((JValue){"", 0, truth ? J_TRUE : J_FALSE});
}

static JMember *
allocate_members(Size count)
{
    return palloc_extended(count * sizeof(JMember), MCXT_ALLOC_HUGE);
}

void
jnode_open(JNode *container)
{
    if (container->open)
        return;
    Assert(jvalue_is_container(container->value));

    JCursor cursor = jcursor_open(container->value);
    JMember *member = allocate_members(cursor.count + SPARE_MEMBERS);

    container->members = member;
    container->count = container->sorted_count = cursor.count;
    container->capacity = cursor.count + SPARE_MEMBERS;
    container->open = true;
    if (container->value.type == J_OBJECT)
        for (; jcursor_next_member(&cursor, &member->key, &member->value); member++)
            member->node = nullptr;
    else
        for (; jcursor_next_item(&cursor, &member->value); member++) {
            member->key = JVALUE_ABSENT;
            member->node = nullptr;
        }
}

void
jnode_add(JNode *container, JMember member)
{
    if (container->count == container->capacity) {
        container->capacity = Max(container->capacity * 2, SPARE_MEMBERS);
        container->members =
            container->members
                ? repalloc_huge(container->members, container->capacity * sizeof(JMember))
                : allocate_members(container->capacity);
    }
    container->members[container->count++] = member;
}

void
jnode_set(JNode *object, JValue key, JNode *value)
{
    jnode_open(object);
    jnode_add(object, (JMember){.key = key, .node = value});
}

void
jnode_put(JNode *object, const char *key, JNode *value)
{
    jnode_set(object, jvalue_cstring(key), value);
}

void
jnode_append(JNode *array, JNode *item)
{
    jnode_set(array, JVALUE_ABSENT, item);
}

static void
insertion_sort(JMember *members, uint32 sorted_count, uint32 count)
{
    for (uint32 i = sorted_count; i < count; i++) {
        JMember member = members[i];
        uint32 place = i;

        for (; place > 0 && jkey_compare(members[place - 1].key, member.key) > 0; place--)
            members[place] = members[place - 1];
        members[place] = member;
    }
}

static void
merge_sort(JMember *members, uint32 count, JMember *spare)
{
    if (count <= FEW_MEMBERS) {
        insertion_sort(members, 0, count);
        return;
    }
    CHECK_FOR_INTERRUPTS();

    uint32 half = count / 2;

    merge_sort(members, half, spare);
    merge_sort(members + half, count - half, spare);
    memcpy(spare, members, half * sizeof(JMember));
    for (uint32 left = 0, right = half, out = 0; left < half; out++)
        members[out] = right < count && jkey_compare(members[right].key, spare[left].key) < 0
                           ? members[right++]
                           : spare[left++];
}

void
jnode_sort(JNode *object)
{
    if (object->count - object->sorted_count <= FEW_MEMBERS) {
        insertion_sort(object->members, object->sorted_count, object->count);
        return;
    }

    JMember *spare = allocate_members(object->count / 2);

    merge_sort(object->members, object->count, spare);
    pfree(spare);
}

static void
keep_last_of_each_key(JNode *object)
{
    uint32 kept = 0;

    jnode_sort(object);
    for (uint32 i = 0; i < object->count; i++)
        if (i + 1 == object->count ||
            jkey_compare(object->members[i].key, object->members[i + 1].key) != 0)
            object->members[kept++] = object->members[i];
    object->count = object->sorted_count = kept;
}

/* Puts every object in order, and returns no less than the bytes that the node takes. */
static Size
prepare(JNode *node)
{
    if (!node->open)
        return node->value.length + MAX_PADDING;
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (node->value.type == J_OBJECT && node->sorted_count < node->count)
        keep_last_of_each_key(node);

    Size size = MAX_PADDING + sizeof(uint32) + 2 * sizeof(JEntry) * node->count;

    for (const JMember *member = node->members; member < node->members + node->count; member++)
        size += member->key.length +
                (member->node ? prepare(member->node) : member->value.length + MAX_PADDING);
    return size;
}

/* Like the server, stores an offset in place of a length now and then, for look-ups by index. */
static inline JEntry
make_entry(uint32 index, JType type, Size start, Size end)
{
    JEntry type_bits = (JEntry) Min(type, J_ARRAY) << 28;

    return type_bits | (JEntry) (index % JB_OFFSET_STRIDE ? end - start : end | JENTRY_HAS_OFF);
}

static inline char *
write_bytes(char *out, JValue value)
{
    copy_bytes(out, value.data, value.length);
    return out + value.length;
}

/* `out` is aligned. Returns the end of what was written. */
static char *
write_container(char *out, const JNode *node)
{
    bool is_object = node->value.type == J_OBJECT;
    uint32 count = node->count;
    JEntry *entries = (JEntry *) out + 1;
    char *base = (char *) (entries + (is_object ? 2 * count : count));
    char *end = base;
    uint32 index = 0;

    check_stack_depth();
    *(uint32 *) out = count | (is_object ? JB_FOBJECT : JB_FARRAY);
    for (; is_object && index < count; index++) {
        char *start = end;

        end = write_bytes(end, node->members[index].key);
        entries[index] = make_entry(index, J_STRING, start - base, end - base);
    }
    for (uint32 i = 0; i < count; i++, index++) {
        const JNode *child = node->members[i].node;
        JValue value = child ? child->value : node->members[i].value;
        char *start = end;

        if (value.type == J_NUMBER || jvalue_is_container(value))
            while ((end - base) % sizeof(int32) != 0)
                *end++ = 0;
        end = child && child->open ? write_container(end, child) : write_bytes(end, value);
        entries[index] = make_entry(index, value.type, start - base, end - base);
    }
    return end;
}

Jsonb *
jnode_to_jsonb(const JNode *node)
{
    bool is_scalar = !jvalue_is_container(node->value);
    JMember lone = {.value = node->value};
    JNode wrapper = {.value.type = J_ARRAY, .members = &lone, .count = 1, .open = true};
    /* Ordering the members does not change what the node stands for. */
    JNode *root = is_scalar ? &wrapper : unconstify(JNode *, node);
    Size size = prepare(root);

    if (size > JENTRY_OFFLENMASK)
        ereport(ERROR,
                (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                 errmsg("jsonb value would exceed the maximum of %u bytes", JENTRY_OFFLENMASK),
                 errhint("Split the document."), errhidevalues()));

    Jsonb *document = palloc(VARHDRSZ + size);
    char *out = (char *) document + VARHDRSZ;
    char *end = root->open ? write_container(out, root) : write_bytes(out, root->value);

    SET_VARSIZE(document, end - (char *) document);
    if (is_scalar)
        document->root.header |= JB_FSCALAR;
    return document;
}

Jsonb *
jvalue_to_jsonb(JValue value)
{
    return jnode_to_jsonb(&(JNode){.value = value});
}

JValue
jnode_to_value(const JNode *node)
{
    return node->open ? jvalue_root(jnode_to_jsonb(node)) : node->value;
}
