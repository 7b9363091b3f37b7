/* Hash tables over keys and values that stay in their jsonb. */
#pragma once

#include "json/compare.h"
#include "port/pg_bswap.h"

#define ALL_BITS (~UINT64CONST(0))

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

static pg_attribute_always_inline uint64
word_at(const char *bytes)
{
    uint64 word;

    memcpy(&word, bytes, sizeof(word));
#ifdef WORDS_BIGENDIAN
    word = pg_bswap64(word);
#endif
    return word;
}

static pg_attribute_always_inline uint64
half_word_at(const uint8 *bytes)
{
    return bytes[0] | (uint32) bytes[1] << 8 | (uint32) bytes[2] << 16 | (uint32) bytes[3] << 24;
}

static pg_attribute_always_inline NameEnds
name_ends(JValue name)
{
    const uint8 *bytes = (const uint8 *) name.data;
    uint64 word = 0;

    if (name.length >= 8)
        return (NameEnds) {word_at(name.data), word_at(name.data + name.length - 8)};
    if (name.length >= 4)
        word = half_word_at(bytes + name.length - 4) << 32 | half_word_at(bytes)
                                                                 << (64 - 8 * name.length);
    else
        for (uint32 i = 0; i < name.length; i++)
            word = word >> 8 | (uint64) bytes[i] << 56;
    return (NameEnds) {word, word};
}

/* The same with no branch, for a key in its object: a header and entries always come before it. */
static pg_attribute_always_inline NameEnds
key_ends(JValue key)
{
    static const uint64 own_bytes[] = {0,
                                       ALL_BITS << 56,
                                       ALL_BITS << 48,
                                       ALL_BITS << 40,
                                       ALL_BITS << 32,
                                       ALL_BITS << 24,
                                       ALL_BITS << 16,
                                       ALL_BITS << 8,
                                       ALL_BITS};
    uint32 kept = Min(key.length, 8);

    return (NameEnds) {word_at(key.data + kept - 8) & own_bytes[kept],
                       word_at(key.data + key.length - 8) & own_bytes[kept]};
}

static pg_attribute_always_inline uint32
name_hash(JValue name, NameEnds ends)
{
    for (uint32 i = 16; i < name.length; i += 8) {
        ends.head = (ends.head ^ ends.head >> 31) * UINT64CONST(0xBF58476D1CE4E5B9);
        ends.head += word_at(name.data + i - 8);
    }

    uint64 mixed = ((ends.head ^ ends.head >> 31) + name.length) * UINT64CONST(0x9E3779B97F4A7C15) +
                   (ends.tail ^ ends.tail >> 29) * UINT64CONST(0xD6E8FEB86659FD93);

    return (uint32) (mixed >> 32 ^ mixed >> 48);
}

static pg_attribute_always_inline bool
names_equal(JValue a, NameEnds a_ends, JValue b, NameEnds b_ends)
{
    if (((a_ends.head ^ b_ends.head) | (a_ends.tail ^ b_ends.tail) | (a.length ^ b.length)) != 0)
        return false;
    for (uint32 i = 16; i < b.length; i += 8)
        if (word_at(a.data + i - 8) != word_at(b.data + i - 8))
            return false;
    return true;
}

static pg_attribute_always_inline NameSlot *
name_table_probe_ends(const NameTable *table, JValue name, NameEnds ends)
{
    for (uint32 place = name_hash(name, ends);; place++) {
        NameSlot *slot = &table->slots[place & table->mask];

        if (slot->data == nullptr ||
            names_equal(jvalue_string(slot->data, slot->length), slot->ends, name, ends))
            return slot;
    }
}

/* The name's slot, or the free one where it belongs. */
static pg_attribute_always_inline NameSlot *
name_table_probe(const NameTable *table, JValue name)
{
    return name_table_probe_ends(table, name, name_ends(name));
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
