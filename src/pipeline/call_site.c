/* What a function that takes a schema_id remembers between the rows of a statement. */
#include "compat.h"

#include "access/htup_details.h"
#include "funcapi.h"

#include "pipeline/call_site.h"
#include "store/registry.h"

static CallSite *
call_site(FunctionCallInfo fcinfo)
{
    FmgrInfo *function = fcinfo->flinfo;

    if (unlikely(function->fn_extra == nullptr)) {
        CallSite *site = MemoryContextAllocZero(function->fn_mcxt, sizeof(CallSite));

        site->door.query_context = function->fn_mcxt;
        function->fn_extra = site;
    }
    return function->fn_extra;
}

Contract *
call_site_acquire(FunctionCallInfo fcinfo, int argument)
{
    const text *name = PG_ARGISNULL(argument) ? nullptr : PG_GETARG_TEXT_PP(argument);
    JValue schema_id = name != nullptr && VARSIZE_ANY_EXHDR(name) > 0
                           ? jvalue_string(VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name))
                           : jvalue_cstring(registry_default_schema());

    return registry_acquire_at(&call_site(fcinfo)->contract_memo, fcinfo->flinfo->fn_mcxt,
                               schema_id);
}

static HeapTuple
form_row(TupleDesc description, const SqlArg *columns)
{
    Datum *values = palloc(sizeof(Datum) * description->natts);
    bool *nulls = palloc(sizeof(bool) * description->natts);

    for (int i = 0; i < description->natts; i++) {
        values[i] = columns[i].value;
        nulls[i] = columns[i].is_null;
    }
    return heap_form_tuple(description, values, nulls);
}

Datum
call_site_row(FunctionCallInfo fcinfo, const SqlArg *columns)
{
    CallSite *site = call_site(fcinfo);

    if (site->result_columns == nullptr) {
        MemoryContext previous = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
        TupleDesc description;

        if (get_call_result_type(fcinfo, nullptr, &description) != TYPEFUNC_COMPOSITE)
            elog(ERROR, "the function must return a row");
        site->result_columns = BlessTupleDesc(description);
        MemoryContextSwitchTo(previous);
    }
    return HeapTupleGetDatum(form_row(site->result_columns, columns));
}

void
emit_row(FunctionCallInfo fcinfo, const SqlArg *columns)
{
    ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

    tuplestore_puttuple(result->setResult, form_row(result->setDesc, columns));
}
