/* A feed's objects mostly have the same keys, so what the keys alone decide is remembered. */
#pragma once

#include "schema/node.h"

constexpr int MAX_KEY_LAYOUTS = 4;
/* Fewer keys are checked as quickly one by one, and more would take too much memory. */
constexpr uint32 MIN_LAYOUT_KEYS = 3;
constexpr uint32 MAX_LAYOUT_KEYS = 256;
constexpr uint32 MAX_LAYOUT_KEY_BYTES = 8192;

/* Never changed or freed, since a recursive schema may be reading it further up the stack. */
typedef struct KeyLayout {
    const struct KeyLayout *next;
    uint32 count;
    const JEntry *entries;
    const char *keys;
    Outcome outcome;     /* if every value passes, with no strays below */
    SchemaNode *nodes[]; /* all that applies to each value */
} KeyLayout;

/* The cursor is at the start of an object. */
static inline const KeyLayout *
key_layout_find(const ObjectRules *rules, const JCursor *cursor)
{
    for (const KeyLayout *layout = rules->layouts; layout != nullptr; layout = layout->next)
        if (layout->count == cursor->count && layout->entries[0] == cursor->keys[0] &&
            memcmp(layout->entries, cursor->keys, sizeof(JEntry) * layout->count) == 0 &&
            memcmp(layout->keys, cursor->base, cursor->value_offset) == 0)
            return layout;
    return nullptr;
}

/* For a valid object in which each value has its property's rule alone, or none. */
extern void key_layout_add(Schema *schema, ObjectRules *rules, JValue object, Outcome outcome);
