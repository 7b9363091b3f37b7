/* Business checks: jsonpath predicates, and functions that run as the role that added them. */
#include "compat.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/jsonpath.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "json/build.h"
#include "store/checks.h"
#include "store/sql.h"

/* A function as resolved, with its plans. It lasts one transaction at most. */
typedef struct BoundFunction {
    MemoryContext context;
    FmgrInfo info;
    Oid role;
    uint64 catalog_epoch;
    MemoryContextCallback unbind;
    struct Check *check; /* NULL while it runs */
} BoundFunction;

typedef struct Check {
    const char *name;
    Datum predicate; /* 0 for a function */
    Datum no_variables;
    const char *function;
    const char *run_as;
    const char *search_path;
    BoundFunction *bound;
    MemoryContextCallback forget;
} Check;

/* A SQL function's plans do not follow changes to the function or to the tables that it reads. */
static uint64 catalog_epoch;

static void
note_relation_change(Datum, Oid)
{
    catalog_epoch++;
}

static void
note_function_change(Datum, int, uint32)
{
    catalog_epoch++;
}

static void
follow_catalogs(void)
{
    if (catalog_epoch > 0)
        return;
    CacheRegisterRelcacheCallback(note_relation_change, 0);
    CacheRegisterSyscacheCallback(PROCOID, note_function_change, 0);
    catalog_epoch++;
}

static void
unbind_function(void *arg)
{
    BoundFunction *bound = arg;

    if (bound->check != nullptr)
        bound->check->bound = nullptr;
}

static void
forget_check(void *arg)
{
    Check *check = arg;

    if (check->bound != nullptr)
        check->bound->check = nullptr;
}

List *
checks_compile(JValue checks)
{
    List *compiled = NIL;
    JValue item;

    if (checks.type != J_ARRAY)
        return NIL;
    for (JCursor cursor = jcursor_open(checks); jcursor_next_item(&cursor, &item);) {
        Check *check = palloc0(sizeof(Check));
        JValue predicate = jvalue_get(item, "predicate");

        check->name = jvalue_text(item, "name");
        if (predicate.type == J_STRING) {
            check->predicate =
                DirectFunctionCall1(jsonpath_in, CStringGetDatum(jvalue_to_cstring(predicate)));
            check->no_variables = JsonbPGetDatum(jnode_to_jsonb(jnode_object()));
        } else {
            check->function = jvalue_text(item, "function");
            check->run_as = jvalue_text(item, "run_as");
            check->search_path = jvalue_text(item, "search_path");
            if (check->function == nullptr || check->run_as == nullptr ||
                check->search_path == nullptr)
                ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                        errmsg("a business check has neither a predicate nor a function"),
                        errhint("Add it again with heal_add_check()."));
            check->forget = (MemoryContextCallback){.func = forget_check, .arg = check};
            MemoryContextRegisterResetCallback(CurrentMemoryContext, &check->forget);
        }
        compiled = lappend(compiled, check);
    }
    return compiled;
}

void
check_function_require_fit(Oid function, Oid role)
{
    Oid *argument_types;
    int argument_count;
    Oid result_type = get_func_signature(function, &argument_types, &argument_count);

    if (result_type != BOOLOID || argument_count != 1 || argument_types[0] != JSONBOID ||
        get_func_retset(function) || get_func_prokind(function) != PROKIND_FUNCTION ||
        func_volatile(function) == PROVOLATILE_VOLATILE ||
        func_parallel(function) != PROPARALLEL_SAFE)
        ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
                errmsg("function %s cannot be a business check", format_procedure(function)),
                errhint("Declare it as (jsonb) RETURNS boolean, STABLE or IMMUTABLE, and "
                        "PARALLEL SAFE."));
    if (function_aclcheck(function, role) != ACLCHECK_OK)
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(function));
}

void
check_predicate_require_fit(Datum predicate)
{
    JsonPathItem item;

    jspInit(&item, DatumGetJsonPathP(predicate));
    /* A path that ends in a key may lead to a boolean; one that ends in a filter does not. */
    for (JsonPathItem next; jspGetNext(&item, &next);)
        item = next;
    if (item.type == jpiFilter)
        ereport(
            ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("the jsonpath selects values, and is no predicate"),
            errhint("Write a condition such as '$.total >= 0', or put the path inside exists()."));
}

static BoundFunction *
bind_function(const Check *check)
{
    follow_catalogs();

    uint64 epoch = catalog_epoch;
    Oid role = get_role_oid(check->run_as, true);
    Oid function = DatumGetObjectId(
        sql_datum(sql_read("SELECT to_regprocedure($1)::oid", arg_text(check->function)), 0, 0));

    if (!OidIsValid(role) || !OidIsValid(function))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("business check \"%s\" cannot run", check->name),
                OidIsValid(role) ? errdetail("Function %s does not exist.", check->function)
                                 : errdetail("Role \"%s\" does not exist.", check->run_as),
                errhint("Replace it with heal_add_check(), or remove it with heal_drop_check()."),
                errhidevalues());
    check_function_require_fit(function, role);

    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal check", ALLOCSET_SMALL_SIZES);
    BoundFunction *bound = MemoryContextAlloc(context, sizeof(BoundFunction));

    *bound = (BoundFunction){.context = context,
                             .role = role,
                             .catalog_epoch = epoch,
                             .unbind = {.func = unbind_function, .arg = bound}};
    fmgr_info_cxt(function, &bound->info, context);
    MemoryContextRegisterResetCallback(context, &bound->unbind);
    return bound;
}

/*
 * A SQL function keeps its executor's state in the FmgrInfo, which is of no use after an error and
 * cannot serve two calls at once. So it leaves the check while it runs, and an error frees it.
 */
static BoundFunction *
take_function(Check *check)
{
    if (check->bound != nullptr && check->bound->catalog_epoch != catalog_epoch)
        MemoryContextDelete(check->bound->context);
    if (check->bound == nullptr)
        return bind_function(check);

    BoundFunction *bound = check->bound;

    check->bound = nullptr;
    bound->check = nullptr;
    MemoryContextSetParent(bound->context, CurrentMemoryContext);
    return bound;
}

static void
put_function_back(Check *check, BoundFunction *bound)
{
    if (check->bound != nullptr)
        MemoryContextDelete(check->bound->context);
    check->bound = bound;
    bound->check = check;
    MemoryContextSetParent(bound->context, TopTransactionContext);
}

static bool
function_passes(Check *check, const Jsonb *payload)
{
    LOCAL_FCINFO(call, 1);
    BoundFunction *bound = take_function(check);
    RoleSwitch previous = role_enter(bound->role);

    role_set("search_path", check->search_path);
    InitFunctionCallInfoData(*call, &bound->info, 1, InvalidOid, nullptr, nullptr);
    call->args[0] = (NullableDatum){PointerGetDatum(payload), false};

    Datum result = FunctionCallInvoke(call);

    role_leave(previous);
    put_function_back(check, bound);
    return !call->isnull && DatumGetBool(result);
}

static bool
predicate_passes(const Check *check, const Jsonb *payload)
{
    LOCAL_FCINFO(call, 4);

    InitFunctionCallInfoData(*call, nullptr, 4, InvalidOid, nullptr, nullptr);
    call->args[0] = (NullableDatum){PointerGetDatum(payload), false};
    call->args[1] = (NullableDatum){check->predicate, false};
    call->args[2] = (NullableDatum){check->no_variables, false};
    call->args[3] = (NullableDatum){BoolGetDatum(true), false}; /* silent */

    Datum result = jsonb_path_match_tz(call);

    return !call->isnull && DatumGetBool(result);
}

static bool
passes(Check *check, const Jsonb *payload)
{
    return check->predicate != 0 ? predicate_passes(check, payload)
                                 : function_passes(check, payload);
}

const char *
checks_first_failure(void *checks, const Jsonb *payload)
{
    ListCell *cell;

    foreach (cell, (List *) checks) {
        Check *check = lfirst(cell);

        if (!passes(check, payload))
            return check->name;
    }
    return nullptr;
}

List *
checks_failures(List *checks, const Jsonb *payload)
{
    List *names = NIL;
    ListCell *cell;

    foreach (cell, checks) {
        Check *check = lfirst(cell);

        if (!passes(check, payload))
            names = lappend(names, pstrdup(check->name));
    }
    return names;
}
