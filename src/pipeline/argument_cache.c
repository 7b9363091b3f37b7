/* A backend's cache of compiled arguments, found by their bytes. */
#include "compat.h"

#include "access/detoast.h"
#include "lib/ilist.h"
#include "nodes/primnodes.h"
#include "pipeline/argument_cache.h"
#include "port/pg_crc32c.h"
#include "utils/memutils.h"

/* Past either bound, the arguments that were used longest ago are dropped. */
constexpr Size CACHE_BYTES = 64 * 1024 * 1024;
constexpr int CACHE_ENTRIES = 1000;

constexpr int BUCKETS = 1024;
constexpr int TOASTED_SLOTS = 512;

typedef struct Cached {
    dlist_node by_use;
    dlist_node in_bucket;
    MemoryContext context;
    Size bytes;
    struct varlena *stored; /* the argument as it came, perhaps compressed */
    ArgumentCompiler compile;
    void *compiled;
    int users; /* the calls in running statements that hold on to it */
} Cached;

/* An argument from a table is known by where it lies, which saves reading it for each row. */
typedef struct Toasted {
    varatt_external pointer;
    Cached *cached;
    uint64 epoch;
} Toasted;

/* A call keeps its latest entry for as long as the statement lives. */
typedef struct LatestCall {
    Cached *cached;
    bool is_constant;
    Toasted *toasted;
    MemoryContextCallback release;
} LatestCall;

static struct {
    dlist_head by_use; /* the most recently used comes first */
    dlist_head buckets[BUCKETS];
    int count;
    Size bytes;
    uint64 epoch; /* dropping an entry ends it */
} cache = {.epoch = 1};

static void
make_room(void)
{
    dlist_node *link = dlist_is_empty(&cache.by_use) ? nullptr : dlist_tail_node(&cache.by_use);

    while (link != nullptr && (cache.count >= CACHE_ENTRIES || cache.bytes > CACHE_BYTES)) {
        Cached *cached = dlist_container(Cached, by_use, link);

        link = dlist_has_prev(&cache.by_use, link) ? link->prev : nullptr;
        if (cached->users > 0)
            continue;
        dlist_delete(&cached->by_use);
        dlist_delete(&cached->in_bucket);
        cache.count--;
        cache.bytes -= cached->bytes;
        cache.epoch++;
        MemoryContextDelete(cached->context);
    }
}

static Cached *
add_to_cache(dlist_head *bucket, const struct varlena *stored, ArgumentCompiler compile)
{
    /* It belongs to the caller's context until it is whole, so that an error frees it. */
    MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "selfheal argument",
                                                  ALLOCSET_START_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    Cached *cached = palloc0(sizeof(Cached));

    cached->context = context;
    cached->compile = compile;
    cached->stored = memcpy(palloc(VARSIZE_ANY(stored)), stored, VARSIZE_ANY(stored));
    cached->compiled = compile(DatumGetJsonbP(PointerGetDatum(cached->stored)));
    MemoryContextSwitchTo(caller);
    make_room();
    MemoryContextSetParent(context, TopMemoryContext);
    dlist_push_head(&cache.by_use, &cached->by_use);
    dlist_push_head(bucket, &cached->in_bucket);
    cache.count++;
    return cached;
}

static bool
is_made_from(const Cached *cached, const struct varlena *stored, ArgumentCompiler compile)
{
    return cached->compile == compile && VARSIZE_ANY(cached->stored) == VARSIZE_ANY(stored) &&
           memcmp(cached->stored, stored, VARSIZE_ANY(stored)) == 0;
}

static Cached *
find_by_bytes(const LatestCall *latest, struct varlena *stored, ArgumentCompiler compile)
{
    pg_crc32c checksum;
    dlist_iter iter;

    if (VARATT_IS_EXTERNAL(stored))
        stored = detoast_external_attr(stored);
    if (latest->cached != nullptr && is_made_from(latest->cached, stored, compile))
        return latest->cached;
    INIT_CRC32C(checksum);
    COMP_CRC32C(checksum, stored, VARSIZE_ANY(stored));

    dlist_head *bucket = &cache.buckets[checksum % BUCKETS];

    dlist_foreach (iter, bucket)
        if (is_made_from(dlist_container(Cached, in_bucket, iter.cur), stored, compile))
            return dlist_container(Cached, in_bucket, iter.cur);
    return add_to_cache(bucket, stored, compile);
}

static Cached *
find_by_pointer(LatestCall *latest, struct varlena *stored, ArgumentCompiler compile)
{
    varatt_external pointer;

    if (latest->toasted == nullptr)
        latest->toasted =
            MemoryContextAllocZero(GetMemoryChunkContext(latest), TOASTED_SLOTS * sizeof(Toasted));
    VARATT_EXTERNAL_GET_POINTER(pointer, stored);

    Toasted *slot = &latest->toasted[pointer.va_valueid % TOASTED_SLOTS];

    if (slot->epoch != cache.epoch || memcmp(&slot->pointer, &pointer, sizeof(pointer)) != 0 ||
        slot->cached->compile != compile) {
        Cached *cached = find_by_bytes(latest, stored, compile);

        *slot = (Toasted){pointer, cached, cache.epoch};
    }
    return slot->cached;
}

/* An entry grows while it is used, as its parts are compiled. */
static void
release_entry(void *arg)
{
    Cached *cached = ((LatestCall *) arg)->cached;

    if (cached == nullptr)
        return;
    cached->users--;
    cache.bytes -= cached->bytes;
    cached->bytes = MemoryContextMemAllocated(cached->context, true);
    cache.bytes += cached->bytes;
}

static LatestCall *
begin_calls(FmgrInfo *function, int argument)
{
    const FuncExpr *call = (const FuncExpr *) function->fn_expr;
    LatestCall *latest = MemoryContextAllocZero(function->fn_mcxt, sizeof(LatestCall));

    /* Not get_fn_expr_arg_stable(): a PL/pgSQL variable passes it and changes all the same. */
    latest->is_constant =
        call != nullptr && IsA(call, FuncExpr) && IsA(list_nth(call->args, argument), Const);
    latest->release = (MemoryContextCallback){.func = release_entry, .arg = latest};
    MemoryContextRegisterResetCallback(function->fn_mcxt, &latest->release);
    return function->fn_extra = latest;
}

void *
compiled_argument(FunctionCallInfo fcinfo, int argument, ArgumentCompiler compile)
{
    LatestCall *latest = fcinfo->flinfo->fn_extra;
    struct varlena *stored = (struct varlena *) PG_GETARG_POINTER(argument);

    if (unlikely(latest == nullptr))
        latest = begin_calls(fcinfo->flinfo, argument);
    if (latest->is_constant && latest->cached != nullptr && latest->cached->compile == compile)
        return latest->cached->compiled;

    Cached *cached = VARATT_IS_EXTERNAL_ONDISK(stored) ? find_by_pointer(latest, stored, compile)
                                                       : find_by_bytes(latest, stored, compile);

    if (cached != latest->cached) {
        release_entry(latest);
        cached->users++;
        latest->cached = cached;
        dlist_move_head(&cache.by_use, &cached->by_use);
    }
    return cached->compiled;
}
