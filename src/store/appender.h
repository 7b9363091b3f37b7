/* Appends rows to one of our tables in bulk, with no SQL, privilege check, default or trigger. */
#pragma once

#include "store/sql.h"

typedef struct Appender Appender;

/* The columns, in the order in which values will come, end with NULL. Others are left NULL. */
extern Appender *appender_open(const char *table, const char *const *columns);

/* The values must live until the appender is closed. */
extern void appender_add(Appender *appender, const SqlArg *values);
extern void appender_close(Appender *appender);

extern void append_row(const char *table, const char *const *columns, const SqlArg *values);
