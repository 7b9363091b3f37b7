/* What a stream of payloads has held at each path, in bounded memory and with no value kept. */
#pragma once

#include "mapping/key_map.h"
#include "nodes/pg_list.h"

/* One path of the payloads. Every statistic is a sum, so two sites can be merged. */
typedef struct Site {
    uint32 types;          /* a bit for each JType; both truth values count as J_TRUE */
    uint32 broken_formats; /* a bit for each of inventory_formats that some string was not in */
    bool is_unexplored;    /* a limit was reached: nothing is known of the values */
    bool has_fraction;
    int64 values;
    int64 objects;
    int64 strings;
    int64 whole_numbers;  /* other than zero */
    uint64 whole_variety; /* a bit for each of them, by its last digits */
    struct Site *items;

    /* Of objects. A member is counted either in the field with its key, or in `unlisted`. */
    List *fields;
    struct Site *unlisted; /* under keys that are data, or that a limit left no room for */
    bool has_overflowed;   /* the latter has happened */
    JValue key;            /* of a field */
} Site;

typedef struct Inventory {
    Site *root;
    KeyMap *fields; /* by the parent's address and the key */
    int site_count;
} Inventory;

/* The formats that a string is tried in, ending with NULL. */
extern const char *const inventory_formats[];

/* All three allocate in the current memory context. */
extern Inventory *inventory_create(void);
extern void inventory_add(Inventory *inventory, JValue payload);
/* A site that has seen all that the given ones have, which are left as they are. NULL for NIL. */
extern Site *sites_merge(const List *sites);
