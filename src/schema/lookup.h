/* Hash tables over keys and values that stay in their jsonb. */
#pragma once

#include "json/compare.h"

/* A string's first and last bytes. With the length, they identify one of up to 16 bytes. */
typedef struct NameEnds {
    uint64 head;
    uint64 tail;
} NameEnds;

typedef struct NameSlot {
    NameEnds ends;
    const char *data; /* NULL in a free slot */
    uint32 length;
    int index;
} NameSlot;

typedef struct NameTable {
    NameSlot *slots;
    uint32 mask;
} NameTable;

static inline NameEnds
name_ends(JValue name)
{
    NameEnds ends = {0, 0};

    if (name.length >= 8) {
        memcpy(&ends.head, name.data, 8);
        memcpy(&ends.tail, name.data + name.length - 8, 8);
    } else if (name.length >= 4) {
        uint32 head, tail;

        memcpy(&head, name.data, 4);
        memcpy(&tail, name.data + name.length - 4, 4);
        ends = (NameEnds){head, tail};
    } else if (name.length > 0) {
        const uint8 *bytes = (const uint8 *) name.data;

        ends = (NameEnds){bytes[0] | bytes[name.length / 2] << 8, bytes[name.length - 1]};
    }
    return ends;
}

static inline uint32
name_hash(NameEnds ends, uint32 length)
{
    uint64 mixed = (ends.head + length) * UINT64CONST(0x9E3779B97F4A7C15) + ends.tail;

    return (uint32) (((mixed ^ mixed >> 32) * UINT64CONST(0xD6E8FEB86659FD93)) >> 32);
}

/* The name's slot, or the free one where it belongs. */
static pg_attribute_always_inline NameSlot *
name_table_probe(const NameTable *table, JValue name)
{
    NameEnds ends = name_ends(name);

    for (uint32 place = name_hash(ends, name.length);; place++) {
        NameSlot *slot = &table->slots[place & table->mask];

        if (slot->data == NULL ||
            (slot->ends.head == ends.head && slot->ends.tail == ends.tail &&
             slot->length == name.length &&
             (name.length <= 16 || memcmp(slot->data + 8, name.data + 8, name.length - 16) == 0)))
            return slot;
    }
}

/* The index that the name was added with, or -1. */
static pg_attribute_always_inline int
name_table_find(const NameTable *table, JValue name)
{
    return name_table_probe(table, name)->index;
}

extern NameTable name_table_create(int capacity);
/* A name that is there already keeps its index. */
extern void name_table_add(NameTable *table, JValue name, int index);

/* Distinct JSON values, in the order in which they were added. */
typedef struct ValueSet {
    JValue *values;
    int count;
    uint32 mask;
    struct ValueSlot *slots; /* NULL in a set small enough to search in order */
} ValueSet;

extern ValueSet value_set_create(int capacity);
/* Returns false for a value that is there already. */
extern bool value_set_add(ValueSet *set, JValue value);
extern bool value_set_contains(const ValueSet *set, JValue value);

extern bool array_items_are_unique(JValue array);
