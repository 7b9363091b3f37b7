/* The two steps of the aggregate heal_infer(). */
#include "compat.h"

#include "mapping/infer.h"

SQL_FUNCTION(selfheal_infer_step)
{
    Inventory *inventory = PG_ARGISNULL(0) ? NULL : (Inventory *) PG_GETARG_POINTER(0);
    MemoryContext aggregate;

    if (!AggCheckCallContext(fcinfo, &aggregate))
        elog(ERROR, "selfheal.infer_step() was called outside an aggregate");
    if (!PG_ARGISNULL(1)) {
        JValue payload = jvalue_root(PG_GETARG_JSONB_P(1));
        MemoryContext caller = MemoryContextSwitchTo(aggregate);

        inventory = inventory ? inventory : inventory_create();
        inventory_add(inventory, payload);
        MemoryContextSwitchTo(caller);
    }
    fcinfo->isnull = inventory == NULL;
    PG_RETURN_POINTER(inventory);
}

SQL_FUNCTION(selfheal_infer_result)
{
    PG_RETURN_JSONB_P(infer_schema((const Inventory *) PG_GETARG_POINTER(0)));
}
