/* What surrounds one validation: the limits on a payload, and the memory of results. */
#include "compat.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "schema/validate.h"
#include "utils/memutils.h"

typedef struct MemoKey {
    const SchemaNode *node;
    JValue value;
    uint64 visit; /* 0 for a result */
} MemoKey;

typedef struct MemoEntry {
    MemoKey key;
    Outcome outcome;
    char status;
} MemoEntry;

static inline uint32
hash_memo_key(const MemoKey *key)
{
    return hash_combine(murmurhash32((uint32) (uintptr_t) key->value.data + (uint32) key->visit),
                        murmurhash32(key->node->serial));
}

#define SH_PREFIX memo
#define SH_ELEMENT_TYPE MemoEntry
#define SH_KEY_TYPE MemoKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_memo_key(&(key))
#define SH_EQUAL(table, a, b) (memcmp(&(a), &(b), sizeof(MemoKey)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* A result that took less work than this is as quickly found again, and would only fill memory. */
#define WORTH_REMEMBERING (32 * COST_OF_A_VISIT)

static memo_hash *
memo_of(Schema *schema)
{
    Run *run = &schema->run;

    if (run->memo_context == nullptr)
        run->memo_context =
            AllocSetContextCreate(schema->context, "selfheal results", ALLOCSET_DEFAULT_SIZES);
    if (run->memo == nullptr)
        run->memo = memo_create(run->memo_context, 64, nullptr);
    return run->memo;
}

bool
run_is_first_visit(Schema *schema, const SchemaNode *node, JValue value, uint64 visit)
{
    bool found;

    (void) memo_insert(memo_of(schema), (MemoKey){node, value, visit}, &found);
    return !found;
}

Outcome
evaluate_once(Schema *schema, SchemaNode *node, JValue value, Evaluator evaluate)
{
    Run *run = &schema->run;
    MemoKey key = {node, value, 0};
    const MemoEntry *known = memo_lookup(memo_of(schema), key);
    bool found;

    if (known != nullptr)
        return known->outcome;

    int64 before = run->allowance + value.length;
    Outcome outcome = evaluate(schema, node, value);

    if (before - run->allowance > (int64) WORTH_REMEMBERING)
        memo_insert(run->memo, key, &found)->outcome = outcome;
    return outcome;
}

void
run_forget(Run *run)
{
    MemoryContextDelete(run->memo_context);
    run->memo_context = nullptr;
    run->memo = nullptr;
}

bool
nests_deeper_than(JValue value, uint32 levels)
{
    if (!jvalue_is_container(value) || value.length <= levels * MIN_BYTES_PER_LEVEL)
        return false;
    if (levels == 0)
        return true;

    JCursor cursor = jcursor_open(value);
    uint32 start = cursor.value_offset;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    for (uint32 i = 0; i < cursor.count; i++) {
        uint32 end = jentry_end(cursor.values[i], start);

        if (end - start > (levels - 1) * MIN_BYTES_PER_LEVEL &&
            nests_deeper_than(jentry_value(cursor.values[i], cursor.base, start, end), levels - 1))
            return true;
        start = end;
    }
    return false;
}

const char *
large_payload_limit(JValue payload)
{
    static_assert(MAX_PAYLOAD_BYTES == 64 << 20, "the limit's name gives its size");

    if (payload.length > MAX_PAYLOAD_BYTES)
        return "payload size (64 MB)";
    if (nests_deeper_than(payload, MAX_PAYLOAD_DEPTH))
        return "payload depth (" CppAsString2(MAX_PAYLOAD_DEPTH) ")";
    return nullptr;
}
