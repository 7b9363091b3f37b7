/* Hash tables over keys and values that stay in their jsonb. */
#include "compat.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "schema/lookup.h"

constexpr int SMALL_SET = 12;

typedef struct ValueSlot {
    uint32 hash;
    int position; /* from 1; 0 in a free slot */
} ValueSlot;

NameTable
name_table_create(int capacity)
{
    uint32 size = pg_nextpower2_32(capacity * 3 + 1);
    NameTable table = {palloc(size * sizeof(NameSlot)), size - 1};

    for (uint32 i = 0; i < size; i++)
        table.slots[i] = (NameSlot){.index = -1};
    return table;
}

void
name_table_add(NameTable *table, JValue name, int index)
{
    NameSlot *slot = name_table_probe(table, name);

    CHECK_FOR_INTERRUPTS();
    if (slot->data == nullptr)
        *slot = (NameSlot){name_ends(name), name.data, name.length, index};
}

ValueSet
value_set_create(int capacity)
{
    ValueSet set = {.values = palloc(capacity * sizeof(JValue))};

    if (capacity > SMALL_SET) {
        set.mask = pg_nextpower2_32(capacity * 2) - 1;
        set.slots = palloc0((set.mask + 1) * sizeof(ValueSlot));
    }
    return set;
}

static ValueSlot *
probe(const ValueSet *set, JValue value, uint32 hash)
{
    for (uint32 place = hash;; place++) {
        ValueSlot *slot = &set->slots[place & set->mask];

        if (slot->position == 0 ||
            (slot->hash == hash && jvalue_equal(set->values[slot->position - 1], value)))
            return slot;
        CHECK_FOR_INTERRUPTS();
    }
}

bool
value_set_contains(const ValueSet *set, JValue value)
{
    if (set->slots != nullptr)
        return probe(set, value, (uint32) jvalue_hash(value))->position != 0;
    for (int i = 0; i < set->count; i++) {
        JValue member = set->values[i];

        if (member.type == value.type && (value.type == J_STRING ? jkey_compare(member, value) == 0
                                                                 : jvalue_equal(member, value)))
            return true;
    }
    return false;
}

bool
value_set_add(ValueSet *set, JValue value)
{
    if (set->slots != nullptr) {
        uint32 hash = (uint32) jvalue_hash(value);
        ValueSlot *slot = probe(set, value, hash);

        if (slot->position != 0)
            return false;
        *slot = (ValueSlot){hash, set->count + 1};
    } else if (value_set_contains(set, value))
        return false;
    set->values[set->count++] = value;
    return true;
}

bool
array_items_are_unique(JValue array)
{
    JCursor cursor = jcursor_open(array);
    JValue few[SMALL_SET];
    ValueSet seen =
        cursor.count > SMALL_SET ? value_set_create((int) cursor.count) : (ValueSet){.values = few};
    JValue item;

    while (jcursor_next_item(&cursor, &item) && value_set_add(&seen, item))
        CHECK_FOR_INTERRUPTS();
    if (seen.slots != nullptr) {
        pfree(seen.slots);
        pfree(seen.values);
    }
    return (uint32) seen.count == cursor.count;
}
