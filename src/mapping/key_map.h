/* A hash table from a string, within a numbered scope, to a pointer. Keys are not copied. */
#pragma once

#include "json/value.h"

typedef struct KeyMap KeyMap;

/* Grows in the memory context that is current now. */
extern KeyMap *key_map_create(uint32 expected_size);
extern void *key_map_get(KeyMap *map, uint64 scope, JValue key);
extern void key_map_put(KeyMap *map, uint64 scope, JValue key, void *value);
extern uint32 key_map_size(const KeyMap *map);
