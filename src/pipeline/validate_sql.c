/* heal_validate() and heal_errors(): a payload against a registered schema and its checks. */
#include "compat.h"

#include "funcapi.h"

#include "json/detoast.h"
#include "pipeline/call_site.h"
#include "store/registry.h"

SQL_FUNCTION(heal_validate)
{
    const Jsonb *payload = jsonb_from_datum(PG_GETARG_DATUM(0));
    Contract *contract = call_site_acquire(fcinfo, 1);
    bool is_valid = validate_or_raise(contract->setup.knowledge.schema, payload) &&
                    contract_failed_check(contract, payload) == nullptr;

    registry_release();
    PG_RETURN_BOOL(is_valid);
}

SQL_FUNCTION(heal_errors)
{
    List *errors =
        contract_errors(call_site_acquire(fcinfo, 1), jsonb_from_datum(PG_GETARG_DATUM(0)));
    ListCell *cell;

    InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
    foreach (cell, errors) {
        const SchemaError *error = lfirst(cell);

        emit_row(fcinfo, (SqlArg[]){arg_text(error->path), arg_text(error->keyword),
                                    arg_text(error->message), arg_text(error->schema_path)});
    }
    registry_release();
    return (Datum) 0;
}
