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

/* A call keeps the entry that it used last, and knows it again without reading the schema. */
typedef struct CallSite {
    Cached *cached;
    bool is_constant;
    bool is_toasted;
    char toast_pointer[TOAST_POINTER_SIZE];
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
    CallSite *site = arg;

    if (site->cached != NULL)
        site->cached->users--;
}

/* Not get_fn_expr_arg_stable(): a PL/pgSQL variable passes that test and changes all the same. */
static bool
has_constant_schema(const FmgrInfo *function)
{
    const FuncExpr *call = (const FuncExpr *) function->fn_expr;

    return call != NULL && IsA(call, FuncExpr) && IsA(list_nth(call->args, SCHEMA_ARGUMENT), Const);
}

static CallSite *
call_site_of(FmgrInfo *function)
{
    if (unlikely(function->fn_extra == NULL)) {
        CallSite *site = MemoryContextAlloc(function->fn_mcxt, sizeof(CallSite));

        *site = (CallSite){.is_constant = has_constant_schema(function),
                           .release = {.func = release_call_site, .arg = site}};
        MemoryContextRegisterResetCallback(function->fn_mcxt, &site->release);
        function->fn_extra = site;
    }
    return function->fn_extra;
}

static Schema *
schema_of_call(FunctionCallInfo fcinfo)
{
    CallSite *site = call_site_of(fcinfo->flinfo);
    const char *argument = PG_GETARG_POINTER(SCHEMA_ARGUMENT);
    bool is_toasted = VARATT_IS_EXTERNAL_ONDISK(argument);
    bool assert_formats = PG_GETARG_BOOL(2);

    if (site->cached != NULL && site->cached->assert_formats == assert_formats &&
        (site->is_constant || (is_toasted && site->is_toasted &&
                               memcmp(site->toast_pointer, argument, TOAST_POINTER_SIZE) == 0)))
        return site->cached->schema;

    Cached *cached = find_in_cache(PointerGetDatum(argument), assert_formats);

    release_call_site(site);
    cached->users++;
    site->cached = cached;
    site->is_toasted = is_toasted;
    if (is_toasted)
        memcpy(site->toast_pointer, argument, TOAST_POINTER_SIZE);
    return cached->schema;
}

SQL_FUNCTION(heal_matches)
{
    Jsonb *payload = jsonb_from_datum(PG_GETARG_DATUM(0));
    bool is_valid = validate_or_raise(schema_of_call(fcinfo), payload);

    PG_FREE_IF_COPY(payload, 0);
    PG_RETURN_BOOL(is_valid);
}
