/* The steps of the aggregate heal_infer(). */
#include "compat.h"

#include "json/parse.h"
#include "mapping/infer.h"

/* The payload may be NULL. */
static Datum
take_step(FunctionCallInfo fcinfo, const Jsonb *payload)
{
    Inventory *inventory = PG_ARGISNULL(0) ? nullptr : (Inventory *) PG_GETARG_POINTER(0);
    MemoryContext aggregate;

    if (!AggCheckCallContext(fcinfo, &aggregate))
        elog(ERROR, "selfheal.infer_step() was called outside an aggregate");
    if (payload != nullptr) {
        MemoryContext caller = MemoryContextSwitchTo(aggregate);

        inventory = inventory ? inventory : inventory_create();
        inventory_add(inventory, jvalue_root(payload));
        MemoryContextSwitchTo(caller);
    }
    fcinfo->isnull = inventory == nullptr;
    PG_RETURN_POINTER(inventory);
}

SQL_FUNCTION(selfheal_infer_step)
{
    return take_step(fcinfo, PG_ARGISNULL(1) ? nullptr : PG_GETARG_JSONB_P(1));
}

/* A text that the parser refuses says nothing of the schema. */
SQL_FUNCTION(selfheal_infer_text_step)
{
    ParseResult parsed = {};

    if (!PG_ARGISNULL(1)) {
        const text *raw = PG_GETARG_TEXT_PP(1);

        parse_document(VARDATA_ANY(raw), VARSIZE_ANY_EXHDR(raw), (ParseOptions){}, &parsed);
    }
    return take_step(fcinfo, parsed.value);
}

SQL_FUNCTION(selfheal_infer_result)
{
    PG_RETURN_JSONB_P(infer_schema((const Inventory *) PG_GETARG_POINTER(0)));
}
