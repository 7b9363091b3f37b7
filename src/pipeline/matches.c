/* heal_matches(): validation against a schema that is given as an argument. */
#include "compat.h"

#include "access/detoast.h"
#include "json/detoast.h"
#include "lib/ilist.h"
#include "nodes/primnodes.h"
#include "pipeline/controller.h"
#include "utils/memutils.h"

#define CACHED_SCHEMAS 16
#define SCHEMA_ARGUMENT 1

typedef struct Cached {
    dlist_node link;
    MemoryContext context;
    struct varlena *stored; /* the argument as it came, perhaps compressed */
    bool assert_formats;
    Schema *schema;
    int users; /* the calls in running statements that hold on to it */
} Cached;

/* A call whose schema is a constant keeps its entry for as long as the statement lives. */
typedef struct CallSite {
    Cached *cached;
    MemoryContextCallback release;
} CallSite;

/* The most recently used comes first. */
static dlist_head cache = DLIST_STATIC_INIT(cache);

static void
evict_unused(void)
{
    dlist_mutable_iter iter;
    int unused = 0;

    dlist_foreach_modify (iter, &cache) {
        Cached *cached = dlist_container(Cached, link, iter.cur);

        if (cached->users == 0 && ++unused >= CACHED_SCHEMAS) {
            dlist_delete(&cached->link);
            MemoryContextDelete(cached->context);
        }
    }
}

static Cached *
add_to_cache(const struct varlena *stored, bool assert_formats)
{
    /* It belongs to the caller's context until it is whole, so that an error frees it. */
    MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "heal_matches schema",
                                                  ALLOCSET_START_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    Cached *cached = palloc0(sizeof(Cached));

    cached->context = context;
    cached->assert_formats = assert_formats;
    cached->stored = memcpy(palloc(VARSIZE_ANY(stored)), stored, VARSIZE_ANY(stored));

    const Jsonb *document = DatumGetJsonbP(PointerGetDatum(cached->stored));

    (void) schema_check(document, NULL, NULL, NULL);
    cached->schema = schema_open(document, NULL, NULL, assert_formats);
    MemoryContextSwitchTo(caller);
    evict_unused();
    MemoryContextSetParent(context, TopMemoryContext);
    dlist_push_head(&cache, &cached->link);
    return cached;
}

static Cached *
find_in_cache(Datum argument, bool assert_formats)
{
    struct varlena *stored = (struct varlena *) DatumGetPointer(argument);
    dlist_iter iter;

    if (VARATT_IS_EXTERNAL(stored))
        stored = detoast_external_attr(stored);
    dlist_foreach (iter, &cache) {
        Cached *cached = dlist_container(Cached, link, iter.cur);

        if (cached->assert_formats == assert_formats &&
            VARSIZE_ANY(cached->stored) == VARSIZE_ANY(stored) &&
            memcmp(cached->stored, stored, VARSIZE_ANY(stored)) == 0) {
            dlist_move_head(&cache, &cached->link);
            return cached;
        }
    }
    return add_to_cache(stored, assert_formats);
}

static void
release_call_site(void *arg)
{
    ((CallSite *) arg)->cached->users--;
}

/* Not get_fn_expr_arg_stable(): a PL/pgSQL variable passes that test and changes all the same. */
static bool
has_constant_schema(const FmgrInfo *function)
{
    const FuncExpr *call = (const FuncExpr *) function->fn_expr;

    return call != NULL && IsA(call, FuncExpr) && IsA(list_nth(call->args, SCHEMA_ARGUMENT), Const);
}

static Schema *
schema_of_call(FunctionCallInfo fcinfo)
{
    CallSite *site = fcinfo->flinfo->fn_extra;
    bool assert_formats = PG_GETARG_BOOL(2);

    if (site != NULL && site->cached->assert_formats == assert_formats)
        return site->cached->schema;

    Cached *cached = find_in_cache(PG_GETARG_DATUM(SCHEMA_ARGUMENT), assert_formats);

    if (site == NULL && has_constant_schema(fcinfo->flinfo)) {
        site = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(CallSite));
        *site = (CallSite){cached, {.func = release_call_site, .arg = site}};
        MemoryContextRegisterResetCallback(fcinfo->flinfo->fn_mcxt, &site->release);
        cached->users++;
        fcinfo->flinfo->fn_extra = site;
    }
    return cached->schema;
}

SQL_FUNCTION(heal_matches)
{
    Jsonb *payload = jsonb_from_datum(PG_GETARG_DATUM(0));
    bool is_valid = validate_or_raise(schema_of_call(fcinfo), payload);

    PG_FREE_IF_COPY(payload, 0);
    PG_RETURN_BOOL(is_valid);
}
