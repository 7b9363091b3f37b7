/* The matcher's one hash table, on the server's simplehash. */
#include "compat.h"

#include "common/hashfn.h"
#include "mapping/key_map.h"

typedef struct ScopedKey {
    uint64 scope;
    JValue text;
} ScopedKey;

typedef struct KeyEntry {
    ScopedKey key;
    void *value;
    uint32 hash;
    char status;
} KeyEntry;

static inline uint32
hash_scoped_key(ScopedKey key)
{
    return hash_bytes((const unsigned char *) key.text.data, (int) key.text.length) ^
           murmurhash32((uint32) (key.scope ^ (key.scope >> 32)));
}

#define SH_PREFIX keys
#define SH_ELEMENT_TYPE KeyEntry
#define SH_KEY_TYPE ScopedKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_scoped_key(key)
#define SH_EQUAL(table, a, b) ((a).scope == (b).scope && jkey_compare((a).text, (b).text) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

KeyMap *
key_map_create(uint32 expected_size)
{
    return (KeyMap *) keys_create(CurrentMemoryContext, expected_size, nullptr);
}

void *
key_map_get(KeyMap *map, uint64 scope, JValue key)
{
    const KeyEntry *entry = keys_lookup((keys_hash *) map, (ScopedKey){scope, key});

    return entry ? entry->value : nullptr;
}

void
key_map_put(KeyMap *map, uint64 scope, JValue key, void *value)
{
    bool found;

    keys_insert((keys_hash *) map, (ScopedKey){scope, key}, &found)->value = value;
}

uint32
key_map_size(const KeyMap *map)
{
    return ((const keys_hash *) map)->members;
}
