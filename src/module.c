/* What the server calls when it loads the library. */
#include "compat.h"

#include "utils/guc.h"

#include "store/signal.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
    signal_init();
    MarkGUCPrefixReserved("selfheal");
}
