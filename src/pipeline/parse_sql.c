/* heal_parse and heal_parse_all: syntax alone, with no schema and no tables. */
#include "compat.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "json/parse.h"

typedef enum ResultColumn {
    COLUMN_VALUE,
    COLUMN_CAUSE,
    COLUMN_FIXES,
    COLUMN_DETAIL,
    COLUMN_LINE,
    COLUMN_COLUMN,
    RESULT_COLUMNS
} ResultColumn;

/* Kept between calls: the rows of one load mostly need the same fixes. */
typedef struct CallCache {
    MemoryContext context;
    TupleDesc row_type;
    uint32 fixes;
    ArrayType *fix_names;
} CallCache;

static Datum
fix_names(CallCache *cache, uint32 fixes)
{
    if (cache->fix_names == nullptr || cache->fixes != fixes) {
        Datum names[32];
        int count = 0;

        for (int bit = 0; parse_fix_name(bit) != nullptr; bit++)
            if (fixes & (1U << bit))
                names[count++] = CStringGetTextDatum(parse_fix_name(bit));

        MemoryContext caller = MemoryContextSwitchTo(cache->context);
        ArrayType *array = construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT);

        MemoryContextSwitchTo(caller);
        if (cache->fix_names != nullptr)
            pfree(cache->fix_names);
        cache->fix_names = array;
        cache->fixes = fixes;
    }
    return PointerGetDatum(cache->fix_names);
}

static void
fill_result_columns(CallCache *cache, const ParseResult *result, Datum *values, bool *nulls)
{
    bool refused = result->value == nullptr;

    values[COLUMN_VALUE] = PointerGetDatum(result->value);
    values[COLUMN_CAUSE] = refused ? CStringGetTextDatum(result->cause) : 0;
    values[COLUMN_FIXES] = fix_names(cache, result->fixes);
    values[COLUMN_DETAIL] = refused ? CStringGetTextDatum(result->detail) : 0;
    values[COLUMN_LINE] = Int32GetDatum(result->line);
    values[COLUMN_COLUMN] = Int32GetDatum(result->column);
    nulls[COLUMN_VALUE] = refused;
    nulls[COLUMN_FIXES] = false;
    nulls[COLUMN_CAUSE] = nulls[COLUMN_DETAIL] = !refused;
    nulls[COLUMN_LINE] = nulls[COLUMN_COLUMN] = !refused;
}

static ParseOptions
options_from_arguments(FunctionCallInfo fcinfo)
{
    return (ParseOptions){.replace_nul = PG_GETARG_BOOL(1), .nan_as_null = PG_GETARG_BOOL(2)};
}

static CallCache *
new_call_cache(FunctionCallInfo fcinfo)
{
    CallCache *cache = palloc0(sizeof(CallCache));

    if (get_call_result_type(fcinfo, nullptr, &cache->row_type) != TYPEFUNC_COMPOSITE)
        elog(ERROR, "return type must be a row type");
    cache->row_type = BlessTupleDesc(cache->row_type);
    cache->context = CurrentMemoryContext;
    return cache;
}

SQL_FUNCTION(heal_parse)
{
    if (fcinfo->flinfo->fn_extra == nullptr) {
        MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

        fcinfo->flinfo->fn_extra = new_call_cache(fcinfo);
        MemoryContextSwitchTo(caller);
    }

    CallCache *cache = fcinfo->flinfo->fn_extra;
    text *raw = PG_GETARG_TEXT_PP(0);
    ParseResult result;
    Datum values[RESULT_COLUMNS];
    bool nulls[RESULT_COLUMNS];

    parse_document(VARDATA_ANY(raw), VARSIZE_ANY_EXHDR(raw), options_from_arguments(fcinfo),
                   &result);
    fill_result_columns(cache, &result, values, nulls);
    return HeapTupleGetDatum(heap_form_tuple(cache->row_type, values, nulls));
}

typedef struct ParseAllState {
    CallCache *cache;
    RecordReader *reader;
} ParseAllState;

SQL_FUNCTION(heal_parse_all)
{
    if (SRF_IS_FIRSTCALL()) {
        FuncCallContext *first = SRF_FIRSTCALL_INIT();
        MemoryContext caller = MemoryContextSwitchTo(first->multi_call_memory_ctx);
        ParseAllState *state = palloc(sizeof(ParseAllState));
        text *raw = PG_GETARG_TEXT_PP(0);

        state->cache = new_call_cache(fcinfo);
        state->reader =
            parse_records(VARDATA_ANY(raw), VARSIZE_ANY_EXHDR(raw), options_from_arguments(fcinfo));
        first->user_fctx = state;
        MemoryContextSwitchTo(caller);
    }

    FuncCallContext *calls = SRF_PERCALL_SETUP();
    ParseAllState *state = calls->user_fctx;
    ParsedRecord record;

    if (!parse_next_record(state->reader, &record))
        SRF_RETURN_DONE(calls);

    Datum values[2 + RESULT_COLUMNS] = {
        Int32GetDatum(record.line),
        PointerGetDatum(cstring_to_text_with_len(record.raw, (int) record.raw_length))};
    bool nulls[2 + RESULT_COLUMNS] = {false, false};

    fill_result_columns(state->cache, &record.result, values + 2, nulls + 2);
    SRF_RETURN_NEXT(calls,
                    HeapTupleGetDatum(heap_form_tuple(state->cache->row_type, values, nulls)));
}
