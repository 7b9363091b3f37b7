/* heal_matches(): validation against a schema that is given as an argument. */
#include "compat.h"

#include "json/detoast.h"
#include "pipeline/argument_cache.h"
#include "pipeline/controller.h"

static Schema *
compile(const Jsonb *document, bool assert_formats)
{
    (void) schema_check(document, nullptr, nullptr, nullptr);
    return schema_open(document, nullptr, nullptr, assert_formats);
}

static void *
compile_with_formats(const Jsonb *document)
{
    return compile(document, true);
}

static void *
compile_without_formats(const Jsonb *document)
{
    return compile(document, false);
}

SQL_FUNCTION(heal_matches)
{
    Jsonb *payload = jsonb_from_datum(PG_GETARG_DATUM(0));
    Schema *schema = compiled_argument(
        fcinfo, 1, PG_GETARG_BOOL(2) ? compile_with_formats : compile_without_formats);
    bool is_valid = validate_or_raise(schema, payload);

    PG_FREE_IF_COPY(payload, 0);
    PG_RETURN_BOOL(is_valid);
}
