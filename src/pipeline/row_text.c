/* Prints columns as text under fixed settings, as pg_dump would. */
#include "compat.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "pipeline/row_text.h"
#include "store/sql.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

struct RowPrinter {
    int count;
    AttrNumber *columns;
    FmgrInfo *output;
    pg_tz *utc;
    bool needs_settings;
};

/* Swapped directly: going through the settings machinery would cost more than holding the row. */
typedef struct OutputStyle {
    int date;
    int interval;
    int float_digits;
    int bytea;
    pg_tz *zone;
} OutputStyle;

static OutputStyle
swap_style(OutputStyle style)
{
    OutputStyle previous = {DateStyle, IntervalStyle, extra_float_digits, bytea_output,
                            session_timezone};

    DateStyle = style.date;
    IntervalStyle = style.interval;
    extra_float_digits = style.float_digits;
    bytea_output = style.bytea;
    session_timezone = style.zone;
    return previous;
}

/* Whether the type's text may depend on lc_monetary or search_path. */
static bool
type_needs_settings(Oid type)
{
    type = getBaseType(type);
    if (OidIsValid(get_element_type(type)))
        return type_needs_settings(get_element_type(type));
    if (type_is_multirange(type))
        type = get_multirange_range(type);
    if (type_is_range(type))
        return type_needs_settings(get_range_subtype(type));
    switch (type) {
    case MONEYOID:
    case REGCLASSOID:
    case REGCOLLATIONOID:
    case REGCONFIGOID:
    case REGDICTIONARYOID:
    case REGOPEROID:
    case REGOPERATOROID:
    case REGPROCOID:
    case REGPROCEDUREOID:
    case REGTYPEOID:
        return true;
    default:
        return type_is_rowtype(type);
    }
}

void
row_text_use_settings(void)
{
    role_set("lc_monetary", "C");
    role_set("search_path", "pg_catalog, pg_temp");
    role_set("array_nulls", "on");
    role_set("xmloption", "content");
}

RowPrinter *
row_printer_create(TupleDesc shape, const AttrNumber *columns, int count)
{
    RowPrinter *printer = palloc0(sizeof(RowPrinter));

    printer->count = count;
    printer->columns = palloc(sizeof(AttrNumber) * count);
    printer->output = palloc(sizeof(FmgrInfo) * count);
    printer->utc = pg_tzset("GMT");
    for (int i = 0; i < count; i++) {
        Oid type = TupleDescAttr(shape, columns[i] - 1)->atttypid;
        Oid function;
        bool is_varlena;

        getTypeOutputInfo(type, &function, &is_varlena);
        fmgr_info(function, &printer->output[i]);
        printer->columns[i] = columns[i];
        printer->needs_settings |= type_needs_settings(type);
    }
    return printer;
}

static void
print_columns(RowPrinter *printer, TupleTableSlot *row, Datum *texts, bool *nulls)
{
    for (int i = 0; i < printer->count; i++) {
        Datum value = slot_getattr(row, printer->columns[i], &nulls[i]);

        if (!nulls[i])
            texts[i] = CStringGetTextDatum(OutputFunctionCall(&printer->output[i], value));
    }
}

ArrayType *
row_printer_print(RowPrinter *printer, TupleTableSlot *row)
{
    Datum *texts = palloc0(sizeof(Datum) * printer->count);
    bool *nulls = palloc(sizeof(bool) * printer->count);
    int level = printer->needs_settings ? NewGUCNestLevel() : 0;

    if (level > 0)
        row_text_use_settings();

    OutputStyle previous = swap_style(
        (OutputStyle){USE_ISO_DATES, INTSTYLE_POSTGRES, 3, BYTEA_OUTPUT_HEX, printer->utc});

    PG_TRY();
    {
        print_columns(printer, row, texts, nulls);
    }
    PG_FINALLY();
    {
        swap_style(previous);
    }
    PG_END_TRY();
    if (level > 0)
        AtEOXact_GUC(true, level);
    return construct_md_array(texts, nulls, 1, &printer->count, (int[]){1}, TEXTOID, -1, false,
                              TYPALIGN_INT);
}
