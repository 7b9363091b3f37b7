/* What the server calls when it loads the library. */
#include "compat.h"

#include "utils/guc.h"

#include "pipeline/statement.h"
#include "store/registry.h"
#include "store/signal.h"
#include "store/tally.h"
#include "worker/alert_settings.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
    /* First, so that its transaction callbacks run after those that may ask for a wake-up. */
    signal_init();
    registry_init();
    tally_init();
    statement_init();
    alert_settings_init();
    launcher_init();
    MarkGUCPrefixReserved("selfheal");
}
