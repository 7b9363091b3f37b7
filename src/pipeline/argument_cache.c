/* A backend's cache of compiled arguments, found by their bytes. */
#include "compat.h"

#include "access/detoast.h"
#include "lib/ilist.h"
#include "nodes/primnodes.h"
#include "pipeline/argument_cache.h"
#include "utils/memutils.h"

#define CACHED_ARGUMENTS 16

typedef struct Cached {
    dlist_node link;
    MemoryContext context;
    struct varlena *stored; /* the argument as it came, perhaps compressed */
    ArgumentCompiler compile;
    void *compiled;
    int users; /* the calls in running statements that hold on to it */
} Cached;

/* A call keeps its latest entry for as long as the statement lives. */
typedef struct LatestCall {
    Cached *cached;
    bool is_constant;
    /* An argument from a table is known by where it lies, which saves reading it for each row. */
    bool has_pointer;
    char toast_pointer[TOAST_POINTER_SIZE];
    MemoryContextCallback release;
} LatestCall;

/* The most recently used comes first. */
static dlist_head cache = DLIST_STATIC_INIT(cache);

static void
evict_unused(void)
{
    dlist_mutable_iter iter;
    int unused = 0;

    dlist_foreach_modify (iter, &cache) {
        Cached *cached = dlist_container(Cached, link, iter.cur);

        if (cached->users == 0 && ++unused >= CACHED_ARGUMENTS) {
            dlist_delete(&cached->link);
            MemoryContextDelete(cached->context);
        }
    }
}

static Cached *
add_to_cache(const struct varlena *stored, ArgumentCompiler compile)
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
    evict_unused();
    MemoryContextSetParent(context, TopMemoryContext);
    dlist_push_head(&cache, &cached->link);
    return cached;
}

static Cached *
find_in_cache(struct varlena *stored, ArgumentCompiler compile)
{
    dlist_iter iter;

    if (VARATT_IS_EXTERNAL(stored))
        stored = detoast_external_attr(stored);
    dlist_foreach (iter, &cache) {
        Cached *cached = dlist_container(Cached, link, iter.cur);

        if (cached->compile == compile && VARSIZE_ANY(cached->stored) == VARSIZE_ANY(stored) &&
            memcmp(cached->stored, stored, VARSIZE_ANY(stored)) == 0) {
            dlist_move_head(&cache, &cached->link);
            return cached;
        }
    }
    return add_to_cache(stored, compile);
}

static void
release_entry(void *arg)
{
    LatestCall *latest = arg;

    if (latest->cached != NULL)
        latest->cached->users--;
}

static LatestCall *
begin_calls(FmgrInfo *function, int argument)
{
    const FuncExpr *call = (const FuncExpr *) function->fn_expr;
    LatestCall *latest = MemoryContextAllocZero(function->fn_mcxt, sizeof(LatestCall));

    /* Not get_fn_expr_arg_stable(): a PL/pgSQL variable passes it and changes all the same. */
    latest->is_constant =
        call != NULL && IsA(call, FuncExpr) && IsA(list_nth(call->args, argument), Const);
    latest->release = (MemoryContextCallback){.func = release_entry, .arg = latest};
    MemoryContextRegisterResetCallback(function->fn_mcxt, &latest->release);
    return function->fn_extra = latest;
}

void *
compiled_argument(FunctionCallInfo fcinfo, int argument, ArgumentCompiler compile)
{
    LatestCall *latest = fcinfo->flinfo->fn_extra;
    struct varlena *stored = (struct varlena *) PG_GETARG_POINTER(argument);

    if (unlikely(latest == NULL))
        latest = begin_calls(fcinfo->flinfo, argument);
    if (latest->cached != NULL && latest->cached->compile == compile &&
        (latest->is_constant || (latest->has_pointer && VARATT_IS_EXTERNAL_ONDISK(stored) &&
                                 memcmp(latest->toast_pointer, stored, TOAST_POINTER_SIZE) == 0)))
        return latest->cached->compiled;

    Cached *cached = find_in_cache(stored, compile);

    release_entry(latest);
    cached->users++;
    latest->cached = cached;
    latest->has_pointer = VARATT_IS_EXTERNAL_ONDISK(stored);
    if (latest->has_pointer)
        memcpy(latest->toast_pointer, stored, TOAST_POINTER_SIZE);
    return cached->compiled;
}
