/* The searches that heal_erase runs over text, jsonb and arrays of either. */
#include "compat.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "json/build.h"
#include "json/mention.h"

/* Kept between the calls of one statement. */
typedef struct Search {
    MemoryContext context;
    JValue value;
    Needle *needle;
    Oid type; /* of the place, or of its items */
    bool is_array;
} Search;

static JValue
text_value(Datum datum)
{
    const text *string = DatumGetTextPP(datum);

    return jvalue_string(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
}

static Search *
search_for(FunctionCallInfo fcinfo)
{
    Search *search = fcinfo->flinfo->fn_extra;
    JValue value = text_value(PG_GETARG_DATUM(1));

    if (search != nullptr && jkey_compare(search->value, value) == 0)
        return search;

    Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
    Oid item_type = get_element_type(type);

    type = OidIsValid(item_type) ? item_type : type;
    if ((type != TEXTOID && type != JSONBOID) || !needle_is_telling(value))
        elog(ERROR, "can only search text and jsonb, for a value that can identify a person");
    fcinfo->flinfo->fn_extra = nullptr;
    if (search != nullptr)
        MemoryContextDelete(search->context);

    MemoryContext context =
        AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "selfheal search", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);

    search = palloc(sizeof(Search));
    *search = (Search){context, jvalue_string(jvalue_to_cstring(value), value.length),
                       needle_create(value), type, OidIsValid(item_type)};
    MemoryContextSwitchTo(caller);
    return fcinfo->flinfo->fn_extra = search;
}

static JValue
content(const Search *search, Datum datum)
{
    return search->type == TEXTOID ? text_value(datum) : jvalue_root(DatumGetJsonbP(datum));
}

static Datum
redacted(const Search *search, Datum datum)
{
    JValue rest = needle_redact(search->needle, content(search, datum));

    return search->type == TEXTOID
               ? PointerGetDatum(cstring_to_text_with_len(rest.data, (int) rest.length))
               : PointerGetDatum(jvalue_to_jsonb(rest));
}

SQL_FUNCTION(selfheal_mentions)
{
    if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
        PG_RETURN_BOOL(false);

    const Search *search = search_for(fcinfo);

    if (!search->is_array)
        PG_RETURN_BOOL(needle_is_in(search->needle, content(search, PG_GETARG_DATUM(0))));

    ArrayMetaState layout = {.element_type = search->type, .typlen = -1, .typalign = TYPALIGN_INT};
    ArrayIterator items = array_create_iterator(PG_GETARG_ARRAYTYPE_P(0), 0, &layout);
    Datum item;
    bool is_null;

    while (array_iterate(items, &item, &is_null))
        if (!is_null && needle_is_in(search->needle, content(search, item)))
            PG_RETURN_BOOL(true);
    PG_RETURN_BOOL(false);
}

SQL_FUNCTION(selfheal_redact)
{
    const Search *search = search_for(fcinfo);

    if (!search->is_array)
        return redacted(search, PG_GETARG_DATUM(0));

    ArrayType *array = PG_GETARG_ARRAYTYPE_P(0);
    Datum *items;
    bool *nulls;
    int count;

    deconstruct_array(array, search->type, -1, false, TYPALIGN_INT, &items, &nulls, &count);
    for (int i = 0; i < count; i++)
        if (!nulls[i])
            items[i] = redacted(search, items[i]);
    PG_RETURN_ARRAYTYPE_P(construct_md_array(items, nulls, ARR_NDIM(array), ARR_DIMS(array),
                                             ARR_LBOUND(array), search->type, -1, false,
                                             TYPALIGN_INT));
}

SQL_FUNCTION(selfheal_can_identify)
{
    PG_RETURN_BOOL(needle_is_telling(text_value(PG_GETARG_DATUM(0))));
}
