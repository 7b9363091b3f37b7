/* Columns of an attached table's row as text that reads back exactly under any settings. */
#pragma once

#include "pipeline/attachment.h"

typedef struct RowPrinter RowPrinter;

/* Lives in the current context and holds no resources. */
extern RowPrinter *row_printer_create(TupleDesc shape, const AttrNumber *columns, int count);
extern ArrayType *row_printer_print(RowPrinter *printer, TupleTableSlot *row);

/* Makes input functions read what a printer wrote, until the caller's level of settings ends. */
extern void row_text_use_settings(void);
